"""Adding the formula's name and the user's line to an error."""

import dis
import linecache
import re
from types import TracebackType

# A traceback's frames in these packages are never the user's mistake.
_LIBRARIES = ("tilewise", "numpy", "torch")
_LOCATION_PREFIX = "\n  in "
_EXPLAINED_TYPES = (TypeError, ValueError, AttributeError, IndexError, RuntimeError)


def add_location(error: Exception, name: str) -> None:
    """Changes the message of an error that the body of the formula `name` caused.

    One that the user's own `raise` statement raised is left as it is.
    """
    entry = _find_user_entry(error.__traceback__)
    if entry is None or type(error) not in _EXPLAINED_TYPES or _is_raise_statement(entry):
        return
    # The extension names the outermost formula, and a nested one has prepended its own name.
    message = re.sub(rf"^((?:[\w<>]+: )*?){re.escape(name)}: ", r"\1", str(error))
    location = "" if _LOCATION_PREFIX in message else _format_location(entry)
    error.args = (f"{name}: {message}{location}",)


def _format_location(entry: TracebackType) -> str:
    code, number = entry.tb_frame.f_code, entry.tb_lineno
    line = linecache.getline(code.co_filename, number, entry.tb_frame.f_globals).strip()
    return f"{_LOCATION_PREFIX}{code.co_name}, at {code.co_filename}:{number}\n    {line}".rstrip()


def _find_user_entry(entry: TracebackType | None) -> TracebackType | None:
    innermost = None
    while entry is not None:
        module = entry.tb_frame.f_globals.get("__name__") or ""
        if module.partition(".")[0] not in _LIBRARIES:
            innermost = entry
        entry = entry.tb_next
    return innermost


def _is_raise_statement(entry: TracebackType) -> bool:
    return dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"
