"""An optimizer's step, by Tilewise and in each of PyTorch's forms.

Each make_*_step takes the first step, which allocates the state, and returns the function that
takes the later ones.
"""

import runpy
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw

import tilewise.torch as tt
from peers import pytorch_implementations, pytorch_optimizers
from peers.models import Model
from peers.pytorch_implementations import COMPILED
from peers.timing import Call

FOREACH = "foreach"
FUSED = "fused"
CUSTOM_OPTIMIZER_PATH = Path(__file__).parents[2] / "examples" / "custom_optimizer.py"

HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "AdaBelief": {"lr": 1e-3},
    "Adam": {"eps": 1e-12},  # Negligible, because SparseAdam adds it before the bias correction.
    "AdamW": {"eps": 1e-4},  # Near a clipped gradient, so that the update depends on the clipping.
    "Ftrl": {"lr": 0.1, "l1": 0.01, "l2": 0.01},
    "Lion": {"lr": 1e-4},
    "ProximalAdagrad": {"lr": 0.1, "l1": 0.01, "l2": 0.01},
    "RowwiseAdagrad": {"lr": 0.1, "eps": 1e-10},
}


class Workload(NamedTuple):
    name: str  # Of Tilewise's class.
    model: Model
    dtype: str
    max_grad_norm: float | None = None


def take_first_step(name: str, optimizer: Any) -> None:
    optimizer.step()
    if name == "RAdam":  # Its first five steps use a cheaper formula.
        for state in optimizer.state.values():
            state["step"] += 5


def make_tilewise_step(workload: Workload, params: Sequence[Tensor]) -> Call:
    name = workload.name
    optimizer_class = getattr(tt, name, None) or runpy.run_path(str(CUSTOM_OPTIMIZER_PATH))[name]
    clipping = {"max_grad_norm": workload.max_grad_norm} if workload.max_grad_norm else {}
    optimizer = optimizer_class(params, **HYPERPARAMETERS.get(name, {}), **clipping)
    take_first_step(name, optimizer)
    step: Call = optimizer.step
    return step


def make_pytorch_optimizers(name: str, params: Sequence[Tensor], form: str) -> list[Any]:
    """Only the default form takes sparse gradients, so the tables get a second optimizer."""
    hyperparameters = HYPERPARAMETERS.get(name, {})
    if name in pytorch_optimizers.FACTORIES:
        return [pytorch_optimizers.FACTORIES[name](params, **hyperparameters)]
    tables = [param for param in params if param.grad is not None and param.grad.is_sparse]
    dense = [param for param in params if param.grad is not None and not param.grad.is_sparse]
    options = {form: True} if form in (FOREACH, FUSED) else {}
    optimizers = [getattr(torch.optim, name)(dense, **hyperparameters, **options)]
    if tables:
        sparse_name = "SparseAdam" if name == "Adam" else name
        optimizers.append(getattr(torch.optim, sparse_name)(tables, **hyperparameters))
    return optimizers


def compile_adamw_blocks(optimizer: torch.optim.AdamW, block_size: int) -> list[Call]:
    """The step as one call for each `block_size` parameters.

    Compiling takes about a second for each tensor, so blocks of equal shapes share one graph.
    """
    (group,) = optimizer.param_groups
    names = ("lr", "weight_decay", "eps", "amsgrad", "maximize")
    options = {name: group[name] for name in names}
    options["beta1"], options["beta2"] = group["betas"]
    function = pytorch_implementations.compile_static(lambda *lists: adamw(*lists, **options))

    def bind_block(params: Sequence[Any]) -> Call:
        averages, squares, steps = (
            [optimizer.state[param][key] for param in params]
            for key in ("exp_avg", "exp_avg_sq", "step")
        )
        weights, grads = [param.detach() for param in params], [param.grad for param in params]
        return partial(function, weights, grads, averages, squares, [], steps)

    params = group["params"]
    return [bind_block(params[i : i + block_size]) for i in range(0, len(params), block_size)]


def make_pytorch_step(workload: Workload, params: Sequence[Tensor], form: str) -> Call:
    """With `workload.max_grad_norm`, each step overwrites the gradients."""
    calls: list[Call] = []
    if workload.max_grad_norm:
        calls.append(partial(torch.nn.utils.clip_grad_norm_, params, workload.max_grad_norm))
        calls[0]()
    for optimizer in make_pytorch_optimizers(workload.name, params, form):
        take_first_step(workload.name, optimizer)
        if form == COMPILED:
            calls += compile_adamw_blocks(optimizer, workload.model.block_size)
        else:
            calls.append(optimizer.step)
    return lambda: [call() for call in calls]
