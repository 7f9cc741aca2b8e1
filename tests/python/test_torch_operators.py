import math

import pytest
import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close

import tilewise
import tilewise.torch as tt

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
ops = torch.ops.tilewise

# Each Tilewise function with its PyTorch reference.
PAIRS = {
    "softshrink": (lambda x: tt.softshrink(x, 1.25), lambda x: functional.softshrink(x, 1.25)),
    "asinh_grad": (lambda x: tt.asinh_grad(x, x * x), lambda x: x * x / x.cosh()),
} | {
    f"pows {p}": (lambda x, p=p: tt.pows(x, p), lambda x, p=p: x**p)
    for p in (0, 1, 2, 3, 0.5, -0.75, 1.75)
}
each_pair = pytest.mark.parametrize(("actual", "reference"), PAIRS.values(), ids=PAIRS)


def sample_positive(*shape):
    return torch.rand(shape) + 0.5


@each_pair
@pytest.mark.parametrize("dtype", DTYPES)
def test_agrees_with_pytorch(actual, reference, dtype):
    x = (4 * torch.randn(7, 100)).to(dtype)
    assert_close(actual(x), reference(x.double()).to(dtype), equal_nan=True)


def test_documented_differences_from_pytorch():
    root = tt.pows(torch.tensor([-0.0, -math.inf]), 0.5)
    assert root.tolist() == [0, math.inf]
    assert not root.signbit().any()
    assert tt.pows(torch.tensor(2.0**64), -2) == 2.0**-128
    assert not tt.softshrink(torch.tensor(-0.25)).signbit()


@each_pair
def test_three_derivatives(actual, reference):
    def compute_derivatives(function, x):
        y = function(x.requires_grad_())
        for _ in range(3):
            (y,) = torch.autograd.grad((y * x).sin().sum(), x, create_graph=True)
            y = y / 8
            yield y.float()

    x = sample_positive(50)
    expected = list(compute_derivatives(reference, x.double()))
    assert_close(list(compute_derivatives(actual, x)), expected, rtol=1e-4, atol=1e-4)


def test_second_derivatives_at_zero_are_finite():
    for p, expected in [(0, 0), (1, 0), (2, 2), (3, 0)]:
        hessian = torch.autograd.functional.hessian(lambda x, p=p: tt.pows(x, p), torch.zeros(()))
        assert hessian == expected


@pytest.mark.parametrize("p", [0.5, 1.5, -1, -2])
def test_second_derivatives_at_zero_are_infinite(p):
    actual, expected = (
        torch.autograd.functional.hessian(lambda x, f=f: f(x, p), torch.zeros(()))
        for f in (tt.pows, torch.pow)
    )
    assert expected.isinf()
    assert actual == expected


@pytest.mark.parametrize("dtype", DTYPES)
def test_derived_gradients_match_float64(dtype):
    y, dy, t = sample_positive(3, 70, 9).to(dtype).mT
    tanh, sech = y.double().tanh(), 1 / y.double().cosh()
    expected = [(t * slope).to(dtype) for slope in (-dy * sech * tanh, sech, -sech * tanh)]
    inputs = y.requires_grad_(), dy.requires_grad_()
    first = torch.autograd.grad(tt.asinh_grad(*inputs), inputs, t, create_graph=True)
    mixed, by_dy = torch.autograd.grad(first[1], inputs, torch.ones_like(t), allow_unused=True)
    assert_close([*first, mixed], expected)
    assert by_dy is None


def test_a_first_derivative_runs_the_declared_gradient():
    x = sample_positive(3).requires_grad_()
    graph = make_fx(lambda x: torch.autograd.grad(tt.pows(x, 1.5).sum(), x))(x)
    assert "tilewise.pows_grad" in graph.code
    assert "run_program" not in graph.code


@each_pair
@pytest.mark.parametrize(
    "transform", [torch.vmap, torch.func.jacrev, torch.func.jacfwd, torch.func.hessian]
)
def test_function_transforms(actual, reference, transform):
    x = sample_positive(2, 3)
    assert_close(transform(actual)(x), transform(reference)(x))


@each_pair
def test_forward_mode(actual, reference):
    with torch.autograd.forward_ad.dual_level():
        x = torch.autograd.forward_ad.make_dual(sample_positive(9), torch.randn(9))
        assert_close(*(torch.autograd.forward_ad.unpack_dual(f(x)) for f in (actual, reference)))


LAYOUTS = {
    "contiguous": lambda x: x,
    "permuted": lambda x: x.permute(2, 0, 1),
    "sliced": lambda x: x.transpose(0, 1)[:, ::2],
    "broadcast": lambda x: x[:1].transpose(1, 2).expand(6, 5, 4),
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    ("name", "tensor_count", "scalars"),
    [
        ("softshrink", 1, [0.75]),
        ("softshrink_grad", 2, [0.75]),
        ("pows", 1, [1.7]),
        ("pows_grad", 2, [1.7]),
        ("asinh_grad", 2, []),
    ],
)
def test_opcheck(name, tensor_count, scalars, layout):
    inputs = [layout(sample_positive(3, 4, 5)).requires_grad_() for _ in range(tensor_count)]
    results = torch.library.opcheck(getattr(ops, name).default, (*inputs, *scalars))
    assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_to_one_graph(dynamic):
    layer = tt.Softshrink(0.25)

    def model(x, p):
        return tt.asinh_grad(tt.pows(x.T, p), layer(x).T + 1).sum()

    compiled = torch.compile(model, fullgraph=True, dynamic=dynamic)
    for shape, p in [((4, 5), 1.7), ((6, 3), 2.5)]:
        x = sample_positive(*shape).requires_grad_()
        assert_close(*((y := f(x, p), *torch.autograd.grad(y, x)) for f in (compiled, model)))


def test_tracers_and_the_profiler_see_the_operator():
    x = sample_positive(3)
    assert "tilewise.pows" in make_fx(lambda x: tt.pows(x, 2))(x).code
    assert "tilewise.softshrink" in str(torch.export.export(tt.Softshrink(), (x,)))
    assert "tilewise.softshrink" in torch.fx.symbolic_trace(tt.Softshrink()).code
    with torch.autograd.profiler.profile() as profile:
        tt.pows(x, 2)
    assert "tilewise::pows" in {event.name for event in profile.function_events}


def test_negated_meta_zero_and_inference_tensors():
    negated = torch.complex(sample_positive(3), sample_positive(3)).conj().imag
    assert torch.equal(tt.pows(negated, 1), negated)
    assert tt.pows(torch.ones(3, device="meta"), 2).is_meta
    x = sample_positive(3).requires_grad_()
    assert not torch.autograd.grad(tt.pows(x, 2).sgn().sum(), x)[0].any()
    with torch.inference_mode():
        assert tt.pows(torch.nn.Parameter(torch.tensor(3.0)), 2) == 9


def test_invalid_arguments():
    x = sample_positive(3).requires_grad_()
    with pytest.raises(ValueError, match="exponent requires grad"):
        tt.pows(x, torch.tensor(2.0, requires_grad=True))
    with pytest.raises(ValueError, match="lambd is -1"):
        tt.Softshrink(-1)(x)
    with pytest.raises(TypeError, match="x is float64"):
        tt.pows(x.double(), 2)


def test_backward_detects_a_raw_write():
    x = sample_positive(3).requires_grad_() * 1
    y = tt.pows(x, 2)
    tilewise.softshrink(x.detach(), out=x.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()
