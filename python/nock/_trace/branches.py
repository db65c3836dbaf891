"""Cuts a trace where the model branches on its data.

The graph before the cut returns the answer, and all that the model could still use: each live
storage, as bytes, and each number that the data has given. To compile what follows, the model is
traced again from its start, with the answers so far, and only the rest is lowered. So nothing runs
twice.
"""

import traceback
import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload

from nock._errors import TraceError
from nock._native import Expr
from nock._state.libraries import is_library_namespace
from nock._trace.decisions import DecidingShapeEnv, assertions, is_condition, is_float
from nock._trace.fakes import Layout
from nock._trace.lower import GraphMaker
from nock._trace.recorder import Recorder
from nock._trace.values import ONE, Value


@dataclass(frozen=True)
class Branch:
    """How a graph that ends at a branch hands over. Its first output holds the answer and then the
    numbers, and the others are the storages."""

    place: str
    is_condition: bool
    """Whether it has just two answers."""
    answers: tuple[int, ...]
    """Those that led here."""
    layouts: Sequence[Layout] | None
    """What the arguments' symbols were modelled on, if they have any."""
    operators: tuple[OpOverload, ...]
    """All that ran before, from the start of the call."""
    storages: tuple[int, ...]
    numbers: tuple[str, ...]

    @property
    def draws_random_numbers(self) -> bool:
        return any(torch.Tag.nondeterministic_seeded in op.tags for op in self.operators)


class Resumption(NamedTuple):
    """A run has reached `branch`."""

    branch: Branch
    answer: int
    byte_counts: Sequence[int]
    """The size of each output."""


class Cut:
    """The stretch of a trace that one graph covers: from the last answer to the next question."""

    def __init__(self, recorder: Recorder, shapes: DecidingShapeEnv, after: Resumption | None):
        self._recorder = recorder
        self._shapes = shapes
        self._after = after
        self._start = 0
        self._end: int | None = None
        self._settled: set[int] = set()
        self._live: list[int] = []
        self._place = ""
        self._numbers: Value | None = None
        shapes.listener = weakref.proxy(self)

    def on_last_answer(self) -> None:
        self._start = len(self._recorder.operations)
        self._settled = set(map(id, assertions(self._shapes)))

    def on_question(self) -> None:
        self._end = len(self._recorder.operations)
        self._live = [at for at, storage in enumerate(self._recorder.storages) if storage.is_live()]
        frames = (f for f, _ in traceback.walk_stack(None) if not is_library_namespace(f.f_globals))
        if frame := next(frames, None):
            self._place = f"{frame.f_code.co_filename}:{frame.f_lineno}"

    def _operators(self, end: int | None) -> tuple[OpOverload, ...]:
        return tuple(operation.operator for operation in self._recorder.operations[:end])

    def add_handed_inputs(self, maker: GraphMaker) -> None:
        if self._after is None:
            return
        branch = self._after.branch
        if self._shapes.unused_answers or self._operators(self._start) != branch.operators:
            raise TraceError(
                f"Traced again, the model took another way to the branch at {branch.place}. "
                "It depends on something that Nock cannot see, such as the clock."
            )
        size = Expr(self._after.byte_counts[0])
        self._numbers = maker.add_bytes("the numbers from before a branch", size)
        self._numbers = replace(self._numbers, dtype=torch.int64)
        for position, count in zip(branch.storages, self._after.byte_counts[1:], strict=True):
            handed = maker.add_bytes(
                "a tensor from before a branch", maker.graph.add_symbol(0, count)
            )
            maker.bases[self._recorder.storages[position]] = handed.base
        symbols = {str(symbol): symbol for symbol in self._shapes.var_to_range}
        for position, name in enumerate(branch.numbers, start=1):
            number = self._numbers.narrow(0, Expr(position), ONE).permute([])
            if symbols[name].is_integer:
                maker.sizes.handed[symbols[name]] = maker.builder.node_of(number)
            else:
                maker.builder.floats[symbols[name]] = replace(number, dtype=torch.float64)

    def add_operations(self, maker: GraphMaker) -> None:
        maker.add_operations(self._recorder.operations[self._start : self._end])

    def open_assumptions(self) -> list[object]:
        """Those that no earlier graph has checked."""
        return [entry.expr for entry in assertions(self._shapes) if id(entry) not in self._settled]

    def hand_over(self, maker: GraphMaker, layouts: Sequence[Layout] | None) -> Branch:
        builder = maker.builder
        inherited = self._after.branch.numbers if self._after else ()

        def word(formula: Any) -> Value:
            value = builder.formula(formula)
            if is_float(formula):
                return replace(builder.copy(value), dtype=torch.int64).placed(0, 1)
            return builder.cast(value, torch.int64).placed(0, 1)

        pieces = [word(self._shapes.question)]
        if self._numbers is not None:
            pieces.append(self._numbers.narrow(0, ONE, Expr(len(inherited))))
        names = list(inherited)
        for symbol in (*maker.sizes.late_symbols(), *builder.floats):
            if symbol.is_Symbol and str(symbol) not in inherited:
                names.append(str(symbol))
                pieces.append(word(symbol))
        numbers = builder.add("cat", pieces, 0)

        # One that has no node is garbage that the trace before this one had already collected.
        storages = tuple(at for at in self._live if self._recorder.storages[at] in maker.bases)
        for base in (numbers.base, *(maker.bases[self._recorder.storages[at]] for at in storages)):
            whole = Value(base, torch.uint8, [maker.graph.bytes_of(base)], [ONE])
            maker.graph.add_output(builder.node_of(whole))
        answers = (*self._after.branch.answers, self._after.answer) if self._after else ()
        operators = self._operators(self._end)
        return Branch(
            self._place,
            is_condition(self._shapes.question),
            answers,
            layouts,
            operators,
            storages,
            tuple(names),
        )
