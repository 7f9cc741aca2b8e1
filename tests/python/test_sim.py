"""The simulator from the package: the tutorial in docs/simulator.md, and the Ascend engine."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewise
from support import DTYPES, compute_ulp_error, make_array, to_float64

ROOT = Path(__file__).parents[2]
EXAMPLE = (ROOT / "examples/square_kernel.cpp").read_text()


def build_kernel(directory, source):
    command = [sys.executable, "-m", "tilewise.sim", "--cflags", "--libs"]
    flags = shlex.split(subprocess.check_output(command, text=True))
    assert "-fno-strict-aliasing" in flags
    (directory / "square_kernel.cpp").write_text(source)
    subprocess.run(["c++", "-std=c++17", "square_kernel.cpp", *flags], cwd=directory, check=True)
    return lambda **env: subprocess.run(
        ["./a.out"], cwd=directory, env=env, capture_output=True, text=True
    )


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return build_kernel(tmp_path_factory.mktemp("sim"), EXAMPLE)


def test_example_reports_no_error(example):
    result = example()
    assert (result.returncode, result.stderr) == (0, "")


def test_cost_and_timeline(example, tmp_path):
    result = example(TILEWISE_SIM_COST="1", TILEWISE_SIM_TIMELINE=str(tmp_path / "trace.json"))
    assert result.stderr in (ROOT / "docs/simulator.md").read_text()
    assert "bytes copied" in result.stderr
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["name"] == "Mul" for event in events) == 32


@pytest.mark.parametrize("name", ["CHIP", "THREADS", "AUTO_SYNC", "COST"])
def test_invalid_environment_variable_is_reported(example, name):
    result = example(**{f"TILEWISE_SIM_{name}": "2x"})
    assert result.returncode != 0
    assert f'TILEWISE_SIM_{name} is "2x" but must be' in result.stderr


def test_race_is_reported_as_the_manual_shows(tmp_path):
    racy = EXAMPLE.replace("in.EnQue(a);", "").replace("a = in.DeQue<float>();", "")
    result = build_kernel(tmp_path, racy)()
    assert result.returncode != 0
    report = "\n".join(result.stderr.splitlines()[:3])
    assert "[race]" in report
    assert report in (ROOT / "docs/simulator.md").read_text()


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("dtype", DTYPES)
def test_engine_agrees_with_the_cpu_on_strided_arrays(library, dtype):
    x = make_array(library, np.linspace(0.1, 60, 6000).reshape(60, 100), dtype).T[::2]
    for name, arguments in {"pows": (x, 1.7), "asinh_grad": (x, x), "softshrink": (x, 9)}.items():
        function = getattr(tilewise, name)
        exact = to_float64(function(*arguments))
        error = compute_ulp_error(function(*arguments, engine="ascend-sim"), exact, dtype)
        assert error <= (256 if dtype == "float32" else 1)


def test_engine_runs_ftrl_in_place_and_rejects_sparse():
    var, accum, linear, grad = np.array([[0], [0], [0], [2]], np.float32)
    tilewise.apply_ftrl(var, accum, linear, grad, lr=0.5, engine="ascend-sim")
    assert (var[0], accum[0], linear[0]) == (-0.5, 4, 2)
    with pytest.raises(ValueError, match="sparse_apply_ftrl: engine is ascend-sim"):
        tilewise.sparse_apply_ftrl(
            var, accum, linear, grad, np.array([0]), lr=1, engine="ascend-sim"
        )


def test_engine_launches_on_the_simulator():
    script = "import numpy, tilewise; tilewise.pows(numpy.ones(9, 'f'), 1.7, engine='ascend-sim')"
    environment = os.environ | {"TILEWISE_SIM_COST": "1"}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True
    )
    assert "bytes copied: 36 in, 36 out" in result.stderr
