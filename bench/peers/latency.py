"""The latencies of `tilewise.fuse`, and of the import, that have absolute targets."""

import statistics
import subprocess
import sys
import timeit
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

import tilewise
from peers.formulas import FORMULAS, ModelFormula
from peers.fused import fuse_formula
from peers.targets import TargetStatus
from peers.timing import time_interleaved
from peers.workloads import SIZES, make_workload

NAME = "fuse latency"
MAX_FIRST_RESULT_SECONDS = 1e-3
MAX_CALL_SECONDS = 3e-6
MAX_IMPORT_SECONDS = 50e-3


def check_first_results() -> TargetStatus:
    """Times each formula's decorator and first call. The process must not have run any of them."""

    def time_first_result(formula: ModelFormula) -> float:
        inputs = make_workload(fuse_formula(formula), "float32", SIZES[0], False).inputs
        return timeit.timeit(lambda: fuse_formula(formula).actual(*inputs), number=1)

    times = list(map(time_first_result, FORMULAS))
    return TargetStatus(
        f"A new formula's first result, with no compiler: {MAX_FIRST_RESULT_SECONDS * 1e3:g} ms",
        f"median {statistics.median(times) * 1e3:.2f}, maximum {max(times) * 1e3:.2f} ms",
        max(times) < MAX_FIRST_RESULT_SECONDS,
    )


def check_small_calls() -> Iterator[TargetStatus]:
    @tilewise.fuse
    def swiglu(x: Any, gate: Any) -> Any:
        return x * gate * tilewise.sigmoid(gate)

    x, gate = torch.randn(1024), torch.randn(1024)
    calls = {"NumPy": partial(swiglu, x.numpy(), gate.numpy()), "PyTorch": partial(swiglu, x, gate)}
    for call in calls.values():
        torch.testing.assert_close(torch.as_tensor(call()), x * torch.nn.functional.silu(gate))
    for library, seconds in zip(calls, time_interleaved(*calls.values()), strict=True):
        yield TargetStatus(
            f"Three operations on 1,024 {library} elements: {MAX_CALL_SECONDS * 1e6:g} µs",
            f"{seconds * 1e6:.2f} µs",
            seconds < MAX_CALL_SECONDS,
        )


def check_import_time() -> TargetStatus:
    script = "import numpy, timeit; print(timeit.timeit('import tilewise', number=1))"
    command = [sys.executable, "-c", script]
    seconds = statistics.median(float(subprocess.check_output(command)) for _ in range(5))
    return TargetStatus(
        f"`import tilewise`, beyond NumPy: {MAX_IMPORT_SECONDS * 1e3:g} ms",
        f"{seconds * 1e3:.0f} ms",
        seconds <= MAX_IMPORT_SECONDS,
    )
