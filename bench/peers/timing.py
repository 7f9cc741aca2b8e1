"""Interleaved timing, because a machine's speed drifts too much to compare separate runs."""

import statistics
import time
import timeit
from collections.abc import Callable

Call = Callable[[], object]

ROUND_COUNT = 9
LONG_CALL_ROUND_COUNT = 3
SAMPLE_SECONDS = 0.005


def time_call(call: Call) -> float:
    """Seconds per call, after a warm-up that fills the caches and lets other threads go idle."""
    start, call_count = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SAMPLE_SECONDS:
        call()
        call_count += 1
    if elapsed > 20 * SAMPLE_SECONDS * call_count:  # The call is too long to need a warm-up.
        return elapsed / call_count
    return timeit.timeit(call, number=call_count) / call_count


def time_rounds(*calls: Call, round_count: int = ROUND_COUNT) -> list[list[float]]:
    """Each call's seconds in each round."""
    table = [[time_call(call) for call in calls] for _ in range(round_count)]
    return [list(times) for times in zip(*table, strict=True)]


def time_interleaved(*calls: Call) -> list[float]:
    """Each call's median seconds."""
    return [statistics.median(times) for times in time_rounds(*calls)]
