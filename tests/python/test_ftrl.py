"""The optimizer's steps."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tilewise
from support import ReferenceFtrl, get_full_weights, make_sparse_gradient, take_step
from test_cases import CASES
from tilewise.torch import Ftrl

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
HYPERPARAMETERS = {"lr": 0.1, "l1": 0.5, "l2": 0.01, "beta": 0.5}
PUBLISHED = [
    case
    for case in CASES
    if case["op"] == "apply_ftrl" and "published" in case and not any(case["inputs"]["linear"])
]


@pytest.mark.parametrize("case", PUBLISHED, ids=lambda case: case["id"])
def test_cold_start_matches_the_published_values(case):
    inputs, published = case["inputs"], case["published"]
    param = nn.Parameter(torch.tensor(inputs["var"]))
    initial = inputs["accum"][0]
    optimizer = Ftrl([param], **case["params"], initial_accumulator_value=initial, warm_start=False)
    for _ in range(case.get("steps", 1)):
        take_step(optimizer, torch.tensor(inputs["grad"]))
    tolerances = {name: published[name] for name in ("rtol", "atol")}
    np.testing.assert_allclose(param.detach(), published["var"], **tolerances)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize(
    "extra", [{}, {"lr_power": -0.3}, {"lr_power": -1}, {"lr_power": 0}, {"l2_shrinkage": 0.1}]
)
def test_matches_the_reference_under_a_schedule(dtype, warm_start, extra):
    shapes = [(), (0,), (1,), (300,), (70, 1000), (33, 7)]
    params = [nn.Parameter(torch.randn(shape).to(dtype)) for shape in shapes]
    params.append(nn.Parameter(torch.randn(40, 60).to(dtype).T))
    params.append(nn.Parameter(torch.randn(50)))
    optimizer = Ftrl(params, **HYPERPARAMETERS, **extra, warm_start=warm_start)
    group = optimizer.param_groups[0]
    references = [ReferenceFtrl(param, group) for param in params]
    tolerance = 1e-6 * max(param.abs().max().item() for param in params if param.numel())
    for _ in range(20):
        grads = [torch.randn_like(param) for param in params]
        take_step(optimizer, *grads)
        for reference, grad in zip(references, grads, strict=True):
            reference.step(grad)
        group["lr"] = 0.07 + 0.1 * torch.rand(()).item()
    for param, reference in zip(params, references, strict=True):
        assert_close(get_full_weights(optimizer, param), reference.w, rtol=0, atol=tolerance)
        assert_close(param.data, reference.w.to(param.dtype))
        assert_close(optimizer.state[param]["accum"].abs(), reference.n.float())


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("warm_start", [False, True])
def test_does_not_drift_from_the_reference(dtype, warm_start):
    param = nn.Parameter(torch.randn(200).mul(0.3).to(dtype))
    optimizer = Ftrl([param], **HYPERPARAMETERS, warm_start=warm_start)
    reference = ReferenceFtrl(param, optimizer.param_groups[0])
    for grad in torch.randn(5000, 200).to(dtype):
        take_step(optimizer, grad)
        reference.step(grad)
    assert_close(get_full_weights(optimizer, param), reference.w, rtol=0, atol=1.5e-6)


def test_a_cold_start_at_a_constant_rate_matches_apply_ftrl():
    param = nn.Parameter(torch.randn(1000))
    state = param.detach().clone(), torch.full_like(param, 0.1), torch.zeros_like(param)
    optimizer = Ftrl([param], **HYPERPARAMETERS, warm_start=False)
    for grad in torch.randn(30, 1000):
        take_step(optimizer, grad)
        tilewise.apply_ftrl(*state, grad, **HYPERPARAMETERS)
    assert_close(param.data, state[0])
    assert torch.equal(param == 0, state[0] == 0)


def test_results_are_independent_of_the_initial_lr():
    results = []
    for initial_lr in (0, 1e-3, 10):
        torch.manual_seed(0)
        param = nn.Parameter(torch.zeros(500))
        optimizer = Ftrl([param], lr=initial_lr, l1=2)
        for index, grad in enumerate(torch.randn(10, 500)):
            optimizer.param_groups[0]["lr"] = 0.1 / (1 + index)
            take_step(optimizer, grad)
        results.append(param.data)
    assert_close(results[1:], results[:-1], rtol=0, atol=0)
    assert 0 < results[0].count_nonzero() < 500


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("lr", [0.1, 0.3, 0.7])
def test_returning_to_the_edge_of_the_dead_zone_keeps_z(dtype, lr):
    param = nn.Parameter(torch.zeros(1000, dtype=dtype))
    optimizer = Ftrl([param], lr=lr, lr_power=0, l1=1)
    reference = ReferenceFtrl(param, optimizer.param_groups[0])
    for grad in torch.randint(-2, 3, (50, 1000)).to(dtype):
        take_step(optimizer, grad)
        reference.step(grad)
    assert_close(get_full_weights(optimizer, param), reference.w, rtol=1e-6, atol=2e-6)


def test_a_sum_of_gradients_equal_to_l1_stays_in_the_dead_zone():
    param = nn.Parameter(torch.zeros(1))
    optimizer = Ftrl([param], lr=1, lr_power=0, l1=2)
    weights = []
    for _ in range(3):
        take_step(optimizer, torch.ones(1))
        weights.append(param.item())
    assert weights == [0, 0, -1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("lr_power", [-0.5, -0.3, 0])
def test_a_non_finite_gradient_affects_only_its_own_weight(dtype, lr_power):
    initial, grads = torch.randn(256).to(dtype), torch.randn(4, 256).to(dtype)
    clean, diverged = (nn.Parameter(initial.clone()) for _ in range(2))
    optimizer = Ftrl([clean, diverged], **HYPERPARAMETERS, lr_power=lr_power)
    is_non_finite = torch.arange(256) % 16 == 0
    non_finite = torch.tensor([torch.nan, torch.inf, -torch.inf, torch.nan]).repeat_interleave(64)
    for grad in grads:
        take_step(optimizer, grad, non_finite.to(dtype).where(is_non_finite, grad))
        assert torch.equal(diverged.isnan(), is_non_finite)
    assert torch.equal(diverged[~is_non_finite], clean[~is_non_finite])


@pytest.mark.parametrize("key", ["accum", "residual"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_non_finite_state_restarts(key, value):
    param = nn.Parameter(torch.randn(100))
    optimizer = Ftrl([param], **HYPERPARAMETERS, warm_start=False)
    take_step(optimizer, torch.randn(100))
    optimizer.state[param][key].fill_(value)
    expected, grad = nn.Parameter(param.detach().clone()), torch.randn(100)
    take_step(Ftrl([expected], **HYPERPARAMETERS), grad)
    take_step(optimizer, grad)
    assert torch.equal(param, expected)


@pytest.mark.parametrize(
    ("weight", "gradient", "hyperparameters"),
    [
        (-1e37, 1e-3, {}),
        (1.0, 1e20, {}),
        (0.0, 1e20, {}),
        (1.0, 1e15, {"lr_power": -2}),
        (1.0, 1.0, {"lr": 1e-300}),
        (1.0, 0.0, {"initial_accumulator_value": 0}),
        (1.0, 1e-30, {"initial_accumulator_value": 0, "l1": 1}),
    ],
)
def test_the_weight_is_unchanged_when_a_term_overflows_or_underflows(
    weight, gradient, hyperparameters
):
    param = nn.Parameter(torch.tensor([weight]))
    take_step(Ftrl([param], **hyperparameters), torch.tensor([gradient]))
    assert torch.equal(param, torch.tensor([weight]))


def test_a_float16_weight_that_underflows_leaves_zero():
    param = nn.Parameter(torch.zeros(1, dtype=torch.float16))
    optimizer = Ftrl([param], lr=2.0**-28, lr_power=0)
    for _ in range(64):
        take_step(optimizer, torch.ones_like(param))
    assert param.item() == -(2.0**-22)


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("layer", [nn.Embedding, nn.EmbeddingBag])
def test_sparse_gradients_match_dense_ones_and_skip_other_rows(layer, warm_start):
    initial = torch.randn(20, 4)
    layers = [layer(20, 4, sparse=s, _weight=initial.clone()) for s in (True, False)]
    for table in layers:
        optimizer = Ftrl(table.parameters(), lr=0.1, l1=0.01, warm_start=warm_start)
        for _ in range(5):
            optimizer.zero_grad()
            table(torch.tensor([[3, 1, 3], [0, 2, 3]])).square().sum().backward()
            optimizer.step()
    assert_close(layers[0].weight[:4], layers[1].weight[:4])
    assert not torch.equal(layers[0].weight[:4], initial[:4])
    assert torch.equal(layers[0].weight[4:], initial[4:])


def test_repeated_bfloat16_rows_are_summed_in_float32():
    param = nn.Parameter(torch.zeros(3, 2, dtype=torch.bfloat16))
    optimizer = Ftrl([param], initial_accumulator_value=0)
    take_step(
        optimizer, make_sparse_gradient(param, [1] * 1001, torch.ones((), dtype=torch.bfloat16))
    )
    assert optimizer.state[param]["accum"][:, 0].abs().tolist() == [0, 1001**2, 0]
    take_step(optimizer, torch.zeros_like(param).to_sparse(1))
    assert optimizer.state[param]["accum"][:, 0].abs().tolist() == [0, 1001**2, 0]


def test_updates_below_one_bfloat16_ulp_accumulate():
    param = nn.Parameter(torch.ones(4, dtype=torch.bfloat16))
    optimizer = Ftrl([param], lr=1e-4, lr_power=0)
    for _ in range(1000):
        take_step(optimizer, torch.ones_like(param))
    assert_close(param.data, torch.full_like(param, 0.9))
