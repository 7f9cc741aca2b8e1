"""Lists, filters and runs the benchmark cases."""

import multiprocessing
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from tempfile import TemporaryDirectory
from typing import TypeVar
from unittest.mock import patch

from peers import (
    catalogue,
    comparison,
    dense,
    fused,
    language_model_loss,
    latency,
    numpy_implementations,
    optimizers,
    pytorch_implementations,
    report,
    training,
    workloads,
)
from peers.bandwidth_baseline import BandwidthBaseline
from peers.comparison import BenchmarkCase, Result
from peers.targets import TargetStatus

T = TypeVar("T")
CaseLister = Callable[[], Iterable[BenchmarkCase]]

OPTIONAL = {"jax": "JAX", "tensorflow": "TensorFlow"}


def list_missing_peers() -> list[str]:
    return [name for package, name in OPTIONAL.items() if not find_spec(package)]


def list_cases(bandwidth_baseline: BandwidthBaseline) -> Iterator[BenchmarkCase]:
    modules = [import_module(f"peers.{p}_implementations") for p in OPTIONAL if find_spec(p)]
    peers = [
        module.list_implementations
        for module in (pytorch_implementations, *modules, numpy_implementations)
    ]
    yield from dense.list_main_cases(peers, bandwidth_baseline)
    yield from dense.list_allocating_cases()
    yield from dense.list_layout_cases()
    yield from dense.list_special_value_cases()
    yield from training.list_autograd_cases()
    yield from training.list_ftrl_step_cases()
    yield from training.list_sparse_cases(
        [
            m.list_sparse_implementations
            for m in modules
            if hasattr(m, "list_sparse_implementations")
        ]
    )
    yield from optimizers.list_cases(bandwidth_baseline)
    yield from fused.list_cases(fused.JIT_ON, list_function_peers("jax_formulas"))
    yield from catalogue.list_cases(list_function_peers("jax_catalogue"))
    yield from language_model_loss.list_cases()


def list_function_peers(jax_module: str) -> list[workloads.Peer]:
    jax_peers = (
        [import_module(f"peers.{jax_module}").list_implementations] if find_spec("jax") else []
    )
    return [
        workloads.list_compiled_implementations,
        *jax_peers,
        workloads.list_eager_implementations,
    ]


def is_selected(name: str, only: str) -> bool:
    return set(only.lower().split()) <= set(re.split(r",? |\.(?=step)", name.lower()))


def select_cases(candidates: Iterable[BenchmarkCase], only: str) -> list[BenchmarkCase]:
    return [
        case
        for case in candidates
        if is_selected(
            f"{case.section} {case.label} {case.dtype} {report.format_size(case.size)}", only
        )
    ]


def run_cases(candidates: Iterable[BenchmarkCase], only: str) -> list[Result]:
    selected = select_cases(candidates, only)
    results = []
    for number, case in enumerate(selected, 1):
        if result := comparison.run_case(case):
            results.append(result)
        line = report.format_progress(result) if result else f"{case.label}: its peer is missing"
        print(f"[{number}/{len(selected)}] {line}", file=sys.stderr, flush=True)
    return results


def run_in_process(function: Callable[[], T], **environment: str) -> T:
    """For the environment variables that a library reads only once."""
    context = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, context) as process:
        return process.submit(function).result()


def run_listed_cases(list_candidates: CaseLister, only: str) -> list[Result]:
    return run_cases(list_candidates(), only)


def run_cases_in_process(
    list_candidates: CaseLister, only: str, **environment: str
) -> list[Result]:
    if not select_cases(list_candidates(), only):
        return []
    return run_in_process(partial(run_listed_cases, list_candidates, only), **environment)


def check_latencies(only: str) -> list[TargetStatus]:
    if not is_selected(latency.NAME, only):
        return []
    with TemporaryDirectory() as directory:
        first_results = run_in_process(
            latency.check_first_results,
            TILEWISE_JIT="background",
            TILEWISE_CACHE_DIR=directory,
            CXX=os.path.join(directory, "missing-compiler"),
        )
    return [first_results, *latency.check_small_calls(), latency.check_import_time()]
