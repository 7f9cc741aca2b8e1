"""The arrays that a fused function takes and returns: dtypes, scalars, `out`, state and sums."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import tilewise as tw
from support import get_numpy_dtype, to_float64


@tw.fuse
def multiply_add(x, y):
    return x * y + 1


@tw.fuse(state=["average"])
def update_average(average, x, decay=0.75):
    average += (1 - decay) * (x - average)


def sample_array(*shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("float16", "float16", "float16"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("float16", "bfloat16", "float32"),
        ("bfloat16", "float32", "float32"),
        ("float16", "float64", "float64"),
        ("int64", "float16", "float16"),
        ("bool", "bfloat16", "bfloat16"),
        ("uint8", "float64", "float64"),
        ("int32", "int64", "float32"),
        ("bool", "bool", "float32"),
    ],
)
def test_the_result_has_the_widest_floating_dtype(first, second, expected):
    arrays = [np.array([0, 1]).astype(get_numpy_dtype(name)) for name in (first, second)]
    tensors = [torch.tensor([0, 1]).to(getattr(torch, name)) for name in (first, second)]
    for inputs in (arrays, arrays[::-1], tensors):
        result = multiply_add(*inputs)
        assert type(result) is type(inputs[0])
        assert str(result.dtype).removeprefix("torch.") == expected
        assert to_float64(result).tolist() == [1, 2]


@pytest.mark.parametrize("dtype", [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)])
def test_integers_are_read_as_numbers(dtype):
    values = np.array([np.iinfo(dtype).min, 3, np.iinfo(dtype).max], dtype)
    for floating in (np.float32, np.float64):
        result = multiply_add(values, np.ones(3, floating))
        np.testing.assert_array_equal(result, values.astype(floating) + 1, strict=True)


@pytest.mark.parametrize(
    "scalar", [2, 2.0, np.float64(2), np.int64(2), np.array(2.0), torch.tensor(2.0).double()]
)
def test_a_scalar_does_not_widen_the_result(scalar):
    x = torch.tensor([1, 2], dtype=torch.float16)
    for result in (multiply_add(x, scalar), multiply_add(scalar, x)):
        torch.testing.assert_close(result, torch.tensor([3, 5], dtype=torch.float16))


def test_arithmetic_is_in_float32_unless_an_input_is_float64():
    add_and_subtract = tw.fuse(lambda x, offset: (x + offset) - offset)
    assert add_and_subtract(np.float16([1]), 2**20) == 1
    assert add_and_subtract(np.float32([1]), 2**30) == 0
    assert add_and_subtract(np.float64([1]), 2**30) == 1
    assert multiply_add(np.float64([1]), 0.1)[0] == 1.1


def test_a_cast_rounds_where_it_is_written_and_sets_the_dtype():
    x = torch.randn(1000)
    results = tw.fuse(lambda x: (x.bfloat16().float() * 3, (x * 3).half(), x > 0, x.double() / 3))(
        x
    )
    expected = (x.bfloat16().float() * 3, (x * 3).half(), x > 0, x.double() / 3)
    torch.testing.assert_close(results, expected, rtol=0, atol=0)


@pytest.mark.parametrize("x", [np.ones((2, 1, 3), np.float16), torch.ones(2, 1, 3).bfloat16()])
def test_a_value_has_the_shape_and_dtype_of_its_array(x):
    observed = []

    @tw.fuse
    def describe(x):
        observed.extend([x.shape, x.ndim, x.dtype, tw.sum(x, 0).shape])
        return x

    describe(x)
    assert observed == [(2, 1, 3), 3, x.dtype, (1, 3)]


def test_lists_and_objects_with_an_array_method_are_converted():
    class Series:
        def __array__(self, dtype=None, copy=None):
            return np.float32([3, 4])

    np.testing.assert_array_equal(multiply_add([1.0, 2.0], Series()), [4.0, 9.0], strict=True)
    result = multiply_add([[1], [2]], torch.tensor([3.0, 4.0]))
    torch.testing.assert_close(result, torch.tensor([[4.0, 5.0], [7.0, 9.0]]))


def test_jax_arrays():
    x = jnp.arange(6.0).reshape(2, 3)
    result = multiply_add(x, x[0].astype(jnp.bfloat16))
    assert type(result) is type(x)
    np.testing.assert_array_equal(result, x * x[0] + 1, strict=True)
    np.testing.assert_array_equal(tw.sum(x, -1), x.sum(-1), strict=True)
    with pytest.raises((TypeError, ValueError), match="update_average: average"):
        update_average(x, x + 1)
    assert x[0, 0] == 0


def test_operations_work_on_arrays():
    x = sample_array(4, 6)[::-1, ::-2]
    np.testing.assert_allclose(tw.exp(x), np.exp(x), 3e-7)
    np.testing.assert_array_equal(tw.where(x > 0, x, 2), np.where(x > 0, x, 2), strict=True)
    np.testing.assert_array_equal(tw.clamp(x, max=0.5), x.clip(max=0.5), strict=True)
    np.testing.assert_array_equal(tw.max(x, 0, keepdims=True), x.max(0, keepdims=True))
    np.testing.assert_array_equal(tw.max(x, axis=[0, 1]), x.max())
    np.testing.assert_array_equal(tw.column_index(x), [[0, 1, 2]] * 4)
    np.testing.assert_array_equal(tw.pow(2, np.float32([1, 3]), out=x[0, :2]), [2, 8])


@pytest.mark.parametrize("engine", ["cpu", "ascend-sim"])
def test_extrema_propagate_nan(engine):
    @tw.fuse
    def compute_extrema(x, y):
        return tw.minimum(x, y), tw.maximum(x, y), tw.clamp(x, y, 2), tw.clamp(x, 0, y)

    x, y = np.float32([[np.nan, 1], [1, np.nan]])
    assert np.isnan(compute_extrema(x, y, engine=engine)).all()


def test_results_keep_their_container():
    class Pair(NamedTuple):
        total: object
        scaled: object

    x = np.float32([1, 2])
    result = tw.fuse(lambda x: Pair(tw.sum(x), x * 2))(x)
    assert (result.total, result.scaled.tolist()) == (3, [2, 4])
    first, second = results = tw.fuse(lambda x: [x, x])(x)
    assert isinstance(results, list)
    assert not np.shares_memory(first, x)
    assert not np.shares_memory(first, second)


def test_out_receives_the_results():
    x, out = sample_array(3, 4), np.zeros((4, 6), np.float32).T[::2]
    assert multiply_add(x, 2, out=out) is out
    np.testing.assert_array_equal(out, x * 2 + 1)
    row_max = np.zeros(3, np.float32)
    results = tw.fuse(lambda x: (-x, tw.max(x, -1)))(x, out=(out, row_max))
    assert results[0] is out
    np.testing.assert_array_equal(out, -x)
    np.testing.assert_array_equal(row_max, x.max(-1))


@pytest.mark.parametrize("shape", [(5, 5), (300, 700), (2, 70_000)])
@pytest.mark.parametrize(
    "body",
    [
        lambda x: (x - tw.mean(x),),
        lambda x: (x / tw.max(x, 0),),
        lambda x: (x - tw.logsumexp(x, -1, True),),
        lambda x: (x * 2, x - tw.mean(x, 0)),
        lambda x: (x + 1, tw.sum(x * tw.mean(x), 0)),
        lambda x: (x * 2, x[..., None] * tw.column_index(x[..., None]) + x[..., None]),
    ],
)
def test_out_may_be_an_input_that_a_later_pass_reads(body, shape):
    x, function = sample_array(*shape), tw.fuse(body)
    expected = function(x)
    actual = function(x, out=(x, *map(np.zeros_like, expected[1:])))
    for result, reference in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(result, reference)


def test_an_invalid_out_is_rejected_and_nothing_changes():
    x = np.ones((3, 3), np.float32)
    read_only = np.broadcast_to(x.copy(), (3, 3))
    for arguments, out, error, message in [
        ((x, 2), x[0], ValueError, "out has shape"),
        ((x[0], 2), x.copy(), ValueError, "out has shape"),
        ((x, 2), x.astype(np.float16), TypeError, "out is float16 but must be float32"),
        ((x, 2), x.T, ValueError, "overlaps"),
        ((x, x[0]), x, ValueError, "overlaps"),
        ((x, 2), read_only, ValueError, "read-only"),
        ((x, 2), x.tolist(), TypeError, "out"),
    ]:
        with pytest.raises(error, match=f"^multiply_add: .*{message}"):
            multiply_add(*arguments, out=out)
    assert (x == 1).all()


def test_the_body_may_have_parameters_named_out_and_engine():
    result = tw.fuse(lambda x, out, engine: x * out + engine)(np.float32([2]), out=3, engine=4)
    assert result == 10


def assign_with_operator(average, x):
    average += x


def assign_with_index(average, x):
    average[...] = average + x


def assign_with_method(average, x):
    average.copy_(average + x)


def assign_with_ufunc(average, x):
    np.add(average, x, out=average)


@pytest.mark.parametrize("library", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize(
    "body", [assign_with_operator, assign_with_index, assign_with_method, assign_with_ufunc]
)
def test_state_is_updated_in_place(body, library):
    table = np.zeros((2, 6), np.float32)
    update = tw.fuse(body, state=["average"])
    assert update(library(table[:, ::2]), library(np.float16([1, 2, 3]))) is None
    update(x=1, average=library(table[:, ::2]))
    assert table.tolist() == [[2, 0, 3, 0, 4, 0]] * 2


def test_results_see_state_before_or_after_its_update():
    @tw.fuse(state=["a", "b"])
    def swap(a, b):
        previous = a.copy()
        a[...] = b
        b[...] = previous
        return previous, a + 10

    a, b = np.float32([[1], [2]])
    assert np.ravel(swap(a, b)).tolist() == [1, 12]
    assert (a, b) == (2, 1)


@pytest.mark.parametrize("shape", [(4, 5), (3, 70_000)])
def test_per_row_state_is_updated_once_for_each_row(shape):
    @tw.fuse(state=["weight", "accumulator"])
    def apply_rowwise_adagrad(weight, accumulator, grad):
        accumulator += tw.mean(grad * grad, -1, keepdims=True)
        weight -= grad * tw.rsqrt(accumulator)

    weight, accumulator = np.ones(shape, np.float32), np.ones((shape[0], 1), np.float32)
    grad = sample_array(*shape)
    apply_rowwise_adagrad(weight, accumulator, grad)
    expected = 1 + np.mean(to_float64(grad) ** 2, -1, keepdims=True)
    np.testing.assert_allclose(accumulator, expected, 1e-6)
    np.testing.assert_allclose(weight, 1 - grad / np.sqrt(expected), atol=1e-6)


def test_state_keeps_its_dtype_and_does_not_widen_the_result():
    @tw.fuse(state=["total"])
    def accumulate(total, x):
        total += x
        return x * 2

    total = torch.ones(2, dtype=torch.bfloat16)
    update_average(total, torch.full([2], 5.0))
    assert (total.tolist(), total._version) == ([2, 2], 1)
    total = np.float64([2**40])
    assert accumulate(total, np.float16([1])).dtype == np.float16
    assert total == 2**40 + 1


def test_invalid_state_is_rejected_and_nothing_changes():
    average = np.ones(4, np.float32)
    for arguments, error, message in [
        ((average, np.zeros((2, 4))), ValueError, r"cannot assign a value of shape \[2, 4\]"),
        ((average[:1], np.zeros(4)), ValueError, "cannot assign"),
        ((average[:3], average[1:]), ValueError, "overlaps"),
        ((np.broadcast_to(average, (2, 4)), 0), ValueError, "average"),
        ((np.ones(4, int), 0), TypeError, "average is int64 but state must be floating-point"),
        (([1.0], 0), TypeError, "average is state, so it must be an array"),
    ]:
        with pytest.raises(error, match=f"^update_average: .*{message}"):
            update_average(*arguments)
    assert (average == 1).all()
    with pytest.raises(ValueError, match="state names 'mean', which is not a parameter"):
        tw.fuse(assign_with_index, state=["mean"])


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((1 << 22,), None),
        ((1 << 20, 3), 0),
        ((3, 1 << 20), 1),
        ((50, 20_000), 1),
        ((30_000, 70), 0),
        ((700, 3, 900), (0, 2)),
    ],
)
def test_a_sum_is_within_its_bound_and_independent_of_the_thread_count(shape, axis):
    noise = np.random.default_rng(0).random(shape, np.float32)
    thread_count = tw.num_threads()
    for x in (noise, np.full(shape, 0.1, np.float32), np.asfortranarray(noise)):
        try:
            results = []
            for count in (1, 2, 5):
                tw.set_num_threads(count)
                results.append(tw.sum(x, axis))
        finally:
            tw.set_num_threads(thread_count)
        np.testing.assert_allclose(results[0], x.sum(axis, np.float64), 2**-20 + 2**-24)
        assert len({result.tobytes() for result in results}) == 1


def test_reductions_of_no_elements_and_of_infinities():
    empty = np.ones((2, 0), np.float32)
    results = tw.fuse(lambda x: (tw.sum(x, 1), tw.mean(x, 1), tw.logsumexp(x, 1)))(empty)
    np.testing.assert_array_equal(results, [[0, 0], [np.nan] * 2, [-np.inf] * 2])
    with pytest.raises(ValueError, match=r"max is over no elements of an array of shape \[2, 0\]"):
        tw.max(empty, 1)
    rows = np.float32([[-np.inf, -np.inf], [np.inf, 1], [np.nan, 1], [1e30, 0]])
    expected = np.float32([-np.inf, np.inf, np.nan, 1e30])
    np.testing.assert_array_equal(tw.logsumexp(rows, -1), expected)
    np.testing.assert_array_equal(tw.max(rows, -1), expected)


def test_labels_are_compared_exactly_beyond_the_integers_of_float32():
    @tw.fuse
    def count_matches(x, labels):
        return tw.sum(tw.where(tw.column_index(x) == labels[:, None], x, 0), -1)

    x = np.broadcast_to(np.float32(1), (1, 2**24 + 4))
    assert count_matches(x, np.int64([2**24 + 1])) == 1
    labels = np.int32([2**24, 2**24 + 1])
    assert tw.fuse(lambda a: a == 2**24 + 1)(labels).tolist() == [False, True]
    assert tw.fuse(lambda a, b: a == b)(labels, labels[::-1]).tolist() == [False, False]


def test_the_ascend_simulator_runs_elementwise_formulas():
    x, weight = sample_array(5, 70), sample_array(70, dtype=np.float16)
    function = tw.fuse(lambda x, w: (tw.where(x > 0, x * tw.sigmoid(w), tw.erf(x)), x + w))
    np.testing.assert_allclose(
        function(x, weight, engine="ascend-sim"), function(x, weight), atol=1e-6
    )
    average = np.zeros_like(x)
    update_average(average, x, engine="ascend-sim")
    np.testing.assert_array_equal(average, x / 4)
    with pytest.raises(ValueError, match="engine='ascend-sim' cannot run reductions"):
        tw.sum(x, engine="ascend-sim")
    with pytest.raises((TypeError, ValueError), match="float64"):
        multiply_add(np.ones(3), 2, engine="ascend-sim")
