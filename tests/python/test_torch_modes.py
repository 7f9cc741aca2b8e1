"""tilewise.torch under PyTorch's modes, tracers and special tensors, against its own operators."""

import itertools

import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.func import jacfwd, jacrev
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.flop_counter import FlopCounterMode

import tilewise
import tilewise.torch as tt

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.*")

FUNCTIONS = {
    "pows": (lambda x: tt.pows(x, 4), lambda x: x**4),
    "softshrink": (lambda x: tt.softshrink(x * x), lambda x: functional.softshrink(x * x)),
    "asinh_grad": (lambda x: tt.asinh_grad(x, x), lambda x: x / x.cosh()),
}
each_function = pytest.mark.parametrize(("actual", "reference"), FUNCTIONS.values(), ids=FUNCTIONS)


@each_function
@pytest.mark.parametrize("modes", list(itertools.product([jacfwd, jacrev], repeat=3)))
def test_modes_nest_in_any_order(actual, reference, modes):
    x = torch.tensor(1.5)
    for mode in modes:
        actual, reference = mode(actual), mode(reference)
        assert_close(actual(x), reference(x.double()).float())


@each_function
def test_forward_mode_over_backward_and_backward_over_forward_mode(actual, reference):
    def differentiate(function, x):
        with forward_ad.dual_level():
            y = function(forward_ad.make_dual(x, torch.ones_like(x)))
            (gradient,) = torch.autograd.grad(y.sum(), x, retain_graph=True)
            tangents = [forward_ad.unpack_dual(t).tangent for t in (y, gradient)]
        return tangents[1], torch.autograd.grad(tangents[0].sum(), x)

    x = (torch.rand(5) + 1).requires_grad_()
    assert_close(differentiate(actual, x), differentiate(reference, x))


def test_an_absent_tangent_contributes_nothing():
    y, dy = torch.ones(1), torch.tensor([torch.inf])
    _, tangent = torch.func.jvp(lambda dy: tt.asinh_grad(y, dy), (dy,), (torch.ones(1),))
    assert_close(tangent, 1 / y.cosh())


def test_a_zero_tensor_gradient_contributes_nothing():
    x = torch.zeros(2, requires_grad=True)
    for power in (tt.pows, torch.pow):
        assert torch.autograd.grad(power(x, 0.5).sgn().sum(), x)[0].clone().tolist() == [0, 0]


def test_a_zero_tensor_reads_as_zeros_and_is_not_writable():
    zeros = torch._efficientzerotensor(3)
    assert tt.pows(zeros, -1).tolist() == tilewise.pows(zeros, -1).tolist() == [torch.inf] * 3
    with pytest.raises(ValueError, match="out is read-only"):
        tilewise.pows(torch.ones(3), 2, out=zeros)


@each_function
def test_batched_gradients(actual, reference):
    def differentiate(function, x):
        api = torch.autograd.functional
        return (
            torch.autograd.grad(function(x), x, torch.eye(4), is_grads_batched=True),
            api.jacobian(function, x, vectorize=True),
            api.jacobian(function, x, vectorize=True, strategy="forward-mode"),
            api.hessian(lambda x: function(x).sum(), x, vectorize=True),
        )

    x = (torch.rand(4) + 1).requires_grad_()
    assert_close(differentiate(actual, x), differentiate(reference, x))


@each_function
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_autocast_gives_the_dtype_of_pytorch(actual, reference, device):
    with FakeTensorMode():
        x = torch.empty(4, dtype=torch.float16, device=device)
        torch.set_autocast_enabled(device, True)  # With no GPU, torch.autocast stays off.
        try:
            assert actual(x).dtype == reference(x).dtype
        finally:
            torch.set_autocast_enabled(device, False)


@pytest.mark.parametrize("function", [tt.asinh_grad, torch.ops.tilewise.asinh_grad])
def test_autocast_promotes_mixed_dtypes(function):
    y, dy = torch.rand(4, dtype=torch.bfloat16, requires_grad=True), torch.rand(4)
    with torch.autocast("cpu"):
        result = function(y, dy)
    assert_close(result, dy / y.float().cosh())
    assert torch.autograd.grad(result.sum(), y)[0].dtype == torch.bfloat16


@pytest.mark.parametrize("is_inference_tensor", [False, True])
@pytest.mark.parametrize("is_inference_mode", [False, True])
def test_inference_tensors_and_mode(is_inference_tensor, is_inference_mode):
    with torch.inference_mode(is_inference_tensor):
        x = torch.rand(3).requires_grad_()
    with torch.inference_mode(is_inference_mode), torch.enable_grad():
        actual, reference = tt.pows(x, 2), torch.pow(x, 2)
    assert_close(actual, reference)
    assert actual.requires_grad == reference.requires_grad
    assert actual.is_inference() == reference.is_inference()


@each_function
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_data_dependent_sizes_compile(actual, reference, backend):
    def compute_loss(function, x):
        return function(x[x[:, 0] > 0].T).sum()

    torch.compiler.reset()
    x = torch.randn(9, 3, requires_grad=True)
    loss = torch.compile(compute_loss, backend=backend, fullgraph=True)(actual, x)
    expected = compute_loss(reference, x)
    assert_close(*((y, torch.autograd.grad(y, x)) for y in (loss, expected)))


class Power(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("exponent", torch.tensor(2.0))

    def forward(self, x):
        return tt.pows(x, self.exponent)


COMPILERS = {
    "export": lambda module, x: torch.export.export(module, (x,)).module(),
    "strict export": lambda module, x: torch.export.export(module, (x,), strict=True).module(),
    "core export": lambda module, x: (
        torch.export.export(module, (x,)).run_decompositions().module()
    ),
    "compile": lambda module, x: torch.compile(module),
    "fullgraph": lambda module, x: torch.compile(module, fullgraph=True),
}


@pytest.mark.parametrize("compiler", COMPILERS.values(), ids=COMPILERS)
def test_a_scalar_in_a_buffer_is_read_at_each_call(compiler):
    torch.compiler.reset()
    x = torch.tensor([3.0], requires_grad=True)
    module = compiler(Power(), x)
    for exponent, expected in [(2, (9, 6)), (3, (27, 27))]:
        module.exponent.fill_(exponent)
        y = module(x)
        assert (y.item(), torch.autograd.grad(y, x)[0].item()) == expected


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(0, 6)), max_size=4), st.booleans())
@example([(1, 0), (2, 5)], True)
@example([(4, 4), (1, 3), (1, 0), (3, 2)], True)
@example([(4, 1), (1, 5), (1, 1), (1, 0)], True)
def test_fake_strides_match_real_strides(dims, is_first):
    shape, strides = [n for n, _ in dims], [stride for _, stride in dims]
    x = torch.rand(100).as_strided(shape, strides)
    inputs = (x, torch.rand(shape)) if is_first else (torch.rand(()).expand(shape), x)
    with FakeTensorMode() as mode:
        fake = tt.asinh_grad(*map(mode.from_tensor, inputs))
    assert fake.stride() == tt.asinh_grad(*inputs).stride()


def test_overlapping_views_give_the_strides_of_pytorch():
    for size in (3, 8):
        x = torch.rand(10).unfold(0, size, 1)
        assert tt.pows(x, 2).stride() == torch.pow(x, 2).stride()


TRACERS = {
    "make_fx": lambda f, x: make_fx(f)(x),
    "pre-dispatch": lambda f, x: make_fx(f, pre_dispatch=True)(x),
    "jit": torch.jit._trace.trace,  # PyTorch 2.16 has no public name for it.
}


@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_tracer_records_the_operator_and_rejects_a_raw_function(trace):
    x, other = torch.rand(2, 5)
    assert_close(trace(lambda x: tt.pows(x, 2), x)(other), other**2)
    with pytest.raises(RuntimeError, match=r"softshrink: make_fx and torch\.jit\.trace cannot"):
        trace(lambda x: tilewise.softshrink(x), x)


def test_a_raw_function_runs_under_a_mode_that_is_not_a_tracer():
    with FlopCounterMode(display=False), torch.device("cpu"):
        assert tilewise.softshrink(torch.ones(1)) == 0.5
