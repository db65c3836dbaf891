"""Each error names its cause, and the model works afterwards."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import agrees
from torch import nn

import nock

pytestmark = pytest.mark.usefixtures("inference")


@pytest.mark.parametrize(
    "model, bad",
    [
        (lambda table, index: F.embedding(index, table), -1),
        (lambda table, index: F.embedding(index, table).softmax(-1), 10),
        (lambda table, index: table[index], -11),
        (lambda table, index: table[:, 0][index], 2**62),
        (lambda table, index: table[:, 0].gather(0, index), 10),
        (lambda table, index: table.index_fill(0, index, 1), 10),
        (lambda table, index: table.index_add(0, index, table[:1].expand(len(index), -1)), -1),
    ],
)
@pytest.mark.parametrize("count", [3, 4000])
def test_an_index_out_of_range(model, bad, count):
    fast, table, index = nock.compile(model), torch.ones(10, 70), torch.randint(10, (count,))
    wrong = index.clone()
    wrong[-1] = bad
    with pytest.raises(IndexError, match=f"index {bad} is out of range for an axis of size 10"):
        fast(table, wrong)
    agrees(fast, model, table, index)


def test_a_bad_index_writes_nothing_in_its_place():
    x = torch.zeros(4)
    with pytest.raises(IndexError):
        nock.compile(lambda x, index: x.index_fill_(0, index, 1))(x, torch.tensor([4]))
    assert x.tolist() == [0] * 4


@pytest.mark.parametrize("model", [torch.floor_divide, torch.remainder, torch.fmod])
def test_integer_division_by_zero(model):
    fast, x = nock.compile(model), torch.arange(1, 12)
    with pytest.raises(ZeroDivisionError):
        fast(x, x - 11)
    agrees(fast, model, x, x + 1)


def test_the_one_integer_division_that_overflows():
    lowest = torch.full((3,), -(2**63))
    assert nock.compile(torch.floor_divide)(lowest, torch.full((3,), -1)).equal(lowest)


def test_mismatched_shapes():
    model = nn.Linear(8, 4)
    fast = nock.compile(model)
    agrees(fast, model, torch.randn(3, 8))
    with pytest.raises(RuntimeError, match=r"3\D+9\D+8\D+4"):
        fast(torch.randn(3, 9))
    with pytest.raises(RuntimeError, match="dtype"):
        fast(torch.randn(3, 8).double())
    with pytest.raises(TypeError, match="missing 1 required"):
        fast()
    agrees(fast, model, torch.randn(5, 8))
    assert fast.stats().traces == 1


@pytest.mark.parametrize(
    "model",
    [
        lambda x, i: F.one_hot(i + 7, 4),
        lambda x, i: x.index_put_((i,), torch.ones(2, 2, 4)),
        lambda x, i: x.index_put_((i[:1] == 0,), torch.tensor(1.0)),
        lambda x, i: x.index_add(0, i, torch.ones(2, 1)),
        lambda x, i: x.index_copy(0, i, x[:2].double()),
        lambda x, i: x.index_select(0, i[None]),
        lambda x, i: F.scaled_dot_product_attention(x[None], x[None], x[None], torch.ones(2, 3, 3)),
        lambda x, i: 1 - (x > 0),
        lambda x, i: -(x > 0),
    ],
)
def test_what_eager_refuses_is_refused(model):
    errors = (RuntimeError, IndexError, ValueError)
    for run in (model, nock.compile(model)):
        with pytest.raises(errors) as raised:
            run(torch.ones(3, 4), torch.tensor([0, 1]))
        assert not isinstance(raised.value, nock.TraceError)


def test_a_view_at_an_odd_byte():
    with pytest.raises(RuntimeError, match="cannot start 1 bytes into"):
        nock.compile(lambda x: x.view(torch.int32))(torch.arange(12, dtype=torch.uint8)[1:9])


def _swallows_errors(x):
    try:
        return torch.from_numpy(x.numpy() * 2)
    except Exception:
        return x


@pytest.mark.parametrize(
    "model, cause",
    [
        (lambda x: x * math.gamma(x.sum().item()), "needs a value from a tensor"),
        (lambda x: f"{x.sum().item()}", "needs a value from a tensor"),
        (_swallows_errors, "calls numpy"),
        (lambda x: x.requires_grad_(), "requires_grad of x"),
        (lambda x: torch.manual_seed(1) and torch.rand(3), "calls torch.manual_seed"),
        (lambda x: x.numpy(), "calls numpy"),
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: x.to("meta"), "on meta"),
        (lambda x: x.unsqueeze_(0), "changes the sizes, strides.* of x"),
        (lambda x: lambda: x, "cannot rebuild"),
    ],
)
def test_a_model_that_cannot_be_traced(model, cause):
    x = torch.ones(3)
    with pytest.raises(nock.TraceError, match=cause):
        nock.compile(model)(x)
    assert x.tolist() == [1] * 3


def test_a_changed_argument_container_is_refused():
    items = [torch.ones(2)]
    with pytest.raises(nock.TraceError, match="changes a list"):
        nock.compile(lambda items: items.append(items[0] + 1))(items)
    assert len(items) == 1


def test_tensors_that_nock_cannot_run_on():
    class Tagged(torch.Tensor):
        pass

    fast, x = nock.compile(lambda x: x + 1), torch.ones(2)
    fast(x)
    others = {"meta": x.to("meta"), "sparse": x.to_sparse(), "Tagged": x.as_subclass(Tagged)}
    for cause, tensor in (others | {"limit is 32": torch.ones([1] * 33)}).items():
        with pytest.raises(nock.TraceError, match=f"x .*{cause}"):
            fast(tensor)


def test_arguments_that_hold_themselves():
    loop = []
    loop.append(loop)
    with pytest.raises(ValueError, match="nested more than 64 deep"):
        nock.compile(len)(loop)


def test_a_call_that_needs_gradients():
    with torch.inference_mode(False):
        model, x = nn.Linear(4, 4), torch.randn(2, 4)
        fast = nock.compile(model)
        with torch.no_grad():
            agrees(fast, model, x)
        with pytest.raises(RuntimeError, match=r"torch\.inference_mode\(\)"):
            fast(x)
        agrees(nock.compile(torch.no_grad()(model.forward)), lambda x: model(x).detach(), x)
        with pytest.raises(RuntimeError, match=r"torch\.inference_mode\(\)"):
            nock.compile(lambda x: (y := x + 0, y[0].copy_(model.bias))[0])(x)
        with pytest.raises(RuntimeError, match=r"torch\.inference_mode\(\)"):
            nock.compile(lambda x: x.add_(model.bias))(x)
        model.requires_grad_(False)
        agrees(fast, model, x)
        with pytest.raises(RuntimeError, match=r"torch\.inference_mode\(\)"):
            fast(x.requires_grad_())


def test_a_missing_compiler(monkeypatch):
    fast = nock.compile(torch.exp)
    with monkeypatch.context() as patch:
        patch.setenv("CXX", "no-such-compiler")
        with pytest.raises(nock.CompileError, match="no-such-compiler"):
            fast(torch.ones(3))
    agrees(fast, torch.exp, torch.ones(3))


def test_an_unknown_instruction_set(monkeypatch):
    monkeypatch.setenv("NOCK_CPU_ISA", "mmx")
    with pytest.raises(ValueError, match=r"NOCK_CPU_ISA is 'mmx'.*baseline"):
        nock.compile(torch.exp)(torch.ones(3))


def test_something_that_cannot_be_called():
    with pytest.raises(TypeError, match="not Tensor"):
        nock.compile(torch.ones(1))
