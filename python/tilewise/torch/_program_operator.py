"""Defines `torch.ops.tilewise.run_program`, which stands for every fused function in a graph."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._profiler import _RecordFunctionFast

from tilewise.torch._autograd import Scalars, Tensors
from tilewise.torch._dtensor import REPLICATED
from tilewise.torch._fake import make_fake_outputs
from tilewise.torch._program_function import ProgramFunction, parse_function
from tilewise.torch._registration import define_operator, library

_MAX_LEGACY_LEVEL = 63

# A symbolic scalar is a 0-dimensional CPU tensor in `symbols`, which replaces the entry of
# `scalars` that `symbol_slots` gives. Dynamo would recompile for each value of a symbolic Scalar.
_SCHEMA = (
    "run_program(Tensor[] tensors, Tensor[] symbols, int[] symbol_slots, float[] scalars, "
    "str name, str text, str? engine=None) -> Tensor[]"
)


def _parse_arguments(
    tensors: Sequence[Tensor],
    symbols: Sequence[Tensor],
    symbol_slots: Sequence[int],
    scalars: Sequence[float],
    name: str,
    text: str,
    engine: str | None = None,
) -> tuple[ProgramFunction, Tensors, Scalars]:
    all_scalars: list[Any] = list(scalars)
    for slot, symbol in zip(symbol_slots, symbols, strict=True):
        all_scalars[slot] = symbol
    return parse_function(name, text, engine), tuple(tensors), all_scalars


def _run_kernel(*arguments: Any) -> list[Tensor]:
    function, tensors, scalars = _parse_arguments(*arguments)
    with _RecordFunctionFast(function.name):
        return list(function.run_kernel(tensors, scalars))


def _run_autograd_kernel(*arguments: Any) -> list[Tensor]:
    function, tensors, scalars = _parse_arguments(*arguments)
    return list(function.run_autograd_kernel(tensors, scalars))


def _run_fake_kernel(*arguments: Any) -> list[Tensor]:
    function, tensors, _ = _parse_arguments(*arguments)
    return make_fake_outputs(function.program, tensors)


def _run_batch(
    info: Any, in_dims: Sequence[Any], *arguments: Any
) -> tuple[list[Tensor], list[int]]:
    function, tensors, scalars = _parse_arguments(*arguments)
    dims = in_dims[0]
    batched = function.add_batch_axis(tuple(dim is not None for dim in dims))
    inputs = [x if dim is None else x.movedim(dim, 0) for x, dim in zip(tensors, dims, strict=True)]
    return list(batched.dispatch(tuple(inputs), scalars)), [0] * function.output_count


def _run_legacy_batch(tensors: Sequence[Tensor], *arguments: Any) -> list[Tensor]:
    """The batched gradients of torch.autograd use an older vmap, with no fallback for Tensor[]."""
    for level in range(1, _MAX_LEGACY_LEVEL + 1):
        # A tensor without this level gains a dimension of the given extent, which no batch has.
        batches = [torch._remove_batch_dim(x, level, 0, 0) for x in tensors]
        dims = [0 if len(batch) > 0 else None for batch in batches]
        if 0 in dims:
            break
    inputs = [batch if len(batch) > 0 else x for x, batch in zip(tensors, batches, strict=True)]
    outputs, _ = _run_batch(None, [dims], inputs, *arguments)
    return [torch._add_batch_dim(output, 0, level) for output in outputs]


def _list_shardings(*arguments: Any) -> list[list[int]]:
    _, _, symbol_slots, _, *key = arguments
    program = parse_function(*key).program
    count = program.input_count
    return [
        [*dims[:count], *[REPLICATED] * len(symbol_slots), *dims[count:]]
        for dims in [[REPLICATED] * len(program.operands), *program.list_shardings()]
    ]


define_operator(
    _SCHEMA,
    kernel=_run_kernel,
    autograd_kernel=_run_autograd_kernel,
    fake_kernel=_run_fake_kernel,
    batching_rule=_run_batch,
    sharding_rule=_list_shardings,
)
library.impl("run_program", _run_legacy_batch, "Batched")
