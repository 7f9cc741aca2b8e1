"""When tilewise.load compiles, and how the cache of compiled code keeps its entries."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilewise
from formula_support import COMPILER, SCALE, run_python, write_compiler, write_scale
from tilewise import _core

X = np.float32([3])
PROGRAM = "import sys, numpy, tilewise; print(*tilewise.load(sys.argv[1])(numpy.float32([3])))"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_cache_follows_content(tmp_path, monkeypatch):
    path = write_scale(tmp_path / 'a "b"; $(c) #\N{SNOWMAN}')
    double = tilewise.load(path)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "")
        assert tilewise.load(write_scale(tmp_path / "elsewhere"))(X) == 6
        if not os.path.isabs(COMPILER):
            with pytest.raises(tilewise.CompileError, match=r"needs a C\+\+ compiler"):
                tilewise.load(write_scale(tmp_path / "other", 4))
    write_scale(path.parents[1], 5, "\N{BOM}" + SCALE.replace("\n", "\r\n"))
    assert tilewise.load(path)(X) == 15
    assert double(X) == double(X, engine="ascend-sim") == 6


def test_an_edit_to_a_system_header_is_seen(tmp_path, monkeypatch):
    root = tmp_path / "a b#$"
    monkeypatch.setenv("CPLUS_INCLUDE_PATH", str(root / "common"))
    source = SCALE.replace('"../common/factor.h"', "<factor.h>")
    assert [tilewise.load(write_scale(root, factor, source))(X) for factor in (2, 5)] == [6, 15]


def test_an_edit_during_the_compilation_is_seen(tmp_path, monkeypatch):
    script = f"""{COMPILER} "$@" || exit
    case "$*" in *-shared*) sed -i '/2/s/2/5/' "$directory/common/factor.h";; esac
    touch -d 2020-01-01 "$directory/common/factor.h" """
    monkeypatch.setenv("CXX", write_compiler(tmp_path, script))
    path = write_scale(tmp_path, 2)
    assert tilewise.load(path)(X) == 15


def test_processes_that_load_at_once_share_one_build(tmp_path):
    compiler = write_compiler(tmp_path, f'echo "$*" >>"$directory/log"; exec {COMPILER} "$@"')
    path = write_scale(tmp_path, 7)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda _: run_python(PROGRAM, path, CXX=compiler).stdout, range(3))
    assert list(results) == ["21.0\n"] * 3
    assert (tmp_path / "log").read_text().count("-shared") == 1


def test_a_child_forked_during_a_build_can_load(tmp_path):
    program = """
import os, signal, sys, threading, time, tilewise
builder = threading.Thread(target=tilewise.load, args=[sys.argv[1]])
builder.start()
while not os.path.exists(sys.argv[2]):
    time.sleep(0.01)
if (child := os.fork()) == 0:
    signal.alarm(60)
    tilewise.load(sys.argv[1])
    os._exit(0)
builder.join()
assert os.waitpid(child, 0)[1] == 0
"""
    compiler = write_compiler(tmp_path, f'touch "$directory/started"; exec {COMPILER} "$@"')
    run_python(program, write_scale(tmp_path), tmp_path / "started", CXX=compiler)


def test_a_truncated_library_is_rebuilt(tmp_path, cache):
    path = write_scale(tmp_path)
    assert run_python(PROGRAM, path).stdout == "6.0\n"
    (library,) = cache.rglob("*.so")
    os.truncate(library, library.stat().st_size // 2)
    assert run_python(PROGRAM, path).stdout == "6.0\n"


def test_without_a_writable_directory_the_cache_lasts_for_the_process(tmp_path, monkeypatch):
    monkeypatch.delenv("TILEWISE_CACHE_DIR")
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", "/dev/null")  # Not even root can create a directory there.
    monkeypatch.setenv("CXX", write_compiler(tmp_path, f'exec {COMPILER} "$@"'))
    path = write_scale(tmp_path)
    assert tilewise.load(path)(X) == 6
    write_compiler(tmp_path, "exit 1")
    assert tilewise.load(path)(X) == 6


def test_the_directory_follows_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    monkeypatch.setenv("HOME", str(tmp_path))
    for variable, root in [
        ("TILEWISE_CACHE_DIR", "cache"),
        ("XDG_CACHE_HOME", "xdg/tilewise"),
        ("HOME", ".cache/tilewise"),
    ]:
        directory = _core.write_cache("key", ".bin", b"").parent
        assert directory.parent == tmp_path / root
        assert stat.S_IMODE(directory.stat().st_mode) == 0o700
        monkeypatch.setenv(variable, "")


def test_a_damaged_entry_is_absent():
    path = _core.write_cache("key", ".bin", b"con\0tent")
    assert _core.read_cache("key", ".bin") == (path, b"con\0tent")
    intact = path.read_bytes()
    other_entry = _core.write_cache("kez", ".bin", b"other").read_bytes()
    for damaged in (b"", intact[:-1], intact[1:], b"C" + intact[1:], other_entry):
        path.write_bytes(damaged)
        assert _core.read_cache("key", ".bin") is None


def test_a_directory_that_other_users_can_write_is_not_used():
    path = _core.write_cache("shared", ".bin", b"content")
    path.parent.chmod(0o777)
    assert _core.read_cache("shared", ".bin") is None
    assert _core.write_cache("shared", ".bin", b"content").parent != path.parent


def test_eviction_removes_only_the_least_recently_used_entries(cache):
    paths = {key: _core.write_cache(key, ".bin", b"") for key in ("used", "old", "large")}
    paths["foreign"] = cache / "foreign"
    paths["foreign"].touch()
    for key, mebibytes in (("old", 600), ("large", 600), ("foreign", 2000)):
        os.truncate(paths[key], mebibytes << 20)  # Sparse.
    for time, key in enumerate(("foreign", "used", "old", "large")):
        os.utime(paths[key], (time, time))
    assert _core.read_cache("used", ".bin")
    assert _core.write_cache("new", ".bin", b"").exists()
    assert [key for key, path in paths.items() if not path.exists()] == ["old"]
