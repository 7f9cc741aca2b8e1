"""The benchmark cases of the catalogue's operators: forward plus backward, through autograd."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import tilewise.torch as tt
from peers.comparison import BenchmarkCase
from peers.workloads import COLUMN_COUNT, DTYPES, SIZES, Peer, TimedFunction, prepare_comparison

CATALOGUE = "catalogue"
EPS = 1e-6
DROPOUT_RATE = 0.1

_ACTIVATIONS = """
    relu relu6 leaky_relu elu celu selu gelu silu mish softplus softsign logsigmoid sigmoid tanh
    hardtanh hardsigmoid hardswish hardshrink tanhshrink glu asinh atan sinh cosh"""


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


# What PyTorch users write for the operators that it lacks.
_COMPOSITIONS: dict[str, Callable[..., Any]] = {
    "swiglu": lambda gate, up: functional.silu(gate) * up,
    "geglu": lambda gate, up: functional.gelu(gate) * up,
    "apply_rotary": rotate,
    # PyTorch's own branches on the values of `var`, which torch.compile cannot trace.
    "gaussian_nll_loss": lambda x, y, var: 0.5 * (var.log() + (x - y) ** 2 / var).mean(),
}


def describe_operator(
    name: str, input_kinds: str = "activation", label: str = "", **keywords: Any
) -> TimedFunction:
    def bind(function: Callable[..., Any]) -> Callable[..., Any]:
        if name.endswith("_norm"):
            return lambda x, *weights: function(x, (COLUMN_COUNT,), *weights, eps=EPS)
        return partial(function, **keywords) if keywords else function

    pytorch = _COMPOSITIONS.get(name) or getattr(functional, name, None) or getattr(torch, name)
    kinds = tuple(input_kinds.split())
    actual = bind(getattr(tt, name))
    return TimedFunction(label or name, kinds, actual, bind(pytorch), is_random=name == "dropout")


def list_operators() -> list[TimedFunction]:
    return [
        *map(describe_operator, _ACTIVATIONS.split()),
        describe_operator("gelu", label="gelu_tanh", approximate="tanh"),
        describe_operator("prelu", "activation weight"),
        describe_operator("threshold", threshold=0.125, value=2.0),
        describe_operator("swiglu", "activation activation"),
        describe_operator("geglu", "activation activation"),
        describe_operator("mse_loss", "activation target"),
        describe_operator("l1_loss", "activation target"),
        describe_operator("smooth_l1_loss", "activation target"),
        describe_operator("huber_loss", "activation target"),
        describe_operator("binary_cross_entropy", "probability label"),
        describe_operator("binary_cross_entropy_with_logits", "activation label"),
        describe_operator("soft_margin_loss", "activation sign"),
        describe_operator("poisson_nll_loss", "activation positive"),
        describe_operator("gaussian_nll_loss", "activation target positive"),
        describe_operator("kl_div", "activation positive", reduction="batchmean"),
        describe_operator("cross_entropy", "activation class"),
        describe_operator("softmax", dim=-1),
        describe_operator("log_softmax", dim=-1),
        describe_operator("layer_norm", "activation weight weight"),
        describe_operator("rms_norm", "activation weight"),
        describe_operator("apply_rotary", "heads rotation rotation"),
        describe_operator("dropout", p=DROPOUT_RATE),
    ]


def list_cases(peers: Sequence[Peer]) -> Iterator[BenchmarkCase]:
    for function, dtype, size in product(list_operators(), DTYPES, SIZES):
        prepare = partial(prepare_comparison, peers, function, dtype, size, True)
        yield BenchmarkCase(CATALOGUE, function.name, dtype, size, prepare)
