"""A function for each built-in operator. The extension module does all the work."""

from typing import Any, Protocol, SupportsFloat, TypeVar

from tilewise import _core
from tilewise._signature import make_function


class Array(Protocol):
    """A NumPy array, a PyTorch tensor, or any other array that supports DLPack."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


A = TypeVar("A", bound=Array)


def engines() -> tuple[str, ...]:
    """The engines that can run here. This initializes the CUDA driver, if there is one."""
    return _core.engines()


def sparse_apply_ftrl(
    var: A,
    accum: A,
    linear: A,
    grad: A,
    indices: Array,
    *,
    lr: SupportsFloat,
    l1: SupportsFloat = 0.0,
    l2: SupportsFloat = 0.0,
    lr_power: SupportsFloat = -0.5,
    l2_shrinkage: SupportsFloat = 0.0,
    beta: SupportsFloat = 0.0,
    step_scale: SupportsFloat = 1.0,
    engine: str | None = None,
) -> A:
    """`apply_ftrl` on the rows that `indices` (int32 or int64) names. Returns `var`.

    `grad` has one row for each index. Gradients of a repeated row are summed in float32, in input
    order, and applied once. An out-of-range index raises IndexError before anything is written.
    """
    values = (lr, l1, l2, lr_power, l2_shrinkage, beta, step_scale)
    return _core.sparse_apply_ftrl((var, accum, linear, grad), indices, values, engine)


FUNCTIONS = {name: make_function(op) for name, op in _core.operators.items()}
for _function in FUNCTIONS.values():
    _function.__module__ = __name__  # Where pickle finds it.
globals().update(FUNCTIONS)
