from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch._ops import OpOverload

from nock._trace.values import Value

aten = torch.ops.aten


class Update(NamedTuple):
    """What the lowering of an in-place operator returns: `target[..., *indices] = values`."""

    target: Value
    values: Value
    indices: Sequence[Value] = ()
    wraps: bool = False
    """Whether a negative index counts from the end."""
    accumulates: bool = False


Lowering = Callable[..., Value | tuple[Value, ...] | Update]
"""Takes a `Builder` and then every parameter of the operator's schema, in order. What it returns is
converted to the type of the operator's result and broadcast to its sizes, so it need not be."""

_Registered = TypeVar("_Registered", bound=Lowering)
_LOWERINGS: dict[Any, Lowering] = {}


def lowers(*operators: Any) -> Callable[[_Registered], _Registered]:
    """Takes single overloads, or packets, which stand for all overloads that write nothing."""

    def register(lowering: _Registered) -> _Registered:
        _LOWERINGS.update(dict.fromkeys(operators, lowering))
        return lowering

    return register


def find_lowering(operator: OpOverload) -> Lowering | None:
    if operator in _LOWERINGS or operator._schema.is_mutable:
        return _LOWERINGS.get(operator)
    return _LOWERINGS.get(operator.overloadpacket)
