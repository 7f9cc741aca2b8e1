"""16-bit parameters: stochastic rounding, and the dtype of the state."""

import pytest
import torch
from torch.testing import assert_close

import tilewise.torch as tt
from optimizer_support import AdaBelief, build_optimizer, each_optimizer, make_parameters, train
from support import take_step

SIZE = 8192


def assert_unbiased(values, expected):
    """The mean is within 5 standard errors."""
    values = values.double()
    assert abs(values.mean() - expected) < 5 * values.std() / values.numel() ** 0.5


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("cls", [tt.SGD, tt.AdamW, tt.Lion, tt.RowwiseAdagrad, AdaBelief])
def test_updates_far_below_one_ulp_accumulate_without_bias(cls, dtype):
    ulp = torch.finfo(dtype).eps
    exact = torch.full((1, 1), 1.5, dtype=torch.float64)
    stochastic, nearest = (torch.full((SIZE // 8, 8), 1.5, dtype=dtype) for _ in range(2))
    for param, options in (
        (exact, {}),
        (stochastic, {}),
        (nearest, {"stochastic_rounding": False}),
    ):
        optimizer = cls([param], lr=ulp / 100, **options)
        for _ in range(100):
            take_step(optimizer, torch.ones_like(param))
    assert_unbiased(stochastic, exact.item())
    assert exact.item() < 1.5 - ulp / 10
    assert (nearest == 1.5).all()


def test_the_second_moment_accumulates_and_decays_without_bias():
    param = torch.zeros(2, SIZE, dtype=torch.bfloat16)
    optimizer = tt.AdamW([param])
    take_step(optimizer, torch.zeros_like(param))
    second_moment = optimizer.state[param]["exp_avg_sq"].fill_(1.5)
    grad = torch.tensor([[0], [1.25]]).expand_as(param).to(param.dtype)
    for _ in range(200):  # Each changes it by 0.19 and 0.008 ULP.
        take_step(optimizer, grad)
    assert second_moment.dtype is torch.bfloat16
    for values, square in zip(second_moment, (0, 1.25**2), strict=True):
        assert_unbiased(values, square + (1.5 - square) * 0.999**200)


def round_halfway_values(params, step_count=0, **options):
    """Returns which elements of the last parameter round up."""
    optimizer = tt.SGD(params, lr=2**-8, **options)
    optimizer.state[params[-1]]["step"] = step_count
    take_step(optimizer, *[None] * (len(params) - 1), torch.full_like(params[-1], -1))
    assert optimizer.state[params[-1]]["step"] == step_count + 1
    return params[-1] > 1


def test_the_random_bits_depend_on_the_seed_the_parameter_and_the_step_alone():
    def make_weights():
        return torch.ones(64, 64, dtype=torch.bfloat16)

    generator_state = torch.get_rng_state()
    expected = round_halfway_values([make_weights()])
    assert torch.equal(torch.get_rng_state(), generator_state)
    torch.manual_seed(1)
    assert torch.equal(round_halfway_values([make_weights().T], seed=0), expected)
    samples = [
        expected,
        round_halfway_values([make_weights()], seed=1),
        round_halfway_values([make_weights()], seed=2**64 - 1),
        round_halfway_values([make_weights(), make_weights()]),
        *(round_halfway_values([make_weights()], count) for count in (1, 2**24, 2**24 + 1)),
    ]
    correlations = torch.stack(samples).flatten(1).float().corrcoef()
    assert_close(correlations, torch.eye(len(samples)), rtol=0, atol=5 / 64)


def test_a_parameters_index_counts_over_groups():
    together, apart = make_parameters(torch.bfloat16), make_parameters(torch.bfloat16)
    train(tt.AdamW(together), range(3))
    train(tt.AdamW([{"params": param} for param in apart]), range(3))
    assert_close(together, apart, rtol=0, atol=0)


@each_optimizer
def test_the_dtype_of_the_state(name):
    dtypes = torch.float64, torch.float32, torch.float16, torch.bfloat16
    for state_dtype, last in ((None, torch.bfloat16), (torch.float32, torch.float32)):
        params = [make_parameters(dtype)[0] for dtype in dtypes]
        optimizer = build_optimizer(name, params, state_dtype=state_dtype)
        train(optimizer, [0])
        actual = [{v.dtype for v in optimizer.state[p].values() if v.ndim} for p in params]
        assert actual == [{torch.float64}, {torch.float32}, {torch.float32}, {last}]
        assert_close(params[1:], params[:1] * 3, rtol=2**-7, atol=2**-8, check_dtype=False)
