"""Numbers and sizes that the data gives, where torch's shape functions would guess or give up.

They take such a size to be neither 0 nor 1. Where that would change a result, the trace asks.
"""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx.experimental.symbolic_shapes import (
    free_unbacked_symbols,
    statically_known_true,
    sym_eq,
)

from nock._trace.schemas import leaves

aten = torch.ops.aten

_NO_LIMIT = 2**62


def is_late(number: object) -> bool:
    return isinstance(number, torch.SymInt) and bool(free_unbacked_symbols(number))


def _with_ones_settled(tensor: Tensor, axes: Collection[int]) -> Tensor:
    """Branches on whether each late size among `axes` is 1, and makes those that are a plain 1."""
    ones = [axis for axis in axes if is_late(tensor.size(axis)) and tensor.size(axis) == 1]
    sizes = [1 if axis in ones else size for axis, size in enumerate(tensor.shape)]
    return tensor.as_strided(sizes, tensor.stride()) if ones else tensor


def _stretchable_axes(tensor: Tensor, shapes: Sequence[Sequence[Any]]) -> list[int]:
    """Those where one of `shapes` may have another size, which is not 1."""
    return [
        tensor.dim() - back
        for back, size in enumerate(reversed(tensor.shape), start=1)
        if is_late(size)
        and any(
            len(shape) >= back
            and not any(statically_known_true(sym_eq(shape[-back], same)) for same in (size, 1, -1))
            for shape in shapes
        )
    ]


def settle_ones(func: OpOverload, args: Sequence[Any]) -> Sequence[Any]:
    """The arguments, once it is known which late sizes `func` will squeeze or broadcast."""
    packet = func.overloadpacket
    if packet is aten.squeeze and args[0].dim():
        dims = leaves(list(args[1:])) if args[1:] else range(args[0].dim())
        return _with_ones_settled(args[0], [dim % args[0].dim() for dim in dims]), *args[1:]
    if packet not in (aten.expand, aten.copy_) and torch.Tag.pointwise not in func.tags:
        return args
    shapes = (
        [args[1]] if packet is aten.expand else [a.shape for a in args if isinstance(a, Tensor)]
    )
    first = int(func._schema.is_mutable)
    return *args[:first], *(
        _with_ones_settled(a, _stretchable_axes(a, shapes)) if isinstance(a, Tensor) else a
        for a in args[first:]
    )


def _from_start(index: Any, size: Any) -> Any:
    if statically_known_true(index >= 0):
        return index
    return index + size * torch.sym_min(torch.sym_max(-index, 0), 1)


def _bound(index: Any, size: Any, default: Any) -> Any:
    if index is None:
        return default
    if isinstance(index, int) and abs(index) >= _NO_LIMIT:
        return size if index > 0 else 0
    return torch.sym_min(torch.sym_max(_from_start(index, size), 0), size)


def late_view(func: OpOverload, arguments: Sequence[Any]) -> Tensor | None:
    """`x[i]` or `x[a:b]` by formulas that hold for either sign. None if torch has a formula."""
    if func not in (aten.select.int, aten.slice.Tensor):
        return None
    tensor, dim, *numbers = arguments
    sizes: list[Any] = list(tensor.shape)
    strides = list(tensor.stride())
    size, stride = tensor.size(dim), strides[dim]
    if not any(map(is_late, (size, *numbers))):
        return None
    if func is aten.select.int:
        torch._check_index(numbers[0] >= -size)
        torch._check_index(numbers[0] < size)
        first = _from_start(numbers[0], size)
        del sizes[dim], strides[dim]
    else:
        start, end, step = numbers
        torch._check(step > 0)
        first = _bound(start, size, 0)
        sizes[dim] = (torch.sym_max(_bound(end, size, size) - first, 0) + step - 1) // step
        strides[dim] = stride * step
    view: Tensor = tensor.as_strided(sizes, strides, tensor.storage_offset() + first * stride)
    return view
