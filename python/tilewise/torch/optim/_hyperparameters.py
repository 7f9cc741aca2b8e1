"""Reading and validating the values of a parameter group."""

import math
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple, TypedDict

import torch
from torch import Tensor

from tilewise import _core

Group = dict[str, Any]
Hyperparameters = dict[str, float]
Betas = tuple[float | Tensor, float | Tensor]


class Options(TypedDict, total=False):
    """The keyword arguments that `torch.optim` lacks.

    A group has only those that the user passed. `torch.distributed.checkpoint.load` raises on a
    key that the checkpoint lacks, so any other would make PyTorch's checkpoints unreadable.
    """

    max_grad_norm: float | None
    seed: int
    stochastic_rounding: bool
    state_dtype: torch.dtype | None


class Domain(NamedTuple):
    """The closed interval of a hyperparameter's valid values."""

    low: float
    high: float
    description: str


_FLOAT32_MAX = torch.finfo(torch.float32).max
NON_NEGATIVE = Domain(0, _FLOAT32_MAX, "finite and at least 0")
_UNIT_INTERVAL = Domain(0, 1, "from 0 to 1")
_FRACTION = Domain(0, math.nextafter(1, 0), "at least 0 and less than 1")
_NORM = Domain(0, math.inf, "at least 0")

# The numeric keys of the built-in optimizers' groups.
DOMAINS = {
    "alpha": _UNIT_INTERVAL,
    "beta": NON_NEGATIVE,
    "betas": _FRACTION,
    "dampening": _UNIT_INTERVAL,
    "eps": NON_NEGATIVE,
    "initial_accumulator_value": NON_NEGATIVE,
    "l1": NON_NEGATIVE,
    "l2": NON_NEGATIVE,
    "l2_shrinkage": NON_NEGATIVE,
    "lr": NON_NEGATIVE,
    "lr_decay": NON_NEGATIVE,
    "lr_power": Domain(-_FLOAT32_MAX, 0, "finite and at most 0"),
    "momentum": NON_NEGATIVE,
    "momentum_decay": NON_NEGATIVE,
    "rho": _UNIT_INTERVAL,
    "weight_decay": NON_NEGATIVE,
}
_FLAGS = frozenset({"amsgrad", "centered", "decoupled_weight_decay", "nesterov"})


def read_number(optimizer_name: str, name: str, value: object, domain: Domain) -> float:
    number = value if type(value) is float else _core.to_float(optimizer_name, name, value)
    if not domain.low <= number <= domain.high:
        raise ValueError(f"{optimizer_name}: {name} is {number:g} but must be {domain.description}")
    return number


def read_built_in(optimizer_name: str, group: Group, names: Iterable[str]) -> Hyperparameters:
    """The group's values for `names`, as the operators take them."""
    hyperparameters = {}
    for name in names:
        if name == "betas":
            betas = group[name]
            if not hasattr(betas, "__len__") or len(betas) != 2:
                raise ValueError(f"{optimizer_name}: betas is {betas!r} but must be two numbers")
            hyperparameters["beta1"] = read_number(optimizer_name, "betas[0]", betas[0], _FRACTION)
            hyperparameters["beta2"] = read_number(optimizer_name, "betas[1]", betas[1], _FRACTION)
        elif name in DOMAINS:
            hyperparameters[name] = read_number(optimizer_name, name, group[name], DOMAINS[name])
        elif name in _FLAGS:
            hyperparameters[name] = bool(group[name])
    return hyperparameters


def read_step_options(optimizer_name: str, group: Group) -> Hyperparameters:
    """The values that the library applies around every formula."""
    seed = group.get("seed", 0)
    if type(seed) is not int and not isinstance(seed, Integral):
        raise TypeError(f"{optimizer_name}: seed is {seed!r} but must be an integer")
    return {
        "seed": (int(seed) + 2**63) % 2**64 - 2**63,  # torch.initial_seed() is unsigned.
        "stochastic_rounding": bool(group.get("stochastic_rounding", True)),
        "maximize": bool(group.get("maximize")),
    }


def reject_unsupported_flags(optimizer_name: str, group: Group) -> None:
    """A step ignores them, because a checkpoint or torch.compile may have set `capturable`."""
    for name in ("capturable", "differentiable"):
        if group.get(name):
            raise ValueError(f"{optimizer_name}: {name}=True is not supported")


def read_state_dtype(optimizer_name: str, group: Group) -> torch.dtype | None:
    dtype: torch.dtype | None = group.get("state_dtype")
    if dtype not in (None, torch.float32):
        raise ValueError(
            f"{optimizer_name}: state_dtype is {dtype!r} but must be None or torch.float32"
        )
    return dtype


def read_max_grad_norm(optimizer_name: str, groups: Iterable[Group]) -> float | None:
    values = (group.get("max_grad_norm") for group in groups)
    norms = dict.fromkeys(
        None if value is None else read_number(optimizer_name, "max_grad_norm", value, _NORM)
        for value in values
    )
    if len(norms) > 1:
        raise ValueError(
            f"{optimizer_name}: max_grad_norm bounds the norm over all groups, so it must be the "
            f"same in each; got {list(norms)}"
        )
    return next(iter(norms), None)


def convert_tensors(value: Any) -> Any:
    """`value`, with a Python number for a one-element tensor, also inside a tuple such as betas."""
    if type(value) in (tuple, list):
        return type(value)(map(convert_tensors, value))
    return value.item() if isinstance(value, Tensor) and value.numel() == 1 else value


def has_cuda_tensor(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return any(map(has_cuda_tensor, value))
    return isinstance(value, Tensor) and value.is_cuda
