"""What the walk knows about Python's and NumPy's types."""

import array
import contextlib
import functools
import io
import operator
import random
import sys
import types
import weakref
from collections import OrderedDict, deque
from typing import Any

import torch

from nock._errors import TraceError
from nock._state.bytecode import analyze
from nock._state.libraries import is_library_namespace
from nock._state.places import Array, Collection, Members, RandomState, Sequence

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, torch.device})
"""These hold nothing and never change."""

WRAPPERS: tuple[type, ...] = (
    property,
    staticmethod,
    classmethod,
    slice,
    frozenset,
    types.MethodType,
    types.MethodWrapperType,
    types.MappingProxyType,
    type({}.keys()),
    type({}.values()),
    type({}.items()),
    type(OrderedDict().values()),
)
"""These hold other objects for good."""

GETTERS = (operator.attrgetter, operator.methodcaller)

_OPERATORS = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and or xor"
_PROTOCOLS = """
    new init call get set delete getattr getattribute setattr delattr getitem setitem delitem
    missing len iter next reversed contains bool index int float complex round neg pos abs invert
    eq ne lt le gt ge hash str repr format enter exit instancecheck subclasscheck class_getitem
    copy deepcopy array torch_function wrapped
"""
IMPLICIT_NAMES = frozenset(
    [f"__{name}__" for name in _PROTOCOLS.split()]
    + [f"__{form}{name}__" for name in _OPERATORS.split() for form in ("", "r", "i")]
)
"""The attributes that are looked up without any code mentioning them."""

_IMMUTABLE_TYPE_FLAG = 1 << 8


def is_mutable_class(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE_FLAG


def value_types() -> tuple[type, ...]:
    """The types whose instances are guarded by value, not by identity."""
    found: list[type] = [*ATOMS, types.MethodType]
    if numpy := sys.modules.get("numpy"):
        # A structured scalar is a view of its array.
        found += set(numpy.sctypeDict.values()) - {numpy.void, numpy.object_}
    return tuple(found)


def _is_array(cls: type) -> bool:
    numpy = sys.modules.get("numpy")
    return issubclass(cls, (bytearray, array.array, *((numpy.ndarray,) if numpy else ())))


def _is_hidden_iterator(cls: type) -> bool:
    """Whether instances have a position that cannot be read. Files count as the outside world."""
    is_built_in = isinstance(getattr(cls, "__next__", None), types.WrapperDescriptorType)
    return is_built_in and not issubclass(cls, (io.IOBase, *weakref.ProxyTypes))


def slot_descriptors(cls: type) -> dict[str, object]:
    return {
        name: member
        for base in reversed(cls.__mro__)
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if isinstance(member, types.MemberDescriptorType)
    }


def random_state(value: Any, label: str) -> RandomState | None:
    """A snapshot, if `value` is a random generator."""
    cls = type(value)
    if issubclass(cls, random.Random) and not issubclass(cls, random.SystemRandom):
        return RandomState(label, value.getstate, value.setstate)
    if not (numpy_random := sys.modules.get("numpy.random")):
        return None
    if issubclass(cls, numpy_random.RandomState):
        return RandomState(label, functools.partial(value.get_state, False), value.set_state)
    if issubclass(cls, (numpy_random.Generator, numpy_random.BitGenerator)):
        bits = getattr(value, "bit_generator", value)
        return RandomState(label, lambda: bits.state, lambda state: setattr(bits, "state", state))
    return None


def snapshot(value: Any, label: str) -> Collection | None:
    """A snapshot, if `value` is a container other than a dict."""
    cls = type(value)
    if issubclass(cls, (list, deque)):
        return Sequence(label, value)
    if issubclass(cls, set):
        return Members(label, value)
    if _is_array(cls):
        return Array(label, value)
    if _is_hidden_iterator(cls):
        raise TraceError(
            f"The model uses the iterator {label}, whose position can be neither checked nor "
            "replayed. Pass its next item as an argument."
        )
    return None


def names_its_arguments(function: object) -> bool:
    """Whether each argument will be seen in a parameter of its own when `function` starts."""
    if type(function) is not types.FunctionType or is_library_namespace(function.__globals__):
        return False
    code = function.__code__
    named = code.co_argcount + code.co_kwonlyargcount
    return analyze(code).parameters == code.co_varnames[:named]


def without_proxy(value: Any) -> object:
    if type(value) in weakref.ProxyTypes:
        with contextlib.suppress(ReferenceError, AttributeError):
            return value.__getattribute__.__self__
    return value
