"""The benchmark cases for parts of a training step: autograd, Ftrl.step and sparse updates."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np
import torch
from torch import Tensor
from torch.nn import Parameter, functional

import tilewise
import tilewise.torch as tt
from peers import pytorch_implementations, tilewise_implementations
from peers.comparison import BenchmarkCase, Comparison, Implementation, sample_elements
from peers.operators import Operator, ftrl, sample_positive

SparsePeer = Callable[[Operator, Sequence[Tensor], Tensor], Iterable[Implementation]]
Function = Callable[[Tensor, float], Tensor]

FTRL = ftrl(-0.5)
INITIAL_ACCUMULATOR = 0.1
TABLE_ROW_COUNT = 1 << 22
LOOKUP_COUNT = 50_000


def prepare_backward(actual: Function, reference: Function, scalar: float, size: int) -> Comparison:
    x, grad = sample_positive(size).requires_grad_(), torch.randn(size)

    def make_implementation(library: str, function: Function) -> Implementation:
        return Implementation(library, lambda: torch.autograd.grad(function(x, scalar), x, grad)[0])

    x_float64 = torch.from_numpy(sample_elements(x)).requires_grad_()
    (exact,) = torch.autograd.grad(
        reference(x_float64, scalar), x_float64, torch.from_numpy(sample_elements(grad))
    )
    return Comparison(
        make_implementation(tilewise_implementations.NAME, actual),
        [make_implementation(pytorch_implementations.EAGER, reference)],
        [exact.numpy()],
    )


def list_autograd_cases() -> Iterator[BenchmarkCase]:
    functions: dict[str, tuple[Function, Function, float]] = {
        "softshrink": (tt.softshrink, functional.softshrink, 0.5),
        "pows 2": (tt.pows, torch.pow, 2),
        "pows 1.7": (tt.pows, torch.pow, 1.7),
    }
    for label, size in product(functions, (1 << 10, 1 << 16, 1 << 20, 1 << 24)):
        yield BenchmarkCase(
            "autograd", label, "float32", size, partial(prepare_backward, *functions[label], size)
        )


def prepare_step(count: int, size: int) -> Comparison:
    grads = [torch.randn(size) for _ in range(count)]

    def make_parameters() -> list[Parameter]:
        params = [Parameter(torch.zeros(size)) for _ in grads]
        for param, grad in zip(params, grads, strict=True):
            param.grad = grad
        return params

    def make_compiled() -> Implementation:
        expression = FTRL.make_expression(torch)
        states = [[torch.full([size], v) for v in (0.0, INITIAL_ACCUMULATOR, 0.0)] for _ in grads]

        def update_all() -> None:
            for state, grad in zip(states, grads, strict=True):
                pytorch_implementations.update_state(expression, *state, grad)

        function = pytorch_implementations.compile_static(update_all)
        return Implementation(pytorch_implementations.COMPILED, function, lambda: states[-1][:1])

    params = make_parameters()
    lr, l1, l2 = (FTRL.params[name] for name in ("lr", "l1", "l2"))
    optimizer = tt.Ftrl(params, lr, initial_accumulator_value=INITIAL_ACCUMULATOR, l1=l1, l2=l2)
    adagrad = Implementation(
        "fused Adagrad", torch.optim.Adagrad(make_parameters(), fused=True).step, None, False
    )
    expected = FTRL.make_expression(np)(0, INITIAL_ACCUMULATOR, 0, sample_elements(grads[-1]))[:1]
    actual = Implementation(tilewise_implementations.NAME, optimizer.step, lambda: params[-1:])
    return Comparison(actual, [make_compiled(), adagrad], expected)


def list_ftrl_step_cases() -> Iterator[BenchmarkCase]:
    for count, size in ((200, 1000), (4, 1 << 23)):
        prepare = partial(prepare_step, count, size)
        yield BenchmarkCase("Ftrl.step", f"{count} tensors", "float32", count * size, prepare)


def prepare_sparse_update(peers: Sequence[SparsePeer], width: int, zipf: bool) -> Comparison:
    rng = np.random.default_rng(0)
    ranks = (
        rng.zipf(1.1, LOOKUP_COUNT) if zipf else rng.integers(TABLE_ROW_COUNT, size=LOOKUP_COUNT)
    )
    rows = torch.from_numpy(rng.permutation(TABLE_ROW_COUNT)[ranks % TABLE_ROW_COUNT])
    tables = [sampler(TABLE_ROW_COUNT * width).view(-1, width) for sampler in FTRL.samplers[:3]]
    grad = torch.randn(LOOKUP_COUNT, width)

    distinct, positions = rows.unique(return_inverse=True)
    sums = torch.zeros(len(distinct), width).double().index_add_(0, positions, grad.double())
    expected = FTRL.make_expression(np)(
        *(sample_elements(table[rows]) for table in tables), sample_elements(sums[positions])
    )
    state = [table.clone() for table in tables]
    update: Callable[..., object] = tilewise.sparse_apply_ftrl
    call = partial(update, *state, grad, rows, **FTRL.params)
    implementations = (
        implementation for peer in peers for implementation in peer(FTRL, [*tables, grad], rows)
    )
    return Comparison(
        Implementation(
            tilewise_implementations.NAME, call, lambda: [table[rows] for table in state]
        ),
        implementations,
        expected,
    )


def list_sparse_cases(peers: Sequence[SparsePeer]) -> Iterator[BenchmarkCase]:
    for width, rows in product((1, 16), ("uniform", "Zipf")):
        prepare = partial(prepare_sparse_update, peers, width, rows == "Zipf")
        yield BenchmarkCase(
            "sparse", f"ftrl, {width} wide, {rows}", "float32", LOOKUP_COUNT, prepare
        )
