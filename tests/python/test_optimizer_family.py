"""Each optimizer follows its namesake in `torch.optim`, or a reference of its formula."""

import inspect

import pytest
import torch
from torch import nn
from torch.optim.lr_scheduler import OneCycleLR
from torch.testing import assert_close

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
from support import make_sparse_gradient, misalign, take_step

TOLERANCES = {torch.float64: 1e-12, torch.float32: 4e-6}


@pytest.fixture
def _default_to_float64():
    """PyTorch's NAdam keeps mu_product in the default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("_default_to_float64")
@each_optimizer
@pytest.mark.parametrize("dtype", TOLERANCES)
def test_matches_the_float64_reference_with_each_option(name, dtype):
    shapes = [(33, 7), (19,), (4, 3, 2), (0, 3), *([()] if name != "SparseAdam" else [])]
    for options in ({}, *OPTIONS[name]):
        params = [nn.Parameter(torch.randn(shape).to(dtype)) for shape in shapes]
        params.append(nn.Parameter(torch.randn(5, 9).to(dtype).T))
        copies = [nn.Parameter(param.detach().double().clone()) for param in params]
        optimizer = get_class(name)(params, **options)
        reference = build_reference(name, copies, **options)
        for step in range(10):
            grads = [torch.randn_like(param) for param in params]
            convert = (
                (lambda g: g.double().to_sparse(1)) if name == "SparseAdam" else torch.Tensor.double
            )
            expected_grads = list(map(convert, grads))
            grads[step % 3] = expected_grads[step % 3] = None
            take_step(optimizer, *grads)
            take_step(reference, *expected_grads)
        tolerances = {"rtol": TOLERANCES[dtype], "atol": TOLERANCES[dtype], "check_dtype": False}
        assert_close(params, copies, **tolerances)
        for param, copy in zip(params, copies, strict=True):
            state, expected = optimizer.state[param], reference.state[copy]
            assert state.keys() == expected.keys() | {"step"}
            for key, value in expected.items():
                assert_close(state[key], torch.as_tensor(value), **tolerances)


@each_torch_optimizer
def test_signatures_and_groups_are_pytorchs(name):
    def describe_arguments(cls):
        arguments = inspect.signature(cls).parameters.values()
        return [(a.name, a.kind, a.default) for a in arguments if a.kind != a.VAR_KEYWORD]

    classes = get_class(name), getattr(torch.optim, name)
    assert describe_arguments(classes[0]) == describe_arguments(classes[1])
    actual, expected = (cls(make_parameters()).state_dict() for cls in classes)
    assert actual["param_groups"] == expected["param_groups"]
    assert actual["state"].keys() == expected["state"].keys()


@each_optimizer
def test_foreach_and_fused_change_nothing(name):
    optimizers = [
        build_optimizer(name, make_parameters(), **options)
        for options in ({}, {"foreach": True, "fused": True})
    ]
    for optimizer in optimizers:
        train(optimizer, range(2))
    assert_identical(*optimizers)


@each_optimizer
def test_unsupported_arguments_are_rejected_by_name(name):
    for argument in ("differentiable", "capturable", "learning_rate"):
        with pytest.raises((TypeError, ValueError), match=f"{name}: .*{argument}"):
            build_optimizer(name, make_parameters(), **{argument: True})
    with pytest.raises(TypeError, match="complex64"):
        build_optimizer(name, make_parameters(torch.complex64))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("SGD", {"nesterov": True, "momentum": 0}, "nesterov requires momentum"),
        ("SGD", {"dampening": 2}, "dampening is 2"),
        ("Adam", {"betas": (0.9, 1.0)}, r"betas\[1\] is 1"),
        ("Lion", {"betas": (0.9,)}, "must be two numbers"),
        ("AdamW", {"weight_decay": -1}, "weight_decay is -1"),
        ("AdamW", {"max_grad_norm": -1}, "max_grad_norm is -1"),
        ("AdamW", {"state_dtype": torch.float16}, "state_dtype is torch.float16"),
        ("AdamW", {"seed": 0.5}, "seed is 0.5"),
        ("RMSprop", {"alpha": 1.5}, "alpha is 1.5"),
        ("Adagrad", {"eps": torch.nan}, "eps is nan"),
    ],
)
def test_invalid_options(name, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build_optimizer(name, make_parameters(), **options)


@pytest.mark.parametrize("name", ["SGD", "AdamW", "NAdam", "RMSprop", "Lion", "AdaBelief"])
def test_a_scheduler_edits_a_tensor_lr_and_the_momentum_of_an_added_group(name):
    results = []
    for build in (build_optimizer, build_reference):
        params = make_parameters()
        optimizer = build(name, params[:1], **OPTIONS[name][-1] | {"lr": torch.tensor(0.1)})
        optimizer.add_param_group({"params": params[1], "lr": 0.2})
        scheduler = OneCycleLR(optimizer, [0.01, 0.03], total_steps=8)
        for step in range(7):
            train(optimizer, [step])
            scheduler.step()
        results.append(params)
    assert_close(*results)


@pytest.mark.parametrize(
    ("name", "change"),
    [("SGD", {"momentum": 0.9, "dampening": 0.5}), ("AdamW", {"betas": torch.tensor([0.5, 0.75])})],
)
def test_a_hyperparameter_changes_in_mid_run(name, change):
    optimizers = get_class(name)(make_parameters()), build_reference(name, make_parameters())
    for optimizer in optimizers:
        train(optimizer, [0])
        optimizer.param_groups[0].update(change)
        train(optimizer, range(1, 5))
    assert_close(*map(get_parameters, optimizers))


def test_a_momentum_buffer_of_none_restarts():
    options = OPTIONS["SGD"][-1]
    optimizers = [cls(make_parameters(), **options) for cls in (tt.SGD, torch.optim.SGD)]
    for optimizer in optimizers:
        train(optimizer, range(2))
        optimizer.state[get_parameters(optimizer)[0]]["momentum_buffer"] = None
        train(optimizer, range(2, 4))
    assert_close(*map(get_parameters, optimizers))


def test_hyperparameters_are_combined_in_float64():
    param = torch.zeros(1)
    optimizer = tt.Adam([param], betas=(0.9, 0.99999))
    take_step(optimizer, torch.ones(1))
    assert optimizer.state[param]["exp_avg_sq"].item() == pytest.approx(1e-5, rel=2e-7)


@each_optimizer
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_sparse_step_is_the_dense_step_on_its_rows(name, dtype):
    sparse, dense = (build_optimizer(name, make_parameters(dtype, [(9, 20)])) for _ in range(2))
    (sparse_param,), (dense_param,) = get_parameters(sparse), get_parameters(dense)
    for _ in range(3):
        values = torch.randint(-8, 9, (6, 20)).to(dtype) / 8  # Their sums are exact.
        grad = make_sparse_gradient(sparse_param, [7, 2, 7, 4, 2, 7], values)
        take_step(sparse, grad)
        take_step(dense, grad.to_dense())
    rows, other_rows = [2, 4, 7], [0, 1, 3, 5, 6, 8]
    assert torch.equal(sparse_param[rows], dense_param[rows])
    assert torch.equal(sparse_param[other_rows], make_parameters(dtype, [(9, 20)])[0][other_rows])
    for key, value in sparse.state[sparse_param].items():
        if value.ndim:
            assert torch.equal(value[rows], dense.state[dense_param][key][rows])
            initial = sparse.create_state(key, sparse_param, sparse.param_groups[0])
            assert torch.equal(value[other_rows], initial[other_rows])


@pytest.mark.parametrize("name", ["AdamW", "RowwiseAdagrad", "AdaBelief"])
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_gradients_dtype_and_the_alignment_change_nothing(name, dtype, is_sparse):
    params = [make_parameters(dtype, [(6, 5)])[0] for _ in range(5)]
    params[4] = nn.Parameter(misalign(params[4].detach()))
    grad = torch.randint(-8, 9, (6, 5)) / 8
    grad_dtypes = torch.float64, torch.float32, torch.float16, torch.bfloat16, dtype
    for param, grad_dtype in zip(params, grad_dtypes, strict=True):
        param.grad_dtype = grad_dtype
        values = grad.to(grad_dtype)
        take_step(build_optimizer(name, [param]), values.to_sparse(1) if is_sparse else values)
    assert_close(params[1:], params[:-1], rtol=0, atol=0)


@each_optimizer
def test_lr_zero_changes_no_weight(name):
    for dtype in (torch.float32, torch.bfloat16):
        optimizer = build_optimizer(name, make_parameters(dtype), lr=0)
        train(optimizer, range(7))
        assert_close(get_parameters(optimizer), make_parameters(dtype), rtol=0, atol=0)


def test_a_parameter_listed_twice_steps_twice():
    param = nn.Parameter(torch.ones(3))
    with pytest.warns(UserWarning, match="duplicate parameters"):
        optimizer = tt.SGD([param, param], lr=0.25)
    take_step(optimizer, *torch.ones(2, 3))
    assert param.tolist() == [0.5] * 3


def test_adagrad_shares_its_accumulators():
    param = torch.ones(3)
    optimizer = tt.Adagrad([param])
    optimizer.share_memory()
    take_step(optimizer, torch.full((3,), 2.0))
    assert optimizer.state[param]["sum"].is_shared()
    assert optimizer.state[param]["sum"].tolist() == [4] * 3
