"""Times one contender for one round."""

import gc
import time
from itertools import pairwise
from statistics import median

from bench.contender import Contender

_WARM_UP_SECONDS = 0.04
_ROUND_SECONDS = 0.1
_MINIMUM_CYCLES = 3


def _wait_until_idle() -> None:
    """Thread pools spin after their last job, which would take a core from the next contender."""
    pause = 0.01
    for _ in range(100):
        before = time.process_time()
        time.sleep(pause)
        if time.process_time() - before < pause / 10:
            return


def _warm_up(contender: Contender) -> float:
    """Wakes the threads and fills the caches. Returns the seconds per cycle through the inputs."""
    cycles, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < _WARM_UP_SECONDS or cycles == 0:
        for arguments in contender.calls:
            contender.call(*arguments)
        cycles += 1
    return elapsed / cycles


def _call_nanoseconds(contender: Contender, cycles: int) -> list[int]:
    """Times each call, the release of its result included, with one clock reading apiece."""
    call, clock = contender.call, time.perf_counter_ns
    schedule = list(contender.calls) * cycles
    readings = [clock()]
    for arguments in schedule:
        call(*arguments)
        readings.append(clock())
    return [end - start for start, end in pairwise(readings)]


def _clock_nanoseconds() -> float:
    """What the loop above costs without the call: a tenth of a 1 us call, so it is taken off."""
    clock = time.perf_counter_ns
    schedule = [()] * 1000
    readings = [clock()]
    for _ in schedule:
        readings.append(clock())
    return median(end - start for start, end in pairwise(readings))


def time_round(contender: Contender) -> list[float]:
    """Cycles through the inputs in order. Returns the median microseconds per call for each."""
    _wait_until_idle()
    gc.disable()
    try:
        cycles = max(_MINIMUM_CYCLES, round(_ROUND_SECONDS / _warm_up(contender)))
        durations = _call_nanoseconds(contender, cycles)
        overhead = _clock_nanoseconds()
    finally:
        gc.enable()
    count = len(contender.calls)
    return [(median(durations[index::count]) - overhead) / 1000 for index in range(count)]
