"""Each NumPy and PyTorch function that a formula may call, against the function itself."""

import operator
from functools import partial
from math import inf, nan

import numpy as np
import pytest
import scipy.special
import torch

import tilewise as tw
from tilewise._fuse import table

NAMESPACE = {"np": np, "torch": torch, "F": torch.nn.functional, "scipy": scipy, "inf": inf}

# x and y hold every pair of these, which include each function's ties and singularities.
FINITE_VALUES = [-30, -3.5, -2, -1, -0.5, 0, 0.125, 0.5, 1, 1.5, 2, 2.5, 10, 30]
SPECIAL_VALUES = [-inf, -1, -0.0, 0, 1, 2, inf, nan]

UNARY = """sqrt exp expm1 log log1p tanh sin cos atan floor ceil sign isnan isfinite round abs
    absolute arctan exp2 isinf log10 log2 logical_not negative positive reciprocal signbit
    square"""
BINARY = """copysign minimum maximum pow multiply divide not_equal less less_equal greater
    greater_equal add logical_and logical_or subtract true_divide"""


def make_cases(names, *templates):
    return {name: [template.format(name) for template in templates] for name in names.split()}


def merge_cases(*tables):
    names = (name for cases in tables for name in cases)
    return {name: [case for cases in tables for case in cases.get(name, ())] for name in names}


NUMPY_CASES = merge_cases(
    make_cases(f"{UNARY} fabs rint copy ones_like zeros_like", "np.{}(x)"),
    make_cases(f"{BINARY} equal power", "np.{}(x, y)", "np.{}(x, 2)", "np.{}(1.5, y)"),
    make_cases("erf erfc expit", "scipy.special.{}(x)"),
    make_cases("bitwise_and bitwise_or", "np.{}(x > 0, y > 0)"),
    make_cases("amax amin max min sum mean var std", "np.{}(z)", "np.{}(z, 0)"),
    make_cases("amax amin max min sum mean var std", "np.{}(z, axis=(0, -1), keepdims=True)"),
    make_cases("max min sum mean var std", "z.{}()", "z.{}(-1)", "z.{}(axis=1, keepdims=True)"),
    make_cases("sum mean var std", "np.{}(z, 1, dtype=np.float64)"),
    make_cases("var std", "np.{}(z, -1, ddof=1)", "z.{}(ddof=2)"),
    make_cases("ones_like zeros_like", "np.{}(x, dtype=np.float16)", "np.{}(x, bool)"),
    make_cases("ones_like zeros_like", "~np.{}(x > 0)"),
    make_cases("round copy", "x.{}()"),
    {
        "add": ["np.add(x, y, out=x * 1)"],
        "astype": ["x.astype(np.float16)", "np.astype(x, float)", "x.astype('bool', copy=False)"],
        "clip": [
            *("np.clip(x, -1, 2)", "np.clip(x, y, 2)", "np.clip(x, None, y)", "np.clip(x, 2, 1)"),
            *("np.clip(x, a_min=0, a_max=None)", "np.clip(x, max=1)", "x.clip(0)", "x.clip(max=y)"),
        ],
        "expand_dims": ["np.expand_dims(z, 1)", "np.expand_dims(z, axis=-1)"],
        "full_like": ["np.full_like(x, 2.5)", "np.full_like(x, fill_value=-inf, dtype='float16')"],
        "invert": ["np.invert(x > y)"],
        "power": [f"x ** {exponent}" for exponent in (-2, -1, 0, 1, 2, 3, 4, 0.5, 1.7)],
        "squeeze": ["np.squeeze(z[None, :, None])", "z[None, :, None].squeeze(axis=2)"],
        "sum": ["z.sum() / z.size", "z.sum(0) / len(z)"],
        "where": ["np.where(x > y, x, y)", "np.where(x, 1, y)"],
    },
)

PYTORCH_UNARY = f"{UNARY} erf erfc neg relu rsqrt sigmoid clone detach"
PYTORCH_BINARY = f"{BINARY} div eq ge gt le lt mul ne sub"
PYTORCH_CASES = merge_cases(
    make_cases(PYTORCH_UNARY, "torch.{}(x)", "x.{}()"),
    make_cases(PYTORCH_BINARY, "torch.{}(x, y)", "x.{}(y)"),
    make_cases("add sub mul div pow copysign eq ne lt le gt ge", "x.{}(2)", "x.{}(-0.5)"),
    make_cases("add sub mul div pow", "x.clone().{}_(y)"),
    make_cases("neg sqrt tanh abs floor relu", "x.clone().{}_()"),
    make_cases("add sub subtract", "torch.{}(x, y, alpha=0.3)", "x.{}(2, alpha=3)"),
    make_cases("addcdiv addcmul", "torch.{}(x, y, x + 7)", "x.{}(y, x + 7, value=-0.3)"),
    make_cases("bfloat16 bool double float half contiguous", "x.{}()"),
    make_cases("bitwise_and bitwise_or", "torch.{}(x > 0, y > 0)"),
    make_cases("erf erfc expit exp2 expm1 log1p round", "torch.special.{}(x)"),
    make_cases("ones_like zeros_like", "torch.{}(x)", "torch.{}(x, dtype=torch.float16)"),
    make_cases("ones_like zeros_like", "~torch.{}(x > 0)"),
    make_cases("clamp clip", "torch.{}(x, -1, 2)", "x.{}(min=0)", "x.{}(max=y)", "x.{}(2, 1)"),
    make_cases("clamp clip", "x.{}(y, y * y)", "x.{}(min=y)", "x.{}(max=1)", "x.{}(1, 1)"),
    make_cases("clamp_min clamp_max", "torch.{}(x, 1)", "x.{}(y)"),
    make_cases("relu silu gelu leaky_relu softplus softshrink sigmoid tanh", "F.{}(x)"),
    make_cases("relu silu leaky_relu", "(t := x * 2, F.{}(t, inplace=True))[0]"),
    make_cases("softmax log_softmax", "F.{}(z, dim=-1)", "torch.{}(z, 0)", "z.{}(1)"),
    make_cases("softmax log_softmax", "F.{}(z, -1, dtype=torch.float64)", "torch.special.{}(z, 2)"),
    make_cases("amax amin sum mean max min var std", "torch.{}(z)", "z.{}()"),
    make_cases("amax amin sum mean logsumexp var std", "torch.{}(z, 0)", "z.{}(dim=[0, -1])"),
    make_cases("amax amin sum mean logsumexp var std", "z.{}(-1, keepdim=True)"),
    make_cases("amax amin sum mean logsumexp", "z.{}(1, True)", "z.{}(axis=1, keepdims=True)"),
    make_cases("sum mean", "z.{}(-1, dtype=torch.float64)"),
    make_cases("var std", "z.{}(False)", "z.{}(1, False)", "z.{}(1, True, True)"),
    make_cases("var std", "z.{}(-1, unbiased=False)", "torch.{}(z, dim=2, correction=2)"),
    make_cases("max min", "torch.{}(x, y)", "x.{}(y)", "z.{}(-1).values", "z.{}(2, True)[0]"),
    make_cases("max min", "torch.{}(z, dim=-1, keepdim=True).values", "z.{}(np.int64(2))[0]"),
    {
        "bitwise_not": ["torch.bitwise_not(x > y)"],
        "clamp_max": ["x.clamp_max(max=1)"],
        "clamp_min": ["x.clamp_min(min=1)"],
        "detach": ["x * x.detach()"],
        "expand_as": ["z.sum(1, keepdim=True).expand_as(z)", "~(z.sum(0) > 0).expand_as(z)"],
        "full_like": ["torch.full_like(x, 2.5)", "torch.full_like(x, -inf, dtype=torch.half)"],
        "gelu": ["F.gelu(x, approximate='tanh')"],
        "leaky_relu": ["F.leaky_relu(x, 0.2)", "F.leaky_relu(x, negative_slope=3)"],
        "lerp": ["torch.lerp(x, y, 0.25)", "x.lerp(y, 0.75)", "x.lerp(y, weight=x / 4)"],
        "log_sigmoid": ["F.logsigmoid(x)"],
        "masked_fill": ["x.masked_fill(y > 0, -inf)", "x.clone().masked_fill_(y > x, value=2)"],
        "pow": [
            *(f"x ** {exponent}" for exponent in (-2, -1, -0.5, 0, 1, 2, 3, 4, 0.5, 1.7)),
            *("torch.pow(2, x)", "0.5 ** x", "x.pow(exponent=3)"),
        ],
        "softplus": ["F.softplus(x, 2, 3)", "F.softplus(x, beta=0.5, threshold=1)"],
        "softshrink": ["F.softshrink(x, 2)", "F.softshrink(x, lambd=1)"],
        "squeeze": [
            *("z[None, :, None].squeeze()", "torch.squeeze(z[None], 0)", "z.squeeze(1)"),
            "z[None, :, None].squeeze(dim=-3)",
        ],
        "sum": ["z.sum() / z.numel()", "z.sum(1) / z.size(1) / z.size()[0] / z.dim()"],
        "to": ["x.to(torch.float16)", "x.to(dtype=torch.float64)", "x.to(y.bfloat16())"],
        "type_as": ["x.type_as(y.half())"],
        "unsqueeze": ["z.unsqueeze(1)", "torch.unsqueeze(z, dim=-1)"],
        "where": ["torch.where(x > y, x, y)", "torch.where(x > 0, 1, y)", "x.where(y > 0, y)"],
    },
)


def make_function(expression):
    return eval(f"lambda x, y, z: {expression}", NAMESPACE)


def make_inputs(values, dtype):
    """z is for reductions. It has ties, and a constant row."""
    x, y = np.meshgrid(values, values)
    z = np.random.default_rng(0).choice(values, (4, 6, 3))
    z[1, 2] = 1
    return [array.astype(dtype) for array in (x, y, z)]


def check_close(actual, expected, dtype, description):
    tolerance = 1e-12 if dtype == "float64" else 4e-6
    np.testing.assert_allclose(
        actual, expected, tolerance, tolerance, True, description, strict=True
    )


def test_every_entry_has_a_case():
    assert NUMPY_CASES.keys() == table.NUMPY.keys()
    assert PYTORCH_CASES.keys() == table.PYTORCH.keys()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", NUMPY_CASES)
def test_values_match_numpy(name):
    for expression in NUMPY_CASES[name]:
        function = make_function(expression)
        for dtype in ("float32", "float64"):
            for values in (FINITE_VALUES, SPECIAL_VALUES):
                inputs = make_inputs(values, dtype)
                check_close(tw.fuse(function)(*inputs), function(*inputs), dtype, expression)


@pytest.mark.parametrize("name", PYTORCH_CASES)
def test_values_match_pytorch(name):
    for expression in PYTORCH_CASES[name]:
        function = make_function(expression)
        for dtype in ("float32", "float64"):
            for values in (FINITE_VALUES, SPECIAL_VALUES):
                inputs = list(map(torch.from_numpy, make_inputs(values, dtype)))
                actual, expected = tw.fuse(function)(*inputs), function(*inputs)
                assert actual.dtype == expected.dtype, expression
                check_close(actual.double().numpy(), expected.double().numpy(), dtype, expression)


def compute_gradients(function):
    inputs = [torch.from_numpy(a).requires_grad_() for a in make_inputs(FINITE_VALUES, "float64")]
    result = function(*inputs)
    if not result.requires_grad:
        return [np.zeros(x.shape) for x in inputs]
    cotangent = torch.arange(result.numel()).view(result.shape) % 5 + 1
    gradients = torch.autograd.grad(result, inputs, cotangent.to(result), materialize_grads=True)
    return [gradient.numpy() for gradient in gradients]


@pytest.mark.parametrize("name", PYTORCH_CASES)
def test_gradients_match_pytorch_at_ties_and_singularities(name):
    for expression in PYTORCH_CASES[name]:
        function = make_function(expression)
        gradients = map(compute_gradients, (tw.fuse(function), function))
        for actual, expected in zip(*gradients, strict=True):
            check_close(actual, expected, "float64", expression)


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(
    "name",
    ["add", "sub", "mul", "truediv", "pow", "lt", "le", "gt", "ge", "eq", "ne", "and_", "or_"],
)
def test_a_captured_array_may_be_on_the_left_of_an_operator(name, library):
    left, right = np.float32([[1, 2, 3], [3, 2, 0.5]])
    arrays = (left > 1, right > 1) if name.endswith("_") else (left, right)
    captured, x = map(library, arrays)
    function = partial(getattr(operator, name), captured)
    np.testing.assert_allclose(tw.fuse(function)(x), function(x), rtol=3e-7, strict=True)


@pytest.mark.parametrize(
    "expression",
    [
        *("c.add(x, alpha=2)", "torch.sub(c, x, alpha=2)", "c.lerp(x, 0.75)", "c.lerp(c + 1, x)"),
        *("c.where(x > 1, x)", "torch.where(c > 1, c, x)", "c.masked_fill(x > 1, 5)", "c.max(x)"),
        *("c.addcmul(x, c, value=2)", "c.addcdiv(c, x)", "c.clamp(max=x)", "c.logical_and(x)"),
        *("c.type_as(x.half())", "c.to(x.half())", "c.expand_as(x[None])", "torch.pow(c, x)"),
    ],
)
def test_a_captured_tensor_may_be_the_first_argument(expression):
    captured, x = torch.tensor([[1, 2, 3], [3, 2, 0.5]])
    function = partial(eval(f"lambda c, x: {expression}", NAMESPACE), captured)
    torch.testing.assert_close(tw.fuse(function)(x), function(x))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_logarithms_are_exact_at_powers_of_the_base(dtype):
    info = np.finfo(dtype)
    exponents = np.arange(info.minexp - info.nmant, info.maxexp, dtype=dtype)
    log2 = tw.fuse(lambda x: np.log2(x))
    np.testing.assert_array_equal(log2(2**exponents), exponents)
    assert (log2(np.nextafter(2**exponents, inf)) >= exponents).all()
    assert (log2(np.nextafter(2**exponents, 0)) <= exponents).all()
    powers = (10 ** np.arange(11)).astype(dtype)
    np.testing.assert_array_equal(tw.fuse(lambda x: np.log10(x))(powers), np.arange(11))


@pytest.mark.parametrize(
    "expression",
    [
        *("torch.div(x, y, rounding_mode='floor')", "torch.round(x, decimals=1)", "x.equal(y)"),
        *("torch.equal(x, y)", "z.max(0)", "z.max((0, 1))", "z.max(-1).indices", "x.round(1)"),
        *("F.softmax(z)", "x.to('cpu')", "x.to(torch.int32)", "torch.where(x > 0)", "x // y"),
        *("x[None].clone().squeeze_(0)", "torch.exp(x, out=y)", "torch.linalg.norm(x)", "x % y"),
        *("x.clone().unsqueeze_(0)", "x @ y", "x.T", "x[0]", "x[:, ::2]", "x[y > 0]", "x & y"),
        *("F.gelu(x, approximate='sigmoid')", "torch.special.erfcx(x)", "z.cumsum(0)"),
        *("x.detach().mul_(2)", "x.contiguous().add_(1)", "x[None].add_(1)"),
    ],
)
def test_other_uses_of_pytorch_are_rejected(expression):
    inputs = map(torch.from_numpy, make_inputs(FINITE_VALUES, "float32"))
    with pytest.raises((TypeError, ValueError, AttributeError), match=r"^<lambda>: "):
        tw.fuse(make_function(expression))(*inputs)


@pytest.mark.parametrize(
    "expression",
    [
        *("np.round(x, 1)", "np.add(x, y, where=x > 0)", "np.exp(x, dtype=np.float64)"),
        *("np.sum(z, initial=1)", "np.sum(z, 0, np.float64)", "np.mean(z, where=z > 0)"),
        *("np.add.reduce(z)", "np.multiply.outer(x, y)", "np.sum(z, axis=())", "np.where(x)"),
        *("np.asarray(x)", "np.fmax(x, y)", "np.linalg.norm(x)", "np.emath.sqrt(x)"),
        *("np.ones_like(x, shape=3)", "np.exp(x, out=y)", "x.astype(int)", "np.sum(z, 3)"),
    ],
)
def test_other_uses_of_numpy_are_rejected(expression):
    with pytest.raises((TypeError, ValueError), match=r"^<lambda>: "):
        tw.fuse(make_function(expression))(*make_inputs(FINITE_VALUES, "float32"))
