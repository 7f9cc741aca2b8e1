"""The optimizers' configurations, and references for those that `torch.optim` lacks."""

import runpy
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tilewise.torch as tt
from support import take_step

AdaBelief = runpy.run_path(Path(__file__).parents[2] / "examples/custom_optimizer.py")["AdaBelief"]

_DECAY = {"weight_decay": 0.1}
_ADAM = [{"betas": (0.5, 0.9), "eps": 1e-3}, _DECAY, {"maximize": True, **_DECAY}]
_DECOUPLED = {"decoupled_weight_decay": True, **_DECAY}
# Each class's options. The last entry of each list uses all of the class's state.
OPTIONS = {
    "SGD": [
        _DECAY,
        {"maximize": True, **_DECAY},
        {"momentum": 0.9, "nesterov": True, **_DECAY},
        {"momentum": 0.9, "dampening": 0.3, "maximize": True, **_DECAY},
    ],
    "Adam": [*_ADAM, _DECOUPLED, {"amsgrad": True, **_DECOUPLED}, {"amsgrad": True, **_ADAM[0]}],
    "AdamW": [*_ADAM, {"amsgrad": True, "betas": (0.5, 0.5), **_DECAY}],
    "Adamax": _ADAM,
    "NAdam": [*_ADAM, _DECOUPLED, {"momentum_decay": 0.5}],
    "RAdam": [*_ADAM, _DECOUPLED],
    "SparseAdam": [{"maximize": True}, _ADAM[0]],
    "Adagrad": [
        {"maximize": True, **_DECAY},
        {"lr_decay": 0.1, "initial_accumulator_value": 0.5, "eps": 1e-2},
    ],
    "RMSprop": [
        {"alpha": 0.5, "eps": 1e-2, "maximize": True, **_DECAY},
        {"momentum": 0.9},
        {"centered": True},
        {"centered": True, "momentum": 0.5, **_DECAY},
    ],
    "Adadelta": [{"maximize": True, **_DECAY}, {"lr": 0.5, "rho": 0.5, "eps": 1e-3}],
    "Lion": [{"lr": 0.01, "betas": (0.5, 0.75), **_DECAY}],
    "RowwiseAdagrad": [{"lr": 0.1, "eps": 1e-2}],
    "ProximalAdagrad": [{"lr": 0.1, "initial_accumulator_value": 0.5, "l1": 0.5, "l2": 0.25}],
    "AdaBelief": [{"lr": 0.01}],
}
TORCH_NAMES = [name for name in OPTIONS if hasattr(torch.optim, name)]

each_optimizer = pytest.mark.parametrize("name", OPTIONS)
each_torch_optimizer = pytest.mark.parametrize("name", TORCH_NAMES)


def get_class(name):
    return AdaBelief if name == "AdaBelief" else getattr(tt, name)


def build_optimizer(name, params, **options):
    return get_class(name)(params, **OPTIONS[name][-1] | options)


def make_parameters(dtype=torch.float32, shapes=((6, 5), (7,))):
    """Equal at every call, and on every platform."""
    values = [torch.arange(1.0, 1 + torch.Size(s).numel(), dtype=torch.float64) for s in shapes]
    return [
        nn.Parameter((v * 37 % 64 / 32 - 0.99).view(shape).to(dtype))
        for v, shape in zip(values, shapes, strict=True)
    ]


def get_parameters(optimizer):
    return [param for group in optimizer.param_groups for param in group["params"]]


def make_gradient(param, step):
    """Exact in every dtype and never 0."""
    values = (torch.arange(param.numel()) * (step + 3) + 5 * step) % 17 - 8.5
    return values.div(8).view(param.shape).to(param.dtype)


def train(optimizer, steps):
    """The second parameter has no gradient at step 1, so that the step counts differ."""
    for step in steps:
        grads = [make_gradient(param, step) for param in get_parameters(optimizer)]
        if isinstance(optimizer, torch.optim.SparseAdam):
            grads = [grad.to_sparse(1) for grad in grads]
        if step == 1 and len(grads) > 1:
            grads[1] = None
        take_step(optimizer, *grads)


def assert_identical(actual, expected):
    """The parameters and state of two optimizers have the same bits."""
    assert_close(get_parameters(actual), get_parameters(expected), rtol=0, atol=0)
    assert_close(actual.state_dict()["state"], expected.state_dict()["state"], rtol=0, atol=0)


def step_lion(group, state, w, g):
    (beta1, beta2), m = group["betas"], state.get("exp_avg", 0)
    state["exp_avg"] = beta2 * m + (1 - beta2) * g
    return w - group["lr"] * ((beta1 * m + (1 - beta1) * g).sign() + group["weight_decay"] * w)


def step_rowwise_adagrad(group, state, w, g):
    mean = g.square().mean(list(range(1, g.ndim)), keepdim=True) if g.ndim > 1 else g.square()
    state["sum"] = state.get("sum", 0) + mean
    return w - group["lr"] * g / (state["sum"].sqrt() + group["eps"])


def step_proximal_adagrad(group, state, w, g):
    state["sum"] = state.get("sum", group["initial_accumulator_value"]) + g * g
    rate = group["lr"] / state["sum"].sqrt()
    moved = w - rate * g
    return moved.sign() * (moved.abs() - rate * group["l1"]).relu() / (1 + rate * group["l2"])


def step_adabelief(group, state, w, g):
    (beta1, beta2), eps, step = group["betas"], group["eps"], state["step"].item()
    m = state["exp_avg"] = beta1 * state.get("exp_avg", 0) + (1 - beta1) * g
    s = beta2 * state.get("exp_avg_var", 0) + (1 - beta2) * (g - m) ** 2 + eps
    state["exp_avg_var"] = s
    return w - group["lr"] * m / (1 - beta1**step) / ((s / (1 - beta2**step)).sqrt() + eps)


class ReferenceOptimizer(torch.optim.Optimizer):
    def __init__(self, params, defaults, formula):
        super().__init__(params, defaults)
        self.formula = formula

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            for param in (param for param in group["params"] if param.grad is not None):
                state = self.state[param]
                state["step"] = state.get("step", torch.tensor(0.0)) + 1
                param.copy_(self.formula(group, state, param, param.grad))


def build_reference(name, params, **options):
    if name in TORCH_NAMES:
        return getattr(torch.optim, name)(params, **options)
    formula = {
        "Lion": step_lion,
        "RowwiseAdagrad": step_rowwise_adagrad,
        "ProximalAdagrad": step_proximal_adagrad,
        "AdaBelief": step_adabelief,
    }[name]
    return ReferenceOptimizer(params, get_class(name)(params, **options).defaults, formula)
