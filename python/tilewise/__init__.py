"""Fused operators for training, on NumPy, PyTorch and other DLPack arrays.

`fuse` makes one of a Python function.
For PyTorch modules and optimizers, import `tilewise.torch`.
"""

from typing import TYPE_CHECKING

from tilewise._core import __version__, empty_cache, instruction_set, num_threads, set_num_threads
from tilewise._fuse.function import fuse
from tilewise._fuse.operations import (
    atan,
    ceil,
    clamp,
    column_index,
    copysign,
    cos,
    detach,
    erf,
    erfc,
    exp,
    expm1,
    floor,
    isfinite,
    isnan,
    log,
    log1p,
    logsumexp,
    maximum,
    mean,
    minimum,
    round_stochastically,
    rsqrt,
    sigmoid,
    sign,
    sin,
    sqrt,
    tanh,
    where,
    with_derivatives,
)

# These are not in __all__, so that `import *` hides no builtin.
from tilewise._fuse.operations import max as max
from tilewise._fuse.operations import pow as pow
from tilewise._fuse.operations import round as round
from tilewise._fuse.operations import sum as sum
from tilewise._generate_code import generate_code
from tilewise._load import CompileError, load
from tilewise._operators import FUNCTIONS as _FUNCTIONS
from tilewise._operators import engines, sparse_apply_ftrl

if TYPE_CHECKING:
    from tilewise._generated import *  # noqa: F403

__all__ = [
    "CompileError",
    "__version__",
    "atan",
    "ceil",
    "clamp",
    "column_index",
    "copysign",
    "cos",
    "detach",
    "empty_cache",
    "engines",
    "erf",
    "erfc",
    "exp",
    "expm1",
    "floor",
    "fuse",
    "generate_code",
    "instruction_set",
    "isfinite",
    "isnan",
    "load",
    "log",
    "log1p",
    "logsumexp",
    "maximum",
    "mean",
    "minimum",
    "num_threads",
    "round_stochastically",
    "rsqrt",
    "set_num_threads",
    "sigmoid",
    "sign",
    "sin",
    "sparse_apply_ftrl",
    "sqrt",
    "tanh",
    "where",
    "with_derivatives",
]

# A formula's operation of the same name calls the operator itself.
_EXPORTS = {name: function for name, function in _FUNCTIONS.items() if name not in __all__}
globals().update(_EXPORTS)
__all__ += list(_EXPORTS)
