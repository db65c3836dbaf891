"""Reductions and scans."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from nock._native import Expr
from nock._trace.builder import Builder
from nock._trace.lowering.registry import aten, lowers
from nock._trace.values import Unsupported, Value, product

Dims = int | Sequence[int] | None


def axes_of(x: Value, dims: Dims) -> list[int]:
    """No dims means all."""
    if isinstance(dims, int):
        dims = [dims]
    return sorted(map(x.axis, dims)) if dims and x.rank else list(range(x.rank))


def _count(x: Value, axes: Sequence[int]) -> Expr:
    return product(x.sizes[axis] for axis in axes)


def mean_of(b: Builder, x: Value, axes: Sequence[int]) -> Value:
    return b("div", b.reduce("sum", x, axes), _count(x, axes))


def _total(name: str, b: Builder, x: Value, dims: Dims = None, *_: Any) -> Value:
    return b.reduce(name, b.widen(x, b.result.dtype), axes_of(x, dims))


lowers(aten.sum.dim_IntList)(functools.partial(_total, "sum"))
lowers(aten.sum.default)(lambda b, x, _dtype: _total("sum", b, x))
lowers(aten.prod.dim_int)(functools.partial(_total, "product"))
lowers(aten.prod.default)(lambda b, x, _dtype: _total("product", b, x))


@lowers(aten.mean.dim)
def _mean(b: Builder, x: Value, dims: Dims, *_: Any) -> Value:
    return mean_of(b, b.widen(x, b.result.dtype), axes_of(x, dims))


lowers(aten.mean.default)(lambda b, x, _dtype: _mean(b, x, None))


def _extreme(name: str, b: Builder, x: Value, dims: Dims = None, *_: Any) -> Value:
    axes = axes_of(x, dims)
    b.require_positive(_count(x, axes))
    return b.reduce(name, b.widen(x), axes)


def _extreme_and_position(
    name: str, b: Builder, x: Value, dim: int, *_: Any
) -> tuple[Value, Value]:
    """The first position wins a tie, and NaN beats everything."""
    x = b.widen(x).at_least_1d()
    axis = x.axis(dim)
    best = _extreme(name, b, x, axis)
    is_best = b("bit_or", b("equal", x, best), b("not_equal", x, x))
    positions = b.iota(x.sizes[axis]).placed(axis, x.rank)
    return best, b.reduce("min", b("select", is_best, positions, x.sizes[axis]), [axis])


def _position(name: str, b: Builder, x: Value, dim: int | None, _keepdim: bool) -> Value:
    if dim is None:
        x, dim = b.merge_axes(x, 0, x.rank), 0
    return _extreme_and_position(name, b, x, dim)[1]


for _name in ("max", "min"):
    _packet = getattr(aten, _name)
    lowers(getattr(aten, f"a{_name}"), _packet.default)(functools.partial(_extreme, _name))
    lowers(_packet.dim)(functools.partial(_extreme_and_position, _name))
    lowers(getattr(aten, f"arg{_name}"))(functools.partial(_position, _name))


def _truth(wants_any: bool, b: Builder, x: Value, dims: Dims = None, *_: Any) -> Value:
    axes = [] if dims == [] else axes_of(x, dims)
    flags = b.cast(b.cast(x, torch.bool), torch.int32)
    # Over no elements, the largest is the lowest integer and the smallest the highest.
    return b("less", 0, b.reduce("max" if wants_any else "min", flags, axes))


lowers(aten.any.default, aten.any.dim, aten.any.dims)(functools.partial(_truth, True))
lowers(aten.all.default, aten.all.dim, aten.all.dims)(functools.partial(_truth, False))


@lowers(aten.var_mean.correction)
def _var_mean(
    b: Builder, x: Value, dims: Dims, correction: Any, _keepdim: bool
) -> tuple[Value, Value]:
    x, axes = b.widen(x), axes_of(x, dims)
    mean = mean_of(b, x, axes)
    centred = b("sub", x, mean)
    freedom = b("sub", b.cast(_count(x, axes), x.dtype), 1 if correction is None else correction)
    squares = b.reduce("sum", b("mul", centred, centred), axes)
    return b("div", squares, b("maximum", freedom, 0)), mean


@lowers(aten.std_mean.correction)
def _std_mean(b: Builder, *arguments: Any) -> tuple[Value, Value]:
    variance, mean = _var_mean(b, *arguments)
    return b("sqrt", variance), mean


lowers(aten.var.correction)(lambda b, *arguments: _var_mean(b, *arguments)[0])
lowers(aten.std.correction)(lambda b, *arguments: _std_mean(b, *arguments)[0])


def _scan(name: str, b: Builder, x: Value, dim: int, _dtype: Any) -> Value:
    if b.result.dtype == torch.bool:
        raise Unsupported
    x = b.widen(x, b.result.dtype).at_least_1d()
    if b.result.dtype == torch.float32:
        x = b.cast(x, torch.float64)  # As torch does.
    return b.add(name, [x], x.axis(dim))


lowers(aten.cumsum.default)(functools.partial(_scan, "running_sum"))
lowers(aten.cumprod.default)(functools.partial(_scan, "running_product"))
