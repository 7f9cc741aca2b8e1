"""`tilewise.load`, which makes a function of a user's formula."""

import os
from collections.abc import Callable
from functools import partial, update_wrapper
from pathlib import Path
from typing import Any

from tilewise import _core
from tilewise._compiling import FunctionObject
from tilewise._core import CompileError
from tilewise._load.formula import Formula
from tilewise._signature import make_function

__all__ = ["CompileError", "load"]


class LoadedFunction(FunctionObject):
    """Pickles as a call of `load`."""

    _formula: Formula

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(load, namespace=self._formula.namespace), (str(self._formula.path),)

    def __repr__(self) -> str:
        return f"<tilewise function of {self._formula.path}>"


def load(path: str | os.PathLike[str], *, namespace: str = "tilewise") -> Callable[..., Any]:
    """The operator that a header defines: `my_op.h` holds the struct `<namespace>::ops::MyOp`.

    It is compiled once for all engines, and cached by content. That needs a C++ compiler, and
    raises CompileError if it fails.

    The function takes the arrays that the formula reads, its parameters, `out` and `engine`. It
    returns the output, a tuple if there are several, or None if there is only state.
    """
    # What runs a compiler takes a quarter of the package's import time.
    from tilewise._load.cache import find_or_build_library

    formula = Formula(Path(path).absolute(), namespace)
    library = find_or_build_library(formula)
    try:
        function = LoadedFunction(make_function(_core.load_operator(library)))
    except CompileError as error:
        raise CompileError(f"{formula.path}: error: {error}") from None
    except ValueError as error:
        raise ValueError(f"load: in {formula.path}, {error}") from None
    update_wrapper(function, function.func)
    function._formula = formula
    return function
