"""What the tests of softmax, the norms, cross_entropy and dropout share."""

import os

import pytest
import torch

DEVICES = ["cpu", "cuda"] if "TILEWISE_TEST_GPU" in os.environ else ["cpu"]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]

each_device = pytest.mark.parametrize("device", DEVICES)
each_dtype = pytest.mark.parametrize("dtype", DTYPES, ids=str)

# Above 2^18 elements, a row no longer shares a pass with its reductions.
ROW_SHAPES = [(5, 1), (1, 7), (67, 50), (3, 4, 768), (2, 250_000), (2, 2**18 + 3)]

# The error that an intermediate term may have, relative to its magnitude.
TERM_ERRORS = {torch.float32: 8 * 2**-23, torch.float16: 2**-12, torch.bfloat16: 2**-12}


def compute_with_gradients(function, operands, cotangent=None):
    """The result, and its gradient by each operand."""
    operands = [operand.detach().requires_grad_() for operand in operands]
    result = function(*operands)
    cotangent = torch.ones_like(result) if cotangent is None else cotangent.to(result)
    return [result.detach(), *torch.autograd.grad(result, operands, cotangent)]


def assert_within_bound(actual, exact, term_magnitude):
    """The error is at most 1 ULP of the result, plus TERM_ERRORS times `term_magnitude`."""
    assert actual.shape == exact.shape
    info = torch.finfo(actual.dtype)
    ulp = info.eps * exact.abs().clamp(min=info.smallest_normal).log2().floor().exp2()
    bound = ulp + TERM_ERRORS[actual.dtype] * term_magnitude
    assert ((actual.cpu().double() - exact).abs() / bound).max() <= 1


def list_strided_copies(tensor):
    """The same values with reversed strides, with gaps, and with padded rows."""
    dims = list(reversed(range(tensor.ndim)))
    return [
        tensor.permute(dims).contiguous().permute(dims),
        torch.stack([tensor, tensor], -1)[..., 1],
        torch.cat([tensor, tensor], -1)[..., tensor.shape[-1] :],
    ]


def assert_derivatives_match_differences(function, operands):
    """The first two orders, in both modes."""
    operands = [operand.double().requires_grad_() for operand in operands]
    assert torch.autograd.gradcheck(function, operands, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(function, operands, check_fwd_over_rev=True)
