"""The elementwise losses, against their float64 definitions and against PyTorch."""

import functools
import itertools
import math
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilewise
import tilewise.torch as tt
from loss_definitions import CASES
from support import DTYPES, compute_ulp_error, to_float64

# PyTorch warns of a target that broadcasts, and of kl_div's mean.
pytestmark = pytest.mark.filterwarnings("ignore:Using a target size", "ignore:reduction. 'mean'")

DEVICES = ["cpu", "cuda"] if "TILEWISE_TEST_GPU" in os.environ else ["cpu"]
DEFAULT_CASES = {case.name: case for case in CASES if not case.options}
WEIGHTED_REGRESSIONS = ["mse_loss", "l1_loss", "huber_loss"]
CROSS_ENTROPIES = ["binary_cross_entropy", "binary_cross_entropy_with_logits"]

each_case = pytest.mark.parametrize("case", CASES, ids=str)
each_loss = pytest.mark.parametrize("case", DEFAULT_CASES.values(), ids=str)
each_device = pytest.mark.parametrize("device", DEVICES)


def list_reductions(case):
    return ["none", "mean", "sum"] + (["batchmean"] if case.name == "kl_div" else [])


def call_loss(library, case, *operands, **options):
    options = case.options | options
    if isinstance(options.get("pos_weight"), float):
        options["pos_weight"] = operands[0].new_tensor(options["pos_weight"])
    return getattr(library, case.name)(*operands, **options)


def sample_operands(case, shape, dtype=torch.float64, device="cpu"):
    intervals = [(max(each.low, -3) + 0.05, min(each.high, 3) - 0.05) for each in case.operands]
    return [torch.empty(shape).uniform_(*interval).to(device, dtype) for interval in intervals]


def compute_with_gradients(library, case, operands, gradient_count=None, **options):
    """The loss, and the gradients of its sum by the first `gradient_count` operands."""
    operands = [operand.detach() for operand in operands]
    sources = [operand.requires_grad_() for operand in operands[:gradient_count]]
    loss = call_loss(library, case, *operands, **options)
    return [loss.detach(), *torch.autograd.grad(loss, sources, torch.ones_like(loss))]


def assert_matches_pytorch(case, operands, gradient_count=None, **options):
    # PyTorch's soft_margin_loss has no gradient by the target.
    count = 1 if case.name == "soft_margin_loss" else gradient_count
    cpu_operands = [operand.cpu() for operand in operands]
    cpu_options = {key: x.cpu() if torch.is_tensor(x) else x for key, x in options.items()}
    for reduction in list_reductions(case):
        actual = compute_with_gradients(tt, case, operands, count, reduction=reduction, **options)
        expected = compute_with_gradients(
            F, case, cpu_operands, count, reduction=reduction, **cpu_options
        )
        torch.testing.assert_close([x.cpu() for x in actual], expected, equal_nan=True)


@functools.cache
def list_finite_values(dtype):
    """Every value of a 16-bit dtype. For float32, every bfloat16 value with random low bits."""
    bits = torch.arange(-(2**15), 2**15, dtype=torch.int32)
    if dtype == "float32":
        low_bits = torch.randint(2**16, bits.shape, generator=torch.Generator().manual_seed(0))
        values = (bits * 2**16 + low_bits.int()).view(torch.float32)
    else:
        values = bits.short().view(getattr(torch, dtype))
    return values[values.isfinite()]


def make_sweep(case, dtype, step=1):
    """Sweeps each operand in turn, while the others take their `values` at random."""
    values = list_finite_values(dtype)[::step]
    constants = [values.new_tensor(operand.values) for operand in case.operands]
    grids = [torch.cartesian_prod(*constants)]
    for index, operand in enumerate(case.operands):
        swept = values[(values.double() >= operand.low) & (values.double() <= operand.high)]
        grid = grids[0][torch.randint(len(grids[0]), swept.shape)]
        grid[:, index] = swept
        grids.append(grid)
    return list(torch.cat(grids).T.contiguous())


@each_device
@pytest.mark.parametrize("dtype", DTYPES)
@each_case
def test_values_and_gradients_are_within_the_bound(case, dtype, device):
    operands = make_sweep(case, dtype)
    results = compute_with_gradients(
        tt, case, [operand.to(device) for operand in operands], reduction="none"
    )
    expected = case.evaluate(*map(to_float64, operands))
    errors = [
        compute_ulp_error(actual.cpu(), exact, dtype, scale)
        for actual, (exact, scale) in zip(results, expected, strict=True)
    ]
    assert max(errors) <= (case.float32_bound if dtype == "float32" else 1), errors


@pytest.mark.skipif("ascend-sim" not in tilewise.engines(), reason="no simulator")
@pytest.mark.parametrize("dtype", DTYPES)
@each_case
def test_runs_on_ascend(case, dtype):
    operands = make_sweep(case, dtype, step=61)
    actual = call_loss(tilewise, case, *operands, reduction="none", engine="ascend-sim")
    exact, scale = case.evaluate(*map(to_float64, operands))[0]
    # Ascend's functions are within 2^-15, which is 512 ULP of float32.
    assert compute_ulp_error(actual, exact, dtype, scale) <= (512 if dtype == "float32" else 1)


@each_device
@pytest.mark.parametrize("shape", [(), (1,), (37,), (5, 1, 67), (0,), (0, 3), (3, 0)], ids=str)
@each_case
def test_matches_pytorch(case, shape, device):
    assert_matches_pytorch(case, sample_operands(case, shape, torch.float32, device))


@each_device
@each_loss
def test_strided_operands_match_pytorch(case, device):
    first, *others = sample_operands(case, (40, 70), torch.float32, device)
    assert_matches_pytorch(case, [first.T[::2], *(other[:35, 3:43] for other in others)])


@each_device
@pytest.mark.parametrize(
    ("input_shape", "target_shape"), [((4, 5), (5,)), ((4, 1), (3, 1, 5)), ((0, 3), (3,))], ids=str
)
@each_loss
def test_target_broadcasts_as_in_pytorch(case, input_shape, target_shape, device):
    operands = sample_operands(case, input_shape, device=device)
    operands[1] = sample_operands(case, target_shape, device=device)[1]
    expands_input = np.broadcast_shapes(input_shape, target_shape) != input_shape
    if case.name in CROSS_ENTROPIES or (case.name == "soft_margin_loss" and expands_input):
        with pytest.raises(ValueError, match="target has shape"):
            call_loss(tt, case, *operands)
    else:
        assert_matches_pytorch(case, operands)


@each_device
@pytest.mark.parametrize(
    ("name", "target_shape", "weight_shapes"),
    [
        *itertools.product(WEIGHTED_REGRESSIONS, [(4, 5), (3, 1, 5)], [{"weight": (4, 5)}]),
        *itertools.product(CROSS_ENTROPIES, [(4, 5)], [{"weight": (4, 5)}, {"weight": (4, 1)}]),
        ("binary_cross_entropy_with_logits", (4, 5), {"pos_weight": (5,)}),
        ("binary_cross_entropy_with_logits", (4, 5), {"pos_weight": (4, 5), "weight": ()}),
    ],
    ids=str,
)
def test_weights_match_pytorch(name, target_shape, weight_shapes, device):
    case = DEFAULT_CASES[name]
    operands = sample_operands(case, (4, 5), device=device)
    operands[1] = sample_operands(case, target_shape, device=device)[1]
    weights = {
        key: 3 * torch.rand(shape, dtype=torch.float64, device=device)
        for key, shape in weight_shapes.items()
    }
    assert_matches_pytorch(case, operands, **weights)


@each_device
@pytest.mark.parametrize("var_shape", [(4, 3), (4, 3, 1), (4, 1, 3)], ids=str)
def test_variance_broadcasts_as_in_pytorch(var_shape, device):
    case = DEFAULT_CASES["gaussian_nll_loss"]
    input, target, _ = sample_operands(case, (4, 3, 3), device=device)
    assert_matches_pytorch(
        case, [input, target, sample_operands(case, var_shape, device=device)[2]]
    )


@each_device
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_variance_may_be_a_number(dtype, device):
    case = DEFAULT_CASES["gaussian_nll_loss"]
    assert_matches_pytorch(case, sample_operands(case, (4, 3), dtype, device)[:2], var=0.3)


def make_special_operands(case):
    values = torch.tensor([0.0, -0.0, 1.0, -1.0, 0.5, 2.0, math.inf, -math.inf, math.nan])
    grid = torch.cartesian_prod(*[values] * len(case.operands))
    x, y = grid[:, 0], grid[:, 1]
    # PyTorch rejects these, or gives NaN through an intermediate infinity where a limit exists.
    is_excluded = {
        "binary_cross_entropy": ~((grid >= 0) & (grid <= 1)).all(1),
        "binary_cross_entropy_with_logits": (x == -math.inf) | y.isinf(),
        "soft_margin_loss": x * y == -math.inf,
        "gaussian_nll_loss": grid[:, -1] < 0,
        "kl_div": y == math.inf,
    }
    return list((grid[~is_excluded[case.name]] if case.name in is_excluded else grid).T)


@each_device
@each_case
def test_special_values_and_kinks_match_pytorch(case, device):
    operands = [operand.to(device) for operand in make_special_operands(case)]
    # In PyTorch, the masked Stirling term makes the gradient by a target of 0 NaN.
    has_stirling_term = case.name == "poisson_nll_loss" and "full" in case.options
    assert_matches_pytorch(case, operands, 1 if has_stirling_term else None)


@each_device
def test_large_logits_do_not_overflow(device):
    x = torch.tensor([-math.inf, -200, 200], device=device)
    for name in ("binary_cross_entropy_with_logits", "soft_margin_loss"):
        loss, gradient = compute_with_gradients(
            tt, DEFAULT_CASES[name], [x, torch.ones_like(x)], 1, reduction="none"
        )
        assert loss.tolist() == [math.inf, 200, 0]
        assert gradient.tolist() == [-1, -1, 0]


@each_device
@pytest.mark.parametrize("dtype", DTYPES)
@each_loss
def test_a_long_mean_neither_overflows_nor_loses_accuracy(case, dtype, device):
    operands = sample_operands(case, (2**18 + 5,), getattr(torch, dtype))
    actual = call_loss(tt, case, *(operand.to(device) for operand in operands))
    exact, scale = case.evaluate(*map(to_float64, operands))[0]
    error = compute_ulp_error(actual.cpu(), exact.mean(), dtype, scale.mean())
    assert error <= (4 if dtype == "float32" else 1)


@each_device
def test_float16_weights_may_sum_past_the_largest_float16(device):
    x = torch.full((1000,), 20, dtype=torch.float16, device=device)
    assert tt.mse_loss(x, -x, weight=x * 50) == 1600


def check_derivatives(function, operands):
    operands = [operand.requires_grad_() for operand in operands]
    assert torch.autograd.gradcheck(function, operands, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, operands, fast_mode=True)


@pytest.mark.parametrize("reduction", ["none", "mean"])
@each_case
def test_derivatives_match_finite_differences(case, reduction):
    operands = sample_operands(case, (2, 4))
    if case.name == "gaussian_nll_loss":
        operands[2] += 0.5  # Below eps, the gradient is not the derivative.
    if case.name in ("binary_cross_entropy_with_logits", "soft_margin_loss"):
        operands[0][0, 0] = 0  # The formula has a branch here, but the loss is smooth.
    check_derivatives(functools.partial(call_loss, tt, case, reduction=reduction), operands)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        *itertools.product(WEIGHTED_REGRESSIONS + CROSS_ENTROPIES, ["weight"]),
        ("binary_cross_entropy_with_logits", "pos_weight"),
    ],
)
def test_derivatives_by_weights_match_finite_differences(name, key):
    operands = [*sample_operands(DEFAULT_CASES[name], (2, 4)), torch.rand(2, 4).double()]
    check_derivatives(lambda x, y, weight: getattr(tt, name)(x, y, **{key: weight}), operands)


@pytest.mark.parametrize("reduction", ["none", "mean"])
@each_loss
def test_mixed_dtypes_give_the_dtype_of_pytorch(case, reduction):
    input, target, *others = sample_operands(case, (5,))
    for dtypes in itertools.permutations([torch.bfloat16, torch.float32, torch.float64], 2):
        operands = [input.to(dtypes[0]), target.to(dtypes[1]), *(x.to(dtypes[0]) for x in others)]
        if case.name == "binary_cross_entropy":  # PyTorch rejects mixed dtypes.
            expected = torch.promote_types(*dtypes)
        else:
            expected = call_loss(F, case, *operands, reduction=reduction).dtype
        assert call_loss(tt, case, *operands, reduction=reduction).dtype == expected


@pytest.mark.parametrize("dtype", [torch.int64, torch.bool])
@each_loss
def test_integer_targets_are_read_as_numbers(case, dtype):
    input, _, *others = sample_operands(case, (3,), torch.float32)
    target = torch.tensor([0, 1, 1], dtype=dtype)
    if case.name == "kl_div":
        with pytest.raises(TypeError, match=r"target is \w+ but must be floating-point"):
            tt.kl_div(input, target)
    else:
        expected = call_loss(F, case, input, target.float(), *others)
        torch.testing.assert_close(call_loss(tt, case, input, target, *others), expected)


@each_device
@each_loss
def test_autocast_gives_the_dtype_of_pytorch(case, device):
    operands = sample_operands(case, (5,), torch.bfloat16, device)
    with torch.autocast(device, torch.bfloat16):
        # On CUDA, PyTorch rejects binary_cross_entropy under autocast.
        is_rejected = (case.name, device) == ("binary_cross_entropy", "cuda")
        expected = torch.float32 if is_rejected else call_loss(F, case, *operands).dtype
        assert call_loss(tt, case, *operands).dtype == expected


@pytest.mark.parametrize(
    ("module", "name", "arguments"),
    [
        ("MSELoss", "mse_loss", {"reduction": "sum"}),
        ("L1Loss", "l1_loss", {"reduction": "none"}),
        ("SmoothL1Loss", "smooth_l1_loss", {"beta": 2.0}),
        ("HuberLoss", "huber_loss", {"delta": 0.5}),
        ("BCELoss", "binary_cross_entropy", {"weight": torch.arange(5.0)}),
        ("BCEWithLogitsLoss", CROSS_ENTROPIES[1], {"pos_weight": torch.arange(5.0)}),
        ("SoftMarginLoss", "soft_margin_loss", {}),
        ("PoissonNLLLoss", "poisson_nll_loss", {"full": True}),
        ("GaussianNLLLoss", "gaussian_nll_loss", {"full": True, "eps": 1.0}),
        ("KLDivLoss", "kl_div", {"reduction": "batchmean", "log_target": True}),
    ],
)
def test_modules_match_pytorch(module, name, arguments):
    operands = sample_operands(DEFAULT_CASES[name], (4, 5), torch.float32)
    actual, expected = (getattr(each, module)(**arguments)(*operands) for each in (tt, torch.nn))
    torch.testing.assert_close(actual, expected)


def test_numpy_arrays_give_numpy_arrays():
    x = np.array([1, 2, 4], np.float32)
    np.testing.assert_array_equal(tilewise.mse_loss(x, x[::-1], reduction="none"), [9, 0, 9])
    assert tilewise.l1_loss(x, x[::-1], weight=x) == np.float32(15 / 7)


@each_loss
def test_rejects_a_bad_reduction_shape_or_dtype(case):
    input, target, *others = sample_operands(case, (4, 5))
    with pytest.raises(ValueError, match=r"reduction.*average"):
        call_loss(tt, case, input, target, *others, reduction="average")
    with pytest.raises(ValueError, match=r"target has shape.*4, 3.*4, 5"):
        call_loss(tt, case, input, target[:, :3], *others)
    with pytest.raises(TypeError, match="input is int64"):
        call_loss(tt, case, input.long(), target, *others)


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        *((name, "weight", torch.ones(5)) for name in WEIGHTED_REGRESSIONS),
        *((name, "weight", torch.ones(2, 4, 5)) for name in CROSS_ENTROPIES),
        ("binary_cross_entropy_with_logits", "pos_weight", torch.ones(4)),
        ("gaussian_nll_loss", "var", torch.ones(5)),
        ("gaussian_nll_loss", "var", torch.ones(4, 2)),
        ("gaussian_nll_loss", "var", torch.ones(1, 4, 5)),
        ("smooth_l1_loss", "beta", -1.0),
        ("huber_loss", "delta", 0.0),
        ("poisson_nll_loss", "eps", math.nan),
        ("mse_loss", "reduction", "batchmean"),
    ],
)
def test_an_error_names_the_bad_argument(name, key, value):
    with pytest.raises(ValueError, match=rf"{name}: {key}\b"):
        getattr(tt, name)(torch.rand(4, 5), torch.rand(4, 5), **{key: value})


@pytest.mark.parametrize(
    ("name", "index", "value", "message"),
    [
        ("binary_cross_entropy", 0, 1.5, r"input must be from 0 to 1.*1\.5"),
        ("binary_cross_entropy", 0, -0.25, r"input must be from 0 to 1.*-0\.25"),
        ("binary_cross_entropy", 0, math.nan, "input must be from 0 to 1.*nan"),
        ("binary_cross_entropy", 1, 2, "target must be from 0 to 1.*2"),
        ("gaussian_nll_loss", 2, -1, "var must not be negative.*-1"),
    ],
)
def test_an_element_out_of_range_raises_on_the_cpu_and_is_nan_elsewhere(
    name, index, value, message
):
    operands = sample_operands(DEFAULT_CASES[name], (100,), torch.float32)
    operands[index][77] = value
    function = getattr(tilewise, name)
    for reduction in ("none", "mean"):
        with pytest.raises(ValueError, match=message):
            function(*operands, reduction=reduction)
    for engine in {"ascend-sim", *DEVICES[1:]} & set(tilewise.engines()):
        on_device = [operand.cuda() if engine == "cuda" else operand for operand in operands]
        loss = function(*on_device, reduction="none", engine=engine)
        assert loss.isnan().nonzero().tolist() == [[77]]
