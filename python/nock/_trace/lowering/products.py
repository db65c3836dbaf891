"""Matrix products and attention."""

import math
from typing import Any

import torch

from nock._native import Expr
from nock._trace.builder import Builder, Number
from nock._trace.lowering.registry import aten, lowers
from nock._trace.values import (
    ONE,
    ZERO,
    Unsupported,
    Value,
    broadcast_sizes,
    compute_type,
    contiguous_strides,
)


def _require_one_type(x: Value, y: Value) -> None:
    """Eager refuses a mix, but torch's shape functions let it pass."""
    if x.dtype != y.dtype:
        raise RuntimeError(f"A matrix product needs one dtype, but got {x.dtype} and {y.dtype}.")


def _multiply(b: Builder, x: Value, y: Value) -> Value:
    """Batches of matrices with equal batch sizes."""
    if x.dtype.is_floating_point:
        if y.sizes[-1] == ONE and x.sizes[-2] != ONE:
            # One row by many columns fills the vectors that one column would leave idle.
            return _multiply(b, y.transposed(), x.transposed()).transposed()
        return b.add("matmul", [x, y], dtype=compute_type(x.dtype))
    batch = list(range(x.rank - 2))
    rows = b.widen(x).permute([*batch, -2, None, -1])
    columns = b.widen(y).permute([*batch, None, -1, -2])
    return b.reduce("sum", b("mul", rows, columns), [x.rank]).permute(range(x.rank))


@lowers(aten.matmul, aten.mm.default, aten.bmm.default, aten.mv, aten.dot)
def _matmul(b: Builder, x: Value, y: Value) -> Value:
    """The result is not yet rounded to the operands' type."""
    _require_one_type(x, y)
    if x.dtype == torch.bool:
        raise Unsupported
    left = x if x.rank > 1 else x.placed(1, 2)
    right = y if y.rank > 1 else y.placed(0, 2)
    rank = max(left.rank, right.rank)
    left, right = (value.placed(rank - value.rank, rank) for value in (left, right))
    if all(size == ONE for size in right.sizes[:-2]):
        # All rows meet the same matrix, so they make one tall product.
        rows = b.merge_axes(left, 0, rank - 1)
        result = _multiply(b, rows, right.permute([-2, -1])).split_axis(0, left.sizes[:-1])
    else:
        batch = broadcast_sizes([left, right])[:-2]
        result = _multiply(b, *(value.expand(batch + value.sizes[-2:]) for value in (left, right)))
    return result.permute([*range(rank - 2), *[-2] * (x.rank > 1), *[-1] * (y.rank > 1)])


def _scaled(b: Builder, value: Value, factor: Number) -> Value:
    return value if isinstance(factor, int | float) and factor == 1 else b("mul", value, factor)


@lowers(aten.addmm.default, aten.baddbmm.default)
def _add_product(
    b: Builder, bias: Value | None, x: Value, y: Value, beta: Number, alpha: Number
) -> Value:
    _require_one_type(x, bias or x)
    result = _scaled(b, _matmul(b, x, y), alpha)
    # With beta 0, torch ignores even a NaN in the bias.
    if bias is None or (isinstance(beta, int | float) and beta == 0):
        return result
    return b("add", result, _scaled(b, b.widen(bias), beta))


@lowers(aten.linear)
def _linear(b: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
    return _add_product(b, bias, x, weight.transposed() if weight.rank > 1 else weight, 1, 1)


@lowers(aten.scaled_dot_product_attention)
def _attention(
    b: Builder, query: Value, key: Value, value: Value, mask: Value | None, *rest: Any
) -> Value:
    dropout, is_causal, scale, shares_heads = rest
    operands = [query, key, value]
    if dropout != 0 or (is_causal and mask is not None) or any(ZERO in o.sizes for o in operands):
        raise Unsupported
    if scale is None:
        scale = 1 / math.sqrt(b.fix(query.sizes[-1]))
    result = b.result
    if result.sizes[-1] != ONE and result.strides[-1] != ONE:
        result = result.strided(result.sizes, contiguous_strides(result.sizes))
    batch = result.sizes[:-2]
    if mask is not None:
        mask = (
            mask
            if mask.dtype in (torch.bool, query.dtype)
            else b.cast(mask, compute_type(query.dtype))
        )
        scores = [*broadcast_sizes([query, key])[:-2], query.sizes[-2], key.sizes[-2]]
        if mask.rank > len(scores):
            raise Unsupported
        for size, wanted in zip(reversed(mask.sizes), reversed(scores), strict=False):
            if size != ONE:
                b.require_equal(size, wanted)
        operands.append(mask.expand(batch + scores[-2:]))

    like = result
    if shares_heads and not (key.sizes[-3] == value.sizes[-3] == batch[-1]):
        if key.sizes[-3] != value.sizes[-3]:
            raise Unsupported
        # Each head of keys serves a group of query heads, which becomes an axis of its own.
        groups = [key.sizes[-3], Expr.apply("floor_divide", batch[-1], key.sizes[-3])]
        like = result.split_axis(result.rank - 3, groups)
        operands = [
            o.split_axis(o.rank - 3, [groups[0], ONE] if position in (1, 2) else groups)
            for position, o in enumerate(operands)
        ]
    operands = [operand.expand(like.sizes[:-2] + operand.sizes[-2:]) for operand in operands]
    made = b.add("attention", operands, float(scale), is_causal, like=like)
    return made.strided(result.sizes, result.strides)
