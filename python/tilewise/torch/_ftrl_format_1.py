"""Migration from format 1 of Ftrl's state_dict, which docs/ftrl.md describes.

Converting needs the weights, and the model may be loaded after the optimizer. So a group stays in
format 1, also when it is saved again, until its next step.
"""

import zlib

import torch
from torch import Tensor

from tilewise import _core
from tilewise.torch.optim import _shards
from tilewise.torch.optim._hyperparameters import Group
from tilewise.torch.optim._step_plan import State, StepPlan

STATE_KEYS = ("accum", "linear")
_STEPPED_WITH = ("lr", "l1", "l2", "lr_power", "beta")


def plan_conversion(plan: StepPlan, state: dict[Tensor, State], group: Group) -> list[float]:
    """Returns the group's `stepped_with` in format 2."""
    plan.require_no_capture("converts a format 1 checkpoint; run one step before the capture")
    stepped_with: list[float] = group["stepped_with"]
    checksums = set(group["stale_checksums"])
    formula = _core.optimizer_formulas["ftrl_convert"]
    previous = dict(zip(_STEPPED_WITH, stepped_with, strict=True))
    indexed = enumerate(group["params"], plan.first_index)
    params = {param: index for index, param in indexed if "linear" in state.get(param, ())}
    for param, index in params.items():
        accum, linear = state[param]["accum"], state[param]["linear"]
        is_stale = bool(checksums) and _compute_checksum(param) in checksums
        updates = [plan.make_update(index, param, (accum, linear))]
        hyperparameters = previous | {"is_stale": is_stale}
        plan.add_pass(formula, hyperparameters, STATE_KEYS, updates, has_gradients=False)
        plan.new_state[param] = {"residual": linear}

    def remove_format_1_keys() -> None:
        # base_lr stays, because a user's scheduler may own it.
        del group["stale_checksums"]
        for param in params:
            del state[param]["linear"]

    plan.add_commit(remove_format_1_keys)
    return stepped_with[1:]


def reset_group(state: dict[Tensor, State], group: Group) -> None:
    """Gives the group and its trainable parameters the initial state of format 1."""
    group.setdefault("base_lr", float(group["lr"]))
    group["stepped_with"] = [float(group[name]) for name in _STEPPED_WITH]
    group["stale_checksums"] = []
    group["format_version"] = 1
    for param in group["params"]:
        state.get(param, {}).pop("residual", None)
        if param.requires_grad:
            initial = float(group["initial_accumulator_value"])
            state.setdefault(param, {}).update(
                accum=torch.full_like(param, initial, dtype=torch.float32),
                linear=torch.zeros_like(param, dtype=torch.float32),
            )


def _compute_checksum(param: Tensor) -> int:
    values = _shards.get_local(param).detach().cpu().flatten().contiguous()
    return zlib.crc32(values.view(torch.uint8).numpy().data)
