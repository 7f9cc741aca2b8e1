"""The derivative rules, and what a derived gradient guarantees."""

import math
from math import inf, nan

import pytest
import torch
from torch.autograd import forward_ad

import tilewise as tw
from tilewise._fuse.traced import apply


def make_primitive(name, array_count, *scalars):
    return tw.fuse(lambda *arrays: apply(name, *arrays[:array_count], *scalars))


def compute_derivative(function, x, order=1, dtype=torch.float32):
    variable = torch.tensor([x], dtype=dtype, requires_grad=True)
    result = function(variable)
    for _ in range(order):
        (result,) = torch.autograd.grad(result, variable, create_graph=True)
    return result.item()


def compute_tangent(function, x, dtype=torch.float32):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.tensor([x], dtype=dtype), torch.ones(1, dtype=dtype))
        return forward_ad.unpack_dual(function(dual)).tangent.item()


def compute_all_derivatives(function, inputs):
    """The value, the gradient in both modes, and the Hessian, at each row of `inputs`."""

    def call(x):
        return function(*x.unbind(-1))

    def compute_gradient(x):
        return torch.func.grad(lambda x: call(x).sum())(x)

    directions = [row.expand_as(inputs) for row in torch.eye(3, dtype=inputs.dtype) * -3]
    slopes = [torch.func.jvp(call, (inputs,), (d,))[1] for d in directions]
    hessian = [torch.func.jvp(compute_gradient, (inputs,), (d,))[1] for d in directions]
    return [x.double() for x in (call(inputs), compute_gradient(inputs), *slopes, *hessian)]


# The operations that only C++ formulas or derivatives use: scalar arguments, and a definition.
INTERNAL_OPERATIONS = {
    "mul_add": ((), lambda a, b, c: c + a * b),
    "neg_mul_add": ((), lambda a, b, c: c - a * b),
    "fused_mul_add": ((), lambda a, b, c: c + a * b),
    "silu": ((), lambda a: a * a.sigmoid()),
    "gelu": ((), lambda a: a * torch.special.ndtr(a)),
    "gelu_tanh": ((), lambda a: torch.nn.functional.gelu(a, approximate="tanh")),
    "rough_sqrt": ((), lambda a: a.sqrt()),
    "inverse_square": ((), lambda a: 1 / (a * a)),
    "over_cosh": ((), lambda a, b: a / b.cosh()),
    "tanh_derivative": ((), lambda a: a.cosh() ** -2),
    "sigmoid_derivative": ((), lambda a: a.sigmoid() * (-a).sigmoid()),
    "pow": ((-0.75,), lambda a: a**-0.75),
    "scaled_pow": ((3,), lambda a, b: a * b**3),
    "pow_of_sum": ((-0.75,), lambda a, b: (a + b) ** -0.75),
    "pow1pm1": ((-0.75,), lambda a: (1 + a) ** -0.75 - 1),
    "round_to_float16": ((), lambda a: a),
    "round_to_bfloat16": ((), lambda a: a),
}
POINTS = [[0.75, 0.375, 2], [0.375, 1.25, 2], [1.25, -0.75, 2], [-0.625, 1.75, 0.25], [-2, -1, 1]]


@pytest.mark.parametrize("name", INTERNAL_OPERATIONS)
def test_internal_operations_have_the_derivatives_of_their_definitions(name):
    scalars, definition = INTERNAL_OPERATIONS[name]
    array_count = definition.__code__.co_argcount

    def reference(*arrays):
        return definition(*arrays[:array_count])

    points = torch.tensor(POINTS, dtype=torch.float64)
    points = points[reference(*points.unbind(-1)).isfinite()]
    expected = compute_all_derivatives(reference, points)
    for dtype, tolerance in [(torch.float32, 2e-6), (torch.float64, 1e-13)]:
        function = make_primitive(name, array_count, *scalars)
        actual = compute_all_derivatives(function, points.to(dtype))
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y, z: abs(x),
        lambda x, y, z: torch.copysign(x, y),
        lambda x, y, z: torch.minimum(x, y),
        lambda x, y, z: torch.maximum(x, y),
        lambda x, y, z: torch.clamp(x, y, z),
        lambda x, y, z: torch.clamp(x, 0, 1),
        lambda x, y, z: torch.floor(x) + torch.sign(y) + torch.relu(z),
        lambda x, y, z: (x * y).amax(0),
    ],
)
def test_ties_follow_pytorch_in_both_modes(body):
    points = torch.cartesian_prod(*[torch.tensor([-1.0, 0.0, 1.0], dtype=torch.float64)] * 3)
    actual, expected = (compute_all_derivatives(f, points) for f in (tw.fuse(body), body))
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("x", [-20.0, 0.0, 20.0])
def test_saturating_functions_do_not_cancel(x):
    for function, expected in [
        (tw.tanh, math.cosh(x) ** -2),
        (tw.sigmoid, (2 * math.cosh(x / 2)) ** -2),
        (tw.expm1, math.exp(x)),
    ]:
        assert compute_derivative(function, x) == pytest.approx(expected, rel=1e-6, abs=0)


def test_pow_decrements_its_exponent_exactly():
    assert compute_derivative(make_primitive("pow", 1, 0), 0) == 0
    assert compute_derivative(make_primitive("pow", 1, 3), 0, 3) == 6
    assert compute_derivative(make_primitive("pow", 1, 3), 0, 4) == 0
    # In float32, the exponent minus 1 would be -1, and so an integer.
    assert math.isnan(compute_derivative(make_primitive("pow", 1, 2**-25), -2, 2))
    expected = 0.1 * -0.9 * (2.0**60) ** -1.9
    actual = compute_derivative(make_primitive("pow", 1, 0.1), 2.0**60, 2)
    assert actual == pytest.approx(expected, rel=3e-7, abs=0)


@pytest.mark.parametrize("x", [-1.0, 0.0, -inf, nan])
@pytest.mark.parametrize(
    "branch",
    [
        tw.sqrt,
        lambda x: x * tw.log(x),
        lambda x: tw.exp(1 / x) ** 1.7,
        lambda x: tw.where(x < 5, tw.rsqrt(x), tw.log(-x)),
        lambda x: tw.log(tw.sum(tw.sqrt(x) * torch.ones(2, 1), 0)),
    ],
)
def test_the_branch_that_where_did_not_take_contributes_zero(branch, x):
    function = tw.fuse(lambda x: tw.where(x > 0, branch(x), 3 * x))
    assert compute_derivative(function, x) == compute_tangent(function, x) == 3
    assert compute_derivative(function, x, 2) == 0


def test_masked_elements_add_nothing_to_a_broadcast_inputs_gradient():
    @tw.fuse
    def compute_masked_loss(x, weight):
        return tw.sum(tw.where(tw.isfinite(x), tw.log(x * weight), 0))

    x = torch.tensor([[1.0, nan, nan], [2.0, 3.0, inf]])
    weight = torch.tensor([1.0, 2.0, 0.0], requires_grad=True)
    compute_masked_loss(x, weight).backward()
    assert weight.grad.tolist() == [2, 0.5, 0]


def test_absent_tangents_and_cotangents_are_not_zeros():
    zero = torch.zeros(1)
    assert compute_tangent(tw.fuse(lambda x: tw.sqrt(x * 0 + 1) + tw.sqrt(zero) + x), 2) == 1
    function = tw.fuse(lambda x: (tw.sqrt(x), x * 2))
    assert compute_derivative(lambda x: function(x)[1], 0) == 2


def test_what_the_body_computes_under_no_grad_has_no_derivative():
    @tw.fuse
    def multiply_by_constant(x):
        with torch.no_grad():
            factor = x * 2
        return factor * x

    assert compute_derivative(multiply_by_constant, 3) == 6


def test_with_derivatives_replaces_the_derived_gradient():
    @tw.fuse
    def softplus(x):
        value = tw.maximum(x, 0) + tw.log1p(tw.exp(-abs(x)))
        return tw.with_derivatives(value, (x, tw.sigmoid(x)))

    assert compute_derivative(softplus, 0, 0) == pytest.approx(math.log(2))
    assert compute_derivative(softplus, 0) == compute_tangent(softplus, 0) == 0.5
    assert compute_derivative(softplus, 0, 2) == 0.25

    @tw.fuse
    def quantize(x, step):
        return tw.with_derivatives(tw.round(x / step) * step, (x, 1), (step, tw.round(x / step)))

    x, step = torch.tensor([0.9, 2.2], requires_grad=True), torch.tensor(0.5, requires_grad=True)
    result = quantize(x, step)
    result.sum().backward()
    assert (result.tolist(), x.grad.tolist(), step.grad) == ([1, 2], [1, 1], 6)


@tw.fuse
def compute_normalized_loss(x, weight, labels):
    centered = x - tw.mean(x, -1, True)
    logits = centered * tw.rsqrt(tw.mean(centered**2, -1, True) + 0.1) * weight
    selected = tw.sum(tw.where(tw.column_index(x) == labels[:, None], logits, 0), -1)
    return tw.mean(tw.logsumexp(logits, -1) - selected), logits


def test_gradcheck_passes_to_the_second_order():
    x, weight = (torch.randn(s, dtype=torch.float64, requires_grad=True) for s in [(2, 3), 3])
    inputs = (x, weight, torch.tensor([2, 0]))
    assert torch.autograd.gradcheck(compute_normalized_loss, inputs, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(compute_normalized_loss, inputs, check_fwd_over_rev=True)


def test_the_backward_pass_saves_no_other_tensor_of_full_size():
    x, weight = torch.randn(8, 64, requires_grad=True), torch.randn(64, requires_grad=True)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(t) or t, lambda t: t):
        compute_normalized_loss(x, weight, torch.arange(8))
    assert [t.data_ptr() for t in saved if t.numel() == x.numel()] == [x.data_ptr()]
