"""Imports, threads and memory."""

import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import torch

import tilewise

HUGE_PAGES = Path("/sys/kernel/mm/transparent_hugepage/enabled")


def run_python(*arguments, **environment):
    command = [sys.executable, *arguments]
    env = os.environ | environment
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=300)


def assert_runs_cleanly(code, **environment):
    result = run_python("-c", code, **environment)
    assert (result.returncode, result.stderr) == (0, "")


def test_main():
    stdout = run_python("-m", "tilewise", OMP_NUM_THREADS="3", TILEWISE_ISA="baseline").stdout
    assert re.fullmatch(
        rf"tilewise {tilewise.__version__}\ninstruction set: (baseline|neon)\n"
        r"threads: 3\nengines: cpu, (cuda, )?ascend-sim\n",
        stdout,
    )
    assert run_python("-m", "tilewise", TILEWISE_ISA="mmx").stderr.startswith(
        "tilewise: TILEWISE_ISA"
    )


@pytest.mark.parametrize("isa", ["baseline", "avx2"])
def test_the_optimizer_on_narrower_instruction_sets(isa):
    if tilewise.instruction_set() in (isa, "baseline", "neon"):
        pytest.skip("the other tests use this instruction set")
    paths = [Path(__file__).with_name(f"test_ftrl{name}.py") for name in ("", "_weights")]
    result = run_python("-m", "pytest", "-p", "no:cacheprovider", *paths, TILEWISE_ISA=isa)
    assert result.returncode == 0, result.stdout


def test_imports_neither_torch_nor_jax():
    assert_runs_cleanly("""
import sys, numpy, tilewise
tilewise.pows(numpy.ones(4, "f"), numpy.float32(2))
assert not {"torch", "jax", "ml_dtypes"} & set(sys.modules)
""")


@pytest.mark.parametrize("imports", ["torch, tilewise", "tilewise, torch"])
def test_one_thread_pool_in_either_order_and_after_fork(imports):
    code = f"""
import {imports}, os, signal
x = torch.full((1 << 20,), 3.0)
assert (tilewise.pows(x, 2) == x * x).all()
assert len({{line.split()[-1] for line in open("/proc/self/maps") if "gomp" in line}}) <= 1
if (child := os.fork()) == 0:
    signal.alarm(60)
    os._exit(int(tilewise.pows(x, 2).numpy().min() != 9))
assert os.waitpid(child, 0)[1] == 0
"""
    assert_runs_cleanly(code, OMP_NUM_THREADS="2", PYTHONWARNINGS="ignore")


def test_import_in_a_child_forked_after_pytorch_used_its_threads():
    code = """
import os, signal, torch
x = torch.full((1 << 20,), 3.0)
x * x
if (child := os.fork()) == 0:
    signal.alarm(60)
    import tilewise
    os._exit(int(tilewise.pows(x, 2).numpy().min() != 9))
assert os.waitpid(child, 0)[1] == 0
import tilewise
assert tilewise.num_threads() == 2
"""
    assert_runs_cleanly(code, OMP_NUM_THREADS="2", PYTHONWARNINGS="ignore")


@pytest.mark.parametrize("engine", ["cpu", "ascend-sim"])
def test_exit_while_a_daemon_thread_is_in_a_call(engine):
    assert_runs_cleanly(f"""
import threading, numpy, tilewise
x, is_running = numpy.ones(1 << 18, "f"), threading.Event()
def call_forever():
    while True:
        tilewise.pows(x, 1.7, engine="{engine}")
        is_running.set()
threading.Thread(target=call_forever, daemon=True).start()
is_running.wait()
""")


def test_a_new_thread_follows_torch_set_num_threads():
    code = """
import os, numpy, torch, tilewise
from concurrent.futures import ThreadPoolExecutor
def count_threads_started_by_a_call():
    before = len(os.listdir("/proc/self/task"))
    tilewise.pows(numpy.ones(1 << 20, "f"), 2)
    return len(os.listdir("/proc/self/task")) - before
torch.set_num_threads(1)
assert ThreadPoolExecutor(1).submit(count_threads_started_by_a_call).result() <= 0
assert ThreadPoolExecutor(1).submit(tilewise.num_threads).result() == 1
"""
    assert_runs_cleanly(code, OMP_NUM_THREADS="4")


def test_large_calls_release_the_gil():
    x = np.ones(1 << 22, np.float32)
    may_run, has_run = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: may_run.wait() and has_run.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # The other thread then runs only if a call releases the GIL.
    try:
        other.start()
        may_run.set()
        assert any(tilewise.pows(x, 1.7, out=x) is x and has_run.is_set() for _ in range(2000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_thread_count():
    count = tilewise.num_threads()
    with pytest.raises(ValueError, match="count is 0"):
        tilewise.set_num_threads(0)
    tilewise.set_num_threads(count + 1)
    assert tilewise.num_threads() == count + 1
    tilewise.set_num_threads(count)


@pytest.mark.skipif(not HUGE_PAGES.exists(), reason="the kernel has no huge pages")
def test_large_results_request_huge_pages_and_are_freed():
    def get_vm_flags(address):
        pattern = r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$"
        maps = re.findall(pattern, Path("/proc/self/smaps").read_text(), re.MULTILINE | re.DOTALL)
        return "".join(flags for a, b, flags in maps if int(a, 16) <= address < int(b, 16))

    for x in (np.ones(1 << 25, np.float32), torch.ones(1 << 25)):
        result = np.asarray(tilewise.softshrink(x))
        middle = result[1 << 24 :].ctypes.data
        assert "hg" in get_vm_flags(middle)
        del result
        tilewise.empty_cache()
        assert "hg" not in get_vm_flags(middle)
