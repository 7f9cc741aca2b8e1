"""Replays a tape on the extension's tracer, which knows the rules for shapes and dtypes.

Dynamo runs these functions while it compiles, and takes their results as constants, which must be
literals. They return an error instead of raising it, because Dynamo would report it as its own.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch.compiler import assume_constant_result

from tilewise import _core
from tilewise._signature import OPERATORS_BY_KEY

# The name, the dtype, the shape with None for a symbolic extent, and whether it is state.
Input: TypeAlias = tuple[str, torch.dtype, tuple[int | None, ...], bool]

# What `_core.apply` takes, with each operand as the index of an earlier entry, and then whether
# grad mode is on. The other kinds are:
#
#   name       operands   options
#   input                 the input's index
#   constant              a number, or None
#   symbol                the symbol's index
#   item       a tuple    an index
Entry: TypeAlias = tuple[str, tuple[int, ...], tuple[Any, ...], bool]

# The formula's name, its inputs, its entries, and whether grad mode is on at the call.
Recording: TypeAlias = tuple[str, Sequence[Input], Sequence[Entry], bool]

# The name of an error's type and its message, or else None and the result.
Outcome: TypeAlias = tuple[str | None, Any]


class _Placeholder(torch.Tensor):
    """The tracer reads only the dtype and the shape of a subclass."""

    shape: Any = ()


@assume_constant_result  # type: ignore[untyped-decorator]
def describe_value(recording: Recording, index: int) -> Outcome:
    """The name of the dtype and the extents of the entry at `index`."""
    description: list[Any] = []

    def read_value(values: list[Any]) -> Any:
        description.append(str(values[index].dtype).removeprefix("torch."))
        description.append(values[index]._extents)
        return values[index]

    error, message = _replay(recording, read_value)
    return (error, message) if error else (None, tuple(description))


@assume_constant_result  # type: ignore[untyped-decorator]
def build_program(recording: Recording, result_indices: Sequence[int]) -> Outcome:
    """The text, the scalars with an int for each symbol, and the indices of the assigned inputs."""
    error, traced = _replay(recording, lambda values: [values[index] for index in result_indices])
    if error:
        return error, traced
    program, _, scalars, assigned = traced
    return None, (program.text, scalars, assigned)


@assume_constant_result  # type: ignore[untyped-decorator]
def describe_operator(key: int) -> tuple[str, tuple[tuple[str, str], ...], bool, bool]:
    """Its name, its operands, whether it is built in, and whether it is a tensor operator."""
    op = OPERATORS_BY_KEY[key]
    return (
        op.name,
        tuple(op.operands),
        _core.operators.get(op.name) is op,
        op.is_tensor_operator,
    )


def _replay(recording: Recording, get_results: Callable[[list[Any]], Any]) -> Outcome:
    name, inputs, entries, is_grad_enabled = recording

    def body(*input_values: Any) -> Any:
        values: list[Any] = []
        for entry in entries:
            values.append(_replay_entry(entry, values, input_values))
        return get_results(values)

    state_names = [input_name for input_name, _, _, is_state in inputs if is_state]
    formula = _core.Formula(name, [input_name for input_name, *_ in inputs], state_names)
    placeholders = tuple(_make_placeholder(dtype, shape) for _, dtype, shape, _ in inputs)
    try:
        with torch.set_grad_enabled(is_grad_enabled):
            return None, formula.trace(body, placeholders, {})
    except (TypeError, ValueError) as error:
        return type(error).__name__, str(error)


def _replay_entry(entry: Entry, values: Sequence[Any], input_values: Sequence[Any]) -> Any:
    kind, indices, options, is_grad_enabled = entry
    operands = tuple(values[index] for index in indices)
    match kind:
        case "input":
            return input_values[options[0]]
        case "constant":
            return options[0]
        case "symbol":
            return _core.add_symbol(options[0])
        case "item":
            return operands[0][options[0]]
        case "operator":
            options = OPERATORS_BY_KEY[options[0]], *options[1:]
    with torch.set_grad_enabled(is_grad_enabled):
        return _core.apply(kind, operands, options)


def _make_placeholder(dtype: torch.dtype, shape: Sequence[int | None]) -> _Placeholder:
    placeholder = torch.empty(0, dtype=dtype, device="meta").as_subclass(_Placeholder)
    symbol = torch.SymInt.__new__(torch.SymInt)  # The tracer tests only its type.
    placeholder.shape = [symbol if extent is None else extent for extent in shape]
    return placeholder
