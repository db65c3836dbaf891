"""Makes symbolic numbers act as plain ones, to the model's own code on the tracing thread.

`isinstance` says that they are. Printing or hashing one fixes its value, with a guard or a branch.
Arithmetic on a float that is not known yet is done by tensors: torch would hand it to sympy, which
reorders sums and knows no NaN.
"""

import operator
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from nock._state.libraries import is_library_namespace
from nock._trace.decisions import DecidingShapeEnv

Method = Callable[..., Any]

_PLAIN_TYPES: dict[type, type] = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}
_BY_VALUE = ("__repr__", "__str__", "__format__", "__hash__")
_FLOAT_BY_VALUE = ("__round__", "__floor__", "__ceil__", "__trunc__")
_DIVISIONS = ("truediv", "floordiv", "mod")
_ARITHMETIC = ("add", "sub", "mul", "pow", *_DIVISIONS)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _plain(number: Any) -> Any:
    return _PLAIN_TYPES.get(type(number), lambda same: same)(number)


def _is_unknown_float(number: object) -> bool:
    return type(number) is torch.SymFloat and number.node.hint is None


@contextmanager
def _replaced(owner: type, name: str, replacement: object) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        delattr(owner, name) if original is None else setattr(owner, name, original)


class _Disguise:
    def __init__(self, shapes: DecidingShapeEnv, errors: list[Exception]) -> None:
        self._shapes = shapes
        self._errors = errors
        self._thread = threading.get_ident()

    def _model_is_calling(self) -> bool:
        caller = sys._getframe(2).f_globals
        is_library = str(caller.get("__name__")).startswith("torch.") or is_library_namespace(
            caller
        )
        return threading.get_ident() == self._thread and not is_library

    def methods_of(self, symbolic: type) -> dict[str, Method]:
        def attribute(number: object, name: str) -> Any:
            if name == "__class__" and self._model_is_calling():
                return _PLAIN_TYPES[symbolic]
            return object.__getattribute__(number, name)

        methods: dict[str, Method] = {"__getattribute__": attribute}
        for name in _BY_VALUE + _FLOAT_BY_VALUE * (symbolic is torch.SymFloat):
            methods[name] = self._by_value(name, getattr(symbolic, name, None))
        if symbolic is torch.SymBool:
            return methods
        for name in _ARITHMETIC + _COMPARISONS:
            for prefix in ("", "r") if name in _ARITHMETIC else ("",):
                special = f"__{prefix}{name}__"
                methods[special] = self._binary(
                    name, prefix == "r", getattr(symbolic, special, None)
                )
        return methods

    def _by_value(self, name: str, original: Any) -> Method:
        def method(number: Any, *args: Any) -> Any:
            if not self._model_is_calling():
                return original(number, *args)
            try:
                return getattr(_plain(number), name)(*args)
            except Exception as error:
                self._errors.append(error)
                raise

        return method

    def _binary(self, name: str, is_reflected: bool, original: Any) -> Method:
        def method(number: Any, other: Any) -> Any:
            if type(other) in (int, float, bool, torch.SymInt, torch.SymFloat):
                pair = (other, number) if is_reflected else (number, other)
                has_float = any(type(n) in (float, torch.SymFloat) for n in pair)
                if has_float and self._model_is_calling():
                    if any(map(_is_unknown_float, pair)):
                        return self._by_tensors(name, *pair)
                    if name in ("floordiv", "mod"):  # torch's `a // b` is `floor(a / b)`.
                        return getattr(operator, name)(*map(_plain, pair))
            return NotImplemented if original is None else original(number, other)

        return method

    def _by_tensors(self, name: str, *pair: Any) -> Any:
        left, right = (torch.scalar_tensor(number, dtype=torch.float64) for number in pair)
        if name in _DIVISIONS and (right if type(pair[1]) in _PLAIN_TYPES else pair[1]) == 0:
            raise ZeroDivisionError("float division by zero")
        result = getattr(operator, name)(left, right)
        if name in _COMPARISONS:
            return bool(result)
        number = result.item()
        self._shapes.note_derived_float(number, [n for n in pair if type(n) in _PLAIN_TYPES])
        return number


@contextmanager
def disguised_numbers(shapes: DecidingShapeEnv, errors: list[Exception]) -> Iterator[None]:
    """What fails for lack of a value is added to `errors`, in case the model catches it."""
    disguise = _Disguise(shapes, errors)
    with ExitStack() as patches:
        for symbolic in _PLAIN_TYPES:
            for name, method in disguise.methods_of(symbolic).items():
                patches.enter_context(_replaced(symbolic, name, method))
        yield
