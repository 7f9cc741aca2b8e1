import copy
import io
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_state_dict,
    set_state_dict,
)
from torch.testing import assert_close

from support import make_checkpoint, take_step
from tilewise.torch import Ftrl

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")


def build_training(dtype, warm_start, seed):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Embedding(60, 4, sparse=True), nn.Linear(4, 2))
    return model.to(dtype), Ftrl(model.parameters(), lr=0.3, l1=0.01, warm_start=warm_start)


def train(model, optimizer, steps, after_step):
    for n in steps:
        rows = torch.randint(60, (8,), generator=torch.Generator().manual_seed(n))
        optimizer.zero_grad()
        (model(rows) - 1).square().sum().backward()
        optimizer.step()
        optimizer.param_groups[0]["lr"] *= 0.9
        after_step(model, optimizer.param_groups[0], n)


def round_trip(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def load_model_first(old, new, _):
    for source, target in zip(old, new, strict=True):
        target.load_state_dict(round_trip(source.state_dict()))
    return new


def load_optimizer_first(old, new, _):
    return load_model_first(old[::-1], new[::-1], _)[::-1]


def load_distributed_checkpoint(old, new, directory, flatten=False):
    options = StateDictOptions(flatten_optimizer_state_dict=flatten)
    dcp.save(make_checkpoint(get_state_dict(*old, options=options)), checkpoint_id=directory)
    state = make_checkpoint(get_state_dict(*new, options=options))
    dcp.load(state, checkpoint_id=directory)
    set_state_dict(
        *new, model_state_dict=state["model"], optim_state_dict=state["optimizer"], options=options
    )
    return new


RESUME_METHODS = {
    "model first": load_model_first,
    "optimizer first": load_optimizer_first,
    "deepcopy": lambda old, *_: copy.deepcopy(old),
    "pickle": lambda old, *_: pickle.loads(pickle.dumps(old)),
    "dcp": load_distributed_checkpoint,
    "flat dcp": lambda *arguments: load_distributed_checkpoint(*arguments, flatten=True),
}
AFTER_STEP_HOOKS = {
    "none": lambda *_: None,
    "clip": lambda model, group, n: n == 2 and model[0].weight.detach().clamp_(-1, 1),
    "anneal": lambda model, group, n: group.update(l1=0.01 * n),
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("warm_start", [True, False])
@pytest.mark.parametrize("after_step", AFTER_STEP_HOOKS.values(), ids=AFTER_STEP_HOOKS)
@pytest.mark.parametrize("resume", RESUME_METHODS.values(), ids=RESUME_METHODS)
def test_resuming_is_bit_identical(resume, after_step, warm_start, dtype, tmp_path):
    uninterrupted, saved = (
        build_training(dtype, warm_start, 0),
        build_training(dtype, warm_start, 0),
    )
    train(*uninterrupted, range(8), after_step)
    train(*saved, range(3), after_step)
    resumed = resume(saved, build_training(dtype, warm_start, 1), tmp_path)
    for model, optimizer in (resumed, saved):
        train(model, optimizer, range(3, 8), after_step)
        assert_close(model.state_dict(), uninterrupted[0].state_dict(), rtol=0, atol=0)
        state = optimizer.state_dict()["state"]
        assert_close(state, uninterrupted[1].state_dict()["state"], rtol=0, atol=0)
        assert state[0]["accum"].dtype == state[0]["residual"].dtype == torch.float32


@pytest.mark.parametrize("warm_start", [True, False])
def test_loading_optimizer_state_keeps_the_current_weights(warm_start):
    saved, (model, optimizer) = (build_training(torch.float32, warm_start, seed) for seed in (0, 1))
    train(*saved, range(3), AFTER_STEP_HOOKS["none"])
    take_step(saved[1], *map(torch.ones_like, saved[0].parameters()))  # No row is cold after this.
    before = copy.deepcopy(model.state_dict())
    optimizer.load_state_dict(saved[1].state_dict())
    take_step(optimizer, *(torch.full_like(param, 1e-7) for param in model.parameters()))
    assert_close(model.state_dict(), before)


def test_the_implicit_step_of_get_state_dict_changes_nothing():
    for warm_start in (True, False):
        runs = [build_training(torch.float32, warm_start, 0) for _ in range(2)]
        get_state_dict(*runs[0])
        for run in runs:
            train(*run, range(3), AFTER_STEP_HOOKS["none"])
        assert_close(runs[0][0].state_dict(), runs[1][0].state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda s: s["param_groups"][0].update(format_version=3), "format_version 3"),
        (lambda s: s["param_groups"][0].pop("format_version"), "Ftrl did not save it"),
        (lambda s: s["state"][0].update(accum=torch.ones(1)), r"accum .* has shape \[1\]"),
        (lambda s: s["state"][0].pop("residual"), "residual of parameter 0 is None"),
        (lambda s: s["param_groups"][0]["params"].append(1), "size of optimizer's group"),
    ],
)
def test_a_rejected_state_dict_changes_nothing(corrupt, message):
    source, optimizer = Ftrl([torch.ones(2)]), Ftrl([torch.ones(2)], lr=3)
    take_step(source, torch.ones(2))
    saved = source.state_dict()
    corrupt(saved)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert optimizer.param_groups[0]["lr"] == 3
    assert not optimizer.state
