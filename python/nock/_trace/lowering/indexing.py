"""Gathers and scatters. Each is a view that puts the indexed axes last, and one primitive."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from nock._trace.builder import Builder, Operand
from nock._trace.lowering.registry import Update, aten, lowers
from nock._trace.values import ZERO, Unsupported, Value, broadcast_sizes

Indexed = tuple[Value, list[Value]]
"""A view whose first axes are those of the picked elements, and an index for each other axis."""


def _long(b: Builder, index: Value) -> Value:
    if index.dtype not in (torch.int32, torch.int64):
        raise Unsupported
    return b.cast(index, torch.int64)


def _advanced(b: Builder, x: Value, indices: Sequence[Value | None]) -> Indexed:
    """`x[indices]`: the indices' axes go where the indexed ones were if those are together, and
    otherwise first."""
    axes = [axis for axis, index in enumerate(indices) if index is not None]
    given = [_long(b, index) for index in indices if index is not None]
    if not given:
        raise Unsupported
    picked = broadcast_sizes(given)
    kept = [axis for axis in range(x.rank) if axis not in axes]
    first = axes[0] if axes[-1] - axes[0] + 1 == len(axes) else 0
    view = x.permute([*kept[:first], *[None] * len(picked), *kept[first:], *axes])
    end = first + len(picked)
    view = view.strided([*view.sizes[:first], *picked, *view.sizes[end:]], view.strides)
    return view, [index.placed(end - index.rank, len(kept) + len(picked)) for index in given]


def _along(b: Builder, x: Value, dim: int, index: Value) -> Indexed:
    """As `gather` and `scatter` index: one index for each element."""
    x, index = x.at_least_1d(), _long(b, index).at_least_1d()
    axis = x.axis(dim)
    if index.rank != x.rank:
        raise Unsupported
    view = x.permute([*(None if at == axis else at for at in range(x.rank)), axis])
    return view.strided([*index.sizes, x.sizes[axis]], view.strides), [index]


def _slices(b: Builder, x: Value, dim: int, index: Value) -> Indexed:
    """As `index_select` and `index_add` index: one index for each slice."""
    if index.rank > 1:
        raise Unsupported
    return _advanced(b, x.at_least_1d(), [*[None] * x.axis(dim), index.at_least_1d()])


def _gather(b: Builder, indexed: Indexed, wraps: bool = False) -> Value:
    view, indices = indexed
    return b.add("gather", [view, *indices], wraps)


lowers(aten.index.Tensor, aten._unsafe_index.Tensor)(
    lambda b, x, indices: _gather(b, _advanced(b, x, indices), wraps=True)
)
lowers(aten.embedding)(lambda b, table, index, *_: _gather(b, _advanced(b, table, [index])))
lowers(aten.index_select.default)(lambda b, x, dim, index: _gather(b, _slices(b, x, dim, index)))
lowers(aten.gather.default)(lambda b, x, dim, index, _: _gather(b, _along(b, x, dim, index)))


def _scatter(
    indexed: Indexed, values: Value, wraps: bool = False, accumulates: bool = False
) -> Update:
    view, indices = indexed
    # A sum in a narrow type would have to be rounded at each step.
    if accumulates and view.dtype.itemsize < 4:
        raise Unsupported
    return Update(view, values, indices, wraps, accumulates)


@lowers(aten.index_put_.default)
def _index_put(
    b: Builder, x: Value, indices: Sequence[Any], values: Value, accumulate: bool
) -> Update:
    *whole, last = indices
    is_mask = last is not None and last.dtype == torch.bool and all(i is None for i in whole)
    if values.dtype != x.dtype:
        raise Unsupported
    if is_mask and not values.steps() and not accumulate:
        for size, wanted in zip(last.sizes, x.sizes[len(whole) :], strict=False):
            b.require_equal(size, wanted)
        return Update(x, b("select", last.placed(len(whole), x.rank), values.permute([]), x))
    return _scatter(_advanced(b, x, indices), values, wraps=True, accumulates=accumulate)


def _slices_like(b: Builder, x: Value, dim: int, index: Value, source: Value) -> Indexed:
    """`source` is neither broadcast nor converted."""
    indexed = _slices(b, x, dim, index)
    if source.dtype != x.dtype or max(source.rank, 1) != max(x.rank, 1):
        raise Unsupported
    for size, wanted in zip(source.at_least_1d().sizes, indexed[0].sizes, strict=False):
        b.require_equal(size, wanted)
    return indexed


@lowers(aten.index_add_.default)
def _index_add(
    b: Builder, x: Value, dim: int, index: Value, source: Value, alpha: Operand
) -> Update:
    indexed = _slices_like(b, x, dim, index, source)
    if not (isinstance(alpha, int | float) and alpha == 1):
        source = b("mul", b.widen(source), alpha)
    return _scatter(indexed, source, accumulates=True)


@lowers(aten.index_copy_.default)
def _index_copy(b: Builder, x: Value, dim: int, index: Value, source: Value) -> Update:
    return _scatter(_slices_like(b, x, dim, index, source), source)


@lowers(aten.index_fill_.int_Scalar, aten.index_fill_.int_Tensor)
def _index_fill(b: Builder, x: Value, dim: int, index: Value, value: Operand) -> Update:
    return _scatter(_slices(b, x, dim, index), b.fill_value(value, x.dtype), wraps=True)


@lowers(aten.scatter_.src, aten.scatter_.value)
def _scatter_along(
    b: Builder, x: Value, dim: int, index: Value, source: Operand, accumulates: bool = False
) -> Update:
    if ZERO in index.sizes:
        raise Unsupported
    indexed = _along(b, x, dim, index)
    values = b.fill_value(source, x.dtype)
    if values.rank:
        values = values.strided(index.at_least_1d().sizes, values.strides)
    return _scatter(indexed, values, accumulates=accumulates)


lowers(aten.scatter_add_.default)(functools.partial(_scatter_along, accumulates=True))
