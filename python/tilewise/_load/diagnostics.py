"""Finding the user's own line in a compiler's output."""

import re
from pathlib import Path

from tilewise._core import CompileError
from tilewise._load.formula import Formula

_ERROR = re.compile(r"\berror: (.*)|undefined reference.*")


def explain_failure(output: str, formula: Formula, link: str) -> CompileError:
    """`link` is the prefix by which `output` names the header's directory."""
    summary = _summarize_error(output, formula, link)
    message = f"{summary}\n\nThe compiler's whole output:\n{output}"
    return CompileError(message.replace(link, f"{formula.path.parent}/"))


def _summarize_error(output: str, formula: Formula, link: str) -> str:
    error = _ERROR.search(output)
    if error is None:
        return f"{formula.path}: the compiler failed"
    # An error in our headers was caused from the user's line that the trace names nearest to it.
    locations = re.finditer(rf"(?m)^({re.escape(link)}[^:\n]+):(\d+)", output)
    if location := min(locations, key=lambda m: abs(m.end() - error.start()), default=None):
        line = _read_line(Path(location[1]), int(location[2]))
        return f"{location[0]}: {error[0]}\n    {line}"
    summary = f"{formula.path}: {error[0]}"
    if "using Op = " in output:
        summary += f"\n    It must define the struct {formula.struct_name}."
    return summary


def _read_line(path: Path, number: int) -> str:
    lines = path.read_bytes().splitlines() if path.is_file() else []
    return b"".join(lines[number - 1 : number]).decode("utf-8-sig", "replace").strip()
