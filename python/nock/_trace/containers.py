"""Takes apart and rebuilds the objects that carry tensors into and out of a model."""

import copy
import dataclasses
import functools
import itertools
import numbers
import types
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree as pytree

_MOST_TOKENS = 4096


class Parts(NamedTuple):
    shape: Any
    """Equal for objects that `build` makes in the same way."""
    children: Sequence[Any]
    build: Callable[..., object]
    """Makes the object from its children."""


def is_value(value: object) -> bool:
    """Whether an object is immutable, holds no tensor, and can stand for any that prints alike."""
    return value is None or isinstance(
        value, numbers.Number | str | bytes | range | torch.device | types.EllipsisType
    )


def _build_with_attributes(kind: type, names: tuple[str, ...], *values: object) -> object:
    built: object = kind.__new__(kind)  # type: ignore[call-overload]
    for name, value in zip(names, values, strict=True):
        object.__setattr__(built, name, value)
    return built


def split_by_attribute(value: object) -> Parts | None:
    """Takes apart an instance of a plain Python class."""
    kind = type(value)
    if kind.__new__ not in (object.__new__, types.SimpleNamespace.__new__):
        return None
    state = object.__getstate__(value)
    plain, slots = state if isinstance(state, tuple) else (state, None)
    attributes = {**(plain or {}), **(slots or {})}
    names = tuple(attributes)
    build = functools.partial(_build_with_attributes, kind, names)
    return Parts((kind, names), list(attributes.values()), build)


def split(value: Any) -> Parts | None:
    """Takes apart a container, a record, or a type registered with torch's pytree."""
    kind = type(value)
    if kind is dict:
        pairs = list(itertools.chain.from_iterable(value.items()))
        return Parts(kind, pairs, lambda *flat: dict(zip(flat[::2], flat[1::2], strict=True)))
    if kind is slice:
        return Parts(kind, (value.start, value.stop, value.step), slice)
    if kind is torch.Size:
        return Parts(kind, value, lambda *sizes: torch.Size(sizes))
    if node := pytree.SUPPORTED_NODES.get(pytree._get_node_type(value)):
        children, context = node.flatten_fn(value)
        return Parts(
            (kind, context), children, lambda *new: node.unflatten_fn(new, copy.copy(context))
        )
    if dataclasses.is_dataclass(kind) or kind is types.SimpleNamespace:
        return split_by_attribute(value)
    return None


def leaves(value: object) -> list[object]:
    """Whatever `split` leaves whole."""
    parts = split(value)
    return [value] if parts is None else [leaf for part in parts.children for leaf in leaves(part)]


def substitute(value: object, replace: Callable[[object], object]) -> Any:
    """A copy of nested arguments, with `replace` applied to the leaves."""
    parts = split(value)
    if parts is None:
        return replace(value)
    return parts.build(*(substitute(child, replace) for child in parts.children))


def snapshot(value: object) -> object:
    """Equal before and after a call if the call changed no container in `value`."""
    parts = split(value)
    if parts is None:
        return id(value)
    return repr(parts.shape), [snapshot(child) for child in parts.children]


def _freeze(shape: object) -> Hashable:
    if isinstance(shape, dict):
        shape = list(shape.items())
    if isinstance(shape, list | tuple):
        return tuple(map(_freeze, shape))
    # 1, 1.0 and True are equal, and so are 0.0 and -0.0.
    return (type(shape), repr(shape)) if is_value(shape) else shape


class Expander:
    """Describes, for a plan key, the arguments that native code does not know."""

    def __init__(self) -> None:
        self._tokens: dict[Hashable, int] = {}
        self._unused = itertools.count()

    def __call__(self, value: object) -> tuple[int, tuple[object, ...]] | None:
        parts = Parts(value, (), type(value)) if is_value(value) else split(value)
        if parts is None:
            return None
        if len(self._tokens) > _MOST_TOKENS:
            self._tokens.clear()
        token = self._tokens.setdefault(_freeze(parts.shape), next(self._unused))
        return token, tuple(parts.children)
