"""The CPU's JIT. Its state belongs to the process, so each test starts its own."""

import os

import pytest

import tilewise
from formula_support import COMPILER, run_python, write_compiler, write_scale

# It loads a formula with no precompiled kernel, and then selects the JIT's compiler and cache.
PROLOGUE = """
import os, pathlib, sys, time, numpy, tilewise
scale = tilewise.load(sys.argv[1])
directory = pathlib.Path(sys.argv[2])
os.environ.update(CXX=str(directory / "compiler"), TILEWISE_CACHE_DIR=str(directory / "cache"))

def call(dtype="float32", size=1 << 18):
    x = numpy.full(size, 3, dtype)
    assert (scale(x) == 6).all()

def call_until(condition, dtype="float32"):
    deadline = time.monotonic() + 100
    while not condition():
        call(dtype)
        assert time.monotonic() < deadline

def call_for(seconds, dtype):
    end = time.monotonic() + seconds
    call_until(lambda: time.monotonic() > end, dtype)

def is_compiled():
    return str(directory / "cache") in pathlib.Path("/proc/self/maps").read_text()

def count_compilations():
    return len((directory / "log").read_text().split())
"""

# It logs its niceness, blocks while the file `pause` exists, and copies the float32 kernel.
MOCK_COMPILER = """
nice >>"$directory/log"
while [ -e "$directory/pause" ]; do sleep 0.05; done
for output; do :; done
cp "$directory/kernel.so" "$output"
"""


def run_formula(root, directory, program, mode):
    environment = {"TILEWISE_CACHE_DIR": str(root / "load-cache"), "TILEWISE_JIT": mode}
    return run_python(PROLOGUE + program, write_scale(root), directory, **environment)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """The real compiler runs only here, for the formula and for its float32 kernel."""
    root = tmp_path_factory.mktemp("jit")
    write_compiler(root, f'exec {COMPILER} "$@"')
    result = run_formula(root, root, "call(); print(is_compiled())", "wait")
    assert (result.stdout, result.stderr) == ("True\n", "")
    return root


@pytest.fixture
def run_program(root, tmp_path):
    write_compiler(tmp_path, MOCK_COMPILER)
    (tmp_path / "kernel.so").symlink_to(next((root / "cache").rglob("*.so")))
    (tmp_path / "log").touch()
    yield lambda program, mode="": run_formula(root, tmp_path, program, mode)
    (tmp_path / "pause").unlink(missing_ok=True)


def test_wait_compiles_at_the_first_call_and_later_processes_use_the_cache(run_program, tmp_path):
    program = "call(size=1); print(is_compiled(), count_compilations())"
    assert run_program(program, "wait").stdout == "True 1\n"
    assert run_program(program, "background").stdout == "True 1\n"
    assert run_program(program, "off").stdout == "False 1\n"
    (library,) = (tmp_path / "cache").rglob("*.so")
    os.truncate(library, 5000)
    assert run_program(program, "wait").stdout == "True 2\n"


def test_by_default_a_hot_kernel_is_compiled_at_low_priority(run_program, tmp_path):
    program = """
for _ in range(100):
    call(size=100)
time.sleep(0.2)
call(size=100)
assert count_compilations() == 0
call_until(is_compiled)
call()
"""
    assert run_program(program).stderr == ""
    assert (tmp_path / "log").read_text() == "19\n"


def test_one_compiler_runs_at_a_time_and_nothing_waits_for_it(run_program, tmp_path):
    """run_program reads the process's output to its end, so the compiler cannot hold that."""
    (tmp_path / "pause").touch()
    program = """
import select
read_end, write_end = os.pipe()
os.set_inheritable(write_end, True)
call_until(count_compilations)
os.close(write_end)
assert select.select([read_end], [], [], 10)[0]
call_for(0.5, "float16")
try:
    os.wait()
except ChildProcessError:
    print(count_compilations())
"""
    assert run_program(program).stdout == "1\n"


def test_a_forked_child_does_not_take_the_parents_compilation(run_program, tmp_path):
    (tmp_path / "pause").touch()
    program = """
call_until(count_compilations)
if (child := os.fork()) == 0:
    call_until(lambda: count_compilations() == 2)
    (directory / "pause").unlink()
    call_until(is_compiled)
    os._exit(0)
assert os.waitpid(child, 0)[1] == 0
call_until(is_compiled)
"""
    assert run_program(program).stderr == ""


@pytest.mark.parametrize("mode", ["background", "wait"])
def test_a_failure_warns_once_and_stays_interpreted(run_program, tmp_path, mode):
    write_compiler(tmp_path, 'nice >>"$directory/log"; echo out of memory; exit 1')
    program = """
call_until(count_compilations)
call_for(0.3, "float32")
call_until(lambda: count_compilations() == 2, "float16")
call_for(0.3, "float16")
print(is_compiled(), count_compilations())
"""
    result = run_program(program, mode)
    assert result.stdout == "False 2\n"
    assert result.stderr.count("tilewise: warning") == result.stderr.count("out of memory") == 1


def test_an_invalid_mode_is_an_error(run_program):
    program = """
try:
    tilewise.pows(numpy.float32([1]), 2)
except ValueError as error:
    print(error)
"""
    expected = 'tilewise: TILEWISE_JIT is "on" but must be background, wait or off\n'
    assert run_program(program, "on").stdout == expected


STEP_EVERY_ELEMENTWISE_OPTIMIZER = """
import torch, tilewise.torch as tt
names = set(tt.optim.__all__) - {"FusedOptimizer", "RowwiseAdagrad", "clip_grad_norm_"}
cases = [(name, False) for name in names] + [("AdamW", True), ("Adagrad", True), ("Ftrl", True)]
for name, is_sparse in cases:
    for dtype in (torch.float32, torch.bfloat16, torch.float16):
        param = torch.ones(3, 64, dtype=dtype)
        param.grad = param.to_sparse(1) if is_sparse else param.clone()
        getattr(tt, name)([param], max_grad_norm=1.0).step()
"""


@pytest.mark.skipif(tilewise.instruction_set() == "baseline", reason="SSE2 is interpreted")
def test_the_built_in_optimizers_need_no_compiler(tmp_path):
    run_python(
        STEP_EVERY_ELEMENTWISE_OPTIMIZER, TILEWISE_CACHE_DIR=str(tmp_path), TILEWISE_JIT="wait"
    )
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
