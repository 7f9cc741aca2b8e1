"""The benchmark's validation and targets. No assertion depends on a measured time."""

import runpy
import sys
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import tilewise
from peers import (
    bandwidth_baseline,
    catalogue,
    comparison,
    dense,
    formulas,
    fused,
    jax_catalogue,
    jax_formulas,
    jax_implementations,
    numpy_implementations,
    operators,
    optimizers,
    pytorch_implementations,
    report,
    schedule,
    targets,
    workloads,
)
from peers.comparison import Implementation, Result
from support import DTYPES


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("op", operators.MAIN, ids=lambda op: op.label)
def test_every_implementation_matches_the_reference(op, dtype):
    peers = [
        pytorch_implementations.list_eager_implementations,
        jax_implementations.list_implementations,
        numpy_implementations.list_implementations,
    ]
    prepared = dense.make_case("main", op, dtype, 500, peers).prepare()
    implementations = [prepared.actual, *prepared.peers]
    correct_libraries = [
        implementation.library
        for implementation in implementations
        if comparison.is_correct(implementation, prepared.expected, dtype)
    ]
    assert correct_libraries == ["Tilewise", "PyTorch", "JAX", "NumPy"]


@pytest.mark.parametrize(
    ("function", "jax_module"),
    [
        *((fused.fuse_formula(formula), jax_formulas) for formula in formulas.FORMULAS),
        *((function, jax_catalogue) for function in catalogue.list_operators()),
    ],
    ids=lambda value: getattr(value, "name", None) or value.__name__,
)
def test_every_implementation_of_a_function_matches_the_reference(function, jax_module):
    peers = [workloads.list_eager_implementations, jax_module.list_implementations]
    has_backward = not function.updates_first_input
    prepared = workloads.prepare_comparison(peers, function, "float32", 2048, has_backward)
    correct_libraries = [
        implementation.library
        for implementation in (prepared.actual, *prepared.peers)
        if comparison.is_correct(implementation, prepared.expected, "float32")
    ]
    assert correct_libraries == ["Tilewise", "PyTorch", "JAX"]


def test_every_catalogue_operator_has_a_case():
    names = {name for name, op in tilewise._core.operators.items() if op.is_tensor_operator}
    assert names <= {function.name for function in catalogue.list_operators()}


@pytest.mark.parametrize(
    ("only", "expected_count"),
    [("fuse", 114), ("softmax", 12), ("fuse 2^20", 38), ("ema forward float32", 3), ("main", 0)],
)
def test_formula_cases_are_selected_by_words(only, expected_count):
    assert len(schedule.select_cases(fused.list_jit_off_cases(), only)) == expected_count


def test_formula_tables_and_targets():
    results = [
        Result(section, "softmax, forward", "float32", size, 1e-6, {peer: r}, [r] * 3, None, [])
        for section, size, peer, r in [
            (fused.JIT_ON, 1 << 12, "JAX", 8),
            (fused.JIT_ON, 1 << 20, "torch.compile", 0.9),
            (fused.JIT_OFF, 1 << 12, "PyTorch", 1.9),
        ]
    ]
    assert "| softmax, forward | 8.0 J | **0.90** C |" in report.format_markdown(results, [])
    assert [status[1:] for status in targets.check_targets(results)] == [
        ("2.68", True),
        ("minimum 0.90; 1 of 2 cases below", False),
        ("1.90", False),
    ]


def test_pytorch_gets_state_with_the_same_gaps():
    gapped = dense.make_view_layout([10, 50], lambda table: table[:, 1:21])
    prepared = dense.make_case(
        "gaps", operators.ftrl(-0.5), "float32", 200, layouts=[gapped]
    ).prepare()
    for implementation in (prepared.actual, *prepared.peers):
        assert {(t.stride(), t.storage_offset()) for t in implementation.results()} == {
            ((50, 1), 1)
        }


def test_an_incorrect_peer_is_reported_and_not_timed():
    def identity_peer(op, inputs, out):
        yield Implementation("identity", lambda: inputs[0])

    peers = [identity_peer, pytorch_implementations.list_eager_implementations]
    result = comparison.run_case(
        dense.make_case("main", operators.pows(1.7), "float32", 500, peers)
    )
    assert (result.incorrect_libraries, list(result.ratios)) == (["identity"], ["PyTorch"])


@pytest.fixture
def run_benchmark(monkeypatch, tmp_path):
    """Runs `python -m peers` on one case, in which Tilewise is always the slower."""

    def run(tilewise_result):
        def peer_call():
            return torch.zeros(9)

        def time_call(call):
            return 1.0 if call is peer_call else 2.0

        prepared = comparison.Comparison(
            Implementation("Tilewise", lambda: tilewise_result),
            [Implementation("PyTorch", peer_call)],
            [np.zeros(comparison.SAMPLE_SIZE)],
        )
        case = comparison.BenchmarkCase("sparse", "zeros", "float32", 9, lambda: prepared)
        monkeypatch.setattr("peers.timing.time_call", time_call)
        monkeypatch.setattr(schedule, "list_cases", lambda _: [case])
        monkeypatch.setattr(bandwidth_baseline, "BandwidthBaseline", lambda _: None)
        monkeypatch.setattr(tilewise, "instruction_set", lambda: "baseline")  # No AVX2 process.
        monkeypatch.setattr(sys, "argv", ["peers", "unused.so", str(tmp_path), "zeros"])
        runpy.run_module("peers", run_name="__main__")

    return run


def test_a_missed_target_is_reported_and_does_not_fail_the_run(run_benchmark, capsys):
    run_benchmark(torch.zeros(9))
    assert "| Sparse FTRL: 5 | 0 of 1 cases | **missed** |" in capsys.readouterr().out


def test_an_incorrect_tilewise_result_fails_the_run(run_benchmark):
    with pytest.raises(AssertionError, match="disagrees with the float64 reference"):
        run_benchmark(torch.ones(9))


def test_the_report_shows_slower_cases_and_missing_peers():
    def make_result(size, ratio, upper_quartile):
        ratios, quartiles = {"JAX": 9, "PyTorch": ratio}, [0.5, ratio, upper_quartile]
        return Result("main", "pows 2", "float32", size, 1e-6, ratios, quartiles, 0.5, [])

    results = [
        make_result(1 << 16, 0.8, 0.9),
        make_result(1 << 20, 0.9, 1.1),
        make_result(1 << 26, 8, 9),
    ]
    text = "\n".join(report.format_markdown(results, ["TensorFlow"]))
    assert "| pows 2, float32 | **0.80** P (50%) | 0.90 P (50%) | 8.0 P (50%) |" in text
    assert text.endswith("Missing, so not compared: TensorFlow")
    assert [status[1:] for status in targets.check_targets(results)] == [
        ("1.79", False),
        ("1 of 3 cases", False),
    ]


@pytest.mark.parametrize(
    ("small_ratio", "large_ratio", "expected"),
    [(0.95, 3.11, [True, True]), (0.94, 3.11, [True, False]), (9, 3.09, [False, True])],
)
def test_main_table_targets(small_ratio, large_ratio, expected):
    results = [
        Result("main", "pows 2", "float32", size, 1e-6, {"PyTorch": ratio}, [ratio] * 3, 0.5, [])
        for size, ratio in [(1 << 10, small_ratio), (1 << 16, large_ratio)]
    ]
    assert [status.is_met for status in targets.check_targets(results)] == expected


def list_tiny_optimizer_cases(only=""):
    bandwidth_baseline = Mock(make_loops=lambda streams, in_place: {})
    return schedule.select_cases(optimizers.list_cases(bandwidth_baseline, size_divisor=96), only)


@pytest.mark.parametrize(
    "case", list_tiny_optimizer_cases(), ids=lambda case: f"{case.label}, {case.dtype}"
)
def test_every_form_of_an_optimizer_step_matches_the_reference(case, monkeypatch):
    monkeypatch.setattr(pytorch_implementations, "compile_static", lambda function: function)
    prepared = case.prepare()
    is_correct_by_library = {
        implementation.library: comparison.is_correct(implementation, prepared.expected, case.dtype)
        for implementation in (prepared.actual, *prepared.peers)
    }
    assert {"Tilewise", "PyTorch"} <= is_correct_by_library.keys()
    assert all(is_correct_by_library.values()), is_correct_by_library
    assert all(np.any(expected != 0) for expected in prepared.expected)


@pytest.mark.parametrize(
    ("only", "expected_count"),
    [
        ("optimizers", 34),
        ("optimizers sparse", 8),
        ("unfused bfloat16", 8),
        ("adamw clipped bfloat16", 1),
        ("adagrad width 16", 1),
        ("small tensors", 1),
    ],
)
def test_optimizer_cases_are_selected_by_words(only, expected_count):
    assert len(list_tiny_optimizer_cases(only)) == expected_count


def test_optimizer_table_and_targets():
    def make_result(case):
        ratios = {"PyTorch": 7, "fused": 2.2} if "AdamW" in case.label else {"PyTorch": 7}
        return Result(*case[:4], 0.05, ratios, [2, 3, 4], 0.85, [])

    results = list(map(make_result, list_tiny_optimizer_cases()))
    lines = list(report.format_markdown(results, []))
    assert "| AdamW, transformer, clipped | bfloat16 | 50 | 85% | 7.0 |  | 2.2 |  |" in lines
    statuses = list(targets.check_targets(results))
    assert len(statuses) == len(targets.OPTIMIZER_TARGETS)
    assert [status.target for status in statuses if not status.is_met] == [
        "AdamW, clipped, bfloat16: 2.5 against fused",
        "unfused, float32: 0.9 against the bandwidth",
        "unfused, bfloat16: 0.9 against the bandwidth",
        "Adam, sparse, float32: 8 against the fastest form",
    ]
