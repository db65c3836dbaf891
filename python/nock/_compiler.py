"""What the native dispatcher calls when no variant fits, and what it has to tell the user."""

import textwrap
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from nock import _native
from nock._stats import Stats
from nock._trace.containers import Expander
from nock._trace.results import Step
from nock._trace.trace import trace

_REASONS_KEPT = 100


@dataclass(frozen=True)
class Traced:
    """One variant. The dispatcher reads these fields."""

    number: int
    signature: str
    program: _native.Program
    guard: _native.StateGuard
    weight_words: list[int]
    recipe: list[Step]
    result_step: int


class Compiler:
    def __init__(self, function: Callable[..., object]) -> None:
        self.function = function
        self.expand = Expander()
        self.lock = threading.RLock()
        """The dispatcher holds it around `compile`: threads that miss together compile once."""
        self._traces = 0
        self._compiles = 0
        self._reasons: deque[str] = deque(maxlen=_REASONS_KEPT)

    def compile(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], tensors: list[Tensor], why: str
    ) -> Traced:
        """`tensors` are those in the arguments, in the order in which a run will get them."""
        traced = trace(self.function, args, kwargs, tensors)
        program = traced.graph.compile()
        if not why:
            why = "new kinds or values of arguments" if self._traces else "the first call"
        self._reasons.append(f"variant {self._traces}: {why}")
        self._traces += 1
        self._compiles += program.ran_compiler
        return Traced(
            self._traces - 1,
            traced.signature,
            program,
            traced.guard,
            traced.weight_words,
            traced.recipe,
            traced.result_step,
        )

    def stats(self, variants: list[Traced]) -> Stats:
        return Stats(
            traces=self._traces,
            compiles=self._compiles,
            slices=sum(variant.program.slices for variant in variants),
            variants=len(variants),
            fallback_ops=tuple(sorted({op for v in variants for op in v.program.fallback_ops})),
        )

    def explain(self, variants: list[Traced]) -> str:
        if not variants:
            return "Nothing is compiled yet: that happens at the first call."
        sections = [
            f"variant {variant.number}: {variant.signature}\n"
            + textwrap.indent(str(variant.program), "  ")
            for variant in variants
        ]
        reasons = textwrap.indent("\n".join(self._reasons), "  ")
        return "\n".join([*sections, f"why each was compiled:\n{reasons}"])
