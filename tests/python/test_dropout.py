"""tilewise.dropout, which takes its seed as an argument."""

import math

import numpy as np
import pytest
import torch

import tilewise
from row_support import compute_with_gradients, each_device, each_dtype, list_strided_copies

SIZE = 2**18


def sample_mask(p, seed, device):
    return tilewise.dropout(torch.ones(SIZE, device=device), p, seed=seed) != 0


def assert_has_rate(mask, probability):
    """Within 5 standard deviations."""
    deviation = math.sqrt(probability * (1 - probability) / mask.numel())
    assert abs(mask.double().mean() - probability) < 5 * deviation


@each_device
@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.9, 0.999])
def test_the_keep_rate_is_one_minus_p(p, device):
    assert_has_rate(sample_mask(p, 1, device), 1 - p)


@each_device
@each_dtype
def test_kept_elements_are_scaled_and_the_mask_does_not_depend_on_the_dtype(dtype, device):
    x = torch.randn(SIZE).to(device, dtype)
    expected = (x.float() * (1 / 0.7) * sample_mask(0.3, 1, "cpu").to(device)).to(dtype)
    assert torch.equal(tilewise.dropout(x, 0.3, seed=1), expected)


@each_device
@pytest.mark.parametrize(
    "seeds", [(0, 1), (1, 2), (1, -1), (5, 5 + 2**24), (5, 5 + 2**32), (2**52, 2**52 + 1)], ids=str
)
def test_masks_of_different_seeds_are_independent(seeds, device):
    first, second = (sample_mask(0.5, seed, device) for seed in seeds)
    for lag in (-1, 0, 1):
        assert_has_rate(first == second.roll(lag), 0.5)


@each_device
def test_elements_are_independent_along_each_stride(device):
    mask = sample_mask(0.5, 1, device)
    for stride in (3, 768, *(2**power for power in range(13))):
        assert_has_rate(mask[stride:] == mask[:-stride], 0.5)
        assert_has_rate(mask[::stride], 0.5)


@each_device
def test_the_mask_follows_the_row_major_index_in_any_layout(device):
    x = torch.randn(3, 20, 45, device=device)
    expected = tilewise.dropout(x.flatten(), seed=1).view_as(x)
    for copy in (x, *list_strided_copies(x)):
        assert torch.equal(tilewise.dropout(copy, seed=1), expected)
    broadcast = tilewise.dropout(x.new_ones(()).expand_as(x), seed=1)
    assert torch.equal(broadcast != 0, expected != 0)


def test_numpy_arrays_give_the_bits_of_tensors():
    x = torch.randn(5, 33)
    result = tilewise.dropout(x.numpy(), seed=1)
    assert isinstance(result, np.ndarray)
    np.testing.assert_array_equal(result, tilewise.dropout(x, seed=1))


@each_device
@each_dtype
def test_p_of_zero_keeps_all_elements_and_p_of_one_keeps_none(dtype, device):
    x = torch.randn(SIZE).to(device, dtype)
    assert torch.equal(tilewise.dropout(x, 0, seed=1), x)
    assert torch.equal(tilewise.dropout(x, 1, seed=1), torch.zeros_like(x))


@each_device
@each_dtype
def test_the_gradient_has_the_mask_of_the_result(dtype, device):
    x, cotangent = torch.randn(2, 30, 45).to(device, dtype)
    expected = tilewise.dropout(cotangent, 0.3, seed=1)
    for copy in (x, *list_strided_copies(x)):
        _, gradient = compute_with_gradients(
            lambda x: tilewise.dropout(x, 0.3, seed=1), [copy], cotangent
        )
        assert torch.equal(gradient, expected)


@each_device
@pytest.mark.parametrize("shape", [(), (0,), (3, 0)], ids=str)
def test_empty_tensors_and_rank_zero(shape, device):
    x = torch.ones(shape, device=device)
    assert torch.equal(tilewise.dropout(x, 0, seed=1), x)


@pytest.mark.parametrize("p", [-0.1, 1.1, math.nan])
def test_an_invalid_p_is_rejected(p):
    with pytest.raises(ValueError, match="dropout: p is"):
        tilewise.dropout(torch.ones(3), p, seed=1)
