"""Runs one benchmark case: validates every implementation, then times the competitive ones."""

import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
import torch
from numpy.typing import NDArray

from peers.timing import LONG_CALL_ROUND_COUNT, ROUND_COUNT, Call, time_call, time_rounds

SAMPLE_SIZE = 4096
MIN_FLOAT = 2.0**-149  # The smallest float32 subnormal.
MAX_SLOWDOWN = 1.5  # A peer this many times slower than the fastest is not timed further.


class Implementation(NamedTuple):
    """One library's implementation of a case."""

    library: str
    call: Call
    results: Callable[[], Sequence[Any]] | None = None  # If they are not what `call` returns.
    is_equivalent: bool = True
    baseline: Call | None = None  # Tilewise's call to compare with, if not the case's default.

    def compute_results(self) -> Sequence[Any]:
        returned = self.call()
        if self.results:
            return self.results()
        return returned if isinstance(returned, tuple) else [returned]


class Comparison(NamedTuple):
    actual: Implementation
    peers: Iterable[Implementation]
    expected: Sequence[NDArray[np.float64]]  # A sample of each result, after one call.
    stream_loops: Mapping[Call, int] = {}  # Each with its passes over the streams.
    has_long_calls: bool = False  # If so, each peer is screened once and timed in fewer rounds.


class BenchmarkCase(NamedTuple):
    section: str
    label: str
    dtype: str
    size: int
    prepare: Callable[[], Comparison]


@dataclass
class Result:
    section: str
    label: str
    dtype: str
    size: int
    seconds: float
    ratios: dict[str, float]  # Each peer's time divided by Tilewise's.
    quartiles: list[float]  # Of the fastest peer's ratio, over the rounds.
    bandwidth: float | None  # As a fraction of the bandwidth baseline.
    incorrect_libraries: list[str]  # Those with a result that disagrees with the reference.

    @property
    def peer(self) -> str:
        return min(self.ratios, key=self.ratios.__getitem__)

    @property
    def ratio(self) -> float:
        return self.ratios[self.peer]

    @property
    def is_slower(self) -> bool:
        """Whether Tilewise is slower than the fastest peer by more than the run's noise."""
        return self.quartiles[2] < 1


def to_numpy(array: Any) -> NDArray[Any]:
    if not isinstance(array, torch.Tensor):
        return np.asarray(array)
    if array.dtype == torch.bfloat16:
        return np.asarray(array.detach().view(torch.int16).numpy().view(ml_dtypes.bfloat16))
    return array.detach().numpy()


def sample_elements(array: Any) -> NDArray[np.float64]:
    values = to_numpy(array)
    sampled: NDArray[Any] = values.flat[np.linspace(0, values.size - 1, SAMPLE_SIZE, dtype=int)]
    return sampled.astype(np.float64)


def is_correct(
    implementation: Implementation, expected: Sequence[NDArray[np.float64]], dtype: str
) -> bool:
    """The tolerance is loose: peers round every step, and subtract nearly equal powers."""
    results = implementation.compute_results()
    tolerance = {"float32": 1e-4, "float16": 0.02, "bfloat16": 0.15}[dtype]
    return not implementation.is_equivalent or all(
        np.allclose(actual, exact, tolerance, tolerance * np.nanmax(abs(exact)) + MIN_FLOAT, True)
        for actual, exact in zip(map(sample_elements, results), expected, strict=True)
    )


def screen_peers(
    comparison: Comparison, dtype: str
) -> tuple[dict[str, float], list[Implementation], list[str]]:
    """Returns estimated ratios, the candidates for fastest, and the incorrect libraries."""
    ratios: dict[str, float] = {}
    candidates: list[tuple[float, Implementation]] = []
    incorrect_libraries = []
    for peer in comparison.peers:
        if not is_correct(peer, comparison.expected, dtype):
            incorrect_libraries.append(peer.library)
            continue
        baseline = peer.baseline or comparison.actual.call
        ratio = time_call(peer.call) / time_call(baseline)
        is_competitive = ratio < 2 * MAX_SLOWDOWN * min(ratios.values(), default=ratio)
        if is_competitive and not comparison.has_long_calls:
            repeats = [time_call(peer.call) / time_call(baseline) for _ in range(2)]
            ratio = statistics.median([ratio, *repeats])
        ratios[peer.library] = min(ratio, ratios.get(peer.library, ratio))
        # Dropping a candidate frees its copy of the data.
        max_ratio = MAX_SLOWDOWN * min(ratios.values())
        candidates = [pair for pair in (*candidates, (ratio, peer)) if pair[0] < max_ratio]
    return ratios, [peer for _, peer in candidates], incorrect_libraries


def run_case(case: BenchmarkCase) -> Result | None:
    """Returns None if no correct peer implements the case."""
    comparison = case.prepare()
    actual = comparison.actual.call
    if not is_correct(comparison.actual, comparison.expected, case.dtype):
        raise AssertionError(f"Tilewise disagrees with the float64 reference in {case[:4]}")
    ratios, peers, incorrect_libraries = screen_peers(comparison, case.dtype)
    if not peers:
        return None

    loops = comparison.stream_loops
    calls = [actual, *(c for peer in peers for c in (peer.call, peer.baseline) if c), *loops]
    round_count = LONG_CALL_ROUND_COUNT if comparison.has_long_calls else ROUND_COUNT
    times = dict(zip(calls, time_rounds(*calls, round_count=round_count), strict=True))

    def compute_quartiles(call: Call, baseline: Call) -> list[float]:
        pairs = zip(times[call], times[baseline], strict=True)
        return statistics.quantiles(seconds / base for seconds, base in pairs)

    spreads = [(compute_quartiles(p.call, p.baseline or actual), p.library) for p in peers]
    spreads.sort(key=lambda spread: spread[0][1], reverse=True)
    ratios |= {library: quartiles[1] for quartiles, library in spreads}
    fractions = [compute_quartiles(loop, actual)[1] / count for loop, count in loops.items()]
    seconds, bandwidth = statistics.median(times[actual]), min(fractions, default=None)
    return Result(*case[:4], seconds, ratios, spreads[-1][0], bandwidth, incorrect_libraries)
