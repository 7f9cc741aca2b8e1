"""The operators that are timed, each with the expression that a compiling peer is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

Sampler = Callable[[int], Tensor]


@dataclass(frozen=True)
class Operator:
    label: str
    name: str  # Tilewise's.
    samplers: Sequence[Sampler]  # One for each input.
    # (array module, *inputs, **params) gives the new state, or else the one output.
    formula: Callable[..., tuple[Any, ...]]
    params: dict[str, float] = field(default_factory=dict)
    in_place: bool = False  # Every input but the last is updated.

    def make_expression(self, module: Any) -> Callable[..., tuple[Any, ...]]:
        return partial(self.formula, module, **self.params)


def sample_normal(size: int) -> Tensor:
    return torch.randn(size)


def sample_positive(size: int) -> Tensor:
    return torch.empty(size).uniform_(0.1, 4)


def apply_shrinkage(xp: Any, x: Any, lambd: float) -> Any:
    return x - xp.clip(x, -lambd, lambd)


def compute_power(xp: Any, x: Any, exponent: float) -> Any:
    special_cases = {0.5: xp.sqrt, 2: xp.square}
    return special_cases[exponent](x) if exponent in special_cases else x**exponent


def compute_ftrl(
    xp: Any, w: Any, n: Any, z: Any, g: Any, *, lr: float, l1: float, l2: float, lr_power: float
) -> tuple[Any, ...]:
    new_n = n + g * g
    rate = compute_power(xp, new_n, -lr_power) * (1 / lr)
    new_z = z + g - (rate - compute_power(xp, n, -lr_power) * (1 / lr)) * w
    return apply_shrinkage(xp, -new_z, l1) / (rate + 2 * l2), new_n, new_z


def pows(exponent: float, sampler: Sampler = sample_positive) -> Operator:
    def formula(xp: Any, x: Any, exponent: float) -> tuple[Any]:
        return (compute_power(xp, x, exponent),)

    return Operator(f"pows {exponent}", "pows", [sampler], formula, {"exponent": exponent})


def ftrl(lr_power: float) -> Operator:
    params = {"lr": 0.1, "l1": 0.01, "l2": 0.01, "lr_power": lr_power}
    samplers = [sample_normal, sample_positive, sample_normal, sample_normal]
    return Operator(f"ftrl {lr_power}", "apply_ftrl", samplers, compute_ftrl, params, in_place=True)


SOFTSHRINK = Operator(
    "softshrink",
    "softshrink",
    [sample_normal],
    lambda xp, x, lambd: (apply_shrinkage(xp, x, lambd),),
    {"lambd": 0.5},
)
ASINH_GRAD = Operator(
    "asinh_grad", "asinh_grad", [sample_normal, sample_normal], lambda xp, y, dy: (dy / xp.cosh(y),)
)
MAIN = [SOFTSHRINK, ASINH_GRAD, *map(pows, (2, 0.5, 1.7, -0.75)), ftrl(-0.5), ftrl(-0.3)]
