"""Inputs and PyTorch implementations for a function that is timed with its gradient."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, lru_cache, partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from peers import pytorch_implementations, tilewise_implementations
from peers.comparison import Comparison, Implementation, sample_elements

COLUMN_COUNT = 1024
HEAD_SIZE = 128
DTYPES = ("float32", "bfloat16")
SIZES = (1 << 12, 1 << 20, 1 << 25)

Shape = tuple[int, ...]


class InputKind(NamedTuple):
    sample: Callable[[Shape], Tensor]  # From the workload's rows and columns.
    needs_gradient: bool
    has_rows: bool = True


INPUT_KINDS = {
    "activation": InputKind(torch.randn, True),
    "probability": InputKind(lambda shape: torch.randn(shape).clamp(-4, 4).sigmoid(), True),
    "heads": InputKind(lambda shape: torch.randn(shape).unflatten(1, (-1, HEAD_SIZE)), True),
    "weight": InputKind(lambda shape: torch.rand(shape[1]) + 0.5, True, has_rows=False),
    "target": InputKind(torch.randn, False),
    "positive": InputKind(lambda shape: torch.rand(shape) + 0.5, False),
    "label": InputKind(lambda shape: (torch.randn(shape) > 1).float(), False),
    "sign": InputKind(lambda shape: torch.randn(shape).sign(), False),
    "class": InputKind(lambda shape: torch.randint(shape[1], shape[:1]), False),
    "rotation": InputKind(lambda shape: torch.randn(shape[0], 1, HEAD_SIZE).cos(), False),
}


class TimedFunction(NamedTuple):
    name: str
    input_kinds: tuple[str, ...]  # Those that need a gradient come first.
    actual: Callable[..., Any]
    pytorch: Callable[..., Any]
    updates_first_input: bool = False
    is_random: bool = False  # If so, its results are not compared.
    column_count: int = COLUMN_COUNT


class Workload(NamedTuple):
    function: TimedFunction
    inputs: Sequence[Tensor]  # Those with `requires_grad` are differentiated.
    cotangent: Tensor | None  # None for the forward pass alone.


Peer = Callable[[Workload], Iterable[Implementation]]


@cache
def sample_tensor(kind: str, shape: Shape, seed: int) -> Tensor:
    """The values are exact in every dtype, so that one reference serves them all."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        values = INPUT_KINDS[kind].sample(shape)
    return values.bfloat16() if values.is_floating_point() else values


def make_workload(function: TimedFunction, dtype: str, size: int, has_backward: bool) -> Workload:
    def make_tensor(kind: str, shape: Shape, seed: int) -> Tensor:
        values = sample_tensor(kind, shape, seed)
        return values.to(getattr(torch, dtype), copy=True) if values.is_floating_point() else values

    shape = (size // function.column_count, function.column_count)
    inputs = [make_tensor(kind, shape, seed) for seed, kind in enumerate(function.input_kinds)]
    if not has_backward:
        return Workload(function, inputs, None)
    for tensor, kind in zip(inputs, function.input_kinds, strict=True):
        tensor.requires_grad_(INPUT_KINDS[kind].needs_gradient)
    result_shape = function.pytorch(*(tensor.detach() for tensor in inputs)).shape
    return Workload(function, inputs, make_tensor("activation", result_shape, len(inputs)))


def make_implementation(
    library: str, function: Callable[..., Any], workload: Workload
) -> Implementation:
    _, inputs, cotangent = workload
    if workload.function.updates_first_input:
        state = inputs[0].clone()
        return Implementation(library, partial(function, state, *inputs[1:]), lambda: [state])
    if cotangent is None:
        return Implementation(library, partial(function, *inputs))
    variables = [tensor for tensor in inputs if tensor.requires_grad]

    def call() -> tuple[Tensor, ...]:
        result = function(*inputs)
        return result, *torch.autograd.grad(result, variables, cotangent)

    return Implementation(library, call, is_equivalent=not workload.function.is_random)


@cache
def compute_expected(function: TimedFunction, size: int) -> list[NDArray[np.float64]]:
    """Samples of the result and then of the gradients, from PyTorch in float64."""
    workload = make_workload(function, "float64", size, not function.updates_first_input)
    reference = make_implementation("reference", function.pytorch, workload)
    return list(map(sample_elements, reference.compute_results()))


def list_eager_implementations(workload: Workload) -> Iterator[Implementation]:
    yield make_implementation(pytorch_implementations.EAGER, workload.function.pytorch, workload)


@lru_cache(maxsize=1)
def compile_function(function: TimedFunction, *variant: object) -> Callable[..., Any]:
    """Consecutive cases with the same `variant` share the compiled function."""
    return pytorch_implementations.compile_static(lambda *inputs: function.pytorch(*inputs))


def list_compiled_implementations(workload: Workload) -> Iterator[Implementation]:
    """The larger sizes share a kernel with a variable row count, whose inner loops are the same."""
    function, inputs, cotangent = workload
    is_large = inputs[0].numel() > SIZES[0]
    compiled = compile_function(function, inputs[0].dtype, cotangent is None, is_large)
    implementation = make_implementation(pytorch_implementations.COMPILED, compiled, workload)
    with_rows = [
        tensor
        for tensor, kind in zip(inputs, function.input_kinds, strict=True)
        if INPUT_KINDS[kind].has_rows
    ]
    for tensor in (*with_rows, *(implementation.results() if implementation.results else ())):
        if is_large:
            torch._dynamo.mark_dynamic(tensor, 0)
    yield implementation


def prepare_comparison(
    peers: Sequence[Peer], function: TimedFunction, dtype: str, size: int, has_backward: bool
) -> Comparison:
    expected = compute_expected(function, size)
    workload = make_workload(function, dtype, size, has_backward)
    return Comparison(
        make_implementation(tilewise_implementations.NAME, function.actual, workload),
        chain.from_iterable(peer(workload) for peer in peers),
        expected if has_backward else expected[:1],
        has_long_calls=size > SIZES[1],
    )
