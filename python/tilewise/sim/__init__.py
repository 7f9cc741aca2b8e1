"""How to build a C++ program against the Ascend C simulator that this package holds."""

from importlib import resources
from pathlib import Path

from tilewise import _core

__all__ = ["cflags", "libs"]

# An editable install keeps what CMake built apart from the Python files.
_PREFIX = Path(_core.__file__).parent


def cflags() -> list[str]:
    """The compiler's arguments."""
    flags = resources.files(__name__).joinpath("compile_flags.txt").read_text().split()
    return [f"-I{_PREFIX / 'include/tilewise-sim'}", f"-I{_PREFIX / 'include'}", *flags]


def libs() -> list[str]:
    """The linker's arguments, which go after the sources."""
    return [f"-L{_PREFIX / 'lib'}", "-ltilewise_sim", "-ltilewise_isa", "-pthread"]
