"""What the native dispatcher calls when no variant fits, and what it has to tell the user."""

import functools
import os
import textwrap
import threading
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from nock import _native, _workers
from nock._stats import Stats
from nock._trace.branches import Branch, Resumption
from nock._trace.containers import Expander
from nock._trace.results import Step
from nock._trace.trace import Call, trace

_REASONS_KEPT = 100
_COMPILERS: "weakref.WeakSet[Compiler]" = weakref.WeakSet()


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
    follows: tuple[int, int] | None
    """The variant whose branch leads here, and the answer."""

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
        _COMPILERS.add(self)

    def compile(
        self,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        tensors: list[Tensor],
        symbolic_numbers: int,
        handoff: tuple[Traced, int, list[int]] | None,
        why: str,
    ) -> Traced:
        """`tensors` are those in the arguments, in the order in which a run will get them. If the
        call has reached a branch, `handoff` has the variant that ran, its answer and outputs."""
        after = follows = None
        cause = "new kinds or values of arguments" if self._traces else "the first call"
        if handoff is not None:
            earlier, answer, byte_counts = handoff
            assert earlier.branch is not None
            after = Resumption(earlier.branch, answer, byte_counts)
            follows = earlier.number, answer
            cause = f"the branch of variant {earlier.number} gave {answer}"
        positions = [
            at for at in range(symbolic_numbers.bit_length()) if symbolic_numbers >> at & 1
        ]
        made = trace(Call(self.function, args, kwargs, tensors, positions, after))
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
            follows,
        )

    # `Compiled` has a method of the same name for each of these.

    def warmup(self, compiled: _native.Compiled, /, *args: Any, **kwargs: Any) -> list[str]:
        _rehearse(compiled, True, args, kwargs)
        variants: list[Traced] = compiled._variants()
        taken = {variant.follows for variant in variants}
        return [
            f"the {bool(answer)} side of the branch at {variant.branch.place}"
            for variant in variants
            if variant.branch is not None and variant.branch.is_condition
            for answer in (0, 1)
            if (variant.number, answer) not in taken
        ]

    def needs_compile(self, compiled: _native.Compiled, /, *args: Any, **kwargs: Any) -> bool:
        return not _rehearse(compiled, False, args, kwargs)

    def submit(self, compiled: _native.Compiled, /, *args: Any, **kwargs: Any) -> Future[object]:
        return _workers.submit(functools.partial(compiled, *args, **kwargs))

    def stats(self, compiled: _native.Compiled) -> Stats:
        variants: list[Traced] = compiled._variants()
        return Stats(
            traces=self._traces,
            compiles=self._compiles,
            slices=sum(variant.program.slices for variant in variants),
            variants=len(variants),
            fallback_ops=tuple(sorted({op for v in variants for op in v.program.fallback_ops})),
        )

    def explain(self, compiled: _native.Compiled) -> str:
        variants: list[Traced] = compiled._variants()
        if not variants:
            return "Nothing is compiled yet: that happens at the first call."
        reasons = textwrap.indent("\n".join(self._reasons), "  ")
        return "\n".join([*map(str, variants), f"why each was compiled:\n{reasons}"])


def _rehearse(
    compiled: _native.Compiled, may_compile: bool, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> bool:
    """What leads to a branch has to run, and may draw random numbers."""
    generator = torch.get_rng_state()
    try:
        return compiled._rehearse(may_compile, *args, **kwargs)
    finally:
        # Only if it must, since other threads may have drawn numbers meanwhile.
        if any(v.branch and v.branch.draws_random_numbers for v in compiled._variants()):
            torch.set_rng_state(generator)


def _free_locks() -> None:
    """A thread that was compiling when the process forked is not in the child."""
    for compiler in _COMPILERS:
        compiler.lock = threading.RLock()


os.register_at_fork(after_in_child=_free_locks)
