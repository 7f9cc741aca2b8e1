"""Saving and loading the optimizers. test_ftrl_checkpoint.py covers Ftrl."""

import copy
import io
import pickle
from pathlib import Path

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_state_dict, set_state_dict
from torch.testing import assert_close

import optimizer_fixtures
import tilewise.torch as tt
from optimizer_support import (
    OPTIONS,
    assert_identical,
    build_optimizer,
    build_reference,
    each_optimizer,
    each_torch_optimizer,
    get_class,
    get_parameters,
    make_parameters,
    train,
)
from support import make_checkpoint

pytestmark = [
    pytest.mark.filterwarnings("ignore:torch.distributed is disabled"),
    pytest.mark.filterwarnings("ignore:Optimizer.load_state_dict currently casts"),
]


def save_and_load(optimizer):
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


@each_optimizer
@pytest.mark.parametrize(
    ("dtype", "state_dtype"),
    [
        (torch.float32, None),
        (torch.float16, None),
        (torch.bfloat16, None),
        (torch.bfloat16, torch.float32),
    ],
)
def test_resuming_is_bit_identical(name, dtype, state_dtype):
    options = {"seed": 3, "max_grad_norm": 1, "state_dtype": state_dtype}
    original = build_optimizer(name, make_parameters(dtype), **options)
    train(original, range(3))
    loaded = get_class(name)(copy.deepcopy(get_parameters(original)))
    loaded.load_state_dict(save_and_load(original))
    copies = [loaded, copy.deepcopy(original)]
    if name != "AdaBelief":  # The example's module cannot be imported by name.
        copies.append(pickle.loads(pickle.dumps(original)))
    for optimizer in (original, *copies):
        train(optimizer, range(3, 6))
        assert_identical(optimizer, original)


@each_torch_optimizer
def test_swapping_checkpoints_with_pytorch_in_mid_run(name):
    for options in ({}, OPTIONS[name][-1]):
        expected = build_reference(name, make_parameters(), **options)
        train(expected, range(9))
        params = make_parameters()
        first = build_reference(name, params, **options)
        second, third = get_class(name)(params), build_reference(name, params)
        train(first, range(3))
        second.load_state_dict(save_and_load(first))
        train(second, range(3, 6))
        third.load_state_dict(save_and_load(second))
        train(third, range(6, 9))
        assert_close(params, get_parameters(expected))


@each_torch_optimizer
def test_pytorchs_other_implementations_continue_from_a_checkpoint(name):
    for form in {"foreach", "fused"} & build_reference(name, make_parameters()).defaults.keys():
        optimizer = build_optimizer(name, make_parameters(), **{form: True})
        train(optimizer, range(3))
        resumed = build_reference(name, copy.deepcopy(get_parameters(optimizer)))
        resumed.load_state_dict(save_and_load(optimizer))
        assert resumed.param_groups[0][form]
        for continued in (optimizer, resumed):
            train(continued, range(3, 6))
        assert_close(get_parameters(resumed), get_parameters(optimizer))


def test_a_pytorch_checkpoint_keeps_the_constructors_options():
    params = make_parameters(torch.bfloat16)
    source = torch.optim.AdamW(params)
    train(source, [0])
    saved = save_and_load(source)
    saved["param_groups"][0]["capturable"] = True
    del saved["param_groups"][0]["maximize"]  # As before PyTorch 1.11.
    saved["state"][0]["step"] = 1
    options = {"seed": 5, "max_grad_norm": 2, "state_dtype": torch.float32}
    optimizer = tt.AdamW(params, **options)
    optimizer.load_state_dict(saved)
    train(optimizer, [2])
    assert optimizer.param_groups[0].items() >= options.items()
    assert optimizer.state[params[0]]["exp_avg"].dtype is torch.float32
    assert_close(optimizer.state[params[0]]["step"], torch.tensor(2, dtype=torch.float64))


def test_pytorchs_sparse_and_absent_momentum_buffers_load():
    params = make_parameters()
    source, optimizer = torch.optim.SGD(params, momentum=0.5), tt.SGD(params)
    params[0].grad = torch.ones(6, 5).to_sparse(1)
    source.step()
    source.state[params[1]]["momentum_buffer"] = None
    optimizer.load_state_dict(source.state_dict())
    params[1].grad = torch.ones(7)
    optimizer.step()
    assert [optimizer.state[p]["momentum_buffer"].unique().item() for p in params] == [1.5, 1]


@pytest.mark.parametrize("convert", [float, lambda value: value.reshape(1).float()])
def test_scalars_that_the_user_replaces_are_normalized(convert):
    expected, optimizer = (tt.NAdam(make_parameters()) for _ in range(2))
    for current in (expected, optimizer):
        train(current, range(3))
    for state in optimizer.state.values():
        state.update(step=convert(state["step"]), mu_product=convert(state["mu_product"]))
    for current in (expected, optimizer):
        train(current, range(3, 5))
    assert_close(get_parameters(optimizer), get_parameters(expected))
    assert_close(optimizer.state_dict()["state"], expected.state_dict()["state"])


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda s: s["param_groups"][0].pop("betas"), "has no betas"),
        (lambda s: s["state"][1].pop("exp_avg"), "exp_avg of parameter 1 is None"),
        (lambda s: s["state"][1].update(exp_avg=torch.ones(1)), r"has shape \[1\]"),
        (lambda s: s["state"][1].update(step=-1), "step is -1"),
        (lambda s: s["param_groups"].append({}), "number of parameter groups"),
    ],
)
def test_a_rejected_state_dict_changes_nothing(corrupt, message):
    source, optimizer = tt.Adam(make_parameters()), tt.Adam(make_parameters(), lr=3)
    train(source, [0])
    saved = save_and_load(source)
    corrupt(saved)
    with pytest.raises(ValueError, match=message):
        optimizer.load_state_dict(saved)
    assert optimizer.param_groups[0]["lr"] == 3
    assert not optimizer.state


def copy_through_distributed_checkpoint(source, target, directory, flatten, planner=None):
    options = StateDictOptions(flatten_optimizer_state_dict=flatten)
    old, new = ((nn.ParameterList(get_parameters(o)), o) for o in (source, target))
    dcp.save(make_checkpoint(get_state_dict(*old, options=options)), checkpoint_id=directory)
    state = make_checkpoint(get_state_dict(*new, options=options))
    dcp.load(state, checkpoint_id=directory, planner=planner)
    set_state_dict(
        *new, model_state_dict=state["model"], optim_state_dict=state["optimizer"], options=options
    )


@pytest.mark.parametrize("name", ["SGD", "AdamW", "NAdam", "Adagrad", "RowwiseAdagrad"])
@pytest.mark.parametrize("flatten", [False, True])
def test_distributed_checkpoints_resume_bit_identically(name, flatten, tmp_path):
    source, target = (
        build_optimizer(name, make_parameters(torch.bfloat16), seed=seed) for seed in (1, 2)
    )
    train(source, range(3))
    copy_through_distributed_checkpoint(source, target, tmp_path, flatten)
    for optimizer in (source, target):
        train(optimizer, range(3, 6))
    assert_identical(target, source)


def test_loading_the_optimizers_own_tensors_copies_nothing():
    optimizer = tt.AdamW(make_parameters(torch.bfloat16), state_dtype=torch.float32)
    train(optimizer, [0])
    saved = optimizer.state_dict()
    optimizer.load_state_dict(saved)
    assert optimizer.state_dict()["state"][0]["exp_avg"] is saved["state"][0]["exp_avg"]


@pytest.mark.parametrize(
    ("name", "options", "allow_partial_load"),
    [("AdamW", {}, False), ("NAdam", {}, False), ("AdamW", {"seed": 1}, True), ("SGD", {}, True)],
)
def test_pytorchs_distributed_checkpoints_load(name, options, allow_partial_load, tmp_path):
    source = build_reference(name, make_parameters(), **OPTIONS[name][-1])
    target = build_optimizer(name, make_parameters(), **options)
    train(source, range(3))
    planner = dcp.DefaultLoadPlanner(allow_partial_load=allow_partial_load)
    copy_through_distributed_checkpoint(source, target, tmp_path, False, planner)
    for optimizer in (source, target):
        train(optimizer, range(3, 6))
    assert_close(get_parameters(target), get_parameters(source))


@pytest.mark.parametrize("name", optimizer_fixtures.NAMES)
def test_released_state_dicts_resume(name):
    fixtures = torch.load(Path(__file__).parent / "data/optimizers_format_1.pt")
    for dtype in optimizer_fixtures.DTYPES:
        saved = fixtures[name, dtype]
        optimizer = get_class(name)([saved["weights"]])
        optimizer.load_state_dict(saved["optimizer"])
        train(optimizer, optimizer_fixtures.STEPS_AFTER_SAVE)
        # In bfloat16 this is less than 1 ULP, so the random bits must be the same too.
        assert_close(saved["weights"], saved["resumed"], rtol=1e-6, atol=1e-6)
