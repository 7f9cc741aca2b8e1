"""The catalogue's modules: subclasses of PyTorch's, whose `forward` calls Tilewise's function."""

from collections.abc import Callable, Sequence
from inspect import Parameter, signature
from typing import Any

import torch
from torch import Tensor

from tilewise import _core
from tilewise._signature import compile_function, list_variables
from tilewise._torch_signature import (
    list_added_parameters,
    list_torch_parameters,
    make_subclass_docstring,
)
from tilewise.torch._catalogue import FUNCTIONS
from tilewise.torch._linear_cross_entropy import linear_cross_entropy

# The frames from the warning to the module's caller, as in torch.nn.Softmax.
_STACKLEVEL = 5


def _make_operator_module(op: _core.Operator) -> type:
    base = getattr(torch.nn, op.torch_module)
    added_parameters = list_added_parameters(op)
    members = {"forward": _make_forward(op, base)}
    if any(parameter.name == "weight_offset" for parameter in added_parameters):
        members["reset_parameters"] = _reset_offset_weight
    return _make_subclass(base, op.name, members, added_parameters)


def _make_forward(op: _core.Operator, base: type[torch.nn.Module]) -> Any:
    """It takes the parameters of PyTorch's `forward`, and passes the attributes that that reads."""
    inputs = [Parameter(p.name, p.kind) for p in signature(base.forward).parameters.values()]
    self, *arguments = list_variables(len(inputs))
    for parameter in list_torch_parameters(op)[len(arguments) :]:
        name = parameter.name
        if name in base.forward.__code__.co_names or parameter.kind is Parameter.KEYWORD_ONLY:
            arguments.append(f"{name}={self}.{name}")
        elif name == "_stacklevel":
            arguments.append(f"{name}={_STACKLEVEL}")
    body = f"function({', '.join(arguments)})"
    return compile_function("forward", inputs, body, {"function": FUNCTIONS[op.name]})


def _make_subclass(
    base: type, function_name: str, members: dict[str, Any], added: Sequence[Parameter]
) -> type:
    """Each added parameter is an attribute, whose default is one of the class."""
    defaults = {parameter.name: parameter.default for parameter in added}
    docstring = make_subclass_docstring(base.__name__, function_name)
    members = {**members, **defaults, "__doc__": docstring, "__module__": "tilewise.torch"}
    if added:
        members["__init__"] = _make_constructor(base, added)
        members["extra_repr"] = _make_extra_repr(base, defaults)
    return type(base.__name__, (base,), members)


def _make_constructor(base: Any, added: Sequence[Parameter]) -> Callable[..., None]:
    def __init__(self: torch.nn.Module, *arguments: Any, **keywords: Any) -> None:
        for parameter in added:  # First, because the base calls `reset_parameters`.
            setattr(self, parameter.name, keywords.pop(parameter.name, parameter.default))
        base.__init__(self, *arguments, **keywords)

    inherited = signature(base.__init__)
    parameters = [*inherited.parameters.values(), *added]
    __init__.__signature__ = inherited.replace(parameters=parameters)  # type: ignore[attr-defined]
    return __init__


def _make_extra_repr(base: Any, defaults: dict[str, Any]) -> Callable[..., str]:
    def extra_repr(self: torch.nn.Module) -> str:
        values = {name: getattr(self, name) for name in defaults}
        texts = [f"{name}={value}" for name, value in values.items() if value != defaults[name]]
        return ", ".join(filter(None, [base.extra_repr(self), *texts]))

    return extra_repr


def _reset_offset_weight(self: Any) -> None:
    """The scale, which is `weight + weight_offset`, starts at 1."""
    if self.weight is not None:
        torch.nn.init.constant_(self.weight, 1 - self.weight_offset)


def _forward_linear_cross_entropy(self: Any, input: Tensor, target: Tensor) -> Tensor:
    shape, weight, bias = (
        (self.num_classes, *self.out_features),
        self.linear.weight,
        self.linear.bias,
    )
    return linear_cross_entropy(
        input,
        weight.reshape(*shape, self.linear.in_features),
        target,
        linear_bias=None if bias is None else bias.reshape(shape),
        weight=self.weight,
        reduction=self.reduction,
        ignore_index=self.ignore_index,
        label_smoothing=self.label_smoothing,
        options=self.options,
        softcap=self.softcap,
    )


MODULES = {
    op.torch_module: _make_operator_module(op) for op in _core.operators.values() if op.torch_module
}
if hasattr(torch.nn, "LinearCrossEntropyLoss"):
    MODULES["LinearCrossEntropyLoss"] = _make_subclass(
        torch.nn.LinearCrossEntropyLoss,
        "linear_cross_entropy",
        {"forward": _forward_linear_cross_entropy},
        [signature(linear_cross_entropy).parameters["softcap"]],
    )
