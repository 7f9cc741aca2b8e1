"""The raw functions on NumPy, PyTorch, JAX and DLPack arrays."""

import gc
import inspect
import sys
import weakref

import jax.numpy as jnp
import numpy as np
import pytest
import torch
from torch.autograd import forward_ad

import tilewise
from support import DTYPES, make_array, misalign, to_float64


class DLPackWrapper:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)


class LegacyDLPackWrapper(DLPackWrapper):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()


class CopyingDLPackWrapper(DLPackWrapper):
    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options, copy=True)


def make_ones(*shape):
    return np.ones(shape or 4, np.float32)


def test_every_operator_has_a_documented_function():
    for name in tilewise._core.operators:
        function = getattr(tilewise, name)
        assert function.__doc__
        assert list(inspect.signature(function).parameters)[-2:] == ["out", "engine"]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("library", ["numpy", "torch", "jax"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5,), (3, 70)])
def test_result_has_the_input_type(library, dtype, shape):
    x = make_array(library, np.full(shape, 3), dtype)
    x = jnp.asarray(x) if library == "jax" else x
    y = tilewise.pows(x, 2)
    assert (type(y), y.dtype, y.shape) == (type(x), x.dtype, x.shape)
    assert (to_float64(y) == 9).all()


def test_result_keeps_the_order_of_dimensions():
    x = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    assert tilewise.softshrink(x).stride() == x.stride()
    assert tilewise.softshrink(make_ones(3, 4).T).flags.f_contiguous


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_out_is_written_in_place_and_returned(library):
    table = make_array(library, [[1, 2], [3, 4]], "bfloat16")
    out = table[:, 1]
    assert tilewise.pows(table[:, 0], 2, out=out) is out
    assert to_float64(table).tolist() == [[1, 1], [3, 9]]


def test_libraries_may_be_mixed():
    out = torch.empty(4)
    tilewise.asinh_grad(jnp.zeros(4), 2 * make_ones(), out=out)
    assert out.tolist() == [2] * 4


def test_ftrl_with_out_only_reads_var():
    var, out = jnp.ones(4), make_ones()
    assert (
        tilewise.apply_ftrl(var, make_ones(), 0 * make_ones(), 0 * make_ones(), lr=1, out=out)
        is out
    )
    assert not out.any()


def test_unknown_dlpack_arrays_give_numpy_results():
    for wrapper in (DLPackWrapper, LegacyDLPackWrapper, CopyingDLPackWrapper):
        assert tilewise.softshrink(wrapper(make_ones())).tolist() == [0.5] * 4
    out = DLPackWrapper(make_ones())
    tilewise.softshrink(make_ones(), out=out)
    assert out.array.tolist() == [0.5] * 4


@pytest.mark.parametrize(
    "immutable",
    [
        jnp.ones(4),
        np.frombuffer(make_ones().tobytes(), np.float32),
        LegacyDLPackWrapper(make_ones()),
        CopyingDLPackWrapper(make_ones()),
    ],
)
def test_immutable_arrays_are_rejected_as_outputs(immutable):
    with pytest.raises(ValueError, match="out is read-only"):
        tilewise.softshrink(make_ones(), out=immutable)
    accum = make_ones()
    with pytest.raises(ValueError, match="var is read-only"):
        tilewise.apply_ftrl(immutable, accum, make_ones(), make_ones(), lr=1)
    assert (accum == 1).all()


@pytest.mark.parametrize(
    ("x", "error", "message"),
    [
        ([1.0], TypeError, "is of type list"),
        (None, TypeError, "is of type NoneType"),
        (np.ones(4), TypeError, "is float64 but must be float32"),
        (torch.ones(4, dtype=torch.int64), TypeError, "is int64"),
        (np.ones(4, bool), TypeError, "is bool"),
        (np.array(["a"]), TypeError, "is <U1"),
        (make_ones().astype(">f4"), TypeError, "is >f4 .* native byte order"),
        (np.ma.array(make_ones()), TypeError, "is a masked array"),
        (np.ones(4, "f4,u1")["f0"], ValueError, r"has strides of \[5\] bytes"),
        (make_ones(*[1] * 17), ValueError, "has rank 17"),
        (torch.ones(4).to_sparse(), ValueError, r"\(torch.sparse_coo on cpu\)"),
        (torch.ones(4, device="meta"), ValueError, r"\(torch.strided on meta\)"),
        (torch.ones(4, dtype=torch.cfloat).conj().imag, ValueError, "is a negated view"),
        (torch.ones(4, requires_grad=True), ValueError, "requires grad.*tilewise.torch"),
    ],
)
def test_invalid_arrays(x, error, message):
    with pytest.raises(error, match=f"softshrink: x {message}"):
        tilewise.softshrink(x)


def test_invalid_indices_and_engine():
    with pytest.raises(IndexError, match=r"indices\[1\] is 4"):
        tilewise.sparse_apply_ftrl(
            make_ones(), make_ones(), make_ones(), make_ones(2), np.array([0, 4]), lr=1
        )
    with pytest.raises(ValueError, match="engine is 'tpu'"):
        tilewise.softshrink(make_ones(), engine="tpu")
    assert tilewise.softshrink(make_ones(), engine="cpu")[0] == 0.5


@pytest.mark.parametrize(
    "two",
    [2, np.float16(2), np.int64(2), np.array([[2.0]]), torch.tensor([2]), jnp.array([2.0])],
)
def test_scalars(two):
    assert tilewise.pows(3 * make_ones(), two)[0] == 9


@pytest.mark.parametrize(
    ("exponent", "error", "message"),
    [
        ("2", TypeError, "is of type str"),
        (None, TypeError, "is of type NoneType"),
        (np.complex64(2j), TypeError, "is of type .*complex64"),
        (10**400, ValueError, "is too large"),
        (torch.ones(2), ValueError, "must be one number"),
        (torch.ones((), requires_grad=True), ValueError, "requires grad"),
    ],
)
def test_invalid_scalars(exponent, error, message):
    with pytest.raises(error, match=f"pows: exponent {message}"):
        tilewise.pows(make_ones(), exponent)


def test_parameters_are_accepted_without_grad_mode():
    weight = torch.nn.Parameter(torch.ones(4))
    with torch.no_grad():
        tilewise.softshrink(weight, out=weight)
    assert weight.tolist() == [0.5] * 4


def test_tangents_and_transforms_are_rejected():
    x = torch.ones(4)
    with forward_ad.dual_level(), pytest.raises(ValueError, match="requires grad"):
        tilewise.softshrink(forward_ad.make_dual(x, x))
    for transform in (torch.vmap, torch.func.jacrev, torch.func.jacfwd):
        with pytest.raises(ValueError, match=r"requires grad|torch\.func"):
            transform(tilewise.softshrink)(x)


def test_writes_increment_the_version_counter():
    var, accum, linear, grad, out = tensors = [torch.ones(4) for _ in range(5)]
    tilewise.apply_ftrl(var, accum, linear, grad, lr=1)
    assert [tensor._version for tensor in tensors] == [1, 1, 1, 0, 0]
    tilewise.apply_ftrl(var, accum, linear, grad, lr=1, out=out)
    assert [tensor._version for tensor in tensors] == [1, 2, 2, 0, 1]
    tilewise.sparse_apply_ftrl(var, accum, linear, grad, torch.arange(4), lr=1)
    with pytest.raises(ValueError, match="lambd"):
        tilewise.softshrink(var, -1, out=out)
    assert [tensor._version for tensor in tensors] == [2, 3, 3, 0, 1]


def test_no_reference_is_leaked():
    x = make_ones()
    references = sys.getrefcount(x)
    for argument in (x, DLPackWrapper(x), LegacyDLPackWrapper(x)):
        result = weakref.ref(tilewise.softshrink(argument))
    del argument
    gc.collect()
    assert result() is None
    assert sys.getrefcount(x) == references


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("engine", ["cpu", "ascend-sim"])
def test_misaligned_arrays(dtype, engine):
    x = make_array("torch", np.linspace(0.1, 3, 6000).reshape(60, 100), dtype)
    for select in (lambda t: t, lambda t: t.T, lambda t: t[:, ::2]):
        out = select(misalign(torch.zeros_like(x)))
        tilewise.pows(select(misalign(x)), 1.7, out=out, engine=engine)
        assert torch.equal(out, tilewise.pows(select(x), 1.7, engine=engine))


def test_a_misaligned_output_too_large_for_the_cache():
    out = np.zeros(1 + (4 << 23), np.uint8)[1:].view(np.float32)
    assert (tilewise.softshrink(np.ones(1 << 23, np.float32), out=out) == 0.5).all()
