"""Runs the CuPy bindings on the libraries in argv, with NumPy memory in place of CuPy's."""

import ctypes
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tilewise

sys.path.append(str(Path(__file__).parents[1] / "python"))
import cuda_formulas

DEVICE_ID = 1
allocated_dtypes: list[np.dtype] = []


class FakeArray:
    def __init__(self, shape, dtype, memptr=None, strides=None):
        if memptr is None:
            allocated_dtypes.append(dtype)
        self.host = np.ndarray(shape, dtype, memptr and memptr.host, strides=strides)

    def __getattr__(self, name):
        return getattr(self.host, name)

    def __dlpack__(self, **options):
        raise AssertionError("a CuPy array must be read through its attributes")

    @property
    def data(self):
        return SimpleNamespace(ptr=self.host.ctypes.data, device_id=DEVICE_ID, host=self.host)

    def take(self, positions):
        return wrap(self.host.take(positions.host))


def wrap(host):
    array = FakeArray.__new__(FakeArray)
    array.host = host
    return array


def check_dense_calls():
    x = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    for view in (x, x[::-1, :, ::-1], x.transpose(2, 0, 1), np.broadcast_to(x[0], x.shape), x[:0]):
        result = tilewise.softshrink(wrap(view))
        expected = tilewise.softshrink(view)
        assert_array_equal(result.host, expected)
        assert view.size == 0 or result.strides == expected.strides
    with pytest.raises(TypeError, match="x is float64"):
        tilewise.softshrink(wrap(np.ones(3)))
    with pytest.raises(ValueError, match="x is on cpu but must be on cuda:1"):
        tilewise.softshrink_grad(wrap(x), x)


def check_sparse_call():
    rng = np.random.default_rng(0)
    indices = rng.integers(5, size=3000)
    grad = rng.integers(-4, 5, (3000, 8)).astype(np.float32)  # So that every sum is exact.
    actual, expected = np.zeros((2, 3, 5, 8), np.float32)
    allocated_dtypes.clear()
    tilewise.sparse_apply_ftrl(*map(wrap, [*actual, grad, indices]), lr=1)
    tilewise.sparse_apply_ftrl(*expected, grad, indices, lr=1)
    assert_array_equal(actual[1:], expected[1:])
    assert allocated_dtypes == [np.int64, np.int32, np.float32]  # Status, keys and chunk sums.


def check_fused_calls():
    for function, arrays in cuda_formulas.make_calls(30, 200).values():
        actual, expected = function(*map(wrap, arrays)).host, function(*arrays)
        tolerance = 1e-12 if expected.dtype == np.float64 else 1e-5
        assert_allclose(actual, expected, rtol=tolerance, strict=True)


def check_catalogue_calls():
    calls = cuda_formulas.make_catalogue_calls(np.float16)
    for function, arguments, keywords in calls.values():
        wrapped = [wrap(a) if isinstance(a, np.ndarray) else a for a in arguments]
        actual, expected = function(*wrapped, **keywords).host, function(*arguments, **keywords)
        assert_allclose(actual, expected, rtol=2**-10, strict=True)
    logits = calls["cross_entropy"][1][0]
    assert np.isnan(tilewise.cross_entropy(wrap(logits), wrap(np.arange(59, 65))).host)


for library in sys.argv[1:]:
    ctypes.CDLL(library)
sys.modules["cupy"] = SimpleNamespace(
    ndarray=FakeArray,
    argsort=lambda keys, kind: wrap(np.argsort(keys.host, kind=kind)),
    cuda=SimpleNamespace(get_current_stream=lambda device_id: SimpleNamespace(ptr=0)),
)
check_dense_calls()
check_sparse_call()
check_fused_calls()
check_catalogue_calls()
