"""New tensors, copies and joins."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch

from nock._trace.builder import Builder, Number, Operand
from nock._trace.lowering.registry import Update, aten, lowers
from nock._trace.values import ZERO, Unsupported, Value

_EMPTY = (aten.empty, aten.empty_like, aten.new_empty, aten.empty_strided, aten.empty_permuted)


@lowers(*_EMPTY, aten.new_empty_strided, aten.zeros, aten.zeros_like, aten.new_zeros, aten.zero)
def _zeros(b: Builder, *_: Any) -> Value:
    return b.cast(0, b.result.dtype)


@lowers(aten.ones, aten.ones_like, aten.new_ones)
def _ones(b: Builder, *_: Any) -> Value:
    return b.cast(1, b.result.dtype)


@lowers(aten.scalar_tensor)
def _scalar(b: Builder, value: Operand, *_: Any) -> Value:
    return b.fill_value(value, b.result.dtype)


@lowers(aten.full, aten.full_like, aten.fill)
def _full(b: Builder, _shape: Any, value: Operand, *_: Any) -> Value:
    return _scalar(b, value)


@lowers(aten.new_full)
def _new_full(b: Builder, _tensor: Value, _shape: Any, value: Operand, *_: Any) -> Value:
    return _scalar(b, value)


@lowers(aten.arange.start_step)
def _arange(b: Builder, start: Number, _end: Number, step: Number, *_: Any) -> Value:
    exact = torch.float64 if b.result.dtype.is_floating_point else torch.int64
    positions = b.cast(b.iota(b.result.sizes[0]), exact)
    if isinstance(step, int) and isinstance(start, int) and (start, step) == (0, 1):
        return positions
    return b("add", b("mul", positions, step), start)


@lowers(aten.arange.start)
def _arange_from(b: Builder, start: Number, end: Number, *_: Any) -> Value:
    return _arange(b, start, end, 1)


@lowers(aten.arange.default)
def _arange_to(b: Builder, end: Number, *_: Any) -> Value:
    return _arange(b, 0, end, 1)


@lowers(aten.clone, aten._to_copy)
def _copy(_b: Builder, tensor: Value, *_: Any) -> Value:
    return tensor


@lowers(aten.copy_.default)
def _copy_into(b: Builder, target: Value, source: Operand, _non_blocking: bool) -> Update:
    if any(stride == ZERO for _, stride in target.steps()):
        raise Unsupported  # ATen refuses to write to one element twice.
    return Update(target, b.cast(source, target.dtype))


@lowers(aten.flip)
def _flip(_b: Builder, tensor: Value, dims: Sequence[int]) -> Value:
    for axis in map(tensor.axis, dims if tensor.rank else ()):
        last = tensor.narrow(axis, tensor.sizes[axis] - 1, tensor.sizes[axis])
        strides = [stride * (-1 if at == axis else 1) for at, stride in enumerate(tensor.strides)]
        tensor = replace(last, strides=strides)
    return tensor


@lowers(aten.cat.default)
def _cat(b: Builder, tensors: Sequence[Value], dim: int) -> Value:
    # torch skips a tensor of shape (0,), whatever the others' shapes are.
    pieces = [b.cast(tensor, b.result.dtype) for tensor in tensors if tensor.sizes != [ZERO]]
    return b.add("cat", pieces, b.result.axis(dim), like=b.result) if pieces else _zeros(b)


@lowers(aten.constant_pad_nd)
def _pad(b: Builder, tensor: Value, pad: Sequence[Any], value: Number) -> Value:
    filler = b.fill_value(value, tensor.dtype)
    for from_end, pair in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        axis = tensor.rank - 1 - from_end
        amounts = list(map(b.sizes, pair))
        cut = [amount * -1 if b.graph.estimate(amount) < 0 else ZERO for amount in amounts]
        tensor = tensor.narrow(axis, cut[0], tensor.sizes[axis] - cut[0] - cut[1])
        before, after = (
            filler.expand(tensor.narrow(axis, ZERO, amount + removed).sizes)
            for amount, removed in zip(amounts, cut, strict=True)
        )
        pieces = [p for p in (before, tensor, after) if p is tensor or p.sizes[axis] != ZERO]
        if len(pieces) > 1:
            tensor = b.add("cat", pieces, axis)
    return tensor
