"""The operators `apply_<optimizer>` on NumPy arrays."""

import inspect

import ml_dtypes
import numpy as np
import pytest
import torch

import optimizer_definitions
import tilewise
from support import get_numpy_dtype, to_float64

OPERATORS = {
    name: op
    for name, op in tilewise._core.operators.items()
    if "step" in inspect.signature(getattr(tilewise, name)).parameters
}
ELEMENTWISE_NAMES = [name for name in OPERATORS if name != "apply_rowwise_adagrad"]
SHAPE = (13, 3, 17)

# Each operator takes the parameters that it has. Every one changes the result by far more than
# a float32 ULP. The second set takes the other side of each option.
PARAMETERS = {
    "step": 7,
    "lr": 0.3,
    "weight_decay": 0.2,
    "beta1": 0.8,
    "beta2": 0.95,
    "alpha": 0.7,
    "rho": 0.6,
    "eps": 0.05,
    "momentum": 0.75,
    "dampening": 0.4,
    "nesterov": False,
    "decoupled_weight_decay": False,
    "lr_decay": 0.1,
    "momentum_decay": 0.5,
    "mu_product": 0.1,
    "l1": 0.9,
    "l2": 0.35,
}
OTHER_OPTIONS = {"step": 1, "mu_product": 1, "nesterov": True, "decoupled_weight_decay": True}
SIGNED_OPERANDS = ("param", "exp_avg", "momentum_buffer", "grad_avg")


def select_parameters(name, parameters):
    return {key: parameters[key] for key, _, _ in OPERATORS[name].parameters if key in parameters}


def get_array_names(name):
    return [operand for operand, _ in OPERATORS[name].operands[:-1]]


def make_arrays(name, dtype, state_dtype, shape=SHAPE):
    rng = np.random.default_rng(0)
    arrays = []
    for operand, role in OPERATORS[name].operands[:-1]:
        is_rowwise = role == "state" and name == "apply_rowwise_adagrad"
        size = shape[:1] + (1,) * len(shape[1:]) if is_rowwise else shape
        low, high = (-0.7, 0.7) if operand in SIGNED_OPERANDS else (1, 2)
        values = rng.normal(size=size) if role == "input" else rng.uniform(low, high, size)
        arrays.append(values.astype(get_numpy_dtype(state_dtype if role == "state" else dtype)))
    return arrays


def check_step(name, arrays, parameters, *, gradient_factor=1, max_ulp=1, **options):
    """Allows `max_ulp` for the last rounding, and 8 ULP of max(1, |result|) for the arithmetic."""
    parameters = select_parameters(name, parameters)
    *values, gradient = map(to_float64, arrays)
    define = getattr(optimizer_definitions, name)
    results = define(*values, gradient * gradient_factor, **parameters)
    assert getattr(tilewise, name)(*arrays, **parameters, **options) is arrays[0]
    epsilon = 2.0**-52 if arrays[0].dtype == np.float64 else 2.0**-23
    for operand, actual, expected in zip(get_array_names(name), arrays[:-1], results, strict=False):
        info = ml_dtypes.finfo(actual.dtype)
        ulp = 2.0 ** (np.maximum(np.frexp(expected)[1] - 1, info.minexp) - info.nmant)
        bound = max_ulp * ulp + 8 * epsilon * np.maximum(1, abs(expected))
        assert np.all(abs(to_float64(actual) - expected) <= bound), operand
    assert np.array_equal(to_float64(arrays[-1]), gradient)


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(
    ("dtype", "state_dtype"),
    [
        ("float64", "float64"),
        ("float32", "float32"),
        ("bfloat16", "bfloat16"),
        ("bfloat16", "float32"),
        ("float16", "float16"),
        ("float16", "float32"),
    ],
)
def test_a_step_follows_its_float64_definition(name, dtype, state_dtype):
    check_step(name, make_arrays(name, dtype, state_dtype), PARAMETERS)
    options = {"maximize": True, "grad_scale": 0.7, "stochastic_rounding": False}
    arrays = make_arrays(name, dtype, state_dtype)
    parameters = PARAMETERS | OTHER_OPTIONS
    check_step(name, arrays, parameters, gradient_factor=-0.7, max_ulp=0.5, **options)


@pytest.mark.parametrize("name", ELEMENTWISE_NAMES)
def test_the_simulator_follows_the_float64_definition(name):
    options = {"max_ulp": 0.5, "engine": "ascend-sim"}
    check_step(name, make_arrays(name, "float32", "float32"), PARAMETERS, **options)
    for dtype, state_dtype in [("bfloat16", "bfloat16"), ("float16", "float32")]:
        arrays = make_arrays(name, dtype, state_dtype)
        check_step(name, arrays, PARAMETERS | OTHER_OPTIONS, stochastic_rounding=False, **options)


def test_the_simulator_rejects_stochastic_rounding():
    arrays = make_arrays("apply_adam", "bfloat16", "float32")
    message = "apply_adam: .* stochastic rounding; pass stochastic_rounding=False, or use float32"
    with pytest.raises(ValueError, match=message):
        tilewise.apply_adam(*arrays, step=1, engine="ascend-sim")
    np.testing.assert_equal(arrays, make_arrays("apply_adam", "bfloat16", "float32"))


@pytest.mark.parametrize("shape", [(5,), (1, 4), (4, 1), (0, 3)])
def test_rowwise_adagrad_takes_any_rank(shape):
    arrays = make_arrays("apply_rowwise_adagrad", "float32", "float32", shape)
    check_step("apply_rowwise_adagrad", arrays, PARAMETERS)


@pytest.mark.parametrize(
    ("name", "optimizer_class"),
    [
        ("apply_sgd", torch.optim.SGD),
        ("apply_momentum", torch.optim.SGD),
        ("apply_adam", torch.optim.Adam),
        ("apply_adamw", torch.optim.AdamW),
        ("apply_sparse_adam", torch.optim.SparseAdam),
        ("apply_nadam", torch.optim.NAdam),
        ("apply_radam", torch.optim.RAdam),
        ("apply_adamax", torch.optim.Adamax),
        ("apply_adagrad", torch.optim.Adagrad),
        ("apply_rmsprop", torch.optim.RMSprop),
        ("apply_rmsprop_momentum", torch.optim.RMSprop),
        ("apply_adadelta", torch.optim.Adadelta),
    ],
)
def test_defaults_are_those_of_pytorch(name, optimizer_class):
    expected = optimizer_class([torch.zeros(1)]).defaults
    expected |= zip(("beta1", "beta2"), expected.get("betas", ()), strict=False)
    actual = {key: default for key, _, default in OPERATORS[name].parameters}
    for key in ("step", "seed", "stochastic_rounding", "grad_scale", "mu_product"):
        actual.pop(key, None)
    assert actual == {key: expected[key] for key in actual}


def test_invalid_parameters_are_rejected():
    w, v, grad = np.ones((3, 4), np.float32)
    with pytest.raises(ValueError, match=r"alpha is 1\.5 but must be at least 0 and at most 1"):
        tilewise.apply_rmsprop(w, v, grad, step=1, alpha=1.5)
    with pytest.raises(ValueError, match=r"step is 0 but must be .*greater than 0"):
        tilewise.apply_rmsprop(w, v, grad, step=0)
    with pytest.raises(TypeError, match="mu_product"):
        tilewise.apply_nadam(w, v, v.copy(), grad, step=1)
    tilewise.apply_rmsprop(w, v, grad, step=1, alpha=1, lr=0)
    assert np.all(w == 1)
    assert np.all(v == 1)


@pytest.mark.parametrize("name", OPERATORS)
def test_a_non_finite_weight_does_not_reach_the_state_without_weight_decay(name):
    parameters = select_parameters(name, PARAMETERS | {"weight_decay": 0, "l2": 0})
    actual, expected = (make_arrays(name, "float32", "float32", (3,)) for _ in range(2))
    actual[0][:] = [np.inf, -np.inf, np.nan]
    for arrays in (actual, expected):
        getattr(tilewise, name)(*arrays, **parameters)
    np.testing.assert_equal(actual, [[np.inf, -np.inf, np.nan], *expected[1:]])


@pytest.mark.parametrize("step", [1, 7])
@pytest.mark.parametrize("name", OPERATORS)
def test_an_infinite_second_moment_stays_infinite_beside_a_finite_weight(name, step):
    arrays = make_arrays(name, "float32", "float32", (3,))
    names = ("exp_avg_sq", "exp_inf", "square_avg", "sum")
    moments = [x for key, x in zip(get_array_names(name), arrays, strict=True) if key in names]
    for moment in moments:
        moment[:] = np.inf
    getattr(tilewise, name)(*arrays, **select_parameters(name, PARAMETERS | {"step": step}))
    assert np.all(np.isfinite(arrays[0]))
    assert np.all(np.isposinf(moments))


@pytest.mark.parametrize("name", OPERATORS)
def test_a_nan_gradient_reaches_the_weight(name):
    arrays = make_arrays(name, "bfloat16", "bfloat16", (2,))
    arrays[-1][0] = np.nan
    getattr(tilewise, name)(*arrays, **select_parameters(name, PARAMETERS))
    assert np.isnan(arrays[0]).tolist() == [True, False]


def test_a_decay_below_float32_resolution_accumulates():
    """1 - lr * weight_decay is 1 in float32. The updates dither the rounding of the weights."""
    rng = np.random.default_rng(0)
    w = rng.uniform(1, 2, 1 << 16).astype(np.float32)
    decayed, grad = w.copy(), rng.normal(size=w.shape).astype(np.float32)
    for weights, weight_decay in [(w, 0), (decayed, 1e-5)]:
        m, v = np.zeros_like(w), np.ones_like(w)
        tilewise.apply_adamw(weights, m, v, grad, step=1000, lr=1e-3, weight_decay=weight_decay)
    assert np.mean(1 - to_float64(decayed) / w) == pytest.approx(1e-8, rel=0.05)


@pytest.mark.parametrize("name", ["apply_adam", "apply_adamax"])
def test_a_beta_near_1_is_not_rounded_to_float32(name):
    """That would change 1 - beta2 by 1.4e-3 of itself."""
    w, m, grad = np.zeros((3, 1 << 16), np.float32)
    initial = np.random.default_rng(0).uniform(1, 2, w.shape).astype(np.float32)
    v = initial.copy()
    getattr(tilewise, name)(w, m, v, grad, step=1, beta2=0.99999)
    assert np.mean(1 - to_float64(v) / initial) == pytest.approx(1e-5, rel=1e-4)


def test_a_variance_that_rounding_makes_negative_gives_a_bounded_step():
    w, square_avg, grad_avg, grad = np.float32([[0], [1 - 2**-8], [1], [1]])
    tilewise.apply_centered_rmsprop(w, square_avg, grad_avg, grad, step=1, lr=1, alpha=1)
    assert w[0] == pytest.approx(-16)


def test_proximal_adagrad_keeps_weights_with_no_gradient_and_no_penalty():
    w, _, grad = make_arrays("apply_proximal_adagrad", "float32", "float32")
    expected = w.copy()
    for initial_sum in (0, 0.1):
        tilewise.apply_proximal_adagrad(w, np.full_like(w, initial_sum), 0 * grad, step=1)
    np.testing.assert_array_equal(w, expected)


def test_out_leaves_the_weights_unchanged():
    w, m, v, grad = make_arrays("apply_adamw", "bfloat16", "float32")
    original, out = w.copy(), np.empty_like(w)
    assert tilewise.apply_adamw(w, m.copy(), v.copy(), grad, step=2, out=out) is out
    np.testing.assert_array_equal(w, original)
    np.testing.assert_array_equal(out, tilewise.apply_adamw(w, m, v, grad, step=2))


def test_a_fused_function_inlines_a_step():
    @tilewise.fuse(state=["w", "m"])
    def take_clipped_step(w, m, grad):
        tilewise.apply_momentum(w, m, tilewise.clamp(grad, -1, 1), step=2, momentum=0.9)

    actual, expected = (make_arrays("apply_momentum", "bfloat16", "bfloat16") for _ in range(2))
    take_clipped_step(*actual)
    tilewise.apply_momentum(*expected[:2], np.clip(expected[2], -1, 1), step=2, momentum=0.9)
    np.testing.assert_equal(actual, expected)
