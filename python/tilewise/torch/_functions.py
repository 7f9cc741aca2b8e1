"""The functions and modules of `tilewise.torch`, generated from the built-in operators."""

from collections.abc import Sequence
from inspect import Parameter
from typing import Any, SupportsFloat

import torch
from torch import Tensor
from torch.autograd import forward_ad

from tilewise import _core
from tilewise._signature import (
    compile_function,
    format_tuple,
    list_parameters,
    list_variables,
    make_class_name,
    make_module_docstring,
    make_torch_docstring,
)
from tilewise.torch._operators import OPERATORS, may_run_kernel

_SELF = Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)


def _make_function(op: _core.Operator) -> Any:
    tensors, scalars = list_parameters(op)
    variables = list_variables(len(tensors) + len(scalars))
    body = _format_call(variables[: len(tensors)], variables[len(tensors) :])
    function = compile_function(op.name, [*tensors, *scalars], body, _make_namespace(op))
    function.__doc__ = make_torch_docstring(op)
    function.__module__ = __name__  # Where pickle finds it.
    function._operator = op
    return function


def _make_module_class(op: _core.Operator) -> type:
    """The module holds each scalar as an attribute, which `forward` reads at each call."""
    tensors, scalars = list_parameters(op)
    names = [scalar.name for scalar in scalars]

    def initialize(self: torch.nn.Module, values: Sequence[object]) -> None:
        super(module_class, self).__init__()
        for name, value in zip(names, values, strict=True):
            setattr(self, name, value)

    def extra_repr(self: torch.nn.Module) -> str:
        return ", ".join(f"{name}={getattr(self, name)}" for name in names)

    self, *values = list_variables(1 + len(scalars))
    init_body = f"initialize({self}, {format_tuple(values)})"
    attributes = [f"getattr({self}, names[{index}])" for index in range(len(scalars))]
    forward_body = _format_call(list_variables(1 + len(tensors))[1:], attributes)
    namespace = {**_make_namespace(op), "initialize": initialize}
    members = {
        "__doc__": make_module_docstring(op),
        "__module__": __name__,
        "__init__": compile_function("__init__", [_SELF, *scalars], init_body, namespace),
        "forward": compile_function("forward", [_SELF, *tensors], forward_body, namespace),
        "extra_repr": extra_repr,
    }
    module_class: Any = type(make_class_name(op.name), (torch.nn.Module,), members)
    return module_class  # type: ignore[no-any-return]


def _format_call(tensors: Sequence[str], scalars: Sequence[str]) -> str:
    """An expression in the names of `_make_namespace` that calls the operator on expressions."""
    converted = [f"to_scalar(name, names[{i}], types[{i}], {s})" for i, s in enumerate(scalars)]
    condition = " and ".join(f"may_run_kernel({tensor})" for tensor in tensors)
    direct_call = f"kernel{format_tuple([*tensors, *scalars])}"
    return f"{direct_call} if {condition} else call{format_tuple([*tensors, *converted])}"


def _make_namespace(op: _core.Operator) -> dict[str, Any]:
    return {
        "name": op.name,
        "names": tuple(scalar.name for scalar in list_parameters(op)[1]),
        "types": tuple(scalar_type for _, scalar_type, _ in op.parameters),
        "kernel": op.call_torch,
        "call": OPERATORS[op.name].call_flat,
        "may_run_kernel": may_run_kernel,
        "to_scalar": _to_scalar,
    }


def _to_scalar(function: str, name: str, scalar_type: type, value: SupportsFloat) -> SupportsFloat:
    """The dispatcher would take a tensor for a scalar, and silently drop its gradient."""
    if isinstance(value, (float, torch.SymFloat, torch.SymInt)):
        return value
    if isinstance(value, int):
        return float(value) if scalar_type is float else value  # A float may exceed int64.
    if isinstance(value, Tensor) and value.numel() == 1 and not _may_have_derivative(value):
        return value.item()  # Under a tracer this is a symbol, which is read at each call.
    return _core.to_float(function, name, value)


def _may_have_derivative(x: Tensor) -> bool:
    return (x.requires_grad and torch.is_grad_enabled()) or forward_ad._current_level >= 0


EXPORTS: dict[str, Any] = {}
for _op in _core.operators.values():
    if _op.has_torch_function and not _op.is_tensor_operator:
        EXPORTS[_op.name] = _make_function(_op)
    if _op.has_torch_module:
        EXPORTS[make_class_name(_op.name)] = _make_module_class(_op)
globals().update(EXPORTS)
