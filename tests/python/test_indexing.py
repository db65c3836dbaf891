import pytest
import torch
import torch.nn.functional as F
from oracle import agrees, assert_same, compiled_natively

import nock

pytestmark = pytest.mark.usefixtures("inference")


def test_views_of_computed_values():
    def model(x):
        views = [
            lambda y: y.transpose(0, 2),
            lambda y: y[1:, ::2, -3:],
            lambda y: y[:, -1],
            lambda y: y.flatten(1),
            lambda y: y.reshape(-1, 2, 4),
            lambda y: y.transpose(0, 1).reshape(-1),
            lambda y: y[:, None].expand(-1, 3, -1, -1),
            lambda y: y.unfold(2, 3, 2),
            lambda y: y.diagonal(0, 0, 2),
            lambda y: y.flip(0, 2),
            lambda y: y.chunk(2, -1)[1],
            lambda y: y.view(torch.int32),
        ]
        return [view(x * (step + 2)) + 1 for step, view in enumerate(views)]

    compiled_natively(model, [torch.randn(3, 5, 8)], [torch.randn(4, 6, 8)], tolerance=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64, torch.bool])
def test_joins(dtype):
    def model(x, y):
        return (
            torch.cat([x, y, x[:, :0]], 1),
            torch.cat([x.T, y.T]),
            torch.stack([x, x], -1),
            F.pad(x, (2, -1, 0, 3), value=1),
            x.repeat(2, 3),
            x.roll(2, 1),
            x.tril(1),
            x.repeat_interleave(2, 0),
        )

    compiled_natively(model, [(torch.randn(4, n) * 2).to(dtype) for n in (19, 3)])


def test_gathers(instruction_set):
    def model(x, rows, columns):
        return (
            x[rows],
            x[:, columns],
            x[rows[:, None], columns],
            x[rows, :, rows],
            x[..., -1 - columns],
            x.index_select(1, columns),
            x.gather(2, columns.expand(2, 3, -1)),
            F.embedding(columns.int().view(-1, 1), x[0]),
        )

    compiled_natively(
        model, [torch.randn(6, 9, 21), torch.tensor([5, -1, 0]), torch.randint(9, (19,))]
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64])
def test_scatters(dtype):
    def model(x, source, repeated, distinct):
        spread = repeated[:, None].expand(-1, 21)
        return (
            x.index_add(0, repeated, source, alpha=2),
            x.index_copy(0, distinct, source),
            x.index_fill(1, repeated, 7),
            x.index_put((distinct,), source),
            x.index_put((repeated, repeated), source[:, 0], accumulate=True),
            x.scatter(0, distinct[:, None], source),
            x.scatter(1, spread, 3),
            x.scatter_add(0, spread, source),
            x.slice_scatter(source, 0, 1, 5),
            F.one_hot(repeated, 6),
        )

    x, source = ((torch.randn(n, 21) * 9).to(dtype) for n in (6, 4))
    compiled_natively(model, [x, source, torch.tensor([1, 5, 1, 0]), torch.tensor([2, 0, 5, 3])])


def test_writes_through_views_of_a_computed_value():
    def model(x):
        y = x + 1
        before = y * 2
        row = y[1]
        y[:, ::2] *= 3
        y[1:] = y[:-1] + 1
        y[y > 4] = 0
        row.sub_(before[0])
        return y, before, row.sum()

    compiled_natively(model, [torch.randn(4, 19)], [torch.randn(7, 6)])


def test_writes_to_an_argument():
    def model(cache, position, entry):
        old = cache.sum(0)
        cache[position] = entry
        cache[:, 0].neg_()
        return old, cache * 2

    compiled_natively(model, [torch.randn(8, 5), torch.tensor([3]), torch.randn(1, 5)])


def test_a_write_is_counted_for_autograd():
    with torch.inference_mode(False):
        x = torch.zeros(3)
        nock.compile(lambda x: x.add_(1))(x)
        assert x._version == 1
        nock.compile(lambda x: x[1:])(x).zero_()
        assert x._version == 2


def test_overlapping_arguments_with_a_write_are_refused():
    def model(a, b):
        a.add_(1)
        return b * 2

    fast, x = nock.compile(model), torch.zeros(8)
    assert_same(fast(x[:4], x[4:]), torch.zeros(4))
    with pytest.raises(ValueError, match="a is written in place but shares memory with b"):
        fast(x[:4], x[2:6])
    agrees(fast, model, x, x)


@pytest.mark.parametrize(
    "layout",
    [
        lambda x: x.T,
        lambda x: x[::2, 1::3],
        lambda x: x[3:, 5:],
        lambda x: x[:1].expand(7, -1),
        lambda x: x[:, :1].expand(-1, 9),
        lambda x: x[0].unfold(0, 6, 2),
        lambda x: torch.complex(x, x + 1).conj().imag,
    ],
)
def test_arguments_with_any_strides(layout):
    def model(x):
        return x * 2, x.softmax(-1), x @ x.T, x.T @ x, x[torch.tensor([1, 0])]

    fast = nock.compile(model)
    for size in ((12, 20), (14, 38)):
        x = layout(torch.randn(size))
        got, wanted = fast(x), model(x)
        assert_same(got, wanted)
        assert [y.stride() for y in got] == [y.stride() for y in wanted]


def test_as_strided_counts_from_the_start_of_the_storage():
    def model(x):
        return x.as_strided((2, 2), (1, 2), 1) + 0

    x = torch.arange(12.0)[4:]
    assert_same(nock.compile(model)(x), model(x))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64, torch.int32])
def test_top_k_breaks_ties_as_eager_does(dtype):
    def model(x):
        return x.topk(3), x.topk(2, 0, largest=False), x.topk(x.size(1)), x.topk(0)

    inputs = [torch.randint(-4, 5, size).to(dtype) for size in ((5, 8), (3, 300), (200, 7))]
    if dtype.is_floating_point:
        inputs[0][1, ::3] = torch.nan
    compiled_natively(model, *([x] for x in inputs), tolerance=0)


def test_nonzero_and_masks():
    def model(x):
        return (
            x.nonzero(),
            torch.where(x.mT > 0),
            x[x > 0],
            x[:, x[0] < 0],
            x.masked_select(x[0] > 0),
        )

    inputs = [
        torch.randint(-1, 2, (3, 5, 7)),
        torch.zeros(2, 3, 9).long(),
        torch.ones(2, 2, 4).long(),
    ]
    compiled_natively(model, *([x] for x in inputs))
