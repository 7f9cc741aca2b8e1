"""What eager autograd saves for a Program, and the derivatives that it computes from that."""

import contextlib
import itertools
import weakref

import pytest
import torch
from torch.autograd import forward_ad
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import tilewise as tw
from tilewise import _core
from tilewise._fuse.traced import apply


@tw.fuse
def normalize(x, weight, bias):
    centered = x - x.mean(-1, keepdim=True)
    return centered * ((centered * centered).mean(-1, keepdim=True) + 1e-5).rsqrt() * weight + bias


@tw.fuse
def log_loss(x, weight):
    return (x.logsumexp(-1) - (x * weight).sum(-1)).mean()


@tw.fuse
def scale_by_norm(x, weight):
    return x * weight / (x * x).sum().sqrt()


@tw.fuse
def center_columns(x):
    return (x - x.amax(0)).exp() / x.exp().sum(0)


@tw.fuse
def log_total(x):
    return x.exp().sum(-1).log()


@tw.fuse
def three_results(x, weight):
    return x.sum(), x * 2 + weight, weight / (weight * weight).sum()


@tw.fuse
def saved_result(x):
    y = apply("save", x.tanh())
    return apply("with_derivative", y.detach(), x, 1 - y * y)


@tw.fuse
def saved_intermediate(x):
    return apply("save", x.exp()).sin()


def softmax(x):
    return tw.softmax(x, dim=-1)


def dropout(x, out=None):
    return tw.dropout(x, p=0.5, seed=1, out=out)


# Each function, and how many inputs it takes.
FUNCTIONS = {
    "normalize": (normalize, 3),
    "log_loss": (log_loss, 2),
    "scale_by_norm": (scale_by_norm, 2),
    "center_columns": (center_columns, 1),
    "log_total": (log_total, 1),
    "three_results": (three_results, 2),
    "saved_result": (saved_result, 1),
    "saved_intermediate": (saved_intermediate, 1),
    "softmax": (softmax, 1),
    "dropout": (dropout, 1),
}
each_function = pytest.mark.parametrize(("function", "arity"), FUNCTIONS.values(), ids=FUNCTIONS)


class FunctionMode(TorchFunctionMode):
    def __torch_function__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


class DispatchMode(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return func(*args, **(kwargs or {}))


def make_inputs(count, shape=(3, 5), dtype=torch.float32):
    shapes = [shape] + [shape[-1:]] * (count - 1)
    return tuple(torch.randn(shape).to(dtype).requires_grad_() for shape in shapes)


def to_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def make_cotangents(results):
    generator = torch.Generator().manual_seed(1)
    return tuple(torch.randn(y.shape, generator=generator).to(y.dtype) for y in to_tuple(results))


def compute_gradients(results, inputs, **options):
    return torch.autograd.grad(results, inputs, make_cotangents(results), **options)


def recompute_gradients(function, inputs):
    """torch.func saves the inputs, and no residuals."""
    results, pullback = torch.func.vjp(lambda *x: to_tuple(function(*x)), *inputs)
    return pullback(make_cotangents(results))


def call_and_list_saved(function, *inputs):
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x) or x, lambda x: x):
        return function(*inputs), saved


def describe_saved(function, *inputs):
    """The index of each saved input, "result", or the shape and dtype of another tensor."""
    result, saved = call_and_list_saved(function, *inputs)
    names = {x.data_ptr(): index for index, x in enumerate(inputs)} | {result.data_ptr(): "result"}
    return [names.get(x.data_ptr(), (tuple(x.shape), x.dtype)) for x in saved]


def assert_equal(actual, expected):
    assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_reductions_are_saved_in_the_precision_of_the_program(dtype):
    row = (3, 1), torch.promote_types(dtype, torch.float32)
    assert describe_saved(normalize, *make_inputs(3, dtype=dtype)) == [0, 1, row, row]


def test_only_what_the_required_gradients_read_is_saved():
    x, weight, bias = make_inputs(3)
    row = (3, 1), torch.float32
    assert describe_saved(normalize, x.detach(), weight, bias) == [0, row, row]
    assert describe_saved(normalize, x.detach(), weight.detach(), bias) == []
    assert describe_saved(tw.fuse(lambda a, b: a * b), x, weight.detach()) == [1]


def test_a_reduction_that_only_feeds_another_is_not_saved():
    function = tw.fuse(lambda x, weight: x.exp().sum(-1).log().sum() * weight)
    x, weight = make_inputs(2)
    assert describe_saved(function, x.detach(), weight) == [0, ((), torch.float32)]


def test_marked_values_are_saved():
    (x,) = make_inputs(1, dtype=torch.bfloat16)
    assert describe_saved(saved_result, x) == describe_saved(softmax, x) == ["result"]
    assert describe_saved(saved_intermediate, x) == [0, ((3, 5), torch.float32)]


def test_an_operator_saves_its_result_unless_it_is_part_of_a_fused_function():
    (x,) = make_inputs(1)
    assert describe_saved(tw.relu, x) == ["result"]
    assert describe_saved(tw.fuse(lambda x: tw.relu(x)), x) == [0]
    assert describe_saved(tw.fuse(lambda x: tw.relu(x) * 2), x) == [0]


def test_the_backward_pass_of_cross_entropy_has_no_reduction():
    inputs = make_inputs(1)[0], torch.tensor([0, 4, -100])
    formula = _core.Formula("loss", (), ())
    program, *_ = formula.trace(tw.cross_entropy, inputs, {})
    split = program.split_reverse((True, False))
    assert "reduce_" in split.make_backward((True,), True)[0].text
    assert "reduce_" not in split.make_backward((True,), False)[0].text


@pytest.mark.parametrize("function", [dropout, tw.fuse(lambda x: x.mean(0) * 2)])
def test_an_input_that_gives_only_its_shape_is_freed(function):
    x = make_inputs(1)[0] * 2
    reference = weakref.ref(x)
    result, saved = call_and_list_saved(function, x)
    del x
    assert result.requires_grad
    assert saved == []
    assert reference() is None


@pytest.mark.parametrize("function", [dropout, softmax, tw.fuse(lambda x: x.sum())])
def test_a_gradient_has_the_dimension_order_of_an_input_that_is_not_saved(function):
    x = torch.randn(2, 3, 8).permute(2, 0, 1)[::2].requires_grad_()
    (gradient,) = compute_gradients(function(x), x)
    assert gradient.stride() == (1, 12, 4)
    assert_equal((gradient,), recompute_gradients(function, (x,)))


def test_a_result_that_is_not_marked_may_be_modified():
    function = tw.fuse(lambda x: (x.exp(), x.sum(-1), x.sum(-1).sin()))
    inputs = make_inputs(1)
    results = function(*inputs)
    for result in results:
        result.add_(1)
    assert_equal(compute_gradients(results, inputs), recompute_gradients(function, inputs))


def test_modifying_a_saved_result_is_an_error():
    result = saved_result(*make_inputs(1)).add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


@each_function
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2, 3, 70), torch.bfloat16),
        ((4, 1), torch.float32),
        ((40, 3001), torch.float32),
        ((300_000,), torch.float32),
        # One block. The order of a longer float64 sum depends on its pass's number of buffers.
        ((2, 3, 70), torch.float64),
    ],
    ids=str,
)
def test_residuals_change_no_bits(function, arity, dtype, shape):
    inputs = make_inputs(arity, shape, dtype)
    results = function(*inputs)
    with torch.no_grad():
        assert_equal(results, function(*inputs))
    actual, expected = compute_gradients(results, inputs), recompute_gradients(function, inputs)
    if dtype == torch.bfloat16 and function in (saved_result, softmax):
        assert_close(actual, expected, rtol=2**-7, atol=2**-5)
    else:
        assert_equal(actual, expected)


@pytest.mark.parametrize("shape", [(0, 5), (3, 0)])
def test_empty_inputs(shape):
    inputs = make_inputs(3, shape)
    actual = compute_gradients(normalize(*inputs), inputs)
    assert_equal(actual, recompute_gradients(normalize, inputs))


def test_more_reductions_than_a_pass_has_operands():
    function = tw.fuse(lambda x: sum((x + i).sum(-1, keepdim=True) * x for i in range(70)))
    inputs = make_inputs(1)
    assert_equal(
        compute_gradients(function(*inputs), inputs), recompute_gradients(function, inputs)
    )


@each_function
def test_higher_derivatives_and_batched_and_absent_cotangents(function, arity):
    inputs = make_inputs(arity, (2, 3), torch.float64)
    assert torch.autograd.gradcheck(function, inputs, check_batched_grad=True)
    assert torch.autograd.gradgradcheck(function, inputs, check_batched_grad=True)


def test_each_subset_of_cotangents():
    x, weight = make_inputs(2)
    results, expected = three_results(x, weight), three_results.__wrapped__(x, weight)
    for flags in itertools.product([False, True], repeat=3):
        if any(flags):
            options = {"retain_graph": True, "allow_unused": True}
            assert_close(
                compute_gradients(
                    tuple(itertools.compress(results, flags)), (x, weight), **options
                ),
                compute_gradients(
                    tuple(itertools.compress(expected, flags)), (x, weight), **options
                ),
            )


def test_a_zero_tensor_cotangent_gives_zeros_to_an_input_that_is_not_saved():
    (x,) = make_inputs(1)
    (gradient,) = torch.autograd.grad(dropout(x).sgn().sum(), x)
    assert_equal(gradient.clone(), torch.zeros_like(x))


@each_function
def test_a_retained_graph_runs_backward_under_each_mode(function, arity):
    inputs = make_inputs(arity)
    results, expected = function(*inputs), recompute_gradients(function, inputs)
    for mode in (contextlib.nullcontext, FunctionMode, DispatchMode, forward_ad.dual_level):
        for creates_graph in (False, True):
            with mode():
                actual = compute_gradients(
                    results, inputs, retain_graph=True, create_graph=creates_graph
                )
            assert_equal(actual, expected)


@each_function
def test_the_backward_pass_reads_what_the_hooks_unpack(function, arity):
    inputs = make_inputs(arity)

    def unpack(packed):
        return torch.tensor(packed, dtype=torch.float32)

    with torch.autograd.graph.saved_tensors_hooks(torch.Tensor.tolist, unpack):
        results = function(*inputs)
    assert_equal(compute_gradients(results, inputs), recompute_gradients(function, inputs))


@each_function
def test_a_checkpoint_whose_two_runs_have_different_modes(function, arity):
    inputs = make_inputs(arity)
    expected = recompute_gradients(function, inputs)
    modes = (contextlib.nullcontext, FunctionMode, DispatchMode)
    for forward_mode, backward_mode in itertools.product(modes, repeat=2):
        with forward_mode():
            results = checkpoint(function, *inputs, use_reentrant=False)
        with backward_mode():
            assert_equal(compute_gradients(results, inputs), expected)


@pytest.mark.parametrize("function", [dropout, saved_result, saved_intermediate])
@pytest.mark.parametrize("is_view", [False, True])
def test_overwriting_the_input(function, is_view):
    def call_in_place(leaf):
        x = leaf.clone().view(leaf.shape) if is_view else leaf.clone()
        assert function(x, out=x) is x
        return x

    inputs = make_inputs(1, dtype=torch.float64)
    result = call_in_place(*inputs)
    assert_equal(result, function(*inputs))
    assert_equal(compute_gradients(result, inputs), recompute_gradients(function, inputs))
    assert torch.autograd.gradgradcheck(call_in_place, inputs)


def test_an_overwritten_input_is_the_saved_result():
    x = make_inputs(1)[0].clone()
    _, saved = call_and_list_saved(lambda x: saved_result(x, out=x), x)
    assert [tensor.data_ptr() for tensor in saved] == [x.data_ptr()]


def test_a_leaf_is_not_overwritten():
    (x,) = make_inputs(1)
    original = x.detach().clone()
    with pytest.raises(ValueError, match="leaf"):
        saved_result(x, out=x)
    with pytest.raises(RuntimeError, match="leaf"):
        saved_result(view := x[1:], out=view)
    assert_equal(x.detach(), original)
