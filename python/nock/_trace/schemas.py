"""What an operator's schema says about it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

aten = torch.ops.aten

# Their schemas hide that they are views, to spare autograd the bookkeeping.
_UNDECLARED_VIEWS = (aten._unsafe_view, aten.unsafe_split, aten.unsafe_split_with_sizes)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    """Maps over plain lists and tuples, which is all the nesting that operators have."""
    if type(value) in (list, tuple):
        return type(value)(map_leaves(function, item) for item in value)
    return function(value)


def leaves(value: Any) -> Iterator[Any]:
    if type(value) in (list, tuple):
        for item in value:
            yield from leaves(item)
    else:
        yield value


def in_schema_order(func: OpOverload, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    rest = func._schema.arguments[len(args) :]
    return [*args, *(kwargs.get(parameter.name, parameter.default_value) for parameter in rest)]


def written(func: OpOverload, arguments: Sequence[Any]) -> Iterator[Tensor]:
    if func._schema.is_mutable:
        for parameter, argument in zip(func._schema.arguments, arguments, strict=True):
            if parameter.alias_info is not None and parameter.alias_info.is_write:
                yield from (leaf for leaf in leaves(argument) if isinstance(leaf, Tensor))


@functools.cache
def only_views(func: OpOverload) -> bool:
    """Whether the operator reads and writes no elements."""
    if func.overloadpacket in (aten.resize_, aten.resize_as_):
        return False
    return (
        func.is_view
        or torch.Tag.inplace_view in func.tags
        or func.overloadpacket in _UNDECLARED_VIEWS
    )


def _signature(func: OpOverload) -> list[tuple[str, str]]:
    return [(p.name, str(p.type)) for p in func._schema.arguments if not p.is_out]


@functools.cache
def out_of_place(func: OpOverload) -> OpOverload | None:
    """`add.Tensor` for `add_.Tensor`."""
    name = func.overloadpacket.__name__
    name = name.replace("__i", "__", 1) if name.endswith("__") else name.removesuffix("_")
    if func.namespace != "aten" or name == func.overloadpacket.__name__:
        return None
    packet = getattr(aten, name, None)
    for overload in packet.overloads() if packet is not None else ():
        other: OpOverload = getattr(packet, overload)
        if not other._schema.is_mutable and _signature(other) == _signature(func):
            return other
    return None
