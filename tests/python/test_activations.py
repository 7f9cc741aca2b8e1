"""The activations, against their float64 definitions and against PyTorch."""

import functools
import math
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilewise
import tilewise.torch as tt
from activation_definitions import CASES, MAIN_CASES
from support import DTYPES, compute_ulp_error

DEVICES = ["cpu", "cuda"] if "TILEWISE_TEST_GPU" in os.environ else ["cpu"]
TENSOR_OPTIONS = ("weight", "up")
INTEGER_FUNCTIONS = ["sigmoid", "tanh", "asinh", "atan", "sinh", "cosh"]
PYTORCH_GATES = {
    "swiglu": lambda gate, up: F.silu(gate) * up,
    "geglu": lambda gate, up, **options: F.gelu(gate, **options) * up,
}

each_case = pytest.mark.parametrize("case", CASES, ids=str)
each_main_case = pytest.mark.parametrize("case", MAIN_CASES, ids=str)
each_device = pytest.mark.parametrize("device", DEVICES)


def get_pytorch_function(name):
    return PYTORCH_GATES.get(name) or getattr(F, name, None) or getattr(torch, name)


def bind_options(case, function=None, **keywords):
    """The case as a function of one tensor. By default it calls tilewise.torch."""
    function = function or getattr(tt, case.name)

    def call(x):
        tensors = {
            key: x.new_tensor(case.options[key]) for key in case.options.keys() & TENSOR_OPTIONS
        }
        return function(x, **(case.options | tensors | keywords))

    return call


def compute_with_gradients(function, *operands, cotangent=None):
    operands = [operand.detach().requires_grad_() for operand in operands]
    result = function(*operands)
    cotangent = torch.ones_like(result) if cotangent is None else cotangent
    return [result.detach(), *torch.autograd.grad(result, operands, cotangent)]


@functools.cache
def list_finite_values(dtype):
    """Every value of a 16-bit dtype. For float32, every bfloat16 value with random low bits, and
    then more of the range in which the functions are neither constant nor linear."""
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int32)
    if dtype == "float32":
        rng = torch.Generator().manual_seed(0)
        low_bits = torch.randint(2**16, bits.shape, generator=rng, dtype=torch.int32)
        ranges = [torch.linspace(-limit, limit, 10_001) for limit in (3, 15, 115)]
        values = torch.cat([(bits << 16 | low_bits).view(torch.float32), *ranges])
    else:
        values = bits.to(torch.int16).view(getattr(torch, dtype))
    return values[values.isfinite()]


def measure_errors(case, x, **keywords):
    """The largest errors of the value and of the gradient, in ULP."""
    dtype = str(x.dtype).removeprefix("torch.")
    value, gradient = compute_with_gradients(bind_options(case, **keywords), x)
    exact_value, *terms = case.define(x.cpu().double(), **case.options)
    slope = sum(terms)
    slope_scale = functools.reduce(torch.maximum, map(torch.abs, [slope, *terms]))
    return (
        compute_ulp_error(value.cpu(), exact_value, dtype),
        compute_ulp_error(gradient.cpu(), slope, dtype, slope_scale.numpy()),
    )


def test_every_activation_has_a_definition():
    directory = os.path.join(os.path.dirname(__file__), "../../include/tilewise/ops/activations")
    names = {name.removesuffix(".h") for name in os.listdir(directory)} & set(tilewise.__all__)
    assert {case.name for case in MAIN_CASES} == names - {"glu"}  # glu is not elementwise.


@each_device
@each_case
def test_values_and_gradients_meet_the_bound(case, device):
    for dtype in DTYPES:
        errors = measure_errors(case, list_finite_values(dtype).to(device))
        assert max(errors) <= (4 if dtype == "float32" else 1), (dtype, errors)


@each_main_case
def test_ascend_meets_its_bound(case):
    function = getattr(tilewise, case.name)
    for dtype, bound in [("float32", 2**9), ("bfloat16", 1)]:  # 2^9 ULP is at least 2^-15.
        x = list_finite_values(dtype)[::29]
        assert max(measure_errors(case, x, function=function, engine="ascend-sim")) <= bound, dtype


@each_device
@each_main_case
def test_float64_has_its_own_accuracy(case, device):
    x = torch.cat([torch.linspace(-limit, limit, 500) for limit in (1e-6, 2, 15, 115)]).double()
    value, gradient = compute_with_gradients(bind_options(case), x.to(device))
    exact_value, *terms = case.define(x, **case.options)
    # GELU's tail magnifies a rounding by up to 700 before it underflows.
    tolerance = 1e-12 if "gelu" in case.name or case.name == "geglu" else 4e-15
    torch.testing.assert_close(value.cpu(), exact_value, rtol=tolerance, atol=1e-300)
    slope_bound = tolerance * sum(map(torch.abs, terms)) + 1e-300
    assert ((gradient.cpu() - sum(terms)).abs() <= slope_bound).all()


@each_device
@each_case
def test_special_values_and_options_match_pytorch(case, device):
    magnitudes = torch.tensor([math.nan, math.inf, 0, 0.5, 1, 2, 3, 6, 20])
    x = torch.cat([magnitudes, -magnitudes, 3 * torch.randn(110)])
    for dtype in (torch.float64, torch.float32, torch.bfloat16):
        values = x.to(dtype)
        cotangent = torch.randn_like(values)
        actual = compute_with_gradients(
            bind_options(case), values.to(device), cotangent=cotangent.to(device)
        )
        reference = bind_options(case, get_pytorch_function(case.name))
        expected = compute_with_gradients(reference, values.double(), cotangent=cotangent.double())
        # PyTorch rounds celu's 1 / alpha to float32, even for float64.
        narrow_dtype = torch.float32 if dtype == torch.float64 else dtype
        torch.testing.assert_close(
            [each.to("cpu", narrow_dtype) for each in actual],
            [each.to(narrow_dtype) for each in expected],
            equal_nan=True,
        )


@pytest.mark.parametrize("name", ["relu", "relu6", "hardtanh", "hardsigmoid", "hardswish"])
def test_a_constant_region_blocks_a_nan_gradient(name):
    x = torch.tensor([-5.0])
    _, gradient = compute_with_gradients(getattr(tt, name), x, cotangent=x * math.nan)
    assert gradient == 0


@each_device
@each_main_case
def test_any_layout_gives_the_same_bits(case, device):
    x = 3 * torch.randn(3, 5, 70, device=device)
    function = bind_options(case)
    for view in (x.permute(2, 0, 1), x[:, 1:, 3::2], x[:1].expand_as(x), x[0, 0, 0], x[:, :0]):
        actual = compute_with_gradients(function, view)
        expected = compute_with_gradients(function, view.contiguous())
        assert actual[0].shape == view.shape
        torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@each_case
def test_derivatives_match_finite_differences(case):
    points = [-70, -4.1, -1.3, -0.8, -0.2, 0.15, 0.9, 1.4, 3.7, 25]
    x = torch.tensor(points, dtype=torch.float64)
    x = x[bind_options(case)(x).abs() < 100].requires_grad_()
    assert torch.autograd.gradcheck(bind_options(case), x, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(bind_options(case), x, fast_mode=True)


def compute_higher_derivatives(function, x, order):
    x = x.detach().requires_grad_()
    results = [function(x)]
    for _ in range(order):
        results += torch.autograd.grad(results[-1].sum(), x, create_graph=True)
    return results


@pytest.mark.parametrize(
    "name",
    ["gelu", "silu", "mish", "softplus", "logsigmoid", "tanhshrink", *INTEGER_FUNCTIONS],
)
def test_smooth_functions_have_higher_derivatives_at_zero_and_at_branches(name):
    x = torch.tensor([-70.0, -2, -1, 0, 1, 2, 70])
    actual = compute_higher_derivatives(getattr(tt, name), x, 3)
    expected = compute_higher_derivatives(get_pytorch_function(name), x.double(), 3)
    torch.testing.assert_close(actual, [each.float() for each in expected])


@each_device
@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        *((name, [(4, 70), up]) for name in PYTORCH_GATES for up in [(4, 70), (3, 1, 70)]),
        *(("prelu", [(3, 4, 5, 2)[:rank], (4,)]) for rank in (2, 3, 4)),
        *(("prelu", [shape, (1,)]) for shape in [(), (5,), (3, 4, 5), (0, 4)]),
        ("prelu", [(3, 4), ()]),
    ],
    ids=str,
)
def test_both_operands_have_the_gradients_of_pytorch(name, shapes, device):
    operands = [torch.randn(shape, device=device) for shape in shapes]
    torch.testing.assert_close(
        compute_with_gradients(getattr(tt, name), *operands),
        compute_with_gradients(get_pytorch_function(name), *operands),
    )
    operands = [operand.double().requires_grad_() for operand in operands]
    assert torch.autograd.gradgradcheck(getattr(tt, name), operands, fast_mode=True)


@pytest.mark.parametrize("name", INTEGER_FUNCTIONS)
def test_integers_are_promoted(name):
    for x in (torch.arange(-3, 4), torch.tensor([True, False])):
        torch.testing.assert_close(getattr(tt, name)(x), getattr(torch, name)(x))


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("hardtanh", (2, 1), "min_val must not be greater than max_val"),
        ("celu", (0,), "alpha must not be 0"),
        ("elu", (math.nan,), "alpha"),
        ("gelu", ("erf",), "approximate"),
        ("prelu", (np.ones(4, np.float32),), r"weight has shape \[4\].*channel of input: \[3\]"),
        ("prelu", (np.ones((1, 3), np.float32),), "weight .* rank 0 or 1"),
        ("swiglu", (np.ones(3, np.float32),), r"up has shape \[3\]"),
        ("geglu", (np.ones(3, np.float32),), r"up has shape \[3\]"),
    ],
)
def test_errors_name_the_argument(name, arguments, message):
    with pytest.raises(ValueError, match=f"^{name}: {message}"):
        getattr(tilewise, name)(np.ones((2, 3, 4), np.float32), *arguments)
