"""`tilewise.generate_code`, which shows the kernel that a call would run."""

from collections.abc import Callable
from inspect import Signature
from types import MethodType
from typing import Any

from tilewise import _core
from tilewise._fuse.function import FusedFunction
from tilewise._signature import list_parameters, order_parameters


def generate_code(
    function: Callable[..., Any], /, *arguments: Any, target: str, **keywords: Any
) -> str:
    """The code of `function(*arguments, **keywords)`, for a fused function or an operator.

    `target` is "program" for the traced operations, "c++" for the CPU kernel's source, or a GPU
    such as "sm_90" for the PTX of the contiguous CUDA kernel, which needs NVRTC but no GPU. The
    arguments are checked as in a call, but no kernel runs and no array changes.
    """
    if isinstance(function, MethodType):
        arguments, function = (function.__self__, *arguments), function.__func__
    fused = getattr(function, "_fused", function)
    if isinstance(fused, FusedFunction):
        return fused.generate_code(arguments, keywords, target)
    op = getattr(function, "_operator", None)
    if not isinstance(op, _core.Operator):
        raise TypeError(
            f"generate_code: function is {function!r} but must be a dense built-in operator or a "
            "result of tilewise.fuse or tilewise.load"
        )
    try:
        bound = Signature(order_parameters(op)).bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"generate_code: in the call of {op.name}, {error}") from None
    bound.apply_defaults()
    arrays, values = (
        tuple(_detach_tensor(bound.arguments[p.name]) for p in group)
        for group in list_parameters(op)
    )
    return _core.generate_operator_code(op, arrays, values, target)


def _detach_tensor(value: Any) -> Any:
    """Nothing is computed, so no gradient is lost."""
    return value.detach() if getattr(value, "requires_grad", False) else value
