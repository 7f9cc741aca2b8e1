"""Compiling a formula's tracer into a shared library."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

from tilewise import _core
from tilewise._core import CompileError
from tilewise._load.diagnostics import explain_failure
from tilewise._load.formula import Dependency, Formula, hash_files

MAX_ATTEMPTS = 3

# A formula's scalar arithmetic is compiled here, and must round as it does in any other build.
_FLOAT_FLAGS = ("-fno-fast-math", "-ffp-contract=off")
_LINK_FLAGS = ("-shared", "-s", "-Wl,--no-undefined")


class Build(NamedTuple):
    library: bytes
    dependencies: list[Dependency]
    digest: str  # Of the dependencies, as the compiler read them.


def get_command() -> list[str]:
    return [
        *map(os.fsdecode, _core.get_compiler()),
        *shlex.split(os.environ.get("CXXFLAGS", "")),
        *map(os.fsdecode, _core.get_common_flags()),
        *_FLOAT_FLAGS,
    ]


def build_library(formula: Formula) -> Build:
    # A forked child would delete a TemporaryDirectory when it exits.
    directory = Path(tempfile.mkdtemp(prefix="tilewise-"))
    try:
        (directory / "entry.cpp").write_text(formula.generate_source())
        # Through a link, the name of the user's directory is in neither source nor a make rule.
        (directory / "formula").symlink_to(formula.path.parent)
        return _build_in(directory, formula)
    finally:
        shutil.rmtree(directory)


def _build_in(directory: Path, formula: Formula) -> Build:
    """Compiles again if a dependency was edited meanwhile, since either version may be in use."""
    library = directory / "library.so"
    dependencies = _run_compiler(directory, formula, "-M")
    for _ in range(MAX_ATTEMPTS):
        digest, times = _take_snapshot(formula, dependencies)
        dependencies = _run_compiler(directory, formula, "-MD", *_LINK_FLAGS, "-o", str(library))
        if _take_snapshot(formula, dependencies) == (digest, times):
            return Build(library.read_bytes(), dependencies, digest)
    raise CompileError(f"{formula.path}: a header changed in each of {MAX_ATTEMPTS} compilations")


def _take_snapshot(formula: Formula, dependencies: list[Dependency]) -> tuple[str, list[int]]:
    """The modification times show an edit that has been reverted."""
    paths = formula.locate_files(dependencies)
    return hash_files(paths), [os.stat(path).st_mtime_ns for path in paths]


def _run_compiler(directory: Path, formula: Formula, *options: str) -> list[Dependency]:
    name, *flags = get_command()
    compiler = shutil.which(name)
    if compiler is None:
        raise CompileError(f"tilewise.load needs a C++ compiler, but found no {name!r}; set CXX")
    source, rule, log = directory / "entry.cpp", directory / "rule", directory / "log"
    link = f"{directory}/formula/"
    # With these arguments subprocess opens no pipe, which a child that another thread forks could
    # hold open.
    with log.open("wb") as output:
        result = subprocess.run(
            [compiler, source, *flags, *options, "-MT", "library", "-MF", rule],
            env=os.environ | {"LC_ALL": "C"},  # The errors are parsed.
            stdout=output,
            stderr=output,
            close_fds=False,
        )
    if result.returncode != 0:
        raise explain_failure(log.read_text("utf-8", "replace"), formula, link)
    return [
        Dependency(path.removeprefix(link), path.startswith(link))
        for path in _parse_prerequisites(os.fsdecode(rule.read_bytes()))
        if path != str(source)
    ]


def _parse_prerequisites(rule: str) -> list[str]:
    words = re.findall(r"(?:\\[ \t]|[^ \t\n])+", rule.removeprefix("library:").replace("\\\n", ""))
    return [re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$") for word in words]
