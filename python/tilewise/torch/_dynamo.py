"""The calls of fused functions and operators that Dynamo interprets.

Dynamo runs the body on a tape's values, so it guards each global and attribute that the body reads.
After a graph break, Python runs these same functions, and they make an ordinary call.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch._dynamo.comptime import comptime
from torch.compiler import is_dynamo_compiling

from tilewise import _core
from tilewise._fuse.errors import add_location
from tilewise._signature import OPERATORS_BY_KEY
from tilewise.torch._frames import copy_enclosing_local
from tilewise.torch._program_function import call_registered_operator
from tilewise.torch._programs import convert_inputs, copy_overwritten_inputs, write_targets
from tilewise.torch._replay import describe_operator
from tilewise.torch._tape import Tape

# What `_core.Formula` takes: the name, the positional parameters, and those that are state.
Names: TypeAlias = tuple[str, Sequence[str], Sequence[str]]
Body: TypeAlias = Callable[..., Any]


def find_current_tape() -> Any:
    """The tape of the formula whose body is the caller, or None."""
    tape = None
    comptime(_copy_tape)
    return tape


def _copy_tape(_: object) -> None:
    copy_enclosing_local(_call_body.__code__, "tape")


def call_formula(
    names: Names,
    body: Body,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    out: Any,
    engine: str | None,
) -> Any:
    """What `_core.Formula.call` does."""
    if not is_dynamo_compiling():
        return _call_formula_eagerly(names, body, arguments, keywords, out, engine)
    if (enclosing := find_current_tape()) is not None:
        _require_no_options(names[0], out, engine)
        return _call_body(enclosing, names, body, arguments, keywords)
    tape = Tape(names[0])
    # Dynamo cannot resume inside `try`, so a graph break abandons the whole call.
    try:
        return _run_tape(tape, _call_body(tape, names, body, arguments, keywords), out, engine)
    finally:
        tape.is_finished = True


def call_operator(
    key: int, arrays: tuple[Any, ...], values: tuple[Any, ...], out: Any, engine: str | None
) -> Any:
    """What `_core.Operator.call` does."""
    if not is_dynamo_compiling():
        return _call_operator_eagerly(key, arrays, values, out, engine)
    name, operands, is_built_in, is_tensor_operator = describe_operator(key)
    roles = [role for _, role in operands]
    if find_current_tape() is not None:
        _require_no_options(name, out, engine)
        return _record_operator(roles, arrays, (key, values))
    if (
        is_built_in and not is_tensor_operator
    ):  # It has no gradient here, and accepts only equal shapes.
        return _call_operator_eagerly(key, arrays, values, out, engine)

    def body(first: Any, *others: Any) -> Any:
        if roles[0] == "variable":  # The result goes to `out`. The cast keeps its dtype.
            first = first.to(first.dtype)
        return _record_operator(roles, (first, *others), (key, values, is_tensor_operator))

    names = name, [n for n, _ in operands], [n for n, role in operands if role == "state"]
    target = arrays[0] if out is None and roles[0] == "variable" else out
    return call_formula(names, body, arrays, {}, target, engine)


def _call_body(
    tape: Tape, names: Names, body: Body, arguments: tuple[Any, ...], keywords: dict[str, Any]
) -> Any:
    _, positional_names, state_names = names
    values = []
    for index, argument in enumerate(arguments):
        name = positional_names[index] if index < len(positional_names) else "an argument"
        values.append(tape.wrap_argument(name, argument, name in state_names))
    keyword_values = {}
    for name, argument in keywords.items():
        keyword_values[name] = tape.wrap_argument(name, argument, name in state_names)
    return body(*values, **keyword_values)


def _record_operator(
    roles: Sequence[str], arrays: tuple[Any, ...], options: tuple[Any, ...]
) -> Any:
    tape = find_current_tape()
    result = tape.apply("operator", arrays, options)
    output_count = len(roles) - len(arrays)
    if roles[0] == "variable" or output_count == 1:
        return result
    return tuple([tape.apply("item", (result,), (i,)) for i in range(output_count)]) or None


def _run_tape(tape: Tape, result: Any, out: Any, engine: str | None) -> Any:
    is_sequence = isinstance(result, (tuple, list))
    results = list(result) if is_sequence else [] if result is None else [result]
    text, scalars, assigned = tape.build_program(results)
    if not tape.has_tensors:
        torch._dynamo.graph_break(msg=f"{tape.name} has no tensor among its inputs")
    targets = [None] * len(results) if out is None else out if is_sequence else (out,)
    if out is not None and not (isinstance(targets, tuple) and len(targets) == len(results)):
        raise TypeError(f"{tape.name}: out must be None or a tuple of {len(results)} arrays")
    targets = [*targets, *[tape.tensors[index] for index in assigned]]
    inputs = copy_overwritten_inputs(convert_inputs(tape.tensors), targets)
    outputs = call_registered_operator(inputs, scalars, tape.name, text, engine)
    results = write_targets(tape.name, outputs, targets)[: len(results)]
    if out is not None:
        return out
    if not is_sequence:
        return None if result is None else results[0]
    if isinstance(result, list):
        return results
    return type(result)(*results) if hasattr(result, "_make") else tuple(results)


def _require_no_options(name: str, out: Any, engine: str | None) -> None:
    if out is not None or engine is not None:
        raise TypeError(f"{name}: out and engine must be None in a call inside a formula")


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_formula_eagerly(names: Names, *arguments: Any) -> Any:
    try:
        return _core.Formula(*names).call(*arguments)
    except Exception as error:
        add_location(error, names[0])
        raise


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _call_operator_eagerly(key: int, *arguments: Any) -> Any:
    return OPERATORS_BY_KEY[key].call(*arguments)
