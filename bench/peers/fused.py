"""The benchmark cases of `tilewise.fuse`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product

import torch

import tilewise
from peers.comparison import BenchmarkCase
from peers.formulas import FORMULAS, ModelFormula
from peers.workloads import (
    DTYPES,
    SIZES,
    Peer,
    TimedFunction,
    list_eager_implementations,
    prepare_comparison,
)

JIT_ON = "fuse jit-on"
JIT_OFF = "fuse jit-off"


def fuse_formula(formula: ModelFormula) -> TimedFunction:
    return TimedFunction(
        formula.name,
        formula.input_kinds,
        tilewise.fuse(partial(formula.body, tilewise), state=formula.state or ()),
        formula.pytorch_builtin or partial(formula.body, torch),
        updates_first_input=formula.state is not None,
    )


def list_cases(section: str, peers: Sequence[Peer]) -> Iterator[BenchmarkCase]:
    functions = map(fuse_formula, FORMULAS)
    for function, has_backward, dtype, size in product(functions, (False, True), DTYPES, SIZES):
        if not (has_backward and function.updates_first_input):
            label = f"{function.name}, {'forward+backward' if has_backward else 'forward'}"
            prepare = partial(prepare_comparison, peers, function, dtype, size, has_backward)
            yield BenchmarkCase(section, label, dtype, size, prepare)


def list_jit_off_cases() -> Iterator[BenchmarkCase]:
    return list_cases(JIT_OFF, [list_eager_implementations])
