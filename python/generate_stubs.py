"""Writes the type stubs of the generated functions: generate_stubs.py <_core's file> <directory>.

The build runs it, so it needs neither an installed package nor PyTorch.
"""

import math
import sys
from collections.abc import Iterable, Sequence
from importlib.util import module_from_spec, spec_from_file_location
from inspect import Parameter, cleandoc
from itertools import repeat
from pathlib import Path
from textwrap import indent

# The package comes from this script's directory, and its extension module from the build.
spec = spec_from_file_location("tilewise._core", sys.argv[1])
assert spec
assert spec.loader
sys.modules[spec.name] = module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])

from tilewise import _EXPORTS, _core, _signature, _torch_signature  # noqa: E402

SCALAR_ANNOTATIONS = {
    float: "SupportsFloat",
    float | None: "SupportsFloat | None",
    int: "SupportsInt",
    bool: "bool",
    str: "str",
    tuple: "int | Sequence[int]",
}
SCALAR_IMPORTS = (
    "from collections.abc import Sequence\nfrom typing import SupportsFloat, SupportsInt\n"
)
ARRAY_IMPORTS = f"{SCALAR_IMPORTS}\nfrom tilewise._operators import A\n"
TORCH_IMPORTS = (
    f"{SCALAR_IMPORTS}from typing import Any\n\n"
    "import torch\nfrom torch import Tensor\nfrom torch.nn import Module\n"
)


def format_function(name: str, parameters: Sequence[str], result: str, docstring: str = "") -> str:
    body = format_docstring(docstring) if docstring else "    ...\n"
    return f"def {name}({', '.join(parameters)}) -> {result}:\n{body}"


def format_docstring(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return indent(f'"""{escaped}\n"""\n', "    ")


def format_parameters(parameters: Sequence[Parameter], annotations: Iterable[str]) -> list[str]:
    texts = []
    for parameter, annotation in zip(parameters, annotations, strict=False):
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in texts:
            texts.append("*")
        texts.append(f"{parameter.name}: {annotation}")
        if parameter.default is not Parameter.empty:
            is_literal = not isinstance(parameter.default, float) or math.isfinite(
                parameter.default
            )
            texts[-1] += f" = {repr(parameter.default) if is_literal else '...'}"
    return texts


def annotate_parameters(op: _core.Operator, array_type: str) -> dict[str, str]:
    """The annotation of each of the operator's parameters, by name."""
    arrays, scalars = _signature.list_parameters(op)
    annotations = {p.name: array_type + (" | None" if p.default is None else "") for p in arrays}
    for scalar, (_, scalar_type, _) in zip(scalars, op.parameters, strict=True):
        annotations[scalar.name] = SCALAR_ANNOTATIONS[scalar_type]
    return annotations


def format_scalars(op: _core.Operator) -> list[str]:
    annotations = [SCALAR_ANNOTATIONS[scalar_type] for _, scalar_type, _ in op.parameters]
    return format_parameters(_signature.list_parameters(op)[1], annotations)


def format_array_function(op: _core.Operator) -> str:
    ordered, annotations = _signature.order_parameters(op), annotate_parameters(op, "A")
    parameters = format_parameters(ordered, [annotations[p.name] for p in ordered])
    if "*" not in parameters:
        parameters.append("*")
    outputs = ["A" for _, role in op.operands if role == "output"]
    result = f"tuple[{', '.join(outputs)}]" if len(outputs) > 1 else "A" if outputs else "None"
    if outputs:
        parameters.append(f"out: {result} | None = None")
    parameters.append("engine: str | None = None")
    return format_function(op.name, parameters, result, _signature.make_docstring(op))


def format_catalogue_definitions(op: _core.Operator) -> list[str]:
    annotations = annotate_parameters(op, "Tensor")
    annotations.update(
        (name, annotation)
        for name, (_, annotation) in _torch_signature.TORCH_ONLY_PARAMETERS.items()
    )
    annotations["var"] = "Tensor | float"
    parameters = _torch_signature.list_torch_parameters(op)
    if any(p.name == "dim" and p.default is None for p in parameters):
        annotations["dim"] += " | None"
    definitions = []
    if op.has_torch_function:
        texts = format_parameters(parameters, [annotations[p.name] for p in parameters])
        definitions.append(format_function(op.name, texts, "Tensor", cleandoc(op.docstring)))
    if op.torch_module:
        added = _torch_signature.list_added_parameters(op)
        texts = format_parameters(added, [annotations[p.name] for p in added])[1:]
        definitions.append(format_subclass(op.torch_module, op.name, texts))
    return definitions


def format_subclass(name: str, function_name: str, added_parameters: Sequence[str]) -> str:
    """Each added parameter is a keyword of the constructor, and an attribute."""
    members = [f"{parameter}\n" for parameter in added_parameters]
    if added_parameters:
        parameters = ["self", "*arguments: Any", *added_parameters, "**keywords: Any"]
        members.append(format_function("__init__", parameters, "None"))
    docstring = format_docstring(_torch_signature.make_subclass_docstring(name, function_name))
    return f"class {name}(torch.nn.{name}):\n{docstring}{indent(''.join(members), '    ')}"


def format_torch_definitions(op: _core.Operator) -> list[str]:
    if op.is_tensor_operator:
        return format_catalogue_definitions(op)
    arrays, scalars = _signature.list_parameters(op)
    tensors = format_parameters(arrays, repeat("Tensor"))
    numbers = format_scalars(op)
    definitions = []
    if op.has_torch_function:
        docstring = _signature.make_torch_docstring(op)
        definitions.append(format_function(op.name, [*tensors, *numbers], "Tensor", docstring))
    if op.has_torch_module:
        members = [
            *(f"{scalar.name}: float\n" for scalar in scalars),
            format_function("__init__", ["self", *numbers], "None"),
            format_function("forward", ["self", *tensors], "Tensor"),
        ]
        definitions.append(
            f"class {_signature.make_class_name(op.name)}(Module):\n"
            + format_docstring(_signature.make_module_docstring(op))
            + indent("".join(members), "    ")
        )
    return definitions


def write_stub(package_directory: Path, sections: Sequence[str]) -> None:
    package_directory.mkdir(parents=True, exist_ok=True)
    text = "\n".join(["# Generated from the operators' headers.", *sections])
    (package_directory / "_generated.pyi").write_text(text, encoding="utf-8")


def main() -> None:
    operators = _core.operators.values()
    directory = Path(sys.argv[2], "tilewise")
    functions = [format_array_function(op) for op in operators if op.name in _EXPORTS]
    write_stub(directory, [ARRAY_IMPORTS, *functions])
    definitions = [text for op in operators for text in format_torch_definitions(op)]
    softcap = f"softcap: {SCALAR_ANNOTATIONS[float | None]} = None"
    linear_loss = format_subclass("LinearCrossEntropyLoss", "linear_cross_entropy", [softcap])
    write_stub(directory / "torch", [TORCH_IMPORTS, *definitions, linear_loss])


if __name__ == "__main__":
    main()
