"""Checkpoints of each released Ftrl format, with the weights that the same release resumed to.

`python ftrl_fixtures.py DIRECTORY` writes them with the installed release. Run it once for a new
format, and never regenerate the files of an earlier one.
"""

import copy
import itertools
import sys
from pathlib import Path

import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict

from tilewise.torch import Ftrl

DTYPES = ["float32", "float16", "bfloat16"]
SCENARIOS = ["warm", "cold", "changed_l1", "pending_l1", "edited", "scheduled", "unstepped"]
ROW_COUNT = 12
STEPS_BEFORE_SAVE = range(4)
STEPS_AFTER_SAVE = range(4, 9)


def build_model(dtype, phase=0):
    """A table with sparse gradients, and a vector with dense ones."""
    values = torch.arange(ROW_COUNT * 3, dtype=torch.float64).add(phase).sin().mul(0.3)
    tensors = {"table": values[:-ROW_COUNT].view(-1, 2), "vector": values[-ROW_COUNT:]}
    return nn.ParameterDict({name: t.to(getattr(torch, dtype)) for name, t in tensors.items()})


def train(model, optimizer, steps):
    """The gradients are exact in every dtype, and need no random number generator."""
    table, vector = model["table"], model["vector"]
    for step in steps:
        values = ((torch.arange(ROW_COUNT) * (step + 3) + step) % 17 - 8).div(8).to(table.dtype)
        rows = [step % ROW_COUNT, (step + 1) % ROW_COUNT, 0]
        table.grad = torch.sparse_coo_tensor(
            [rows], values[:6].view(3, 2), table.shape, check_invariants=True
        )
        vector.grad = values
        optimizer.step()
    optimizer.zero_grad()


def run_until_save(scenario, dtype):
    model = build_model(dtype)
    optimizer = Ftrl(
        model.parameters(),
        lr=0.25,
        l1=0 if scenario == "scheduled" else 0.5,
        l2=0 if scenario == "scheduled" else 0.01,
        beta=0.5,
        warm_start=scenario != "cold",
    )
    group = optimizer.param_groups[0]
    if scenario == "unstepped":
        return model, optimizer
    train(model, optimizer, STEPS_BEFORE_SAVE[:-1])
    if scenario == "changed_l1":
        group["l1"] = 1.0
    if scenario == "scheduled":
        group["lr"] = 0.1
    train(model, optimizer, STEPS_BEFORE_SAVE[-1:])
    if scenario == "pending_l1":
        group["l1"] = 1.0
    if scenario == "edited":
        for param in model.parameters():
            param.detach()[::2] = 0.75
    return model, optimizer


def finish_training(model, optimizer):
    """Format 1 applied a new l1 row by row, so a dense step comes first."""
    if optimizer.param_groups[0]["warm_start"]:  # Otherwise it would leave no cold row.
        take_dense_step(model, optimizer, 0)
    train(model, optimizer, STEPS_AFTER_SAVE)
    take_dense_step(model, optimizer, 0.125)
    return model.state_dict()


def take_dense_step(model, optimizer, gradient):
    for param in model.parameters():
        param.grad = torch.full_like(param, gradient)
    optimizer.step()


def get_distributed_state(model, optimizer, flatten):
    options = StateDictOptions(flatten_optimizer_state_dict=flatten)
    model_state, optimizer_state = get_state_dict(model, optimizer, options=options)
    return {"model": model_state, "optimizer": optimizer_state}


def write_fixtures(directory):
    directory.mkdir(parents=True)
    state_dicts, pickles = {}, {}
    for scenario, dtype in itertools.product(SCENARIOS, DTYPES):
        model, optimizer = run_until_save(scenario, dtype)
        saved = copy.deepcopy({"model": model.state_dict(), "optimizer": optimizer.state_dict()})
        state_dicts[scenario, dtype] = saved | {"resumed": finish_training(model, optimizer)}
    torch.save(state_dicts, directory / "state_dicts.pt")
    for scenario in SCENARIOS:
        pickles[scenario] = run_until_save(scenario, "float32")
    torch.save(pickles, directory / "pickles.pt")
    for name, flatten in (("distributed", False), ("distributed_flat", True)):
        state = get_distributed_state(*run_until_save("cold", "float32"), flatten)
        dcp.save(state, checkpoint_id=directory / name)


if __name__ == "__main__":
    write_fixtures(Path(sys.argv[1]))
