"""`round_stochastically`, and the rounding of an optimizer's step."""

from functools import partial

import numpy as np
import pytest
import torch

import tilewise as tw
from support import get_numpy_dtype, to_float64

HALF_DTYPES = ["float16", "bfloat16"]
SIZE = 1 << 18
MAX_CORRELATION = 6 / np.sqrt(SIZE)  # Independent signs exceed it with probability 5e-4.


def mix_bits(bits):
    """The finalizer of SplitMix64."""
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def derive_key(seed, stream):
    return mix_bits((mix_bits(seed) + (stream + 1) * 0x9E3779B97F4A7C15) % 2**64) >> 32


def compute_uniforms(seed, count):
    key = derive_key(int(np.float64(seed).view(np.uint64)), 0)
    bits = np.arange(count, dtype=np.uint32) + np.uint32(key)
    bits = bits * np.uint32(0x9E3779B9)
    bits = (bits ^ bits >> 16) * np.uint32(0x7FEB352D)
    bits = (bits ^ bits >> 15) * np.uint32(0x846CA68B)
    return (bits >> 8) * 2.0**-24


def round_with_uniforms(x, dtype, uniforms):
    fraction_bits, min_exponent = {"float16": (10, -14), "bfloat16": (7, -126)}[dtype]
    x = to_float64(x)
    ulp = 2.0 ** (np.maximum(np.frexp(x)[1] - 1, min_exponent) - fraction_bits)
    return np.copysign(np.floor(abs(x) / ulp + uniforms) * ulp, x)


def sample_values(shape):
    rng = np.random.default_rng(0)
    return (rng.normal(size=shape) * 2.0 ** rng.integers(-26, 10, shape)).astype(np.float32)


@pytest.mark.parametrize("dtype", HALF_DTYPES)
def test_the_mean_over_all_random_numbers_is_exact(dtype):
    @tw.fuse
    def round_with(x, uniform):
        return tw._core.apply(f"stochastic_round_to_{dtype}", (x, uniform), ())

    # Each is a multiple of 2^-16 ULP, so only that many bits of a random number matter.
    subnormal = 12345 * 2.0 ** {"float16": -33, "bfloat16": -142}[dtype]
    x = np.float32([0, 1, 1 + 2**-23, 2 - 2**-23, -np.pi, 0.1, -1000.1, subnormal, -subnormal])
    uniforms = np.arange(1 << 16, dtype=np.float32) / (1 << 16)
    np.testing.assert_array_equal(to_float64(round_with(x[:, None], uniforms)).mean(axis=1), x)


@pytest.mark.parametrize("dtype", HALF_DTYPES)
@pytest.mark.parametrize("source_dtype", ["float32", "float64"])
def test_the_random_bits_are_a_fixed_hash(dtype, source_dtype):
    """A run that is resumed with a later release depends on these bits."""
    x = sample_values(5003).astype(source_dtype)
    actual = tw.round_stochastically(x, get_numpy_dtype(dtype), 7)
    assert actual.dtype == get_numpy_dtype(dtype)
    expected = round_with_uniforms(x, dtype, compute_uniforms(7, x.size))
    np.testing.assert_array_equal(to_float64(actual), expected)


@pytest.mark.parametrize("dtype", HALF_DTYPES)
def test_the_random_bits_of_a_step_are_a_fixed_hash(dtype):
    w, grad = np.zeros(5003, get_numpy_dtype(dtype)), sample_values(5003)
    tw.apply_sgd(w, grad, lr=1, step=3, seed=7)
    expected = round_with_uniforms(-grad, dtype, compute_uniforms(derive_key(7, 3), w.size))
    np.testing.assert_array_equal(to_float64(w), expected)


@pytest.mark.parametrize("dtype", HALF_DTYPES)
def test_special_values_are_kept(dtype):
    x = np.float32([np.nan, np.inf, -np.inf, 0, -0.0, 1.5]).repeat(500)
    x[:250].view(np.uint32)[:] = 0x7FFFFFFF  # Adding to this NaN would carry into the sign.
    actual = tw.round_stochastically(x, get_numpy_dtype(dtype), 0).astype(np.float32)
    np.testing.assert_array_equal(actual, x)
    np.testing.assert_array_equal(np.signbit(actual[500:]), np.signbit(x[500:]))


def sample_signs(seed, step):
    """+1 or -1 for each element, by the direction in which a step rounds a tie."""
    w = np.ones(SIZE, np.float16)
    tw.apply_sgd(w, np.full_like(w, -1), lr=2**-11, step=step, seed=seed)
    return np.where(w == 1, -1.0, 1.0)


def correlate(a, b):
    """The magnitude of the circular correlation at each lag."""
    spectrum = np.fft.rfft(a) * np.fft.rfft(b).conj()
    return abs(np.fft.irfft(spectrum)) / SIZE


def test_elements_are_uncorrelated_at_every_lag():
    signs = sample_signs(seed=0, step=1)
    assert abs(signs.mean()) < 4 / np.sqrt(SIZE)
    assert correlate(signs, signs)[1:].max() < MAX_CORRELATION


def test_other_seeds_and_steps_are_uncorrelated_at_every_lag():
    signs = sample_signs(seed=0, step=1)
    for seed, step in [(0, 2), (0, 1 + 2**32), (1, 1), (1, 2), (2**32, 1), (-1, 1)]:
        assert correlate(signs, sample_signs(seed, step)).max() < MAX_CORRELATION, (seed, step)


def test_updates_far_below_one_ulp_accumulate():
    w, m, v, grad = np.ones((4, 1 << 14), get_numpy_dtype("bfloat16"))
    grad[:] = 0.5
    expected = np.float64([[1], [1], [1], [0.5]])
    for step in range(1000, 1200):
        tw.apply_adamw(w, m, v, grad, step=step, lr=2e-5)
        tw.apply_adamw(*expected, step=step, lr=2e-5)
    assert 1 - to_float64(w).mean() == pytest.approx(1 - expected[0, 0], rel=0.05)
    assert 1 - to_float64(v).mean() == pytest.approx(1 - expected[2, 0], rel=0.01)
    # Were an element's roundings correlated over the steps, some would move by many ULP.
    assert to_float64(w).std() < 1.1 * np.sqrt((1 - expected[0, 0]) * 2**-8)


def make_strided_copies(x):
    yield np.asfortranarray(x)
    yield x[::-1, :, ::-1].copy()[::-1, :, ::-1]
    yield x.repeat(2, axis=2)[:, :, ::2]
    yield np.pad(x, [(0, 0), (0, 1), (3, 0)])[:, :-1, 3:]


@pytest.mark.parametrize("thread_count", [1, 3])
@pytest.mark.parametrize("dtype", HALF_DTYPES)
def test_the_bits_depend_on_neither_strides_nor_threads(dtype, thread_count, request):
    request.addfinalizer(partial(tw.set_num_threads, tw.num_threads()))
    tw.set_num_threads(thread_count)
    x = sample_values((31, 47, 301))
    expected = round_with_uniforms(x, dtype, compute_uniforms(5, x.size).reshape(x.shape))
    for array in [x, *make_strided_copies(x)]:
        actual = tw.round_stochastically(array, get_numpy_dtype(dtype), 5)
        np.testing.assert_array_equal(to_float64(actual), expected)

    w = x[::-1].astype(get_numpy_dtype(dtype))
    expected = tw.apply_sgd(w.copy(), x, step=1)
    for weights, grad in zip(make_strided_copies(w), make_strided_copies(x), strict=True):
        assert tw.apply_sgd(weights, grad, step=1).tobytes() == expected.tobytes()


def test_wider_dtypes_are_a_cast_and_others_are_rejected():
    x = np.float64([0.1, np.pi])
    for dtype in (np.float32, np.float64):
        np.testing.assert_array_equal(
            tw.round_stochastically(x, dtype, 0), x.astype(dtype), strict=True
        )
    with pytest.raises(TypeError, match="dtype is bool but must be floating-point"):
        tw.round_stochastically(x, bool, 0)
    with pytest.raises(TypeError, match="expected a number"):
        tw.round_stochastically(x, np.float16, x)
    with pytest.raises(ValueError, match="cannot run stochastic rounding"):
        tw.round_stochastically(x.astype(np.float32), np.float16, 0, engine="ascend-sim")


@tw.fuse
def triple_and_round(x, seed):
    return tw.round_stochastically(3 * x, torch.bfloat16, seed)


def test_a_fused_function_rounds_its_state():
    @tw.fuse(state=["total"])
    def accumulate(total, x, seed):
        total[...] = tw.round_stochastically(total + x, total.dtype, seed)

    total, x = torch.ones(1000, dtype=torch.bfloat16), torch.rand(1000)
    accumulate(total, x, 4)
    assert torch.equal(total, tw.round_stochastically(1 + x, torch.bfloat16, 4))


def test_the_derivative_is_1_and_sees_the_forward_roundings():
    @tw.fuse
    def square_rounded(x):
        return triple_and_round(x, 1).float() ** 2

    x = torch.randn(40, 50, requires_grad=True)
    expected = 6 * triple_and_round(x.detach(), 1).float()
    assert torch.equal(torch.autograd.grad(square_rounded(x).sum(), x)[0], expected)
    _, tangent = torch.func.jvp(square_rounded, (x.detach(),), (torch.ones_like(x),))
    assert torch.equal(tangent, expected)


def test_vmap_numbers_the_elements_of_the_whole_batch():
    x = torch.randn(6, 7, 50)
    actual = torch.vmap(triple_and_round, in_dims=(1, None))(x, 2)
    assert torch.equal(actual, triple_and_round(x.transpose(0, 1), 2))


@pytest.mark.parametrize(
    "function", [triple_and_round, lambda x, seed: tw.round_stochastically(x, torch.float16, seed)]
)
def test_a_new_seed_does_not_recompile(function):
    torch.compiler.reset()
    compiled = torch.compile(function, backend="aot_eager", fullgraph=True)
    x = torch.randn(1000, requires_grad=True)
    for seed in range(2, 6):
        with torch.compiler.set_stance("fail_on_recompile" if seed > 3 else "default"):
            assert torch.equal(compiled(x, 2**40 + seed), function(x, 2**40 + seed))
