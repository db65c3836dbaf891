"""Arguments, results and variants."""

import collections
import copy
import dataclasses
import enum
import functools
import gc
import inspect
import weakref

import pytest
import torch
from oracle import agrees, assert_same
from torch import nn

import nock

pytestmark = pytest.mark.usefixtures("inference")

Pair = collections.namedtuple("Pair", "first second")
Mode = enum.Enum("Mode", "ADD SUBTRACT")


@dataclasses.dataclass
class Batch:
    features: torch.Tensor
    scale: float


def test_traced_at_batch_one_then_run_at_others():
    model = nn.Sequential(nn.Linear(8, 20), nn.LayerNorm(20), nn.Softmax(0))
    fast = nock.compile(model)
    for batch in (1, 0, 1, 2, 17, 300, 1):
        agrees(fast, model, torch.randn(batch, 8))
    assert fast.stats().variants == 3


def test_one_variant_serves_all_batches_and_lengths():
    model = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
    fast = nock.compile(model)
    for size in ((2, 2), (3, 16), (16, 5), (2, 70)):
        agrees(fast, model, torch.randn(*size, 16))
    assert fast.stats() == nock.Stats(1, fast.stats().compiles, 1, 1, ())


def test_a_branch_on_a_size_is_guarded():
    def model(x):
        return x * 2 if x.shape[0] % 3 == 0 or x.shape[0] > 10 else x[1:]

    fast = nock.compile(model)
    for size in (3, 4, 6, 11, 10, 12):
        agrees(fast, model, torch.randn(size))
    assert "fails for s0 = 4" in fast.explain()


@pytest.mark.parametrize(
    "model, traces",
    [
        (lambda x: x * 2 if isinstance(len(x), int) and isinstance(x.size(0), int) else x, 3),
        (lambda x: x * 2 if isinstance(x.size(0), int) else x, 1),
        (lambda x: (f"{x.size(0)} {x.size(0):03d}", str(x.shape)), 3),
        (lambda x: x + {5: 1, 6: 2}.get(x.size(0), 9), 3),
        (lambda x: x.size(0) ** 8, 2),
        (lambda x: torch.nn.functional.pad(copy.deepcopy(x), (0, -x.size(0) % 4)), 1),
    ],
)
def test_python_sees_a_symbolic_size_as_an_integer(model, traces):
    fast = nock.compile(model)
    for size in (5, 6, 701):
        agrees(fast, model, torch.ones(size))
    assert fast.stats().traces == traces


def test_no_fake_tensor_stays_in_a_cache():
    ramp = functools.cache(torch.arange)

    def model(x):
        return x + ramp(len(x))

    fast = nock.compile(model)
    for size in (3, 4):
        agrees(fast, model, torch.ones(size))


def test_attributes_of_a_tensor_argument():
    fast = nock.compile(lambda x: x * getattr(x, "scale", 1) + isinstance(x, nn.Parameter))
    x = torch.ones(1)
    assert fast(x) == 1
    for x.scale in (3, 4):
        assert fast(x) == x.scale
    assert fast(nn.Parameter(torch.ones(1))) == 2


def test_sizes_that_were_equal_by_chance_may_differ_later():
    fast = nock.compile(torch.outer)
    for sizes in ((4, 4), (3, 9)):
        agrees(fast, torch.outer, *map(torch.randn, sizes))
    assert fast.stats().traces == 1


def test_nested_arguments_and_results():
    def model(pair, *rest, table, label=None, **options):
        total = pair.first + pair.second[0] + table["b"] + sum(rest)
        ordered = collections.OrderedDict(z=total, a=None)
        return {
            "sum": [total, (label, 3)],
            7: Pair(ordered, total.shape),
            "max": total.max(0),
        } | options

    x = torch.randn(4)
    pair = Pair(x, [x + 1])
    fast = nock.compile(model)
    agrees(fast, model, pair, x * 2, x * 3, table={"b": x - 1}, label="é", extra=1.5)
    agrees(fast, model, pair, label=b"x", table={"a": 1, "b": x - 1})


def test_records_in_and_out():
    fast = nock.compile(lambda batch: Batch(batch.features * batch.scale, batch.scale))
    for scale in (2.0, 2.0, 3.0):
        x = torch.randn(3)
        assert_same(vars(fast(Batch(x, scale))), {"features": x * scale, "scale": scale})
    assert fast.stats().traces == 2


def test_plain_arguments_are_told_apart_by_type_and_value():
    def model(x, value):
        return x + 1, repr(value)

    values = [1, True, 1.0, 0.0, -0.0, 2**70, "ab", "ab\0", "扡", None, (1,), [1], 1j, slice(1)]
    values += [Mode.ADD, Mode.SUBTRACT, torch.int8, torch.device("cpu"), torch.Size([1])]
    fast = nock.compile(model)
    for value in values * 2:
        assert fast(torch.ones(2), value)[1] == repr(value)
    assert not any(fast.needs_compile(torch.ones(2), value) for value in values)


def test_a_numpy_argument_and_vmap():
    def model(x, scale):
        return torch.vmap(torch.dot)(x, x * torch.from_numpy(scale))

    fast, x, scale = nock.compile(model), torch.randn(3, 4), torch.ones(4).numpy()
    for scale[0] in (1, 5):
        assert_same(fast(x, scale), model(x, scale))


def test_the_same_tensor_twice():
    def model(a, b):
        return a * 2 if a is b else a - b

    fast, x = nock.compile(model), torch.randn(3)
    for other in (x, x + 1, x):
        assert_same(fast(x, other), model(x, other))


def test_a_later_call_leaves_earlier_results_alone():
    fast = nock.compile(lambda x: (x + 1, torch.zeros(3), torch.tensor([1.0, 2.0])))
    first = fast(torch.zeros(3))
    for result in fast(torch.ones(3)):
        result.add_(5)
    assert_same(first, fast(torch.zeros(3)))
    assert [result.sum() for result in first] == [3, 0, 3]


def test_results_alias_what_they_would_in_eager():
    def model(x):
        y = x + 1
        return x, x[1:], y, y.T, y, x + 1, x.clone()

    x = torch.zeros(3, 2)
    same, view, y, transposed, again, equal, clone = nock.compile(model)(x)
    assert same is x and again is y
    x.fill_(7)
    y.fill_(9)
    assert [t.unique().item() for t in (view, transposed, equal, clone)] == [7, 9, 1, 0]


def test_autocast_and_the_default_type_are_guarded():
    linear = nn.Linear(8, 8)

    def model(x):
        return linear(x), torch.ones(2)

    fast, x = nock.compile(model), torch.randn(3, 8)
    agrees(fast, model, x)
    with torch.autocast("cpu"):
        agrees(fast, model, x)
    torch.set_default_dtype(torch.float64)
    try:
        agrees(fast, model, x)
    finally:
        torch.set_default_dtype(torch.float32)


def test_as_a_decorator_of_functions_and_methods():
    @nock.compile
    def double(x, by=2):
        """Doubles."""
        return x * by

    class Model(nn.Module):
        scale = 3

        @nock.compile
        def forward(self, x):
            return double(x) * self.scale

    model = Model()
    assert model(torch.ones(1)) == 6
    model.scale = 4
    assert model(torch.ones(1)) == 8
    assert (double.__doc__, str(inspect.signature(double))) == ("Doubles.", "(x, by=2)")
    assert double.stats().traces == 0  # It was traced as part of its caller.


def test_variants_are_bounded_and_a_hot_one_stays():
    fast, x = nock.compile(lambda x, label: x + 1), torch.ones(2)
    for label in range(80):
        fast(x, "hot")
        fast(x, str(label))
    assert (fast.stats().variants, fast.stats().traces) == (64, 81)


def test_more_shapes_than_the_plan_cache_holds():
    fast = nock.compile(lambda x: x.sum(0))
    for size in [*range(2, 1200), 2, 3]:
        assert fast(torch.ones(size)) == size


def test_nothing_outlives_its_use():
    model = nn.Linear(4, 4)
    model.forward = fast = nock.compile(model.forward)
    x = torch.ones(2, 4)
    y = model(x)
    tensors = [weakref.ref(x), weakref.ref(y)]
    owners = [weakref.ref(held) for held in (model, model.weight, fast)]
    del x, y
    gc.collect()
    assert [tensor() for tensor in tensors] == [None] * 2
    del model, fast
    gc.collect()
    assert [owner() for owner in owners] == [None] * 3
