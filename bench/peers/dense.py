"""The benchmark cases that call one elementwise function."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import chain, product

import numpy as np
import torch
from torch import Tensor

from peers import operators, pytorch_implementations, tilewise_implementations
from peers.bandwidth_baseline import BandwidthBaseline
from peers.comparison import BenchmarkCase, Comparison, Implementation, sample_elements
from peers.operators import ASINH_GRAD, SOFTSHRINK, Operator, ftrl, pows, sample_positive

Peer = Callable[[Operator, Sequence[Tensor], Tensor | None], Iterable[Implementation]]
Layout = Callable[[operators.Sampler, torch.dtype], Tensor]

DTYPES = ("float32", "float16", "bfloat16")
SIZES = (1 << 10, 1 << 16, 1 << 20, 1 << 26)
REPRESENTATIVE_OPERATORS = [
    SOFTSHRINK,
    ASINH_GRAD,
    pows(1.7),
    ftrl(-0.5),
]  # Memory-bound and compute-bound.


def make_case(
    section: str,
    op: Operator,
    dtype: str,
    size: int,
    peers: Sequence[Peer] = (pytorch_implementations.list_eager_implementations,),
    *,
    bandwidth_baseline: BandwidthBaseline | None = None,
    layouts: Sequence[Layout] = (),
    allocates: bool = False,
) -> BenchmarkCase:
    """`arrange` lays out the inputs and then the output. Its last entry applies to the rest."""

    def make_tensor(index: int, sampler: operators.Sampler) -> Tensor:
        torch.manual_seed(index)
        if not layouts:
            return sampler(size).to(getattr(torch, dtype))
        return layouts[min(index, len(layouts) - 1)](sampler, getattr(torch, dtype))

    def prepare() -> Comparison:
        inputs = [make_tensor(index, sampler) for index, sampler in enumerate(op.samplers)]
        out = None if op.in_place or allocates else make_tensor(len(inputs), torch.zeros)
        with np.errstate(all="ignore"):
            expected = op.make_expression(np)(*map(sample_elements, inputs))
        # Peers copy their state from `inputs` later, so Tilewise updates a copy.
        tilewise_inputs = deepcopy(inputs) if op.in_place else inputs
        streams = inputs if out is None else [*inputs, out]
        return Comparison(
            tilewise_implementations.make_implementation(op, tilewise_inputs, out),
            chain.from_iterable(peer(op, inputs, out) for peer in peers),
            expected,
            bandwidth_baseline.make_loops(streams, op.in_place) if bandwidth_baseline else {},
        )

    return BenchmarkCase(section, op.label, dtype, size, prepare)


def limit_size(op: Operator, size: int) -> int:
    return min(size, 1 << 25) if op.in_place else size


def list_main_cases(
    peers: Sequence[Peer], bandwidth_baseline: BandwidthBaseline
) -> Iterator[BenchmarkCase]:
    for op, dtype, size in product(operators.MAIN, DTYPES, SIZES):
        yield make_case(
            "main", op, dtype, limit_size(op, size), peers, bandwidth_baseline=bandwidth_baseline
        )


def list_avx2_cases() -> Iterator[BenchmarkCase]:
    for op, dtype in product(REPRESENTATIVE_OPERATORS, ("float32", "bfloat16")):
        yield make_case("avx2", op, dtype, 1 << 20)


def list_allocating_cases() -> Iterator[BenchmarkCase]:
    for op, size in product((SOFTSHRINK, pows(2), pows(1.7), ASINH_GRAD), SIZES):
        yield make_case("allocating", op, "float32", size, allocates=True)


def make_view_layout(shape: Sequence[int], view: Callable[[Tensor], Tensor]) -> Layout:
    return lambda sampler, dtype: view(sampler(int(np.prod(shape))).to(dtype).view(*shape))


def list_layout_cases() -> Iterator[BenchmarkCase]:
    layouts_by_name: dict[str, tuple[int, Sequence[Layout]]] = {
        "odd size": (300_007, ()),
        "unaligned": (
            1_000_003,
            [make_view_layout([1_000_003 + n], lambda t: t[-1_000_003:]) for n in (1, 3)],
        ),
        "transposed": (1_000_000, [make_view_layout([1000, 1000], Tensor.t)]),
        "transposed first": (
            1_000_000,
            [make_view_layout([1000, 1000], v) for v in (Tensor.t, Tensor.detach)],
        ),
        "channels-last": (
            1_003_520,
            [make_view_layout([5, 56, 56, 64], lambda t: t.permute(0, 3, 1, 2))],
        ),
        "500 of 1000 columns": (1_000_000, [make_view_layout([2000, 1000], lambda t: t[:, :500])]),
        "20 of 50 columns": (1_000_000, [make_view_layout([50_000, 50], lambda t: t[:, :20])]),
        "every other column": (1_000_000, [make_view_layout([1000, 2000], lambda t: t[:, ::2])]),
    }
    for name, (size, layouts) in layouts_by_name.items():
        for op, dtype in product(REPRESENTATIVE_OPERATORS, ("float32", "bfloat16")):
            yield make_case(name, op, dtype, size, layouts=layouts)


def list_special_value_cases() -> Iterator[BenchmarkCase]:
    for exponent, dtype in product((3, 5, -2), ("float32", "bfloat16")):
        yield make_case("whole exponent", pows(exponent), dtype, 1 << 20)
    samplers: dict[str, operators.Sampler] = {
        "zeros": lambda size: operators.sample_normal(size).relu(),
        "negatives": operators.sample_normal,
        "subnormals": lambda size: sample_positive(size) * 1e-39,
    }
    for (name, sampler), p in product(samplers.items(), (2, 0.5, 5, 1.7)):
        yield make_case(name, pows(p, sampler), "float32", 1 << 20)
