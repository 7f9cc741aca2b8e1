"""Finding a formula's library in the cache.

Only the compiler knows a header's dependencies, so a lookup has two steps. The header's key gives
the list from its last compilation, and the content of those files completes the library's key.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from tilewise import _core
from tilewise._load.build import build_library, get_command
from tilewise._load.formula import Formula, hash_files

_SEARCH_PATH_VARIABLES = ("CPATH", "CPLUS_INCLUDE_PATH")


def find_or_build_library(formula: Formula) -> Path:
    key = _make_header_key(formula)
    if library := _find_library(formula, key):
        return library
    with _lock_key(key):
        return _find_library(formula, key) or _store_library(formula, key)


def _make_header_key(formula: Formula) -> str:
    search_paths = [os.environ.get(name) for name in _SEARCH_PATH_VARIABLES]
    parts = formula.generate_source(), hash_files([formula.path]), get_command(), search_paths
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def _find_library(formula: Formula, key: str) -> Path | None:
    manifest = _core.read_cache(key, ".json")
    if manifest is None:
        return None
    try:
        digest = hash_files(formula.locate_files(json.loads(manifest[1])))
    except OSError:
        return None
    entry = _core.read_cache(key + digest, ".so")
    return None if entry is None else entry[0]


def _store_library(formula: Formula, key: str) -> Path:
    build = build_library(formula)
    library = _core.write_cache(key + build.digest, ".so", build.library)
    _core.write_cache(key, ".json", json.dumps(build.dependencies).encode())
    return library


@contextmanager
def _lock_key(key: str) -> Iterator[None]:
    """Of several processes, one compiles. Unlike flock, lockf is not inherited by fork."""
    with ExitStack() as stack:
        if directory := _core.create_cache_directory():
            with suppress(OSError):  # Without the lock, each process compiles.
                file = stack.enter_context(open(directory / f"{key}.lock", "wb"))
                fcntl.lockf(file, fcntl.LOCK_EX)
        yield
