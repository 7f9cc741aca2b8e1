"""`max_grad_norm` and `clip_grad_norm_`."""

import copy
import math

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import tilewise.torch as tt
from optimizer_support import OPTIONS, build_optimizer, make_parameters
from support import make_sparse_gradient, take_step

SHAPES = [(6, 5), (7,), (4, 3)]


def make_gradients(params):
    """A sparse one with repeated rows, a dense one, and None."""
    return make_sparse_gradient(params[0], [4, 1, 4, 4]), torch.randn_like(params[1]), None


@pytest.mark.parametrize("name", [*OPTIONS, "Ftrl"])
@pytest.mark.parametrize("max_norm", [0.5, 100])
def test_max_grad_norm_clips_over_all_groups_and_keeps_the_gradients(name, max_norm):
    def build(params, **options):
        groups = [{"params": param} for param in params]
        if name == "Ftrl":
            return tt.Ftrl(groups, lr=0.1, **options)
        return build_optimizer(name, groups, **options)

    params, expected = make_parameters(shapes=SHAPES), make_parameters(shapes=SHAPES)
    optimizer, reference = build(params, max_grad_norm=max_norm), build(expected)
    for _ in range(3):
        sparse, dense, _ = grads = make_gradients(params)
        originals = sparse._values().clone(), dense.clone()
        norm = math.hypot(sparse.to_dense().norm(), dense.norm())
        scale = min(1, max_norm / (norm + 1e-6))
        take_step(optimizer, *grads)
        take_step(reference, sparse * scale, dense * scale, None)
        assert_close((params[0].grad._values(), params[1].grad), originals, rtol=0, atol=0)
    assert_close(params, expected)
    assert_close(optimizer.state_dict()["state"], reference.state_dict()["state"])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_max_grad_norm_where_the_squares_overflow_the_dtype(dtype):
    param = torch.zeros(4, dtype=dtype)
    optimizer = tt.SGD([param], lr=1, max_grad_norm=1, stochastic_rounding=False)
    take_step(optimizer, None)
    take_step(optimizer, torch.full_like(param, 2.0**15 if dtype is torch.float16 else 2.0**100))
    assert param.tolist() == [-0.5] * 4


def test_groups_must_agree_on_max_grad_norm():
    first, second = torch.ones(1), torch.ones(1)
    optimizer = tt.SGD([{"params": first, "max_grad_norm": 1}, {"params": second}])
    with pytest.raises(ValueError, match=r"must be the same in each; got \[1.0, None\]"):
        take_step(optimizer, *torch.ones(2, 1))
    assert first == second == 1


@pytest.mark.parametrize("norm_type", [2, 1, 3.5, 0, -1, "inf", -math.inf])
@pytest.mark.parametrize("max_norm", [1e-3, 100])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_clip_grad_norm_matches_pytorch(norm_type, max_norm, is_sparse):
    params, expected = make_parameters(shapes=SHAPES), make_parameters(shapes=SHAPES)
    for param, other, grad in zip(params, expected, make_gradients(params), strict=True):
        if grad is not None:
            param.grad = grad if is_sparse else grad.to_dense()
            other.grad = grad.to_dense().clone()
    empty = nn.Parameter(torch.ones(0))
    empty.grad = torch.ones(0)
    norm = tt.clip_grad_norm_(iter([*params, empty]), max_norm, norm_type)
    assert_close(norm, nn.utils.clip_grad_norm_(expected, max_norm, norm_type))
    assert params[0].grad.is_sparse == is_sparse
    actual_grads = [param.grad.to_dense() for param in params[:2]]
    assert_close(actual_grads, [param.grad for param in expected[:2]], rtol=1e-5, atol=0)


@pytest.mark.parametrize(
    "dtypes",
    [
        [torch.bfloat16],
        [torch.float16],
        [torch.bfloat16, torch.float16],
        [torch.float32, torch.float64],
        [torch.complex64],
    ],
)
def test_clip_grad_norm_of_each_dtype(dtypes):
    params = [torch.ones(9, dtype=dtype) for dtype in dtypes]
    for param in params:
        param.grad = torch.randn_like(param)
    expected = copy.deepcopy(params)
    tolerances = {"rtol": 2 * max(torch.finfo(dtype).eps for dtype in dtypes), "atol": 0}
    norms = tt.clip_grad_norm_(params, 0.5), nn.utils.clip_grad_norm_(expected, 0.5)
    assert_close(*norms, **tolerances)
    assert_close([p.grad for p in params], [p.grad for p in expected], **tolerances)


def test_clip_grad_norm_without_gradients_and_with_non_finite_ones():
    param = torch.ones(2)
    assert_close(tt.clip_grad_norm_(param, 1), torch.tensor(0.0))
    with pytest.warns(UserWarning, match="empty generator") as record:
        tt.clip_grad_norm_((param for param in ()), 1)
    assert record[0].filename == __file__
    param.grad = torch.tensor([1, torch.nan])
    with pytest.raises(RuntimeError, match="non-finite"):
        tt.clip_grad_norm_(param, 1, error_if_nonfinite=True)
    assert param.grad[0] == 1
    assert tt.clip_grad_norm_(param, 1).isnan()
    assert param.grad.isnan().all()
