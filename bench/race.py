"""Builds, checks and times every configuration of every runtime on one workload."""

import textwrap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from statistics import fmean, median

import torch

from bench.agreement import check_results
from bench.contender import Contender
from bench.runtimes import RUNTIMES
from bench.runtimes.direct import eager
from bench.timing import time_round


@dataclass
class Entry:
    """How one configuration fared.

    Attributes:
        rounds: For each round, the median microseconds per call for each input.
        failure: Why it has no time: it could not be built, it raised, or it was wrong.
    """

    runtime: str
    configuration: str
    threads: int
    rounds: list[list[float]] = field(default_factory=list)
    fallback_operators: Sequence[str] = ()
    failure: str | None = None

    @property
    def microseconds(self) -> float:
        return fmean(median(times) for times in zip(*self.rounds, strict=True))


@contextmanager
def _turn(entry: Entry) -> Iterator[None]:
    """Runs a block on the entry's threads. An error puts that entry out, and not the others."""
    torch.set_num_threads(entry.threads)
    try:
        yield
    except Exception as error:
        entry.failure = textwrap.shorten(f"{type(error).__name__}: {error}", 400)


def race(
    name: str, runtimes: Sequence[str], thread_counts: Sequence[int], rounds: int
) -> list[Entry]:
    """Interleaves the rounds, so that a change in the machine's speed falls on all alike."""
    torch.compiler.reset()
    expected = eager(name).results()
    entries = [
        Entry(runtime, configuration, threads)
        for runtime in runtimes
        for configuration in RUNTIMES[runtime]
        for threads in thread_counts
    ]
    running: list[tuple[Entry, Contender]] = []
    for entry in entries:
        with _turn(entry):
            contender = RUNTIMES[entry.runtime][entry.configuration](name)
            with torch.inference_mode():
                check_results(contender.results(), expected)
            running.append((entry, contender))
    for _ in range(rounds):
        for entry, contender in running:
            with _turn(entry), torch.inference_mode():
                entry.rounds.append(time_round(contender))
    # The first calls compiled; these take the path that was timed.
    for entry, contender in running:
        with _turn(entry), torch.inference_mode():
            check_results(contender.results(), expected)
            entry.fallback_operators = contender.fallback_operators()
    return entries
