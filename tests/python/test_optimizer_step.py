"""What a step of every optimizer guarantees. test_optimizer.py has the cases that need only one."""

import copy
from pathlib import Path

import pytest
import torch
from torch import nn

import tilewise.torch as tt
from optimizer_support import (
    assert_identical,
    build_optimizer,
    each_optimizer,
    get_class,
    get_parameters,
    make_parameters,
    train,
)
from support import read_memory_status, take_step
from tilewise.torch.optim._step_plan import StepPlan


@each_optimizer
@pytest.mark.parametrize("max_grad_norm", [None, 1])
def test_a_rejected_step_changes_nothing(name, max_grad_norm):
    params = make_parameters(torch.bfloat16, [(3, 2)] * 3)
    optimizer = build_optimizer(name, [{"params": p} for p in params], max_grad_norm=max_grad_norm)
    grad = torch.ones_like(params[0])
    take_step(optimizer, grad, None, grad)
    before = copy.deepcopy(optimizer)
    invalid = torch.sparse_coo_tensor([[0, 1, 3]], grad, grad.shape, check_invariants=False)
    with pytest.raises(IndexError, match=rf"{name}: .*indices\[2\] is 3"):
        take_step(optimizer, grad, grad, invalid)
    optimizer.param_groups[2]["lr"] = "0.1"
    with pytest.raises(TypeError):
        take_step(optimizer, grad, grad, grad)
    assert_identical(optimizer, before)


@each_optimizer
def test_users_keys_stay_and_clearing_the_state_restarts(name):
    params = make_parameters()
    optimizer = build_optimizer(name, [{"params": params, "beta": "any value", "name": "head"}])
    optimizer.state[params[0]]["ema"] = torch.ones(2)
    train(optimizer, range(3))
    optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert optimizer.state[params[0]]["ema"].tolist() == [1, 1]
    assert optimizer.param_groups[0].items() >= {"beta": "any value", "name": "head"}.items()
    optimizer.state.clear()
    expected = build_optimizer(name, copy.deepcopy(params))
    for current in (optimizer, expected):
        train(current, range(3))
    assert_identical(optimizer, expected)


@pytest.mark.parametrize("name", ["AdamW", "AdaBelief"])
def test_hooks_closures_and_compilation(name):
    optimizer, expected = (build_optimizer(name, make_parameters()) for _ in range(2))
    events = []
    optimizer.register_step_pre_hook(lambda *_: events.append("before"))
    optimizer.register_step_post_hook(lambda *_: events.append("after"))
    torch.compile(train, backend="eager")(optimizer, [0])
    assert optimizer.step(lambda: events.append("closure") or 3) == 3
    train(expected, [0, 0])
    assert events == ["before", "after", "before", "closure", "after"]
    assert_identical(optimizer, expected)


def test_grad_scaler_unscales_before_clipping_and_skips_the_step_count():
    optimizers = [tt.AdamW(make_parameters(), max_grad_norm=8, fused=True) for _ in range(2)]
    for optimizer, factors in zip(optimizers, ([1, torch.inf, 2], [1, 2]), strict=True):
        scaler = torch.amp.GradScaler("cpu", enabled=torch.inf in factors)
        for factor in factors:
            optimizer.zero_grad()
            scaler.scale(factor * sum(p.sum() for p in get_parameters(optimizer))).backward()
            scaler.step(optimizer)
            scaler.update()
    assert_identical(*optimizers)


def test_frozen_parameters_of_any_dtype_get_no_state():
    frozen = nn.Parameter(torch.ones(2, dtype=torch.int8), requires_grad=False)
    optimizer = tt.AdamW([frozen, nn.Parameter(torch.ones(2))])
    take_step(optimizer, None, torch.ones(2))
    assert list(optimizer.state_dict()["state"]) == [1]


class CudaParameter(nn.Parameter):
    """Claims to be on CUDA, so that the capture checks run without a GPU."""

    is_cuda = True


@pytest.mark.parametrize(
    ("name", "options", "dtype", "message"),
    [
        ("SGD", {}, torch.float32, None),
        ("RMSprop", {}, torch.float32, None),
        ("Lion", {"stochastic_rounding": False}, torch.bfloat16, None),
        ("Adagrad", {"lr_decay": 0}, torch.float32, None),
        ("Adagrad", {}, torch.float32, "depends on the step count"),
        ("AdamW", {}, torch.float32, "depends on the step count"),
        ("AdaBelief", {}, torch.float32, "depends on the step count"),
        ("SGD", {}, torch.bfloat16, "step count for stochastic rounding"),
    ],
)
def test_a_graph_capture_rejects_steps_that_use_the_step_count(
    name, options, dtype, message, monkeypatch
):
    optimizer = build_optimizer(name, [CudaParameter(torch.ones(2, dtype=dtype))], **options)
    train(optimizer, [0])
    plans = []
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    monkeypatch.setattr(StepPlan, "run", lambda plan, *_: plans.append(plan))
    if message is None:
        optimizer.step()
        optimizer.state.clear()
    with pytest.raises(RuntimeError, match=f"cannot capture .*{message or 'creates state'}"):
        optimizer.step()
    assert len(plans) == (message is None)


def measure_peak_growth(function):
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak resident size.
    resident_size = read_memory_status("VmRSS")
    function()
    return read_memory_status("VmHWM") - resident_size


@pytest.mark.parametrize("name", ["AdamW", "RowwiseAdagrad", "AdaBelief"])
def test_a_step_allocates_nothing_in_proportion_to_the_parameters(name):
    # glibc maps every allocation above 32 MiB anew, so that the resident size shows it.
    param = torch.ones(17 << 10, 1 << 10, dtype=torch.bfloat16)
    optimizer = get_class(name)([param], max_grad_norm=1)
    dense, sparse = torch.ones_like(param), param[:8].to_sparse(1).sparse_resize_(param.shape, 1, 1)
    take_step(optimizer, dense)
    assert measure_peak_growth(param.clone) > param.nbytes / 2
    assert measure_peak_growth(optimizer.step) < param.nbytes / 4
    assert measure_peak_growth(lambda: take_step(optimizer, sparse)) < param.nbytes / 4


class SignDescent(tt.FusedOptimizer):
    def compute_update(self, group, step, param, grad):
        return param - group["lr"] / step * grad.sign()


def test_a_custom_optimizer_without_state():
    param = torch.zeros(2)
    optimizer = SignDescent([param], {"lr": torch.tensor(1.0), "maximize": True})
    for _ in range(2):
        take_step(optimizer, torch.tensor([3.0, -2.0]))
    assert param.tolist() == [1.5, -1.5]


class RowMaximum(tt.FusedOptimizer):
    state_keys = ("maximum",)

    def create_state(self, key, param, group):
        return super().create_state(key, param[:, :1], group).fill_(1)

    def compute_update(self, group, step, param, maximum, grad):
        maximum = torch.maximum(maximum, grad.abs().amax(1, keepdim=True))
        return param - grad / maximum, maximum


def test_a_custom_optimizer_with_its_own_initial_state_for_each_row():
    param = torch.zeros(2, 2)
    first, second = RowMaximum([param], {}), RowMaximum([param], {})
    take_step(first, torch.tensor([[0.5, 0.25], [2, -4]]))
    second.load_state_dict(first.state_dict())
    take_step(second, torch.tensor([[0.0, 0], [1, 1]]).to_sparse(1))
    assert param.tolist() == [[-0.5, -0.25], [-0.75, 0.75]]


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        (None, NotImplementedError, "must define compute_update"),
        (lambda group, step, param, grad: (param, grad), (TypeError, ValueError), "Custom"),
        (lambda group, step, param, grad: param if grad > 0 else grad, TypeError, "`if`"),
    ],
)
def test_an_invalid_custom_formula_changes_nothing(formula, error, message):
    members = {"compute_update": staticmethod(formula)} if formula else {}
    param = torch.ones(2)
    optimizer = type("Custom", (tt.FusedOptimizer,), members)([param], {})
    with pytest.raises(error, match=message):
        take_step(optimizer, torch.ones(2))
    assert param.tolist() == [1, 1]
    assert not optimizer.state


@pytest.mark.parametrize("shape", [(5, 3), (2, 4, 3), (4,)])
def test_state_of_another_shape_is_rejected_by_name(shape):
    param = nn.Parameter(torch.ones(4, 3))
    param.grad = torch.ones(4, 3)
    optimizer = tt.AdamW([param])
    optimizer.state[param]["exp_avg_sq"] = torch.zeros(shape)
    with pytest.raises(ValueError, match=r"AdamW: exp_avg_sq has shape .* of shape \[4, 3\]"):
        optimizer.step()
    assert torch.equal(param, torch.ones(4, 3))
