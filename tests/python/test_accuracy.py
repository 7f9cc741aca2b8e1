"""Seeded property tests against float64, on arrays of any layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import tilewise
from support import (
    DTYPES,
    compute_ftrl_reference,
    compute_ulp_error,
    get_ftrl_ulp_bound,
    get_numpy_dtype,
    get_ulp_bound,
    to_float64,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

dtypes = st.sampled_from(DTYPES)
shapes = array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=9)
generators = st.integers(0, 2**32).map(np.random.default_rng)
exponents = st.sampled_from([-2, -1, -0.5, 0, 0.5, 1, 2, 3]) | st.floats(-40, 40, width=32)


def float32_values(low, high):
    return st.floats(low, high).map(lambda value: float(np.float32(value)))


def sample_strided_array(rng, shape, dtype, low, high, signed=True):
    """Magnitudes from 2^low to 2^high, in a permuted, stepped and reversed view."""
    order = rng.permutation(len(shape))
    steps = rng.choice([1, 1, 2, -1], len(shape))
    size = [shape[dim] * abs(step) for dim, step in zip(order, steps, strict=True)]
    values = 2 ** rng.uniform(low, high, size) * rng.choice([-1, 1] if signed else [1], size)
    memory = np.asarray(values).astype(get_numpy_dtype(dtype))
    return memory[(*(slice(None, None, step) for step in steps), ...)].transpose(np.argsort(order))


@given(generators, shapes, dtypes, float32_values(0, 4))
def test_softshrink(rng, shape, dtype, lambd):
    x, grad = (sample_strided_array(rng, shape, dtype, -4, 4) for _ in range(2))
    exact = to_float64(x) - np.clip(to_float64(x), -lambd, lambd)
    expected = np.asarray(exact).astype(np.float32).astype(x.dtype)
    np.testing.assert_array_equal(tilewise.softshrink(x, lambd), expected, strict=True)
    expected_grad = np.where(abs(to_float64(x)) <= lambd, 0, to_float64(grad))
    np.testing.assert_array_equal(
        to_float64(tilewise.softshrink_grad(grad, x, lambd)), expected_grad
    )


@given(generators, shapes, dtypes, exponents)
def test_pows(rng, shape, dtype, p):
    x = sample_strided_array(rng, shape, dtype, -8, 8)
    assert compute_ulp_error(tilewise.pows(x, p), to_float64(x) ** p, dtype) <= get_ulp_bound(
        "pows", dtype, p
    )


@given(generators, shapes, dtypes, exponents.filter(lambda p: abs(p) > 1e-9))
def test_pows_grad(rng, shape, dtype, p):
    grad, x = (sample_strided_array(rng, shape, dtype, -3, 3) for _ in range(2))
    exact = to_float64(grad) * p * to_float64(x) ** (p - 1)
    assert compute_ulp_error(tilewise.pows_grad(grad, x, p), exact, dtype) <= get_ulp_bound(
        "pows_grad", dtype
    )


@given(generators, shapes, dtypes)
def test_asinh_grad(rng, shape, dtype):
    y, dy = (
        sample_strided_array(rng, shape, dtype, -8, 7),
        sample_strided_array(rng, shape, dtype, -8, 15),
    )
    exact = to_float64(dy) / np.cosh(to_float64(y))
    assert compute_ulp_error(tilewise.asinh_grad(y, dy), exact, dtype) <= get_ulp_bound(
        "asinh_grad", dtype
    )


hyperparameters = st.fixed_dictionaries(
    {"lr": float32_values(0.01, 4), "lr_power": st.just(-0.5) | float32_values(-2, 0)},
    optional=dict.fromkeys(
        ["l1", "l2", "l2_shrinkage", "beta", "step_scale"], float32_values(0, 2)
    ),
)


@given(generators, shapes, dtypes, st.booleans(), hyperparameters)
def test_ftrl(rng, shape, dtype, has_float32_state, params):
    state = "float32" if has_float32_state else dtype
    arrays = {
        "var": sample_strided_array(rng, shape, dtype, -4, 1),
        "accum": sample_strided_array(rng, shape, state, -3, 2, signed=False),
        "linear": sample_strided_array(rng, shape, state, -4, 2),
        "grad": sample_strided_array(rng, shape, dtype, -10, 1),
    }
    exact = compute_ftrl_reference(*map(to_float64, arrays.values()), **params)
    assert tilewise.apply_ftrl(**arrays, **params) is arrays["var"]
    for name, (values, scale) in exact.items():
        stored = arrays[name].dtype.name
        assert compute_ulp_error(arrays[name], values, stored, scale) <= get_ftrl_ulp_bound(
            name, stored
        )


@given(generators, st.lists(st.integers(0, 19), max_size=60), st.sampled_from(["i4", "i8"]))
def test_sparse_ftrl_is_a_dense_step_on_summed_rows(rng, rows, index_type):
    table = [sample_strided_array(rng, (20, 3), "float32", -2, 2, signed=False) for _ in range(3)]
    grad, rows = (
        sample_strided_array(rng, (len(rows), 3), "float32", -2, 2),
        np.array(rows, index_type),
    )
    summed = np.zeros((20, 3), np.float32)
    np.add.at(summed, rows, grad)
    before, dense = np.array(table), np.array(table)
    tilewise.apply_ftrl(*dense, summed, lr=0.1)
    tilewise.sparse_apply_ftrl(*table, grad, rows, lr=0.1)
    is_indexed = np.isin(np.arange(20), rows)[:, None]
    np.testing.assert_array_equal(table, np.where(is_indexed, dense, before))
