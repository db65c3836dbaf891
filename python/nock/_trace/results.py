"""Works out how to build a call's result from the graph's outputs."""

import enum
import types
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from nock import _native
from nock._errors import TraceError
from nock._trace import containers
from nock._trace.record import Storage, View
from nock._trace.recorder import Recorder

_SHARED = (type, enum.Enum, types.ModuleType, types.BuiltinFunctionType, torch.dtype, torch.layout)
_FAKE_FIELDS = ("fake_mode", "fake_device", "constant", "real_tensor", "pytype", "dispatch_keys")
_CONVERSIONS = {torch.SymInt: int, torch.SymFloat: float, torch.SymBool: bool}


class Step(NamedTuple):
    kind: str
    payload: Any = None
    parts: tuple[int, ...] = ()


class Recipe:
    """Steps, each of which makes one object from those of earlier steps."""

    def __init__(
        self,
        recorder: Recorder,
        is_preexisting: Callable[[object], bool],
        arguments: int,
        between: int,
    ) -> None:
        """Among the graph's inputs, `between` others lie between the arguments and the weights."""
        self._arguments = arguments
        self._between = between
        self.steps: list[Step] = []
        self.outputs: list[View | torch.SymInt | torch.SymFloat | torch.SymBool] = []
        self._recorder = recorder
        self._is_preexisting = is_preexisting
        self._first_view: dict[Storage, Tensor] = {}
        self._positions: dict[int, tuple[int, object]] = {}

    def add(self, value: object, depth: int = 0) -> int:
        """Returns the position of the step that makes `value`."""
        if depth > _native.MAX_NESTING:
            raise TraceError(
                f"The result holds itself, or is nested over {_native.MAX_NESTING} deep."
            )
        value = self._recorder.fake_of(value)
        if id(value) not in self._positions:
            self._positions[id(value)] = self._append(self._step_for(value, depth)), value
        return self._positions[id(value)][0]

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    def _output(self, output: Any, alias: tuple[int, ...] = ()) -> Step:
        self.outputs.append(output)
        return Step("output", len(self.outputs) - 1, alias)

    def _step_for(self, value: Any, depth: int) -> Step:
        if isinstance(value, Tensor):
            return self._tensor_step(value)
        if type(value) in _CONVERSIONS:
            return Step("call", _CONVERSIONS[type(value)], (self._append(self._output(value)),))
        if containers.is_value(value) or isinstance(value, _SHARED) or self._is_preexisting(value):
            return Step("constant", value)
        parts = containers.split(value) or containers.split_by_attribute(value)
        if parts is None:
            raise TraceError(
                f"The model returns or keeps a new {type(value).__name__}, "
                "which Nock cannot rebuild."
            )
        children = tuple(self.add(child, depth + 1) for child in parts.children)
        if type(value) in (tuple, list, dict):
            return Step(type(value).__name__, None, children)
        return Step("call", parts.build, children)

    def _tensor_step(self, tensor: Tensor) -> Step:
        recorder = self._recorder
        if given := recorder.input_of_fake.get(id(tensor)):
            position = given.position
            return Step("input", position + self._between * (position >= self._arguments))
        if names := [name for name in vars(tensor) if name not in _FAKE_FIELDS and name[0] != "_"]:
            raise TraceError(
                f"The model sets the attribute {names[0]} on a tensor that it returns."
            )
        recorder.gradients.refuse_recorded(tensor)
        view = recorder.view_of(tensor)
        owners = (given.fake for given in recorder.inputs if given.raw.storage is view.storage)
        alias = self._first_view.setdefault(view.storage, next(owners, tensor))
        return self._output(view, () if alias is tensor else (self.add(alias),))
