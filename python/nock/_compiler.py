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
from nock._trace.branches import Branch, Resumption
from nock._trace.containers import Expander
from nock._trace.results import Step
from nock._trace.trace import Call, trace

_REASONS_KEPT = 100


@dataclass(frozen=True)
class Traced:
    """One variant. The dispatcher reads these fields."""

    number: int
    heading: str
    program: _native.Program
    guard: _native.StateGuard
    weight_words: list[int]
    recipe: list[Step]
    result_step: int
    branch: Branch | None

    def __str__(self) -> str:
        ending = f"branch at {self.branch.place}\n" if self.branch else ""
        return f"variant {self.number}: {self.heading}\n" + textwrap.indent(
            f"{self.program}{ending}", "  "
        )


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
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tensors: list[Tensor],
        handoff: tuple[Traced, int, list[int]] | None,
        why: str,
    ) -> Traced:
        """`tensors` are those in the arguments, in the order in which a run will get them. If the
        call has reached a branch, `handoff` has the variant that ran, its answer and outputs."""
        after, cause = (
            None,
            "new kinds or values of arguments" if self._traces else "the first call",
        )
        if handoff is not None:
            earlier, answer, byte_counts = handoff
            assert earlier.branch is not None
            after = Resumption(earlier.branch, answer, byte_counts)
            cause = f"the branch of variant {earlier.number} gave {answer}"
        made = trace(Call(self.function, args, kwargs, tensors, after))
        program = made.graph.compile()
        self._reasons.append(f"variant {self._traces}: {why or cause}")
        self._traces += 1
        self._compiles += program.ran_compiler
        return Traced(
            self._traces - 1,
            f"after {cause}" if after else made.signature,
            program,
            made.guard,
            made.weight_words,
            made.recipe,
            made.result_step,
            made.branch,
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
        reasons = textwrap.indent("\n".join(self._reasons), "  ")
        return "\n".join([*map(str, variants), f"why each was compiled:\n{reasons}"])
