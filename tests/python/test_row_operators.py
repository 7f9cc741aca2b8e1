"""softmax, log_softmax and the norms, against their float64 definitions and against PyTorch."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilewise
from row_support import (
    ROW_SHAPES,
    TERM_ERRORS,
    assert_derivatives_match_differences,
    assert_within_bound,
    compute_with_gradients,
    each_device,
    each_dtype,
    list_strided_copies,
)

EPS = 1e-5


def sum_rows(x):
    return x.sum(-1, keepdim=True)


def average_rows(x):
    return x.mean(-1, keepdim=True)


def sum_columns(x):
    return x.flatten(0, -2).sum(0)


def shift_rows(x):
    return x - x.detach().amax(-1, keepdim=True)


def define_softmax(x):
    return shift_rows(x).exp() / sum_rows(shift_rows(x).exp())


def define_log_softmax(x):
    return shift_rows(x) - sum_rows(shift_rows(x).exp()).log()


def define_rms_norm(x, weight):
    return x / (average_rows(x * x) + EPS).sqrt() * weight


def define_layer_norm(x, weight, bias):
    return define_rms_norm(x - average_rows(x), weight) + bias


def measure_probabilities(x):
    """The exponential multiplies the rounding error of its argument."""
    return define_softmax(x) * (1 - shift_rows(x) / 8)


def measure_softmax_terms(dtype, cotangent, x):
    y = measure_probabilities(x)
    # The gradient reads the result, which is rounded to `dtype`.
    info = torch.finfo(dtype)
    rounded = y + info.eps * (y + info.smallest_normal) / TERM_ERRORS[dtype]
    gradient = rounded * cotangent.abs() + (rounded + y) * sum_rows(rounded * cotangent.abs())
    return y, gradient


def measure_log_softmax_terms(dtype, cotangent, x):
    gradient = cotangent.abs() + measure_probabilities(x) * sum_rows(cotangent.abs())
    return 1 - define_log_softmax(x) / 8, gradient


def measure_rms_norm_terms(dtype, cotangent, x, weight):
    scale = (average_rows(x * x) + EPS).rsqrt()
    y, scaled = (x * scale).abs(), (cotangent * weight).abs()
    gradient = scale * (scaled + y * average_rows(scaled * y))
    return y * weight.abs(), gradient, sum_columns(cotangent.abs() * y)


def measure_layer_norm_terms(dtype, cotangent, x, weight, bias):
    """No term has the magnitude of the mean, however large that is."""
    centered = x - average_rows(x)
    magnitude = centered.abs() + average_rows(centered.abs())
    scale = (average_rows(centered * centered) + EPS).rsqrt()
    y, scaled = magnitude * scale, (cotangent * weight).abs()
    gradient = scale * (scaled + average_rows(scaled) + y * average_rows(scaled * y))
    column_sums = sum_columns(cotangent.abs() * y), sum_columns(cotangent.abs())
    return y * weight.abs() + bias.abs(), gradient, *column_sums


@dataclass
class RowOperator:
    name: str
    define: Callable  # Over the last axis, in float64.
    measure_terms: Callable  # Their summed magnitudes, for the result and for each gradient.
    parameter_count: int = 0

    def call(self, library, x, *parameters):
        function = getattr(library, self.name)
        return function(x, x.shape[-1:], *parameters, eps=EPS) if parameters else function(x, -1)

    def evaluate(self, library, operands, cotangent):
        return compute_with_gradients(lambda *each: self.call(library, *each), operands, cotangent)

    def sample_operands(self, shape, dtype=torch.float32, device="cpu"):
        parameters = [torch.randn(shape[-1]) for _ in range(self.parameter_count)]
        return [each.to(device, dtype) for each in (3 * torch.randn(shape), *parameters)]


SOFTMAXES = [
    RowOperator("softmax", define_softmax, measure_softmax_terms),
    RowOperator("log_softmax", define_log_softmax, measure_log_softmax_terms),
]
LAYER_NORM = RowOperator("layer_norm", define_layer_norm, measure_layer_norm_terms, 2)
NORMS = [LAYER_NORM, RowOperator("rms_norm", define_rms_norm, measure_rms_norm_terms, 1)]

each_operator = pytest.mark.parametrize("op", SOFTMAXES + NORMS, ids=lambda op: op.name)
each_softmax = pytest.mark.parametrize("op", SOFTMAXES, ids=lambda op: op.name)
each_norm = pytest.mark.parametrize("op", NORMS, ids=lambda op: op.name)


def assert_matches_definition(op, operands):
    dtype = operands[0].dtype
    cotangent = torch.randn(operands[0].shape).to(dtype).double()
    actual = op.evaluate(tilewise, operands, cotangent)
    assert [each.dtype for each in actual] == [dtype, *(each.dtype for each in operands)]
    operands = [operand.cpu().double() for operand in operands]
    exact = compute_with_gradients(op.define, operands, cotangent)
    for each in zip(actual, exact, op.measure_terms(dtype, cotangent, *operands), strict=True):
        assert_within_bound(*each)


def assert_matches_pytorch(call, operands):
    """`call` takes the library, and then the operands."""
    cotangent = torch.randn(operands[0].shape)
    actual = compute_with_gradients(lambda *each: call(tilewise, *each), operands, cotangent)
    expected = compute_with_gradients(lambda *each: call(F, *each), operands, cotangent)
    torch.testing.assert_close(actual, expected, equal_nan=True)


@each_device
@each_dtype
@each_operator
@pytest.mark.parametrize("shape", ROW_SHAPES, ids=str)
def test_values_and_gradients_are_within_their_bounds(op, shape, dtype, device):
    assert_matches_definition(op, op.sample_operands(shape, dtype, device))


@each_device
@each_dtype
@each_operator
def test_strided_operands(op, dtype, device):
    operands = op.sample_operands((3, 20, 45), dtype, device)
    for copies in zip(*map(list_strided_copies, operands), strict=True):
        assert_matches_definition(op, copies)
    x, *parameters = operands
    for broadcast in (x[:, :1], x[..., :1]):
        assert_matches_definition(op, [broadcast.expand_as(x), *parameters])


@each_device
@each_operator
@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (0, 0), (2, 0, 3)], ids=str)
def test_empty_tensors(op, shape, device):
    operands = op.sample_operands(shape, device=device)
    result, *gradients = op.evaluate(tilewise, operands, None)
    assert result.shape == shape
    torch.testing.assert_close(gradients, [torch.zeros_like(operand) for operand in operands])


@each_operator
@pytest.mark.parametrize("shape", [(2, 4), (3,), (2, 1)], ids=str)
def test_derivatives_match_finite_differences(op, shape):
    assert_derivatives_match_differences(
        lambda *operands: op.call(tilewise, *operands), op.sample_operands(shape)
    )


@each_operator
def test_numpy_arrays_give_the_bits_of_tensors(op):
    operands = op.sample_operands((5, 33))
    result = op.call(tilewise, *(operand.numpy() for operand in operands))
    assert isinstance(result, np.ndarray)
    np.testing.assert_array_equal(result, op.call(tilewise, *operands))


@each_operator
def test_an_integer_input_is_rejected(op):
    with pytest.raises(TypeError, match=f"{op.name}: input is int64 but must be floating-point"):
        op.call(tilewise, *op.sample_operands((2, 3), torch.int64))


@each_device
@each_softmax
@pytest.mark.parametrize("shape", [(), (6,), (4, 1, 5), (2, 3, 4, 5), (2, 0, 3)], ids=str)
def test_softmax_matches_pytorch_over_each_axis(op, shape, device):
    x = torch.randn(shape, device=device)
    for dim in range(-max(x.ndim, 1), max(x.ndim, 1)):
        assert_matches_pytorch(lambda library, x, dim=dim: getattr(library, op.name)(x, dim), [x])


@each_softmax
def test_softmax_defaults_to_the_last_axis(op):
    x = torch.randn(3, 4, 5)
    assert torch.equal(getattr(tilewise, op.name)(x), op.call(tilewise, x))


@each_device
@each_softmax
def test_softmax_of_special_values_matches_pytorch(op, device):
    inf, nan = math.inf, math.nan
    rows = [[1, -inf, 2], [-inf, -inf, 0], [-inf] * 3, [inf, 0, 1], [nan, 0, 1], [1e38, 0, 1e38]]
    assert_matches_pytorch(op.call, [torch.tensor(rows, device=device)])


@each_softmax
@pytest.mark.parametrize("dim", [2, -3, 2**32])
def test_softmax_rejects_a_missing_axis(op, dim):
    with pytest.raises(ValueError, match=rf"input has shape \[2, 3\] but must .* dim={dim}$"):
        getattr(tilewise, op.name)(torch.zeros(2, 3), dim)


@each_device
@pytest.mark.parametrize("normalized_shape", [(5,), (1, 5), (4, 1, 5), (3, 4, 1, 5)], ids=str)
@pytest.mark.parametrize(
    ("name", "parameters", "options"),
    [
        ("layer_norm", [], {}),
        ("layer_norm", ["weight"], {"eps": 0.0}),
        ("layer_norm", ["bias"], {"eps": 0.5}),
        ("layer_norm", ["weight", "bias"], {}),
        ("rms_norm", [], {"eps": 0.5}),
        ("rms_norm", ["weight"], {}),
    ],
)
def test_norms_match_pytorch(name, parameters, options, normalized_shape, device):
    def call(library, x, *values):
        keywords = dict(zip(parameters, values, strict=True)) | options
        return getattr(library, name)(x, normalized_shape, **keywords)

    shapes = [(3, 4, 1, 5), *[normalized_shape] * len(parameters)]
    assert_matches_pytorch(call, [torch.randn(shape, device=device).double() for shape in shapes])


@each_device
@each_norm
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_a_norm_keeps_the_input_dtype_beside_float32_parameters(op, dtype, device):
    x, *parameters = op.sample_operands((40, 96), device=device)
    assert_matches_definition(op, [x.to(dtype), *parameters])


@each_device
@each_dtype
@pytest.mark.parametrize("row_length", [50, 768, 250_000])
def test_layer_norm_whose_mean_is_1000_times_its_deviation(row_length, dtype, device):
    x, *parameters = LAYER_NORM.sample_operands((4, row_length), device=device)
    assert_matches_definition(LAYER_NORM, [each.to(dtype) for each in (x + 3000, *parameters)])


@each_device
@each_dtype
def test_layer_norm_of_a_constant_row_is_zero(dtype, device):
    x = torch.tensor([[0.0], [0.1], [-1000.1], [54321.0]]).repeat(1, 777).to(device, dtype)
    assert tilewise.layer_norm(x, 777).abs().max() < 1e-6


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_rms_norm_has_the_default_eps_of_pytorch(dtype):
    x = torch.tensor([[1e-4], [1e-8]]).repeat(1, 4).to(dtype)
    torch.testing.assert_close(tilewise.rms_norm(x, 4), F.rms_norm(x, (4,)))


@each_device
@each_dtype
def test_weight_offset_is_added_before_any_rounding(dtype, device):
    op = RowOperator(
        "rms_norm",
        lambda x, weight: define_rms_norm(x, weight + 1),
        lambda *arguments: measure_rms_norm_terms(*arguments[:-1], arguments[-1] + 1),
        1,
    )
    op.call = lambda _, x, weight: tilewise.rms_norm(x, 96, weight, EPS, weight_offset=1)
    x, weight = op.sample_operands((9, 96), dtype, device)
    assert_matches_definition(op, [x, weight / 100])
    assert torch.equal(tilewise.rms_norm(x, 96, weight_offset=1), tilewise.rms_norm(x, 96))


@each_norm
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"normalized_shape": 2}, r"input has shape \[2, 3\] but .* normalized_shape \[2\]"),
        ({"normalized_shape": 1}, r"input has shape \[2, 3\] but .* normalized_shape \[1\]"),
        ({"normalized_shape": (1, 2, 3)}, r"input has .* normalized_shape \[1, 2, 3\]"),
        ({"normalized_shape": ()}, "normalized_shape is"),
        ({"normalized_shape": -1}, "normalized_shape is"),
        ({"weight": torch.ones(1)}, r"weight has shape \[1\] but must have shape \[3\]"),
        ({"weight": torch.ones(2, 3)}, r"weight has shape \[2, 3\] but must have shape \[3\]"),
        ({"eps": -1.0}, "eps is -1"),
    ],
)
def test_norm_errors_name_the_argument(op, arguments, message):
    with pytest.raises(ValueError, match=f"{op.name}: {message}"):
        getattr(tilewise, op.name)(torch.zeros(2, 3), **{"normalized_shape": 3} | arguments)


def test_layer_norm_rejects_a_bias_of_another_shape():
    with pytest.raises(ValueError, match=r"bias has shape \[\] but must have shape \[3\]"):
        tilewise.layer_norm(torch.zeros(2, 3), 3, bias=torch.tensor(1.0))
