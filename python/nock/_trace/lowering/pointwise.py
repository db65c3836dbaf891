"""Arithmetic, comparisons and activations."""

import functools
import math
from typing import Any

import torch

from nock._trace.builder import Builder, Operand
from nock._trace.lowering.registry import aten, lowers
from nock._trace.values import Unsupported, Value, compute_type


def _operands(b: Builder, *operands: Operand) -> list[Value]:
    return [b.widen(operand, b.result.dtype) for operand in operands]


def _direct(name: str, b: Builder, *operands: Operand) -> Value:
    return b(name, *_operands(b, *operands))


for _name in """
    abs acos acosh asin asinh atan atan2 atanh copysign cos cosh erf erfc exp exp2 expm1 log log10
    log1p log2 maximum minimum neg rsqrt sigmoid sign sin sinh sqrt tan tanh
    """.split():  # noqa: SIM905
    lowers(getattr(aten, _name))(functools.partial(_direct, _name))
lowers(aten.sgn)(functools.partial(_direct, "sign"))
lowers(aten.bitwise_left_shift, aten.__lshift__)(functools.partial(_direct, "shift_left"))
lowers(aten.bitwise_right_shift, aten.__rshift__)(functools.partial(_direct, "shift_right"))


def _rounding(name: str, b: Builder, x: Value) -> Value:
    return _direct(name, b, x) if x.dtype.is_floating_point else x


for _name in ("floor", "ceil", "trunc", "round"):
    lowers(getattr(aten, _name).default)(functools.partial(_rounding, _name))


def _bitwise(name: str, b: Builder, *operands: Operand) -> Value:
    if b.result.dtype == torch.bool:
        return b(name, *(b.cast(operand, torch.bool) for operand in operands))
    return _direct(name, b, *operands)


for _name in ("and", "or", "xor", "not"):
    _operators = (getattr(aten, f"{family}_{_name}") for family in ("bitwise", "logical"))
    lowers(*_operators)(functools.partial(_bitwise, f"bit_{_name}"))


def _is_one(number: Operand) -> bool:
    return isinstance(number, int | float) and number == 1


def _sum(name: str, b: Builder, x: Operand, y: Operand, alpha: Operand) -> Value:
    is_boolean = (isinstance(o, bool) or getattr(o, "dtype", None) == torch.bool for o in (x, y))
    if name == "sub" and any(is_boolean):
        raise Unsupported
    # Unlike a factor, a number that is added is first rounded to the result's type.
    left, right, scale = (b.widen(b.cast(operand, b.result.dtype)) for operand in (x, y, alpha))
    return b(name, left, right if _is_one(alpha) else b("mul", right, scale))


lowers(aten.add)(functools.partial(_sum, "add"))
lowers(aten.sub)(functools.partial(_sum, "sub"))
lowers(aten.rsub)(lambda b, x, y, alpha: _sum("sub", b, y, x, alpha))


def _factors(b: Builder, x: Operand, y: Operand) -> list[Value]:
    """A second operand that has one element keeps single precision, as a number does."""
    if isinstance(y, Value) and not y.steps() and b.result.dtype.is_floating_point:
        return [*_operands(b, x), b.cast(y, compute_type(b.result.dtype))]
    return _operands(b, x, y)


lowers(aten.mul)(lambda b, x, y: b("mul", *_factors(b, x, y)))


def _division(name: str, b: Builder, x: Operand, y: Operand) -> Value:
    top, bottom = _factors(b, x, y)
    return b(name, top, bottom if top.dtype.is_floating_point else b("divisor", bottom))


def _rest(name: str, b: Builder, x: Operand, y: Operand) -> Value:
    return _division(name, b, b.cast(x, b.result.dtype), b.cast(y, b.result.dtype))


lowers(aten.floor_divide)(functools.partial(_division, "floor_divide"))
lowers(aten.remainder)(functools.partial(_rest, "remainder"))
lowers(aten.fmod)(functools.partial(_rest, "fmod"))


@lowers(aten.div)
def _div(b: Builder, x: Operand, y: Operand, rounding: str | None = None) -> Value:
    if rounding is None:
        return _division("div", b, x, y)
    if (
        rounding == "trunc"
        and b.result.dtype.is_floating_point
        and isinstance(y, Value)
        and y.steps()
    ):
        return _direct("trunc", b, _direct("div", b, x, y))  # The quotient is rounded first.
    return _division(f"{rounding}_divide", b, x, y)


@lowers(aten.reciprocal)
def _reciprocal(b: Builder, x: Value) -> Value:
    return _direct("div", b, 1, x)


@lowers(aten.pow)
def _pow(b: Builder, x: Operand, exponent: Operand) -> Value:
    base = b.widen(x, b.result.dtype)
    if isinstance(exponent, int | float):
        if exponent < 0 and not base.dtype.is_floating_point:
            raise Unsupported
        if exponent in (0.5, -0.5):
            return b("sqrt" if exponent > 0 else "rsqrt", base)
        if exponent in (1, 2, 3, -1, -2):
            power = functools.reduce(functools.partial(b, "mul"), [base] * int(abs(exponent)))
            return power if exponent > 0 else b("div", 1, power)
    return b("pow", *_operands(b, b.cast(x, b.result.dtype), b.cast(exponent, b.result.dtype)))


def _stand_in(operand: Operand) -> Any:
    """Something that torch promotes as it does `operand`."""
    if isinstance(operand, Value):
        return torch.empty((0,) if operand.rank else (), dtype=operand.dtype, device="meta")
    return {torch.SymInt: 0, torch.SymFloat: 0.0, torch.SymBool: False}.get(type(operand), operand)


def _comparison(name: str, swap: bool, b: Builder, x: Operand, y: Operand) -> Value:
    common = torch.result_type(_stand_in(x), _stand_in(y))
    operands = [b.widen(b.cast(operand, common)) for operand in (x, y)]
    return b(name, *(reversed(operands) if swap else operands))


for _operator, _name, _swap in (
    (aten.eq, "equal", False),
    (aten.ne, "not_equal", False),
    (aten.lt, "less", False),
    (aten.le, "less_equal", False),
    (aten.gt, "less", True),
    (aten.ge, "less_equal", True),
):
    lowers(_operator)(functools.partial(_comparison, _name, _swap))


@lowers(aten.isnan)
def _isnan(b: Builder, x: Value) -> Value:
    return _comparison("not_equal", False, b, x, x)


@lowers(aten.where.self)
def _where(b: Builder, condition: Value, x: Operand, y: Operand) -> Value:
    choices = (b.fill_value(choice, b.result.dtype) for choice in (x, y))
    return b("select", b.cast(condition, torch.bool), *choices)


@lowers(aten.masked_fill)
def _masked_fill(b: Builder, x: Value, mask: Value, value: Operand) -> Value:
    return _where(b, mask, value, x)


@lowers(aten.clamp, aten.clamp_min)
def _clamp(b: Builder, x: Value, low: Operand | None, high: Operand | None = None) -> Value:
    (value,) = _operands(b, x)
    for name, limit in (("maximum", low), ("minimum", high)):
        if limit is not None:
            value = b(name, value, b.widen(b.fill_value(limit, b.result.dtype)))
    return value


@lowers(aten.clamp_max)
def _clamp_max(b: Builder, x: Value, high: Operand) -> Value:
    return _clamp(b, x, None, high)


@lowers(aten.relu)
def _relu(b: Builder, x: Value) -> Value:
    return _clamp(b, x, 0)


@lowers(aten.silu)
def _silu(b: Builder, x: Value) -> Value:
    x = b.widen(x)
    return b("div", x, b("add", b("exp", b("neg", x)), 1))


@lowers(aten.gelu)
def _gelu(b: Builder, x: Value, approximate: str) -> Value:
    x = b.widen(x)
    if approximate == "tanh":
        cubic = b("add", x, b("mul", b("mul", b("mul", x, x), x), 0.044715))
        step = b("tanh", b("mul", cubic, math.sqrt(2 / math.pi)))
    else:
        step = b("erf", b("mul", x, math.sqrt(0.5)))
    return b("mul", b("mul", x, 0.5), b("add", step, 1))


@lowers(aten.log_sigmoid.default)
def _log_sigmoid(b: Builder, x: Value) -> Value:
    x = b.widen(x)
    return b("sub", b("minimum", x, 0), b("log1p", b("exp", b("neg", b("abs", x)))))
