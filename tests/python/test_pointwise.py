import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_same, compiled_natively

import nock

pytestmark = pytest.mark.usefixtures("inference")

FLOATS = [torch.float32, torch.float64, torch.bfloat16, torch.float16]
INTEGERS = [torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8]
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.5, math.inf, -math.inf, math.nan]


def named(module, names):
    return [getattr(module, name) for name in names.split()]


ANY_NUMBER = named(torch, "abs neg sign floor ceil trunc round square relu isnan logical_not")
MATH = named(
    torch,
    "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sin cos tan asin acos atan sinh "
    "cosh tanh asinh acosh atanh erf erfc sigmoid isinf isfinite frac nan_to_num",
)
ACTIVATIONS = named(
    F,
    "silu elu selu celu leaky_relu relu6 hardtanh hardsigmoid hardswish softplus mish logsigmoid "
    "softsign tanhshrink",
)
BINARY = named(torch, "add sub mul div maximum minimum eq ne lt le gt ge logical_and logical_xor")
DIVISIONS = [torch.remainder, torch.fmod, torch.floor_divide]
BITWISE = named(torch, "bitwise_and bitwise_or bitwise_xor")


def sample(dtype, count=61):
    if dtype.is_floating_point:
        return torch.cat([torch.tensor(SPECIAL), 2 * torch.randn(count - len(SPECIAL))]).to(dtype)
    return torch.randint(-100, 100, (count,)).to(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_one_float(dtype):
    functions = ANY_NUMBER + MATH + ACTIVATIONS
    compiled_natively(lambda x: [f(x) for f in functions], [sample(dtype)])


def test_hot_functions_on_each_instruction_set(instruction_set):
    def model(x):
        finite = x.nan_to_num(0, 9, -9)
        hot = named(torch, "exp log tanh erf sin cos sigmoid")
        return [f(x) for f in hot], F.gelu(finite), F.gelu(finite, approximate="tanh")

    compiled_natively(model, [sample(torch.float32)], [sample(torch.float32, 1000)])


@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_of_two_floats(dtype):
    def model(x, y):
        return [f(x, y) for f in (*BINARY, torch.atan2, torch.copysign, torch.pow)]

    compiled_natively(model, [sample(dtype, 19)[:, None], sample(dtype, 21)])


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_and_round_as_in_eager(dtype):
    def model(x, y):
        divisor = torch.where(y == 0, 7, y)
        return (
            [f(x) for f in ANY_NUMBER],
            [f(x, y) for f in BINARY + BITWISE],
            [f(x, divisor) for f in DIVISIONS],
            [x.div(divisor, rounding_mode="trunc"), ~x, x << 2, x >> 1, x**2, x * y // 3],
        )

    compiled_natively(model, [sample(dtype)[:, None], sample(dtype, 13)])


def test_float_division_rules():
    x, y = torch.randn(33) * 9, torch.randn(33)
    compiled_natively(lambda x, y: [f(x, y) for f in DIVISIONS], [x, y])


def test_booleans():
    def model(a, b):
        return a & b, a | b, a ^ b, ~a, a + b, a * b, a < b, torch.where(a, b, ~b), a.sum()

    compiled_natively(model, [torch.rand(5, 37) > 0.5, torch.rand(37) > 0.5])


def test_every_cast():
    types = [*FLOATS, *INTEGERS, torch.bool]
    inputs = [(torch.rand(19) * 100 * (torch.arange(19) % 3)).to(dtype) for dtype in types]
    compiled_natively(lambda *xs: [x.to(to) for x in xs for to in types], inputs, tolerance=0)


def test_type_promotion():
    types = [torch.bool, torch.uint8, torch.int64, torch.bfloat16, torch.float32]
    vectors = [torch.arange(1, 8).to(dtype) for dtype in types]

    def model(scalar, *xs):
        pairs = [a * b for a, b in itertools.combinations(xs, 2)]
        return pairs, [(x + 2, x * 0.3, x * scalar, x > 2.5) for x in xs]

    compiled_natively(model, [torch.tensor(1.7, dtype=torch.float64), *vectors], tolerance=0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_fused_arithmetic_rounds_each_step_as_eager_does(dtype):
    def model(x, y):
        return ((x * y + x) * 0.3 - y / 3 + 0.1).floor(), x * y - x * y, x * 60000 * 2 / 4

    compiled_natively(model, [sample(dtype, 999) * 50, sample(dtype, 999)], tolerance=0)


def test_signed_zero_survives():
    def model(x):
        return -x, x * 0.0, x + -0.0, x.abs(), x.sqrt(), x.tanh(), x.sin(), x.round(), x.clone()

    x = torch.tensor([0.0, -0.0, -0.25, 0.25] * 5)
    for got, wanted in zip(nock.compile(model)(x), model(x), strict=True):
        zero = wanted == 0
        assert_same(got.signbit()[zero], wanted.signbit()[zero])


def test_selection_and_clamping():
    def model(x, y):
        return (
            x.clamp(-1, 1),
            x.clamp(min=y),
            x.clamp(max=0.5),
            x.masked_fill(y > 0, -math.inf),
            torch.where(x > y, x, 0.5),
            torch.lerp(x.nan_to_num(0, 1, 2), y.nan_to_num(0, 1, 2), 0.25),
            [x**power for power in (2, 3, -1, 0.5, -0.5, 1.7)],
            2**x,
            1 - x,
            x.add(y, alpha=2),
        )

    compiled_natively(model, [sample(torch.float32), sample(torch.float32).flip(0)])


def test_sizes_as_numbers():
    def model(x):
        n = x.shape[0]
        return x * n**-0.5, x + (n + 1) // 2, x / n, torch.arange(n) % 3, torch.full((n,), n)

    fast = compiled_natively(model, *([torch.randn(n)] for n in (5, 9, 40)))
    assert fast.stats().traces == 1
