"""The benchmark cases of a language model's loss, at the size of SmolLM2-135M's vocabulary."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tilewise.torch as tt
from peers import pytorch_implementations, tilewise_implementations, workloads
from peers.comparison import BenchmarkCase, Comparison, sample_elements
from peers.workloads import TimedFunction, Workload

LOSS = "catalogue loss"
ROW_COUNT, FEATURE_COUNT, CLASS_COUNT = 512, 576, 49_152
# Without bfloat16 instructions, PyTorch takes minutes over more rows.
LINEAR_ROW_COUNTS = {"float32": ROW_COUNT, "bfloat16": 128}
UNCHUNKED = "F.linear and Tilewise"
PYTORCH_CHUNKED = "PyTorch chunked"

CROSS_ENTROPY = TimedFunction(
    "cross_entropy",
    ("activation", "class"),
    tt.cross_entropy,
    lambda logits, target: functional.cross_entropy(logits.float(), target),
    column_count=CLASS_COUNT,
)


def compute_unchunked_loss(x: Tensor, weight: Tensor, target: Tensor) -> Any:
    return tt.cross_entropy(functional.linear(x, weight), target)


def prepare_linear_comparison(dtype: str, row_count: int) -> Comparison:
    function = TimedFunction("linear", (), tt.linear_cross_entropy, functional.linear_cross_entropy)

    def make_workload(input_dtype: torch.dtype) -> Workload:
        x = workloads.sample_tensor("activation", (row_count, FEATURE_COUNT), 0)
        weight = workloads.sample_tensor("activation", (CLASS_COUNT, FEATURE_COUNT), 1) / 16
        target = workloads.sample_tensor("class", (row_count, CLASS_COUNT), 2)
        variables = [t.to(input_dtype, copy=True).requires_grad_() for t in (x, weight)]
        return Workload(function, [*variables, target], torch.ones(()))

    reference = workloads.make_implementation("", function.pytorch, make_workload(torch.float64))
    workload = make_workload(getattr(torch, dtype))
    peers: dict[str, Callable[..., Any]] = {
        pytorch_implementations.EAGER: function.pytorch,
        PYTORCH_CHUNKED: partial(function.pytorch, options=torch.nn.LinearCrossEntropyOptions()),
        UNCHUNKED: compute_unchunked_loss,
    }
    return Comparison(
        workloads.make_implementation(tilewise_implementations.NAME, function.actual, workload),
        [workloads.make_implementation(name, peer, workload) for name, peer in peers.items()],
        list(map(sample_elements, reference.compute_results())),
        has_long_calls=True,
    )


def list_cases() -> Iterator[BenchmarkCase]:
    size = ROW_COUNT * CLASS_COUNT
    peers = [workloads.list_eager_implementations, workloads.list_compiled_implementations]
    prepare = partial(workloads.prepare_comparison, peers, CROSS_ENTROPY, "bfloat16", size, True)
    yield BenchmarkCase(LOSS, "cross_entropy", "bfloat16", size, prepare)
    for dtype, row_count in LINEAR_ROW_COUNTS.items():
        prepare = partial(prepare_linear_comparison, dtype, row_count)
        yield BenchmarkCase(LOSS, "linear_cross_entropy", dtype, row_count * CLASS_COUNT, prepare)
