"""Turns the entries of each workload's race into Markdown."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean

from bench.markdown import table
from bench.race import Entry
from bench.runtimes import NOCK, RUNTIMES

Races = Mapping[str, Sequence[Entry]]


def _fastest(entries: Iterable[Entry]) -> Entry | None:
    finished = (entry for entry in entries if not entry.failure)
    return min(finished, key=lambda entry: entry.microseconds, default=None)


def _best_of(runtime: str, entries: Sequence[Entry]) -> Entry | None:
    own = [entry for entry in entries if entry.runtime == runtime]
    # A peer is credited with whatever works. Nock has to be right at every thread count.
    if runtime == NOCK and any(entry.failure for entry in own):
        return None
    return _fastest(own)


def _settings(entry: Entry) -> str:
    has_choice = len(RUNTIMES[entry.runtime]) > 1
    return f"{entry.threads}t, {entry.configuration}" if has_choice else f"{entry.threads}t"


def _cell(entry: Entry | None) -> str:
    return f"{entry.microseconds:.2f} ({_settings(entry)})" if entry else "failed"


def summary(races: Races, runtimes: Sequence[str]) -> str:
    rows, ratios = [], []
    for name, entries in races.items():
        nock = _best_of(NOCK, entries)
        peer = _fastest(entry for entry in entries if entry.runtime != NOCK)
        ratio = "-"
        if nock and peer:
            ratios.append(peer.microseconds / nock.microseconds)
            ratio = f"{ratios[-1]:.2f}x"
        fallbacks = (", ".join(sorted(nock.fallback_operators)) or "none") if nock else "-"
        times = [_cell(_best_of(runtime, entries)) for runtime in runtimes]
        rows.append([name, *times, peer.runtime if peer else "-", ratio, fallbacks])
    header = ["Workload", *runtimes, "Best peer", "Nock over it", "Nock's fallbacks"]
    parts = [
        "Microseconds per call: the mean over a workload's shapes of the median, with the"
        " runtime's fastest thread count (t) and configuration.",
        table(header, rows),
    ]
    if ratios:
        parts.append(
            f"Geometric mean over the best peer: {geometric_mean(ratios):.2f}x"
            f" ({len(ratios)} of {len(races)} workloads)"
        )
    return "\n\n".join(parts)


def failures(races: Races) -> list[str]:
    return [
        f"- {name}, {entry.runtime} ({_settings(entry)}) failed: {entry.failure}"
        for name, entries in races.items()
        for entry in entries
        if entry.failure
    ]
