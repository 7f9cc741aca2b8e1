"""Initial weights, edits, schedules and new hyperparameters, which must preserve the weights."""

import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler
from torch.testing import assert_close

from support import ReferenceFtrl, get_full_weights, make_sparse_gradient, take_step
from tilewise.torch import Ftrl

HYPERPARAMETERS = {"lr": 0.1, "l1": 0.5, "l2": 0.01}
each_dtype = pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
each_start = pytest.mark.parametrize("warm_start", [True, False])


def train_briefly(dtype=torch.float32, **overrides):
    param = nn.Parameter(torch.randn(50, 4).mul(0.1).to(dtype))
    optimizer = Ftrl([param], **HYPERPARAMETERS | overrides)
    for _ in range(3):
        take_step(optimizer, torch.randn_like(param))
    return param, optimizer


def take_tiny_step(param, optimizer, sparse=False):
    """The gradient reaches every weight, and is too small to move one."""
    grad = torch.full_like(param, 1e-6)
    take_step(optimizer, grad.to_sparse(1) if sparse else grad)


@each_dtype
@pytest.mark.parametrize("lr_power", [-0.5, -0.3, 0])
def test_warm_start_keeps_the_initial_weights(dtype, lr_power):
    initial = (torch.randn(999) * torch.logspace(-12, 1, 999)).to(dtype)
    param = nn.Parameter(initial.clone())
    optimizer = Ftrl([param], **HYPERPARAMETERS, lr_power=lr_power)
    take_step(optimizer, torch.zeros_like(param))
    assert torch.equal(param, initial)
    take_tiny_step(param, optimizer)
    assert_close(param.data, initial)


def test_warm_start_without_penalties_is_adagrad():
    actual = nn.Parameter(torch.randn(100))
    reference = nn.Parameter(actual.detach().clone())
    adagrad = torch.optim.Adagrad([reference], lr=0.1, initial_accumulator_value=0.1, eps=0)
    optimizers = [Ftrl([actual], lr=0.1), adagrad]
    schedulers = [lr_scheduler.OneCycleLR(o, 0.3, 20, cycle_momentum=False) for o in optimizers]
    for grad in torch.randn(20, 100):
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            take_step(optimizer, grad)
            scheduler.step()
    assert_close(actual, reference)


def test_a_zero_accumulator_keeps_the_weights_until_their_first_gradient():
    param = nn.Parameter(torch.tensor([1.0, 1.0]))
    optimizer = Ftrl([param], lr=0.25, initial_accumulator_value=0)
    take_step(optimizer, torch.tensor([0.0, 4.0]))
    assert param.tolist() == [1, 0.75]
    optimizer.param_groups[0]["beta"] = 1
    take_step(optimizer, torch.zeros(2))
    assert_close(param.data, torch.tensor([1, 0.6]))


@each_start
def test_schedules_move_no_idle_weight_and_keep_the_zeros(warm_start):
    param, optimizer = train_briefly(warm_start=warm_start)
    before = param.detach().clone()
    assert 0 < before[25:].count_nonzero() < before[25:].numel()
    warm_up = lr_scheduler.LambdaLR(optimizer, lambda n: n / 5)
    cosine = lr_scheduler.CosineAnnealingLR(optimizer, 10)
    scheduler = lr_scheduler.SequentialLR(optimizer, [warm_up, cosine], [5])
    rates = []
    for _ in range(16):
        rates.append(optimizer.param_groups[0]["lr"])
        take_step(optimizer, torch.randn_like(param) * (torch.arange(50) < 25)[:, None])
        scheduler.step()
    assert rates[0] == rates[-1] == 0
    assert torch.equal(param[25:], before[25:])
    assert not torch.equal(param[:25], before[:25])


@each_start
@pytest.mark.parametrize("sparse", [False, True])
def test_a_step_at_rate_zero_changes_no_weight(warm_start, sparse):
    initial = torch.randn(10, 3)
    param = nn.Parameter(initial.clone())
    optimizer = Ftrl([param], torch.tensor(0.1), l1=1, l2_shrinkage=1, warm_start=warm_start)
    optimizer.param_groups[0]["lr"].zero_()
    grad = make_sparse_gradient(param, [1, 2]) if sparse else torch.randn(10, 3)
    take_step(optimizer, grad)
    assert torch.equal(param, initial)
    assert_close(optimizer.state[param]["accum"], 0.1 + grad.to_dense() ** 2)
    optimizer.param_groups[0].update(lr=0.1, l2_shrinkage=0)
    take_step(optimizer, torch.zeros(10, 3))
    assert torch.equal(param, initial * warm_start)


EDITS = {
    "load": lambda p: nn.ParameterList([p]).load_state_dict({"0": torch.randn(p.shape)}),
    "clip": lambda p: p.detach().clamp_(-0.02, 0.02),
    "prune": lambda p: p.detach()[::2].zero_(),
    "unversioned": lambda p: p.data.neg_(),
    "replace": lambda p: setattr(p, "data", torch.ones_like(p)),
}


@each_dtype
@each_start
@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_edits_are_kept(edit, sparse, warm_start, dtype):
    param, optimizer = train_briefly(dtype, warm_start=warm_start)
    edit(param)
    edited = param.detach().clone()
    take_tiny_step(param, optimizer, sparse)
    assert_close(param.data, edited)


@each_dtype
@pytest.mark.parametrize("direction", [0.0, torch.inf])
def test_an_edit_of_one_ulp_is_kept(dtype, direction):
    param = nn.Parameter(torch.randn(10_000).to(dtype))
    optimizer = Ftrl([param], lr=0.1)
    for grad in torch.randn(5, 10_000).to(dtype):
        take_step(optimizer, grad)
    param.data.copy_(param.detach().nextafter(torch.full_like(param, direction)))
    edited = param.detach().clone()
    take_step(optimizer, torch.zeros_like(param))
    assert torch.equal(param, edited)


@each_dtype
def test_zero_gradients_change_no_weight(dtype):
    param, optimizer = train_briefly(dtype)
    before = param.detach().clone()
    for _ in range(3):
        take_step(optimizer, torch.zeros_like(param))
    assert torch.equal(param, before)


@each_start
def test_clearing_the_state_resets_the_optimizer(warm_start):
    param, optimizer = train_briefly(warm_start=warm_start)
    optimizer.param_groups[0]["l1"] = 0.25
    take_step(optimizer, make_sparse_gradient(param, [0]))
    optimizer.param_groups[0]["l1"] = 0.75
    optimizer.state.clear()
    expected, grad = nn.Parameter(param.detach().clone()), torch.randn_like(param)
    take_step(Ftrl([expected], **HYPERPARAMETERS | {"l1": 0.75}, warm_start=warm_start), grad)
    take_step(optimizer, grad)
    assert torch.equal(param, expected)


@each_start
def test_max_norm_holds(warm_start):
    table = nn.Embedding(6, 8, max_norm=0.5, sparse=True)
    optimizer = Ftrl(table.parameters(), lr=1, warm_start=warm_start)
    take_step(optimizer, make_sparse_gradient(table.weight, list(range(2 if warm_start else 6))))
    renormalized = table(torch.arange(6)).detach()
    take_tiny_step(table.weight, optimizer, sparse=True)
    assert_close(table.weight.data, renormalized)


@each_dtype
@pytest.mark.parametrize(
    "change", [{"l1": 2.0}, {"l1": 0.0}, {"l2": 5.0}, {"beta": 1.0}, {"lr_power": -1}]
)
def test_new_hyperparameters_reach_every_weight_and_keep_z(change, dtype):
    param = nn.Parameter(torch.randn(50, 4).mul(0.1).to(dtype))
    optimizer = Ftrl([param], **HYPERPARAMETERS)
    reference = ReferenceFtrl(param, optimizer.param_groups[0])
    for index in range(6):
        if index == 3:
            optimizer.param_groups[0].update(change)
            reference.update_weights()
        grad = make_sparse_gradient(param, list(range(50 if index < 3 else 2)))
        take_step(optimizer, grad)
        reference.step(grad.to_dense())
    assert_close(get_full_weights(optimizer, param), reference.w, rtol=1e-6, atol=1e-6)


def test_a_new_l1_is_deferred_while_lr_is_zero_and_skips_cold_weights():
    param = nn.Parameter(torch.full((2, 1), 7.0))
    optimizer = Ftrl([param], lr=1, lr_power=0, warm_start=False)
    take_step(optimizer, make_sparse_gradient(param, [0], torch.tensor(-3.0)))
    optimizer.param_groups[0].update(lr=0, l1=1)
    take_step(optimizer, None)
    assert param.flatten().tolist() == [3, 7]
    optimizer.param_groups[0]["lr"] = 1
    take_step(optimizer, None)
    assert param.flatten().tolist() == [2, 7]


def test_an_l1_set_before_the_first_step_shrinks_no_weight():
    param = nn.Parameter(torch.ones(1))
    optimizer = Ftrl([param], lr=0, lr_power=0)
    optimizer.param_groups[0]["l1"] = 0.5
    for lr in (0, 1):
        optimizer.param_groups[0]["lr"] = lr
        take_step(optimizer, torch.zeros(1))
    assert param.item() == 1


def test_an_edit_and_a_new_l1_both_apply():
    param, optimizer = train_briefly(lr=1, lr_power=0, l1=0, l2=0)
    param.detach().fill_(3)
    optimizer.param_groups[0]["l1"] = 1
    take_step(optimizer, torch.zeros_like(param))
    assert_close(param.data, torch.full_like(param, 2))
