"""Operators that pick elements by their values, through Nock's own operator library."""

import torch

from nock._native import Expr
from nock._trace.builder import Builder
from nock._trace.lowering.registry import aten, lowers
from nock._trace.values import ONE, Unsupported, Value, contiguous_strides


def _contiguous(b: Builder, x: Value) -> Value:
    packed = x.strided(x.sizes, contiguous_strides(x.sizes))
    return x if x.steps() == packed.steps() else b.copy(x)


@lowers(aten.nonzero.default)
def _nonzero(b: Builder, x: Value) -> Value:
    found = b.result.strided(b.result.sizes, [ONE, b.result.sizes[0]])
    return b.call("nonzero", _contiguous(b, b.cast(x, torch.bool)), [], [found])[0]


@lowers(aten.topk.default)
def _top_k(
    b: Builder, x: Value, k: int | torch.SymInt, dim: int, largest: bool, is_sorted: bool
) -> tuple[Value, ...]:
    # Unsorted, the order is whatever ATen's algorithm leaves.
    if not is_sorted or x.rank == 0 or x.dtype == torch.bool:
        raise Unsupported
    axis = x.axis(dim)
    order = [*range(axis), *range(axis + 1, x.rank), axis]
    rows = b.widen(x) if x.dtype.is_floating_point else b.cast(x, torch.int64)
    rows = _contiguous(b, rows.permute(order))
    sizes: list[Expr] = [*rows.sizes[:-1], b.sizes(k)]
    results = [Value(-1, t, sizes, contiguous_strides(sizes)) for t in (rows.dtype, torch.int64)]
    made = b.call("top_k", rows, [sizes[-1], largest], results)
    return tuple(value.permute([order.index(at) for at in range(x.rank)]) for value in made)
