"""Checkpoints of every released format resume as they did in the release that wrote them."""

import copy
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, set_state_dict
from torch.testing import assert_close

from ftrl_fixtures import DTYPES, SCENARIOS, build_model, finish_training, get_distributed_state
from support import take_step
from tilewise.torch import Ftrl

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is disabled")

DATA = Path(__file__).parent / "data"
each_version = pytest.mark.parametrize("version", [1, 2])


def load_fixture(version, scenario, dtype="float32"):
    return torch.load(DATA / f"ftrl_format_{version}/state_dicts.pt")[scenario, dtype]


def assert_resumes(model, optimizer, saved):
    actual = finish_training(model, optimizer)
    # Format 1 computed from the rounded weight, and so lost up to about 1 ULP of the largest one.
    tolerance = max(torch.finfo(model["table"].dtype).eps / 2, 1e-6)
    assert_close(actual, saved["resumed"], rtol=0, atol=tolerance)
    state_dict = optimizer.state_dict()
    assert state_dict["param_groups"][0]["format_version"] == 2
    assert "stale_checksums" not in state_dict["param_groups"][0]
    assert all(state.keys() == {"accum", "residual"} for state in state_dict["state"].values())


@each_version
@pytest.mark.parametrize("scenario", SCENARIOS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_model_first", [True, False])
def test_state_dicts(version, scenario, dtype, is_model_first):
    saved = load_fixture(version, scenario, dtype)
    model = build_model(dtype, phase=1)
    optimizer = Ftrl(model.parameters())
    if is_model_first:
        model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))  # Saving again loses nothing.
    if not is_model_first:
        model.load_state_dict(saved["model"])
    assert_resumes(model, optimizer, saved)


@each_version
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_pickles(version, scenario):
    pickles = torch.load(DATA / f"ftrl_format_{version}/pickles.pt", weights_only=False)
    assert_resumes(*pickles[scenario], load_fixture(version, scenario))


@each_version
@pytest.mark.parametrize("flatten", [False, True])
def test_distributed_checkpoints(version, flatten):
    model = build_model("float32", phase=1)
    optimizer = Ftrl(model.parameters())
    if version == 1:
        optimizer.prepare_to_load_format_1()
    state = get_distributed_state(model, optimizer, flatten)
    name = "distributed_flat" if flatten else "distributed"
    dcp.load(state, checkpoint_id=DATA / f"ftrl_format_{version}" / name)
    set_state_dict(
        model,
        optimizer,
        model_state_dict=state["model"],
        optim_state_dict=state["optimizer"],
        options=StateDictOptions(flatten_optimizer_state_dict=flatten),
    )
    assert_resumes(model, optimizer, load_fixture(version, "cold"))


@each_version
def test_a_released_state_dict_keeps_the_constructors_max_grad_norm(version):
    saved = load_fixture(version, "warm")
    model = build_model("float32")
    model.load_state_dict(saved["model"])
    optimizer = Ftrl(model.parameters(), max_grad_norm=0)
    optimizer.load_state_dict(saved["optimizer"])
    take_step(optimizer, *map(torch.ones_like, model.parameters()))
    assert_close(model.state_dict(), saved["model"])


def test_this_release_saves_the_keys_of_format_2():
    saved = load_fixture(2, "warm")["optimizer"]
    model = build_model("float32")
    optimizer = Ftrl(model.parameters())
    finish_training(model, optimizer)
    actual = optimizer.state_dict()
    assert actual["param_groups"][0].keys() == saved["param_groups"][0].keys()
    assert actual["state"][0].keys() == saved["state"][0].keys()


def load_format_1_model():
    saved = torch.load(DATA / "ftrl_format_1/model.pt")
    params = [nn.Parameter(weights.clone()) for weights in saved["model"].values()]
    optimizer = Ftrl([{"params": param} for param in params])
    optimizer.load_state_dict(saved["optimizer"])
    return params, optimizer, saved


def test_format_1_replaces_only_stale_weights_and_keeps_z():
    params, optimizer, saved = load_format_1_model()
    take_step(optimizer, None, None, None)
    assert torch.equal(params[0], saved["model"]["dense"])
    assert torch.equal(params[1], saved["model"]["sparse"])
    accum, z = (saved["optimizer"]["state"][2][key] for key in ("accum", "linear"))
    assert_close(params[2].data, (z.clamp(-1, 1) - z) / (accum.sqrt() / 0.25))
    is_in_dead_zone = z.abs() <= 1
    assert torch.equal(optimizer.state[params[2]]["accum"].signbit(), is_in_dead_zone)
    assert torch.equal(optimizer.state[params[2]]["residual"][is_in_dead_zone], z[is_in_dead_zone])


def test_an_edit_after_saving_overrides_stale_state():
    params, optimizer, _ = load_format_1_model()
    params[2].data.fill_(0.5)
    take_step(optimizer, None, None, torch.zeros_like(params[2]))
    assert (params[2] == 0.5).all()


def test_a_rejected_step_converts_nothing():
    params, optimizer, saved = load_format_1_model()
    grad = torch.sparse_coo_tensor([[8]], torch.ones(1, 2), (8, 2), check_invariants=False)
    with pytest.raises(IndexError):
        take_step(optimizer, None, None, grad)
    assert_close(optimizer.state_dict(), saved["optimizer"], rtol=0, atol=0)
    assert torch.equal(params[2], saved["model"]["stale"])
