"""The behaviour of the optimizers' base class."""

import copy

import pytest
import torch
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

from support import get_full_weights, make_sparse_gradient, misalign, take_step
from tilewise.torch import Ftrl

DTYPES = [torch.float32, torch.float16, torch.bfloat16]


def test_groups_closures_and_missing_gradients():
    a, b, unused = (nn.Parameter(torch.ones(2)) for _ in range(3))
    optimizer = Ftrl([a, unused], lr=0.5, lr_power=0)
    optimizer.add_param_group({"params": b, "lr": 0.25, "warm_start": False})

    def closure():
        loss = (a + b).sum()
        loss.backward()
        return loss

    assert optimizer.step(closure) == 4
    assert [a[0], b[0], unused[0]] == [0.5, -0.25, 1]
    assert unused not in optimizer.state
    assert (a._version, unused._version) == (1, 0)


def test_a_group_with_lr_zero_is_frozen():
    frozen, trained = (nn.Parameter(torch.ones(2)) for _ in range(2))
    optimizer = Ftrl([{"params": frozen, "lr": 0}, {"params": trained}], lr=0.5, lr_power=0)
    take_step(optimizer, torch.tensor([1, torch.nan]), torch.ones(2))
    assert [frozen.tolist(), trained.tolist()] == [[1, 1], [0.5, 0.5]]


def test_parameters_that_share_memory_step_sequentially():
    memory = torch.ones(1 << 17)
    groups = [{"params": nn.Parameter(memory)} for _ in range(2)]
    take_step(Ftrl(groups, lr=0.25, lr_power=0), *torch.ones(2, 1 << 17))
    assert (memory == 0.5).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("gradient_dtype", [*DTYPES, torch.float64])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_gradient_of_any_dtype_is_not_rounded_to_the_parameter(dtype, gradient_dtype, is_sparse):
    param = nn.Parameter(torch.zeros(100, 3, dtype=dtype))
    param.grad_dtype = gradient_dtype
    grad = torch.randn(100, 3).to(gradient_dtype)
    optimizer = Ftrl([param], lr=1, lr_power=0)
    take_step(optimizer, grad.to_sparse(1) if is_sparse else grad)
    assert torch.equal(get_full_weights(optimizer, param), -grad.double())


def test_a_zero_tensor_gradient():
    param = nn.Parameter(torch.ones(5))
    param.sgn().sum().backward()
    assert param.grad._is_zerotensor()
    Ftrl([param], lr=0.5, lr_power=0, l2_shrinkage=0.5).step()
    assert (param == 0.5).all()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("is_sparse", [False, True])
def test_misaligned_parameters(dtype, is_sparse):
    values, grad = torch.randn(2, 500, 7).to(dtype)
    params = nn.Parameter(values.clone()), nn.Parameter(misalign(values))
    grads = [g.to_sparse(1) if is_sparse else g for g in (grad, misalign(grad))]
    take_step(Ftrl(params, lr=0.1), *grads)
    assert torch.equal(*params)
    assert not torch.equal(params[0], values)


def test_user_defined_keys_are_preserved():
    param = nn.Parameter(torch.ones(2, dtype=torch.bfloat16))
    group_keys = {"base_lr": "any value", "name": "head"}
    optimizer = Ftrl([{"params": param, **group_keys}], lr=0.5, lr_power=0)
    optimizer.state[param]["ema"] = param.detach().clone()
    optimizer.state["epoch"] = 3
    before_step = copy.deepcopy(optimizer.state_dict())
    take_step(optimizer, torch.ones_like(param))
    assert (param == 0.5).all()
    for saved in (before_step, optimizer.state_dict()):
        resumed = Ftrl([param])
        resumed.load_state_dict(saved)
        assert resumed.param_groups[0].items() >= group_keys.items()
        assert_close(resumed.state_dict()["state"], saved["state"], rtol=0, atol=0)


def test_state_and_groups_can_be_replaced():
    params = [nn.Parameter(torch.ones(9)) for _ in range(2)]
    source, target = Ftrl(params[:1], lr=0.1, l1=0.5), Ftrl(params[1:])
    take_step(source, torch.randn(9))
    params[1].data.copy_(params[0])
    target.state = {params[1]: copy.deepcopy(source.state[params[0]])}
    target.param_groups = [source.defaults | {"params": params[1:]}]
    grad = torch.randn(9)
    take_step(source, grad)
    take_step(target, grad)
    assert torch.equal(*params)


def test_grad_scaler():
    scaled, unscaled = (nn.Embedding(3, 2, sparse=True, _weight=torch.ones(3, 2)) for _ in range(2))
    for table, factors in [(scaled, [1, torch.inf, 2]), (unscaled, [1, 2])]:
        optimizer = Ftrl(table.parameters(), lr=0.1)
        scaler = torch.amp.GradScaler("cpu", enabled=table is scaled)
        for factor in factors:
            optimizer.zero_grad()
            scaler.scale(factor * table(torch.tensor([0, 2, 2])).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
    assert torch.equal(scaled.weight, unscaled.weight)
    assert unscaled.weight[0, 0] < 1


def test_step_inside_a_compiled_function():
    param = nn.Parameter(torch.ones(2))
    optimizer = Ftrl([param], lr=0.5, lr_power=0)
    torch.compile(take_step, backend="eager")(optimizer, torch.ones(2))
    assert param[0] == 0.5


def test_make_fx_raises_instead_of_dropping_the_step():
    optimizer = Ftrl([nn.Parameter(torch.ones(2))])
    with pytest.raises(RuntimeError, match="Ftrl: make_fx"):
        make_fx(lambda grad: take_step(optimizer, grad))(torch.ones(2))


def test_a_graph_capture_rejects_a_step_on_the_cpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
    with pytest.raises(RuntimeError, match="cannot capture a step that updates a parameter on cpu"):
        take_step(Ftrl([torch.ones(2)]), torch.ones(2))


@pytest.mark.parametrize(
    "hyperparameter",
    [
        {"lr": -1},
        {"lr": torch.nan},
        {"lr_power": 0.5},
        {"initial_accumulator_value": -1},
        {"l1": -1},
        {"l1": 1e39},
        {"l2": torch.inf},
        {"l2_shrinkage": -1},
        {"beta": -1},
    ],
)
def test_invalid_hyperparameters(hyperparameter):
    message = f"Ftrl: {next(iter(hyperparameter))} is"
    with pytest.raises(ValueError, match=message):
        Ftrl([torch.ones(1)], **hyperparameter)
    optimizer = Ftrl([torch.ones(1)])
    with pytest.raises(ValueError, match=message):
        optimizer.add_param_group({"params": torch.ones(1), **hyperparameter})
    assert len(optimizer.param_groups) == 1
    optimizer.param_groups[0].update(hyperparameter)
    with pytest.raises(ValueError, match=message):
        optimizer.step()


def make_out_of_range_gradient(param):
    return torch.sparse_coo_tensor([[0, 2]], torch.ones(2), param.shape, check_invariants=False)


@pytest.mark.parametrize(
    ("invalid", "make_gradient", "error", "message"),
    [
        (torch.ones(2, 2), torch.Tensor.to_sparse, ValueError, "sparse_dim 2"),
        (torch.ones(2, dtype=torch.float64), torch.clone, TypeError, "float64"),
        (torch.ones(2, device="meta"), torch.clone, ValueError, "on meta"),
        (torch.ones(1).expand(2), torch.clone, ValueError, "a parameter overlaps itself"),
        (torch.ones(2), make_out_of_range_gradient, IndexError, r"indices\[1\] is 2"),
    ],
)
def test_a_rejected_step_changes_nothing(invalid, make_gradient, error, message):
    dense, sparse, new = (torch.ones(2, 1) for _ in range(3))
    optimizer = Ftrl([{"params": [dense, sparse, new]}, {"params": invalid}], lr=0.1)
    grads = torch.ones(2, 1), make_sparse_gradient(sparse, [1])
    take_step(optimizer, *grads, None, None)
    optimizer.param_groups[0]["l1"] = 1
    before = copy.deepcopy((dense.data, sparse.data, new.data, optimizer.state_dict()))
    with pytest.raises(error, match=message):
        take_step(optimizer, *grads, torch.ones(2, 1), make_gradient(invalid))
    after = optimizer.state_dict()
    assert_close((dense, sparse, new, after["state"]), (*before[:3], before[3]["state"]))
    assert after["param_groups"] == before[3]["param_groups"]
