"""Finds the names that a code object mentions, and what it may do with each.

A small symbolic stack follows loads such as `self.outputs` to the instruction that consumes them.
It knows a few instructions. At any other, the operands escape, which can only cost a needless miss.
"""

import dis
import functools
import inspect
from collections import defaultdict
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, Literal, NamedTuple

from nock._state.uses import ANY_NAME, ESCAPE, LOAD, PUT, READ, STORE, use_by_method

REFLECTION = {
    "getattr": ESCAPE,
    "hasattr": LOAD,
    "setattr": STORE,
    "delattr": LOAD | STORE,
    "vars": ESCAPE | STORE,
    "dir": LOAD,
}
"""The built-in functions that reach attributes by computed names, and what they do to them."""

# The same for methods, with the number of arguments that each takes when bound.
_ACCESS_METHODS = {
    "__getattribute__": (ESCAPE, 1),
    "__getattr__": (ESCAPE, 1),
    "__setattr__": (STORE, 2),
    "__delattr__": (LOAD | STORE, 1),
}
_GETTER_FACTORIES = frozenset({"attrgetter", "methodcaller"})
_FRAME_READERS = frozenset({"locals", "vars", "eval", "exec"})
_IGNORED = frozenset({"NOP", "RESUME", "PRECALL", "KW_NAMES", "EXTENDED_ARG", "MAKE_CELL"})
_PUSHES = ("LOAD_", "BUILD_", "PUSH_NULL")
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)

Uses = defaultdict[str, int]


def _no_uses() -> Uses:
    return defaultdict(int)


class Operand(NamedTuple):
    """A value on the stack: `name.attributes[0].attributes[1]...`, or a constant in `name`."""

    scope: Literal["local", "global", "constant", "unknown"]
    name: Any = None
    attributes: tuple[str, ...] = ()


_UNKNOWN = Operand("unknown")


@dataclass
class CodeUses:
    parameters: tuple[str, ...]
    globals: Uses = field(default_factory=_no_uses)
    variables: Uses = field(default_factory=_no_uses)
    own_attributes: defaultdict[str, Uses] = field(default_factory=lambda: defaultdict(_no_uses))
    """By variable, the attributes taken of those that keep their value for the whole frame."""
    attributes: Uses = field(default_factory=_no_uses)
    """The attributes taken of anything else."""
    reflection: dict[int, tuple[Operand, Operand]] = field(default_factory=dict)
    """By offset of a call in `REFLECTION`, its object and its name."""
    imports: list[str] = field(default_factory=list)
    """With leading dots if relative."""


@functools.lru_cache(maxsize=4096)
def analyze(code: CodeType) -> CodeUses:
    return _Analysis(code).run()


class _Analysis:
    def __init__(self, code: CodeType) -> None:
        stars = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]
        # Comprehensions and inner functions share their method's `self`.
        self.uses = CodeUses(parameters + (("self",) if "self" in code.co_freevars else ()))
        self.code = code
        self.cells = {*code.co_cellvars, *code.co_freevars}
        self.stack: list[Operand] = []

    def run(self) -> CodeUses:
        uses = self.uses
        for instruction in dis.get_instructions(self.code):
            if instruction.is_jump_target:
                self.flush()
            if instruction.opname not in _IGNORED:
                self.step(instruction)
        self.flush()
        for constant in self.code.co_consts:
            if isinstance(constant, CodeType):
                for name in constant.co_freevars:
                    uses.variables[name] |= analyze(constant).variables.get(name, 0)
        if not _FRAME_READERS.isdisjoint(uses.globals):
            for name in (*uses.parameters, *self.code.co_freevars):
                uses.variables[name] |= ESCAPE
        if not _GETTER_FACTORIES.isdisjoint(self.code.co_names):
            uses.attributes[ANY_NAME] |= ESCAPE
        for variable in list(uses.own_attributes):
            if variable not in uses.parameters or uses.variables[variable] & STORE:
                for name, use in uses.own_attributes.pop(variable).items():
                    uses.attributes[name] |= use
        return uses

    def take(self) -> Operand:
        return self.stack.pop() if self.stack else _UNKNOWN

    def flush(self) -> None:
        while self.stack:
            self.record(self.take(), ESCAPE)

    def record(self, operand: Operand, use: int) -> None:
        if operand.attributes:
            name = operand.attributes[-1]
            owner = operand._replace(attributes=operand.attributes[:-1])
            self.record_attribute(owner, name, use)
            if name in _ACCESS_METHODS or (name in REFLECTION and owner.name == "builtins"):
                self.uses.attributes[ANY_NAME] |= ESCAPE | STORE
        elif operand.scope == "local":
            self.uses.variables[operand.name] |= use
        elif operand.scope == "global":
            self.uses.globals[operand.name] |= use

    def record_attribute(self, owner: Operand, name: str, use: int) -> None:
        is_variable = owner.scope == "local" and not owner.attributes
        names = self.uses.own_attributes[owner.name] if is_variable else self.uses.attributes
        if name == "__dict__":
            names[ANY_NAME] |= ESCAPE | STORE
        else:
            names[name] |= use

    def step(self, instruction: dis.Instruction) -> None:
        name, value = instruction.opname, instruction.argval
        effect = dis.stack_effect(instruction.opcode, instruction.arg)
        if "_FAST" in name or name.endswith("DEREF"):
            self.variable(name, value)
        elif name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            self.stack.append(Operand("constant", value))
        elif name in ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"):
            if value in REFLECTION and effect != 2:
                # Passed on, as in `reduce(getattr, ...)`: no call will be reported.
                self.uses.attributes[ANY_NAME] |= REFLECTION[value]
            self.stack += [Operand("global", value), _UNKNOWN][: max(effect, 1)]
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            self.attribute(self.take(), value, is_method=effect == 1)
        elif name == "LOAD_SUPER_ATTR":
            owner = self.take()
            self.consume(ESCAPE, ESCAPE)
            self.attribute(owner, value, is_method=effect == -1)
        elif name in ("STORE_ATTR", "DELETE_ATTR"):
            owner = self.take()
            self.record(owner, ESCAPE)
            self.record_attribute(owner, value, STORE if name == "STORE_ATTR" else LOAD | STORE)
            self.flush()
        elif name in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            self.uses.globals[value] |= STORE if name == "STORE_GLOBAL" else LOAD | STORE
            self.flush()
        elif name == "CALL":
            self.call(instruction.offset, value)
        elif name == "STORE_SUBSCR":
            self.consume(ESCAPE, LOAD | PUT, ESCAPE)
        else:
            self.other(instruction, effect)

    def other(self, instruction: dis.Instruction, effect: int) -> None:
        name = instruction.opname
        if name == "IMPORT_NAME":
            self.take()
            self.uses.imports.append("." * (self.take().name or 0) + instruction.argval)
        elif name == "IMPORT_FROM":
            self.uses.attributes[instruction.argval] |= ESCAPE
        elif name == "MATCH_CLASS":
            self.uses.attributes[ANY_NAME] |= ESCAPE
        elif name == "BINARY_SUBSCR":
            self.consume(ESCAPE, LOAD | READ)
        elif name == "CONTAINS_OP":
            self.consume(LOAD | READ, ESCAPE)
        elif name in ("GET_ITER", "TO_BOOL", "UNARY_NOT"):
            self.consume(LOAD | READ)
        elif instruction.opcode in _JUMPS or name in ("COPY", "SWAP", "LOAD_SPECIAL"):
            if name.startswith("POP_JUMP"):
                self.consume(LOAD if name.endswith("NONE") else LOAD | READ)
            return self.flush()
        elif effect <= 0:
            self.consume(*[ESCAPE] * (1 - effect))
        elif effect > 1 or not name.startswith(_PUSHES):
            return self.flush()
        self.stack.append(_UNKNOWN)
        return None

    def consume(self, *uses: int) -> None:
        """Pops one operand for each use, from the top down."""
        for use in uses:
            self.record(self.take(), use)

    def variable(self, operation: str, value: str | tuple[str, ...]) -> None:
        # Since Python 3.13 one instruction may do two things, as STORE_FAST_LOAD_FAST does.
        names = value if isinstance(value, tuple) else (value,)
        verbs = [word for word in operation.split("_") if word in ("LOAD", "STORE", "DELETE")]
        for verb, name in zip(verbs, names, strict=True):
            if verb != "LOAD":
                self.uses.variables[name] |= STORE if verb == "STORE" else LOAD | STORE
                self.flush()
            elif name in self.cells and "FAST" in operation:
                self.stack.append(_UNKNOWN)  # The cell itself, for a closure.
            else:
                self.stack.append(Operand("local", name))

    def attribute(self, owner: Operand, name: str, *, is_method: bool) -> None:
        self.record(owner, use_by_method(name, called_directly=is_method))
        self.stack.append(owner._replace(attributes=(*owner.attributes, name)))
        if is_method:
            self.stack.append(_UNKNOWN)

    def call(self, offset: int, count: int) -> None:
        arguments = [self.take() for _ in range(count)][::-1]
        # The callee is beside a null or its `self`, on a side that depends on Python's version.
        callee, beside = sorted((self.take(), self.take()), key=lambda item: item is _UNKNOWN)
        for operand in (*arguments, beside):
            self.record(operand, ESCAPE)
        first, second = (*arguments, _UNKNOWN, _UNKNOWN)[:2]
        result = _UNKNOWN
        if callee.attributes and callee.attributes[-1] in _ACCESS_METHODS:
            use, bound_count = _ACCESS_METHODS[callee.attributes[-1]]
            owner = callee._replace(attributes=callee.attributes[:-1])
            self.record_attribute(owner if count == bound_count else first, ANY_NAME, use)
        else:
            self.record(callee, ESCAPE)
        if callee.scope == "global" and not callee.attributes:
            if callee.name in REFLECTION:
                self.uses.reflection[offset] = (first, second)
            elif callee.name == "super" and self.code.co_argcount:
                result = second if arguments else Operand("local", self.code.co_varnames[0])
        self.stack.append(result)
