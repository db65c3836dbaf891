"""Python that branches on the data, and sizes that the data gives."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import agrees, assert_same
from torch import _higher_order_ops as higher_order
from torch import nn

import nock

pytestmark = pytest.mark.usefixtures("inference")

MASKS = [[0, 0, 0, 0], [0, 1, 0, 0], [1, 0, 1, 1], [1, 1, 1, 1], [1, 0, 0, 0]]


def test_each_side_is_traced_when_first_taken():
    linear = nn.Linear(4, 4)

    def model(x):
        hidden = linear(x)
        if x.sum() > 0:
            return hidden.relu(), x, linear.bias
        return linear(hidden)[0], hidden.T

    fast = nock.compile(model)
    for rows, sign, traces in ((2, 1, 2), (5, 1, 2), (3, -1, 3), (9, 1, 3), (2, -1, 3)):
        agrees(fast, model, sign * torch.rand(rows, 4))
        assert fast.stats().traces == traces
    assert f"branch at {__file__}:" in fast.explain()
    assert "the branch of variant 0 gave 0" in fast.explain()


def test_nothing_before_a_branch_happens_twice():
    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))
            self.noises = []

        def forward(self, x):
            self.calls += 1
            noise = torch.rand(3)
            self.noises.append(noise)
            row = x.mul_(-2)[0]
            for limit in (0, 3):
                if row.sum() > limit:
                    row += noise
            return x + torch.rand(3)

    model, twin = Model(), Model()
    results = []
    for run in (nock.compile(model), twin):
        torch.manual_seed(3)
        x = torch.ones(2, 3) / 4
        results.append([run(x) for _ in range(5)] + [x])
    assert_same([results[0], model.noises, model.calls], [results[1], twin.noises, twin.calls])


def test_loops_and_numbers_carried_across_branches():
    def model(x, count):
        n, first = count.item(), x[0].item()
        while x.abs().max().item() > 1.0 and first != 0.5:
            x = x / 2
        for _ in range(count):
            x = x + first
        return x * n, torch.ones(n + 1), n, first

    fast = nock.compile(model)
    for start, count in ((0.25, 0), (5.0, 2), (0.5, 1), (-9.0, 2), (5.5, 2)):
        agrees(fast, model, torch.tensor([start, 1.5]), torch.tensor(count))


def test_floats_from_the_data_follow_pythons_rules():
    def model(x):
        v = x.item()
        side = "nan" if v != v else "high" if v > 0 else "low" if v <= 0 else "neither"
        return side, v < math.inf, torch.ones(1) * (v // 0.1), torch.ones(1) * (1 / (v - 2))

    fast = nock.compile(model)
    for value in (1.0, math.nan, math.inf, -0.3):
        agrees(fast, model, torch.tensor(value))
    with pytest.raises(ZeroDivisionError):
        fast(torch.tensor(2.0))


def test_cond():
    def model(x):
        return torch.cond(x.sum() > 0, lambda y: y.sin(), lambda y: y.cos() * 2, (x + 0,)) + x

    fast = nock.compile(model)
    for sign in (1, -1, 1, -1):
        assert_same(
            fast(sign * torch.ones(3)),
            (torch.ones(3).sin() if sign > 0 else 2 * torch.ones(3).cos()) + sign,
        )
    assert fast.stats().traces == 3


def test_other_operators_that_take_functions():
    def model(x):
        start = torch.tensor(0), x
        return (
            higher_order.while_loop(lambda i, y: y.sum() < 20, lambda i, y: (i + 1, y * 2), start),
            higher_order.map(lambda row: row * 2, x),
            higher_order.scan(lambda total, row: (total + row, total * row), x[0].clone(), x),
        )

    fast = nock.compile(model)
    for value in (1.0, 9.0):
        x = torch.full((3, 2), value)
        with torch.compiler.set_stance("force_eager"):
            wanted = model(x)
        assert_same(fast(x), wanted)


def test_a_handler_cannot_swallow_a_branch():
    def model(x):
        try:
            return x * 2 if x.sum() > 0 else -x
        except BaseException:
            return x

    agrees(nock.compile(model), model, torch.ones(2))


def test_a_model_is_usable_after_one_side_has_raised():
    def model(x):
        if x.isnan().any():
            raise ValueError("not a number")
        return x + 1

    fast = nock.compile(model)
    for _ in range(2):
        with pytest.raises(ValueError, match="not a number"):
            fast(torch.tensor([1.0, torch.nan]))
        agrees(fast, model, torch.ones(2))


def test_state_that_only_one_side_reads_is_guarded():
    scale = 2
    fast = nock.compile(lambda x: x * scale if x.sum() > 0 else x)
    assert fast(torch.ones(1)) == 2
    scale = 3
    assert fast(torch.ones(1)) == 3


@pytest.mark.parametrize(
    "model",
    [
        lambda x, m: x[m.nonzero().squeeze()].sum(0),
        lambda x, m: x[m].squeeze(0),
        lambda x, m: x[m][1:2].squeeze(0),
        lambda x, m: x[m] - x[m][:1],
        lambda x, m: x[m].mean(0) if m.any() else x[0],
        lambda x, m: x[m].exp() if x[m].numel() else None,
        lambda x, m: (x[m].logsumexp(0), x[m].repeat(2, 1), x[m].roll(1, 0), F.pad(x[m], (1, 1))),
        lambda x, m: x[m][torch.zeros(x[m].size(0), dtype=torch.long)].sum(0),
        lambda x, m: (x[m.sum() - 1], x[:, m.int().argmax()], x[-m.sum() :], x[: m.sum() - 2]),
        lambda x, m: x[m.sum() - 1].zero_(),
        lambda x, m: (x[m], m.logical_not_(), x[m]),
    ],
)
def test_empty_single_and_full_masks(model):
    fast = nock.compile(model)
    for mask in MASKS:
        agrees(fast, model, torch.randn(4, 5), torch.tensor(mask).bool())


def test_a_copy_that_eager_would_not_make_is_never_silently_written_to():
    def model(x, mask):
        kept = x[mask]
        kept.t().contiguous().add_(1)
        return kept

    fast = nock.compile(model)
    agrees(fast, model, torch.randn(4, 5), torch.tensor(MASKS[2]).bool())
    with pytest.raises(RuntimeError, match="!= 1"):
        fast(torch.randn(4, 5), torch.tensor(MASKS[1]).bool())


def test_a_number_is_read_again_after_a_write():
    def model(x):
        total = x.sum()
        before = total.item()
        total += 1
        return x * (total.item() - before)

    agrees(nock.compile(model), model, torch.ones(2))
