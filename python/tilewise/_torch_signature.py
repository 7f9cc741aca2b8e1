"""The signatures of the catalogue's functions in `tilewise.torch`. It imports no PyTorch."""

from inspect import Parameter

from tilewise import _core
from tilewise._signature import order_parameters

# The parameters that only `tilewise.torch` implements: each one's default and annotation.
TORCH_ONLY_PARAMETERS = {
    "inplace": (False, "bool"),
    "training": (True, "bool"),
    "size_average": (None, "bool | None"),
    "reduce": (None, "bool | None"),
    "dtype": (None, "torch.dtype | None"),
    "_stacklevel": (3, "int"),
}


def list_torch_parameters(op: _core.Operator) -> list[Parameter]:
    """PyTorch's parameters, and then any keyword-only ones that Tilewise adds."""
    extra = {
        name: Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default)
        for name, (default, _) in TORCH_ONLY_PARAMETERS.items()
    }
    parameters = {parameter.name: parameter for parameter in order_parameters(op, extra)}
    parameters.pop("seed", None)  # It comes from PyTorch's generator.
    if "_stacklevel" in parameters:  # It is that of the warning about an implicit `dim`.
        parameters["dim"] = parameters["dim"].replace(default=None)
    return list(parameters.values())


def list_added_parameters(op: _core.Operator) -> list[Parameter]:
    """Those that PyTorch lacks, which the module's constructor takes too."""
    return [p for p in list_torch_parameters(op) if p.kind is Parameter.KEYWORD_ONLY]


def make_subclass_docstring(class_name: str, function_name: str) -> str:
    return f"`torch.nn.{class_name}`, computed by `tilewise.torch.{function_name}`."
