"""Softmax and the norms. Fusion makes one kernel of each, as it does of a hand-written one."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from nock._native import Expr
from nock._trace.builder import Builder
from nock._trace.lowering.reductions import axes_of, mean_of
from nock._trace.lowering.registry import aten, lowers
from nock._trace.values import ZERO, Unsupported, Value


def _below_largest(b: Builder, x: Value, dim: int) -> tuple[Value, list[int]]:
    x, axes = b.widen(x), axes_of(x, dim)
    return b("sub", x, b.reduce("max", x, axes)), axes


@lowers(aten._softmax)
def _softmax(b: Builder, x: Value, dim: int, _half_to_float: bool) -> Value:
    shifted, axes = _below_largest(b, x, dim)
    weights = b("exp", shifted)
    return b("mul", weights, b("div", 1, b.reduce("sum", weights, axes)))


@lowers(aten._log_softmax)
def _log_softmax(b: Builder, x: Value, dim: int, _half_to_float: bool) -> Value:
    shifted, axes = _below_largest(b, x, dim)
    return b("sub", shifted, b("log", b.reduce("sum", b("exp", shifted), axes)))


@lowers(aten._safe_softmax)
def _safe_softmax(b: Builder, x: Value, dim: int, _dtype: Any) -> Value:
    x = b.widen(x, b.result.dtype)
    is_masked = b("equal", b.reduce("max", x, axes_of(x, dim)), -math.inf)
    return b("select", is_masked, 0, _softmax(b, x, dim, False))


def _standardise(
    b: Builder, x: Value, axes: Sequence[int], eps: float
) -> tuple[Value, Value, Value]:
    """Also gives the mean, and the reciprocal of the deviation."""
    x = b.widen(x)
    mean = mean_of(b, x, axes)
    centred = b("sub", x, mean)
    scale = b("rsqrt", b("add", mean_of(b, b("mul", centred, centred), axes), eps))
    return b("mul", centred, scale), mean, scale


def _affine(b: Builder, x: Value, weight: Value | None, bias: Value | None) -> Value:
    for name, parameter in (("mul", weight), ("add", bias)):
        if parameter is not None:
            x = b(name, x, b.cast(parameter, x.dtype))
    return x


def _check_parameters(x: Value, *parameters: Value | None) -> None:
    """Leaves a mix of types that torch refuses to ATen."""
    allowed = (x.dtype, torch.float32) if x.dtype.itemsize == 2 else (x.dtype,)
    if any(parameter is not None and parameter.dtype not in allowed for parameter in parameters):
        raise Unsupported


def _per_channel(parameter: Value | None, rank: int) -> Any:
    return None if parameter is None else parameter.placed(1, rank)


@lowers(aten.native_layer_norm)
def _layer_norm(
    b: Builder, x: Value, shape: Sequence[Any], weight: Value | None, bias: Value | None, eps: float
) -> tuple[Value, ...]:
    _check_parameters(x, weight, bias)
    axes = range(x.rank - len(shape), x.rank)
    for axis in axes:
        b.require_positive(x.sizes[axis])
    normal, *statistics = _standardise(b, x, axes, eps)
    return _affine(b, normal, weight, bias), *statistics


@lowers(aten.native_group_norm)
def _group_norm(
    b: Builder, x: Value, weight: Value | None, bias: Value | None, *rest: Any
) -> tuple[Value, ...]:
    *_, groups, eps = rest
    _check_parameters(x, weight, bias)
    count = b.sizes(groups)
    parts = [count, Expr.apply("floor_divide", x.sizes[1], count)]
    grouped = x.split_axis(1, parts)
    normal, *statistics = _standardise(b, grouped, range(2, grouped.rank), eps)
    weight, bias = (p and p.split_axis(0, parts).placed(1, grouped.rank) for p in (weight, bias))
    return b.merge_axes(_affine(b, normal, weight, bias), 1, 3).narrow(
        1, ZERO, x.sizes[1]
    ), *statistics


@lowers(aten._native_batch_norm_legit_no_training)
def _batch_norm(b: Builder, x: Value, *rest: Any) -> tuple[Value, ...]:
    *parameters, _momentum, eps = rest
    _check_parameters(x, *parameters)
    weight, bias, mean, variance = (_per_channel(p, x.rank) for p in parameters)
    x = b.widen(x)
    scale = _affine(b, b("rsqrt", b("add", b.cast(variance, x.dtype), eps)), weight, None)
    nothing = b.cast(0, x.dtype)  # The two other results have no elements.
    return _affine(b, b("sub", x, b.cast(mean, x.dtype)), scale, bias), nothing, nothing
