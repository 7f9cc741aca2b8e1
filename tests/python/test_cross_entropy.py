"""cross_entropy, against its float64 definition and against PyTorch."""

import itertools
import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tilewise
from row_support import (
    DEVICES,
    ROW_SHAPES,
    assert_derivatives_match_differences,
    assert_within_bound,
    compute_with_gradients,
    each_device,
    each_dtype,
    list_strided_copies,
)

REDUCTIONS = ["none", "mean", "sum"]
INTEGER_DTYPES = ["int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

each_reduction = pytest.mark.parametrize("reduction", REDUCTIONS)


def sample_operands(shape, dtype=torch.float32, device="cpu"):
    """Logits, and labels for their axis 1."""
    class_count, target_shape = (shape[1], shape[:1] + shape[2:]) if shape[1:] else (shape[0], ())
    target = torch.randint(max(class_count, 1), target_shape)
    return (3 * torch.randn(shape)).to(device, dtype), target.to(device)


def evaluate_loss(library, logits, target, cotangent=None, **options):
    return compute_with_gradients(
        lambda x: library.cross_entropy(x, target, **options), [logits], cotangent
    )


def assert_matches_pytorch(logits, target, **options):
    for reduction in REDUCTIONS:
        cotangent = torch.randn(target.shape if reduction == "none" else ())
        actual, expected = (
            evaluate_loss(library, logits, target, cotangent, reduction=reduction, **options)
            for library in (tilewise, F)
        )
        torch.testing.assert_close(actual, expected, equal_nan=True)


def define_rows(logits, target, softcap=None, label_smoothing=0.0):
    """In float64: the losses and their gradient, each with the summed magnitudes of its terms."""
    z = softcap * torch.tanh(logits / softcap) if softcap else logits
    slope = torch.cosh(logits / softcap) ** -2 if softcap else 1
    log_p = z - z.logsumexp(-1, keepdim=True)
    q = F.one_hot(target, z.shape[-1]).double() * (1 - label_smoothing)
    q += label_smoothing / z.shape[-1]
    loss, p = -(q * log_p).sum(-1), log_p.exp()
    # The exponential multiplies the error of its argument, to which tanh adds.
    growth = 1 + (z.abs().amax(-1, keepdim=True) if softcap else -log_p / 8)
    return (loss, loss + growth.amin(-1)), ((p - q) * slope, (p + q) * growth * slope)


def assert_matches_definition(logits, target, **options):
    cotangent = torch.randn(target.shape).double()
    loss, gradient = evaluate_loss(tilewise, logits, target, cotangent, reduction="none", **options)
    assert (loss.dtype, gradient.dtype) == (torch.float32, logits.dtype)
    (exact, terms), slopes = define_rows(logits.cpu().double(), target.cpu(), **options)
    assert_within_bound(loss, exact, terms)
    factor = cotangent[:, None]
    assert_within_bound(gradient, slopes[0] * factor, slopes[1] * factor.abs())

    loss, gradient = evaluate_loss(tilewise, logits, target, **options)
    assert_within_bound(loss, exact.mean(), terms.mean())
    assert_within_bound(gradient, slopes[0] / len(target), slopes[1] / len(target))


@each_device
@each_dtype
@pytest.mark.parametrize("options", [{}, {"softcap": 5.0}, {"label_smoothing": 0.1}], ids=str)
@pytest.mark.parametrize("shape", ROW_SHAPES, ids=str)
def test_values_and_gradients_are_within_their_bounds(shape, options, dtype, device):
    rows = (math.prod(shape[:-1]), shape[-1])
    assert_matches_definition(*sample_operands(rows, dtype, device), **options)


@each_device
@each_dtype
def test_strided_operands(dtype, device):
    logits, target = sample_operands((40, 70), dtype, device)
    for copies in zip(list_strided_copies(logits), list_strided_copies(target), strict=True):
        assert_matches_definition(*copies)
    assert_matches_definition(logits[:1].expand_as(logits), target[:1].expand_as(target))
    assert_matches_definition(logits[:, :1].expand_as(logits), target)


@each_device
def test_a_loss_near_zero_and_its_gradient_keep_their_relative_accuracy(device):
    margins = torch.arange(1.0, 80.0)
    logits = F.pad(margins[:, None], (0, 2)).to(device)
    target = torch.zeros(len(margins), dtype=torch.int64, device=device)
    loss, gradient = evaluate_loss(tilewise, logits, target, reduction="none")
    others = 2 * torch.exp(-margins.double())
    assert_within_bound(loss, others.log1p(), others.log1p())
    assert_within_bound(gradient[:, 0], -others / (1 + others), others / (1 + others))


@each_device
@pytest.mark.parametrize(
    "shape", [(5,), (1, 5), (6, 5), (6, 1), (3, 5, 4), (2, 5, 1, 3), (1, 5, 2, 3, 2)], ids=str
)
def test_matches_pytorch_over_each_option(shape, device):
    logits, target = sample_operands(shape, torch.float64, device)
    weights = [None, torch.rand(shape[:2][-1], dtype=torch.float64, device=device)]
    for weight, smoothing, index in itertools.product(weights, [0.0, 0.2, 1.0], [-100, 0]):
        labels = target.clone()
        labels.view(-1)[1::3] = index
        assert_matches_pytorch(
            logits, labels, weight=weight, label_smoothing=smoothing, ignore_index=index
        )


@each_device
@each_reduction
def test_softcap_precedes_every_other_option(reduction, device):
    logits, target = sample_operands((4, 5, 3), torch.float64, device)
    logits[0, :2, 0] = torch.tensor([math.inf, -math.inf])
    target[1] = -100
    weight = torch.rand(5, dtype=torch.float64, device=device)
    options = {"weight": weight, "label_smoothing": 0.1, "reduction": reduction}
    expected = compute_with_gradients(
        lambda x: F.cross_entropy(2 * torch.tanh(x / 2), target, **options), [logits]
    )
    actual = evaluate_loss(tilewise, logits, target, softcap=2, **options)
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 4, 2)], ids=str)
@pytest.mark.parametrize(
    "options", [{}, {"reduction": "none", "softcap": 3.0, "label_smoothing": 0.2}], ids=str
)
def test_derivatives_match_finite_differences(options, shape):
    logits, target = sample_operands(shape)
    target.view(-1)[1:2] = -100
    assert_derivatives_match_differences(
        lambda x, weight: tilewise.cross_entropy(x, target, weight, **options),
        [logits, torch.rand(4) + 0.5],
    )


@each_device
@pytest.mark.parametrize("label_smoothing", [0.0, 0.1, 1.0])
def test_special_logits_match_pytorch(label_smoothing, device):
    inf, nan = math.inf, math.nan
    rows = [[1, -inf, 2], [-inf, -inf, 0], [-inf] * 3, [inf, 0, 1], [nan, 0, 1], [1e30, 0, 1e30]]
    logits = torch.tensor(rows, device=device).repeat_interleave(3, 0)
    target = torch.arange(3, device=device).repeat(len(rows))
    assert_matches_pytorch(logits, target, label_smoothing=label_smoothing)


@each_device
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1}], ids=str)
def test_a_batch_whose_labels_are_all_ignored_matches_pytorch(options, device):
    logits, target = sample_operands((4, 5), device=device)
    for weight in (None, torch.rand(5, device=device)):
        assert_matches_pytorch(logits, target.fill_(-100), weight=weight, **options)


@each_device
@each_reduction
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0.1, "softcap": 5.0}], ids=str)
def test_an_ignored_row_has_no_effect_whatever_its_logits(options, reduction, device):
    logits, target = sample_operands((5, 7), device=device)
    target[2:] = -100
    expected = evaluate_loss(tilewise, logits, target, reduction=reduction, **options)
    logits[2:] = torch.tensor([[math.nan], [math.inf], [-math.inf]])
    actual = evaluate_loss(tilewise, logits, target, reduction=reduction, **options)
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert actual[1][2:].count_nonzero() == 0


@each_device
@pytest.mark.parametrize("shape", [(0, 5), (0, 0), (3, 0), (2, 5, 0), (0, 5, 2)], ids=str)
def test_empty_tensors_match_pytorch(shape, device):
    logits, target = sample_operands(shape, device=device)
    assert_matches_pytorch(logits, target.fill_(-100))


@pytest.mark.parametrize("dtype", INTEGER_DTYPES)
def test_labels_may_have_any_integer_dtype(dtype):
    logits, target = (operand.numpy() for operand in sample_operands((9, 100)))
    loss = tilewise.cross_entropy(logits, target.astype(dtype), reduction="none")
    np.testing.assert_array_equal(loss, tilewise.cross_entropy(logits, target, reduction="none"))


@each_dtype
@pytest.mark.parametrize("weight_dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_the_loss_is_float32_beside_any_weight(weight_dtype, dtype):
    logits, target = sample_operands((9, 20), dtype)
    weight = torch.rand(20).to(weight_dtype)
    expected = F.cross_entropy(logits.float(), target, weight.float())
    torch.testing.assert_close(tilewise.cross_entropy(logits, target, weight), expected)


def test_int64_labels_do_not_widen_the_arithmetic():
    logits, target = sample_operands((4, 5), torch.bfloat16)
    program = tilewise.generate_code(tilewise.cross_entropy, logits, target, target="program")
    assert "int64" in program
    assert "float64" not in program


@each_device
@pytest.mark.parametrize("index", [2**24, 2**32 + 1, 2**63 - 1, -(2**63)])
def test_a_huge_ignore_index_is_not_a_class(index, device):
    logits, target = sample_operands((4, 5), device=device)
    expected = evaluate_loss(tilewise, logits, target.index_fill(0, target.new_tensor(1), -100))
    target[1] = index
    actual = evaluate_loss(tilewise, logits, target, ignore_index=index)
    torch.testing.assert_close(actual, expected)


@each_reduction
@pytest.mark.parametrize(
    ("label", "index"),
    [(5, -100), (-1, -100), (-100, 0), (2**32 + 1, -100), (-(2**63), -100), (2**24 + 1, 2**24)],
)
def test_an_out_of_range_label_raises_on_the_cpu(label, index, reduction):
    logits, target = sample_operands((4, 5))
    target[2] = label
    out = torch.zeros(4 if reduction == "none" else ())
    with pytest.raises(ValueError, match=r"cross_entropy: target must be a class index"):
        tilewise.cross_entropy(logits, target, ignore_index=index, reduction=reduction, out=out)
    assert out.count_nonzero() == 0


@pytest.mark.skipif("cuda" not in DEVICES, reason="no GPU")
def test_an_out_of_range_label_gives_nan_on_cuda():
    logits, _ = sample_operands((4, 5), device="cuda")
    target = torch.tensor([0, 5, -1, -100], device="cuda")
    loss, gradient = evaluate_loss(tilewise, logits, target, reduction="none")
    assert loss.isnan().tolist() == gradient.isnan().all(1).tolist() == [False, True, True, False]
    for reduction in ("mean", "sum"):
        assert tilewise.cross_entropy(logits, target, reduction=reduction).isnan()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"input": torch.tensor(0.0)}, ValueError, r"input has shape \[\] but must have an axis"),
        ({"input": torch.zeros(2, 3).long()}, TypeError, "input is int64"),
        ({"input": torch.zeros(2, 3, 4)}, ValueError, r"target has .* must have shape \[2, 4\]"),
        ({"target": torch.tensor([0])}, ValueError, r"target has .* must have shape \[2\]"),
        ({"target": torch.zeros(2)}, TypeError, "target is float32 but must hold class indices"),
        ({"target": torch.zeros(2).bool()}, TypeError, "target is bool"),
        ({"weight": torch.ones(1)}, ValueError, r"weight has .* must have shape \[3\]"),
        ({"reduction": "batchmean"}, ValueError, "reduction is 'batchmean'"),
        ({"label_smoothing": 1.5}, ValueError, "label_smoothing is 1.5"),
        ({"softcap": 0.0}, ValueError, "softcap is 0"),
        ({"softcap": math.inf}, ValueError, "softcap is inf"),
    ],
)
def test_errors_name_the_argument(arguments, error, message):
    operands = {"input": torch.zeros(2, 3), "target": torch.tensor([0, 1])}
    with pytest.raises(error, match=f"cross_entropy: {message}"):
        tilewise.cross_entropy(**operands | arguments)
