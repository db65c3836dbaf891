"""Answers, from earlier runs, the questions that a model asks about its data."""

import struct
from collections.abc import Sequence
from typing import Any, Protocol

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, ShapeEnv

from nock._errors import TraceError

MOST_DECISIONS = 200


class Undecided(BaseException):
    """Stops the model at a question that only a run can answer. `except Exception` lets it by."""


class Listener(Protocol):
    def on_last_answer(self) -> None: ...
    def on_question(self) -> None: ...


class DecidingShapeEnv(ShapeEnv):
    """Every `if`, `while` or `range` on a tensor's value ends up here, as a formula of symbols."""

    def __init__(self, answers: Sequence[int]) -> None:
        super().__init__(
            duck_shape=False, allow_scalar_outputs=True, allow_dynamic_output_shape_ops=True
        )
        self.unused_answers = list(reversed(answers))
        self.question: sympy.Basic | None = None
        """The first one that there was no answer for."""
        self.listener: Listener | None = None
        """A weak proxy, since torch's caches keep every shape environment alive for a while."""
        self._float_arguments: set[sympy.Basic] = set()
        self._is_at_limit = len(answers) >= MOST_DECISIONS

    def add_float_argument(self) -> torch.SymFloat:
        number: torch.SymFloat = self.create_unbacked_symfloat()
        self._float_arguments.add(number.node.expr)
        return number

    def note_derived_float(self, number: torch.SymFloat, sources: Sequence[Any]) -> None:
        """A float that is computed from arguments and sizes alone counts as an argument."""
        unknown = (source.node.expr.free_symbols for source in sources if source.node.hint is None)
        if all(symbols <= self._float_arguments for symbols in unknown):
            self._float_arguments.add(number.node.expr)

    def evaluate_expr(self, orig_expr: sympy.Basic, *args: Any, **kwargs: Any) -> sympy.Basic:
        try:
            return super().evaluate_expr(orig_expr, *args, **kwargs)
        except GuardOnDataDependentSymNode:
            # There would be no end to the values of a float that the data gives.
            if is_float(orig_expr) and not orig_expr.free_symbols <= self._float_arguments:
                raise
        return self._decide(orig_expr)

    def _decide(self, question: sympy.Basic) -> sympy.Basic:
        if not self.unused_answers:
            if self._is_at_limit:
                raise TraceError(f"One call may branch on its data only {MOST_DECISIONS} times.")
            if self.question is None and self.listener is not None:
                self.question = question
                self.listener.on_question()
            raise Undecided
        answer: Any = self.unused_answers.pop()
        if is_condition(question):
            answer, fact = bool(answer), question if answer else sympy.Not(question)
        else:
            if is_float(question):
                (answer,) = struct.unpack("d", struct.pack("q", answer))
            fact = sympy.Eq(question, answer)
        self.guard_or_defer_runtime_assert(fact, "a run has shown this")
        if not self.unused_answers and self.listener is not None:
            self.listener.on_last_answer()
        return sympy.sympify(answer)


def is_condition(formula: sympy.Basic) -> bool:
    return not isinstance(formula, sympy.Expr)


def is_float(formula: sympy.Basic) -> bool:
    return not (is_condition(formula) or formula.is_integer)


def assertions(shapes: ShapeEnv) -> list[Any]:
    """What the trace has assumed of the data so far."""
    return [entry for group in shapes.deferred_runtime_asserts.values() for entry in group]
