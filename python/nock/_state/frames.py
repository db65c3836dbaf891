"""Turns what the tracing thread runs into steps of the walk."""

import contextlib
import dis
import importlib.util
import inspect
import itertools
import os
import sys
import types
from typing import Any

import torch

from nock._errors import TraceError
from nock._native import read_state_field
from nock._state.bytecode import REFLECTION, CodeUses, Operand, analyze
from nock._state.libraries import is_library_namespace
from nock._state.places import MISSING, Sequence, random_draw_error
from nock._state.uses import ANY_NAME, ESCAPE, LOAD, STORE
from nock._state.walk import MODULE_STORES, Walk

REPORTED_BUILTINS = (*REFLECTION, "globals", "append")

# The walk knows what these do. Their own code would make every entry of a module count as read.
_MODELLED = tuple(
    vars(torch.nn.Module)[name].__code__ for name in ("__getattr__", "__setattr__", "__delattr__")
)


class FrameListener:
    """The listener of a `FrameHook`."""

    def __init__(self, walk: Walk) -> None:
        self.walk = walk
        self.last_code: types.CodeType | None = None
        self.compares_number_types = False
        self._codes: dict[tuple[int, int], tuple[types.CodeType, CodeUses | None]] = {}
        self._arguments: dict[tuple[int, str, int, bool], object] = {}
        self._imports: set[str] = set()

    def on_frame(self, frame: types.FrameType) -> bool:
        code = self.last_code = frame.f_code
        if code.co_name == "_find_and_load" and "importlib" in code.co_filename:
            return True  # What a module does as it loads happens once, not on every call.
        key = (id(code), id(frame.f_globals))
        _, uses = self._codes.get(key) or self._codes.setdefault(key, self._start(frame))
        if uses is None:
            self._on_library_frame(frame)
        else:
            self._use_arguments(frame, uses)
        self.walk.finish()
        return False

    def on_skipped_return(self, module: object) -> None:
        if not isinstance(module, types.ModuleType):
            return
        parts = module.__name__.split(".")
        for length in range(1, len(parts)):
            package = sys.modules.get(".".join(parts[:length]))
            if package and (child := vars(package).get(parts[length])):
                self.walk.adopt_submodule(package, parts[length], child)
        self.walk.reach(module, module.__name__)
        self._reach_imports()
        self.walk.finish()

    def on_builtin(self, frame: types.FrameType, function: types.BuiltinFunctionType) -> None:
        name, uses = function.__name__, self._uses_of(frame)
        if name == "append":
            node = self.walk.nodes.get(id(function.__self__))
            if node and isinstance(node.contents, Sequence):
                node.contents.appended.append(len(node.value))
        elif uses and name == "globals":
            self.walk.use_name(self.walk.module_table(frame.f_globals), ANY_NAME, ESCAPE | STORE)
        elif uses and function.__module__ == "builtins":
            self._reflect(frame, REFLECTION[name], uses.reflection.get(frame.f_lasti))
        self.walk.finish()

    def _uses_of(self, frame: types.FrameType | None) -> CodeUses | None:
        known = frame and self._codes.get((id(frame.f_code), id(frame.f_globals)))
        return known[1] if known else None

    def _start(self, frame: types.FrameType) -> tuple[types.CodeType, CodeUses | None]:
        code = frame.f_code
        if is_library_namespace(frame.f_globals) or any(code is known for known in _MODELLED):
            return code, None
        self.walk.start(code, frame.f_globals, frame.f_builtins)
        uses = analyze(code)
        self.compares_number_types |= _compares_number_types(code)
        for relative in uses.imports:
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name(relative, frame.f_globals.get("__package__"))
                self._imports |= {name, name.partition(".")[0]}
        self._reach_imports()
        self.walk.finish()
        return code, uses

    def _reach_imports(self) -> None:
        for name in [name for name in self._imports if name in sys.modules]:
            self._imports.remove(name)
            self.walk.reach(sys.modules[name], name)

    def _use_arguments(self, frame: types.FrameType, uses: CodeUses) -> None:
        variables = frame.f_locals
        for parameter in uses.parameters:
            value = variables.get(parameter)
            node = self.walk.nodes.get(id(value))
            # Of a new object only the class is state, unless it stands for another object.
            subject = value if node or type(value).__module__ == "weakref" else type(value)
            key = (id(frame.f_code), parameter, id(subject), subject is value)
            if key in self._arguments:
                continue
            self._arguments[key] = subject
            if node:
                self.walk.use_contents(node, uses.variables.get(parameter, 0))
            for name, use in uses.own_attributes.get(parameter, {}).items():
                self.walk.use_attribute(value, name, use)

    def _on_library_frame(self, frame: types.FrameType) -> None:
        """Accounts for the few library functions that use state which the user relies on."""
        module, code = frame.f_globals.get("__name__"), frame.f_code
        if module == "torch.random" and code.co_name in ("manual_seed", "seed", "set_rng_state"):
            raise TraceError(
                f"The model calls torch.{code.co_name}, which cannot be replayed. "
                "Seed the generator outside the model."
            )
        if module not in ("random", "copy", "queue", "os") or not code.co_argcount:
            return
        subject = frame.f_locals.get(code.co_varnames[0])
        node = self.walk.nodes.get(id(subject))
        if module == "random" and self._uses_of(frame.f_back):
            raise random_draw_error(f"random.{code.co_qualname}")
        if module == "queue" and node:
            raise TraceError(
                f"The model uses the queue {node.label}, which cannot be replayed. "
                "Use it outside the model."
            )
        if module == "copy" and node and code.co_name in ("copy", "deepcopy"):
            self.walk.use_contents(node, ESCAPE)
            if not isinstance(subject, (type, types.FunctionType, torch.Tensor)):
                self.walk.use_attribute(subject, ANY_NAME, ESCAPE)
        if subject is os.environ and code.co_name == "__getitem__":
            variables = self.walk.table(vars(subject)["_data"], "os.environ", dotted=False)
            self.walk.use_name(variables, os.fsencode(frame.f_locals["key"]), LOAD)

    def _reflect(
        self, frame: types.FrameType, use: int, operands: tuple[Operand, Operand] | None
    ) -> None:
        owner, name = (_evaluate(frame, o) for o in operands) if operands else (MISSING, MISSING)
        if type(name) is str and name == "__dict__":
            name, use = ANY_NAME, ESCAPE | STORE
        elif type(name) is not str:
            name = ANY_NAME
        if owner is MISSING:
            self.walk.use_anywhere(name, use)
        else:
            self.walk.use_attribute(owner, name, use)


def _evaluate(frame: types.FrameType, operand: Operand) -> Any:
    """The operand's value, or `MISSING` if finding it could run the user's code."""
    value: object = MISSING
    if operand.scope == "constant":
        value = operand.name
    elif operand.scope == "local":
        value = frame.f_locals.get(operand.name, MISSING)
    elif operand.scope == "global" and frame.f_code.co_flags & inspect.CO_OPTIMIZED:
        value = frame.f_globals.get(operand.name, MISSING)
    for name in operand.attributes:
        value = _stored_attribute(value, name)
    return value


def _stored_attribute(owner: object, name: str) -> object:
    cls = type(owner)
    if (
        issubclass(cls, type)
        or isinstance(cls.__getattribute__, types.FunctionType)
        or any(inspect.isdatadescriptor(vars(base).get(name)) for base in cls.__mro__)
    ):
        return MISSING
    for storage in read_state_field(owner, "__dict__"):
        stores = MODULE_STORES if issubclass(cls, torch.nn.Module) else ()
        for table in (storage, *(storage.get(store, {}) for store in stores)):
            if name in table:
                return table[name]
    return MISSING


def _compares_number_types(code: types.CodeType) -> bool:
    """Whether it has something like `type(n) is int` or `type(n) in (int, float)`."""
    if "type" not in code.co_names or not {"int", "float"} & set(code.co_names):
        return False
    steps = (step for step in dis.get_instructions(code) if not step.opname.startswith("BUILD_"))
    return any(
        first.argval in ("int", "float") and second.opname in ("IS_OP", "COMPARE_OP", "CONTAINS_OP")
        for first, second in itertools.pairwise(steps)
    )
