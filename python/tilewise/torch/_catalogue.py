"""The catalogue's functions, generated from the tensor operators' headers."""

import warnings
from collections.abc import Callable
from inspect import cleandoc, signature
from typing import Any

from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from tilewise import _core
from tilewise._signature import compile_function, format_tuple, list_parameters, list_variables
from tilewise._torch_signature import list_torch_parameters
from tilewise.torch._cross_entropy import compute_cross_entropy
from tilewise.torch._dropout import apply_dropout
from tilewise.torch._tensor_operator import TENSOR_OPERATORS

# These choose between the operator and PyTorch. Each takes some of its function's parameters.
_WRAPPERS: dict[str, Callable[..., Tensor]] = {
    "cross_entropy": compute_cross_entropy,
    "dropout": apply_dropout,
}


def _make_function(op: _core.Operator) -> Any:
    parameters = list_torch_parameters(op)
    arguments = _format_arguments([parameter.name for parameter in parameters])
    namespace = {
        "name": op.name,
        "operator": TENSOR_OPERATORS[op.name],
        "call": op.call,
        "wrapper": _WRAPPERS.get(op.name),
        "is_dynamo_compiling": is_dynamo_compiling,
        "is_autocast_enabled": _is_any_autocast_enabled,
        "get_legacy_reduction": _get_legacy_reduction,
        "get_implicit_dim": _get_implicit_dim,
    }
    function = compile_function(op.name, parameters, _format_call(op, arguments), namespace)
    function.__doc__ = cleandoc(op.docstring)
    function.__module__ = "tilewise.torch"  # Where pickle finds it.
    return function


def _format_arguments(names: list[str]) -> dict[str, str]:
    """An expression for each parameter's value, with PyTorch's deprecated forms resolved."""
    arguments = dict(zip(names, list_variables(len(names)), strict=True))
    if "reduce" in arguments:
        arguments["reduction"] = (
            "({reduction} if {size_average} is None and {reduce} is None "
            "else get_legacy_reduction({size_average}, {reduce}))"
        ).format_map(arguments)
    if "_stacklevel" in arguments:
        arguments["dim"] = (
            "({dim} if {dim} is not None else get_implicit_dim(name, {input}.ndim, {_stacklevel}))"
        ).format_map(arguments)
    return arguments


def _format_call(op: _core.Operator, arguments: dict[str, str]) -> str:
    """An expression that enters the extension module directly where Python has nothing to add."""
    if wrapper := _WRAPPERS.get(op.name):
        return f"wrapper{format_tuple(arguments[name] for name in signature(wrapper).parameters)}"
    tuples = ", ".join(
        format_tuple(arguments[p.name] for p in group) for group in list_parameters(op)
    )
    conditions = ["is_dynamo_compiling()"]
    if TENSOR_OPERATORS[op.name].has_autocast_rule:
        conditions.append("is_autocast_enabled()")
    if "dtype" in arguments:
        conditions.append(f"{arguments['dtype']} is not None")
    call = (
        f"operator.call({tuples}, {arguments.get('dtype')}) if {' or '.join(conditions)} "
        f"else call({tuples}, None, None)"
    )
    if "inplace" in arguments:
        return f"operator.call_in_place({tuples}) if {arguments['inplace']} else {call}"
    return call


def _get_legacy_reduction(size_average: bool | None, reduce: bool | None) -> str:
    """Each argument defaults to True. Dynamo cannot trace PyTorch's own function for this."""
    reduction = "mean" if size_average is None or size_average else "sum"
    reduction = reduction if reduce is None or reduce else "none"
    _warn_eagerly(
        f"PyTorch deprecates size_average and reduce; pass reduction='{reduction}'",
        stacklevel=3,
    )
    return reduction


def _get_implicit_dim(name: str, rank: int, stacklevel: int) -> int:
    dim = 0 if rank in (0, 1, 3) else 1
    _warn_eagerly(f"{name}: dim is None, which PyTorch deprecates; pass dim={dim}", stacklevel)
    return dim


def _warn_eagerly(message: str, stacklevel: int) -> None:
    if not is_dynamo_compiling():  # A warning would break the graph.
        warnings.warn(message, stacklevel=stacklevel + 1)


FUNCTIONS = {
    name: _make_function(op)
    for name, op in _core.operators.items()
    if op.is_tensor_operator and op.has_torch_function
}
