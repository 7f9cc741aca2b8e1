"""Fused functions under PyTorch's autograd, transforms and modes, against eager PyTorch."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.func import jacfwd, jacrev
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import tilewise as tw
import tilewise.torch as tt
from torch_formulas import (
    FORMULAS,
    assert_same_gradients,
    compute_loss,
    make_inputs,
    rms_norm,
    statistics,
    swiglu,
)

each_formula = pytest.mark.parametrize("formula", FORMULAS)


@each_formula
@pytest.mark.parametrize("requires_grad", [(True, True), (True, False), (False, True)])
def test_gradients_match_eager(formula, requires_grad):
    inputs = [x.requires_grad_(flag) for x, flag in zip(make_inputs(), requires_grad, strict=True)]
    assert_same_gradients(tw.fuse(formula), formula, *inputs)


@each_formula
def test_gradcheck_and_gradgradcheck(formula):
    fused, inputs = tw.fuse(formula), make_inputs(2, 3, torch.float64)
    batched = {"check_batched_grad": True}
    assert gradcheck(
        fused, inputs, check_forward_ad=True, check_batched_forward_grad=True, **batched
    )
    assert gradgradcheck(fused, inputs, check_fwd_over_rev=True, **batched)


@pytest.mark.parametrize("modes", list(itertools.product([jacfwd, jacrev], repeat=3)))
def test_modes_nest_in_any_order(modes):
    x, weight = (x.detach() for x in make_inputs(2, 2, torch.float64))
    actual, reference = tw.fuse(rms_norm), rms_norm
    for mode, argument_index in zip(modes, (0, 1, 0), strict=True):
        actual, reference = mode(actual, argument_index), mode(reference, argument_index)
    assert_close(actual(x, weight), reference(x, weight))


def test_backward_saves_only_the_inputs_and_a_reduction():
    inputs, saved = make_inputs(), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        tw.fuse(rms_norm)(*inputs)
    *saved_inputs, row_sums = saved
    assert [x.data_ptr() for x in saved_inputs] == [x.data_ptr() for x in inputs]
    assert row_sums.shape == (*inputs[0].shape[:-1], 1)


def test_an_absent_cotangent_or_tangent_contributes_nothing():
    x, y = torch.zeros(2, requires_grad=True), torch.zeros(2, requires_grad=True)
    doubled, _ = tw.fuse(lambda x, y: (2 * x, tw.sqrt(x * y)))(x, y)
    doubled.sum().backward()
    assert (x.grad.tolist(), y.grad) == ([2, 2], None)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, torch.ones(2))
        results = tw.fuse(lambda x, y: (x + tw.sqrt(y), tw.log(y)))(dual, y)
        tangents = [forward_ad.unpack_dual(result).tangent for result in results]
    assert tangents[0].tolist() == [1, 1]
    assert tangents[1].tolist() == [0, 0]


def test_only_outputs_that_depend_on_a_variable_require_grad():
    x, weight = make_inputs()
    results = tw.fuse(lambda x, w: (x * w, x > 0, tw.detach(x), 2 * w))(x, weight.detach())
    assert [result.requires_grad for result in results] == [True, False, False, False]


def test_gradients_have_the_dtypes_of_mixed_inputs():
    x = torch.randn(3, 4, dtype=torch.bfloat16, requires_grad=True)
    scale = torch.tensor(1.5, dtype=torch.float64, requires_grad=True)
    counts, offsets = torch.arange(4), np.arange(4, dtype=np.float32)[::-1]
    result = tw.fuse(lambda x, s, c, o: x * s * c + o)(x, scale, counts, offsets)
    assert_close(result, x.float() * 1.5 * counts + torch.tensor([3, 2, 1, 0]))
    result.sum().backward()
    assert_close(x.grad, (1.5 * counts).expand(3, 4).bfloat16())
    assert_close(scale.grad, (x.detach().double() * counts).sum())


def test_a_host_scalar_accompanies_cuda_tensors():
    with FakeTensorMode():
        x, scale = torch.empty(4, device="cuda"), torch.tensor(2.0)
        assert tw.fuse(swiglu)(scale, x).device == x.device
        with pytest.raises(ValueError, match="swiglu: input 1 is on cpu"):
            tw.fuse(swiglu)(x, torch.empty(4))


def test_out_receives_the_gradient_function():
    def overwrite(x, weight):
        temporary = x * 2
        assert tw.fuse(swiglu)(temporary, weight, out=temporary) is temporary
        return temporary

    assert_same_gradients(overwrite, lambda x, weight: swiglu(x * 2, weight), *make_inputs())


def test_state_is_differentiated_like_an_in_place_operator():
    def accumulate(total, count, x):
        total *= x
        count += x.detach()
        return total + x

    def run_steps(step, x):
        total, count = torch.ones(3, 4), torch.zeros(3, 4)
        results = step(total, count, x), step(total, count, x), total, count
        assert not count.requires_grad
        return results

    fused = tw.fuse(accumulate, state=["total", "count"])
    assert_same_gradients(
        lambda x: run_steps(fused, x),
        lambda x: (2 * x, x * x + x, x * x, 2 * x.detach()),
        make_inputs()[0],
    )


@pytest.mark.parametrize(
    ("invalid", "error", "message"),
    [
        (torch.zeros(4, dtype=torch.float64), TypeError, "float64 but must be torch.float32"),
        (torch.zeros(1, 4), ValueError, r"shape \(1, 4\) but must have \(4,\)"),
        (torch.zeros(4, requires_grad=True), ValueError, "a leaf tensor that requires grad"),
        (torch.zeros(1).expand(4), ValueError, "elements that overlap"),
        (np.zeros(4, np.float32), TypeError, "must be a tensor; got ndarray"),
        ([0.0] * 4, TypeError, "must be an array"),
    ],
)
def test_an_invalid_out_changes_nothing(invalid, error, message):
    first = torch.zeros(4)
    with pytest.raises(error, match=message):
        tw.fuse(statistics)(*make_inputs(), out=(first, invalid, torch.zeros(3)))
    assert not first.any()


@each_formula
@pytest.mark.parametrize("in_dims", [(0, 0), (1, None), (None, 1)])
def test_vmap(formula, in_dims):
    inputs = [
        x if dim is None else torch.stack([x, 2 * x], dim)
        for x, dim in zip(make_inputs(), in_dims, strict=True)
    ]
    actual, reference = (torch.vmap(f, in_dims) for f in (tw.fuse(formula), formula))
    assert_same_gradients(actual, reference, *inputs)


@pytest.mark.parametrize("tracing_mode", ["real", "symbolic"])
def test_make_fx_records_forward_and_backward(tracing_mode):
    def differentiate(function):
        return lambda x, w: torch.autograd.grad(compute_loss(function(x, w)), (x, w))

    graph = make_fx(differentiate(tw.fuse(statistics)), tracing_mode=tracing_mode)(*make_inputs())
    assert graph.code.count("tilewise.run_program") == 2
    inputs = make_inputs(5, 6) if tracing_mode == "symbolic" else make_inputs()
    assert_close(graph(*inputs), differentiate(statistics)(*inputs))


def test_autocast_keeps_the_dtype_rules():
    x, weight = make_inputs(dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        assert tw.fuse(rms_norm)(x, weight).dtype == torch.bfloat16
        assert tw.fuse(rms_norm)(x, weight.float()).dtype == torch.float32
        assert torch.vmap(tw.fuse(rms_norm), (0, None))(x, weight.float()).dtype == torch.float32


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing(use_reentrant):
    x, weight = make_inputs()
    compute_loss(checkpoint(tw.fuse(rms_norm), x, weight, use_reentrant=use_reentrant)).backward()
    expected = torch.autograd.grad(compute_loss(rms_norm(x, weight)), (x, weight))
    assert_close((x.grad, weight.grad), expected)


def test_inference_mode():
    inputs = make_inputs()
    with torch.inference_mode(), torch.enable_grad():
        result = tw.fuse(swiglu)(*inputs)
    assert (result.is_inference(), result.requires_grad) == (True, False)
    assert_close(result, swiglu(*inputs))


def test_subclasses_and_negated_views():
    class Tagged(torch.Tensor):
        pass

    x, gate = make_inputs()
    fused = tw.fuse(swiglu)
    assert type(fused(x.as_subclass(Tagged), gate)) is Tagged
    pair = fused(TwoTensor(x.detach(), -x.detach()), gate.detach())
    assert_close((pair.a, pair.b), (swiglu(x, gate), swiglu(-x, gate)))
    assert_close(fused(torch.complex(x, x).conj().imag, gate), swiglu(-x, gate))


def test_the_profiler_shows_the_name():
    with torch.autograd.profiler.profile() as profile:
        tw.fuse(swiglu)(*make_inputs()).sum().backward()
    assert {"swiglu", "swiglu_backward"} <= {event.name for event in profile.function_events}


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 6)), min_size=1, max_size=4))
def test_fake_strides_match_real_strides(dims):
    shape, strides = [n for n, _ in dims], [stride for _, stride in dims]
    inputs = torch.rand(shape[-1]), torch.rand(100).as_strided(shape, strides), torch.rand(shape)
    fused = tw.fuse(lambda a, b, c: (a * b + c, b > 0, b.sum(dim=-1, keepdim=True), a * 2))
    with FakeTensorMode() as mode:
        fakes = fused(*map(mode.from_tensor, inputs))
    for fake, real in zip(fakes, fused(*inputs), strict=True):
        assert (fake.shape, fake.dtype) == (real.shape, real.dtype)
        assert fake.squeeze().stride() == real.squeeze().stride()


def test_opcheck_and_invalid_inputs_of_the_operator():
    graph = make_fx(lambda x, w: tw.fuse(statistics)(x, w))(*make_inputs()).graph
    op = torch.ops.tilewise.run_program.default
    _, *constants = graph.find_nodes(op="call_function", target=op)[0].args
    results = torch.library.opcheck(op, (list(make_inputs()), *constants))
    assert set(results.values()) == {"SUCCESS"}
    for device in ("cpu", "meta"):
        with pytest.raises(ValueError, match=r"statistics: .*shape"):
            op([torch.ones(3, 4, device=device), torch.ones(5, device=device)], *constants)


def test_torch_operators_are_inlined():
    def formula(x):
        return torch.ops.tilewise.pows(tt.softshrink(x, 0.25), 2) + tt.Softshrink()(x)

    def reference(x):
        return functional.softshrink(x, 0.25) ** 2 + functional.softshrink(x)

    x, _ = make_inputs()
    assert_same_gradients(tw.fuse(formula), reference, x)
    assert make_fx(lambda x: tw.fuse(formula)(x))(x).code.count("torch.ops.tilewise") == 1
