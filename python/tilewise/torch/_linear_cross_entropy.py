"""`linear_cross_entropy`: its checks, its reduction, and the calls that it cannot chunk."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C import _are_functorch_transforms_active
from torch._subclasses import FakeTensor
from torch.autograd import forward_ad

from tilewise.torch._autocast import is_autocast_eligible
from tilewise.torch._autograd import PLAIN_TYPES
from tilewise.torch._chunked_loss import compute_row_losses
from tilewise.torch._cross_entropy import compute_cross_entropy

_DEFAULT_IGNORE_INDEX = -100


def linear_cross_entropy(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    *,
    linear_bias: Tensor | None = None,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int | None = None,
    label_smoothing: float = 0.0,
    options: Any = None,
    softcap: float | None = None,
) -> Tensor:
    """`cross_entropy` of `linear(input, linear_weight, linear_bias)`, in chunks of rows.

    The backward pass recomputes each chunk's logits, and accumulates the gradients of
    `linear_weight` and `linear_bias` in float32. Of `options`, it reads `batch_chunk_size`.
    """
    _check_arguments(input, linear_weight, linear_bias, reduction)
    ignored = _DEFAULT_IGNORE_INDEX if ignore_index is None else ignore_index
    if _can_chunk(input, linear_weight, target, linear_bias, weight):
        chunk_size = getattr(options, "batch_chunk_size", None) or 0
        losses = compute_row_losses(
            input,
            linear_weight,
            linear_bias,
            target,
            weight,
            ignored,
            label_smoothing,
            softcap,
            _get_operand_dtype(input),
            chunk_size,
        )
        return _reduce_losses(losses, target, weight, ignored, reduction)
    if softcap is None and hasattr(F, "linear_cross_entropy"):
        return F.linear_cross_entropy(
            input,
            linear_weight,
            target,
            linear_bias=linear_bias,
            weight=weight,
            reduction=reduction,
            ignore_index=ignore_index,
            label_smoothing=label_smoothing,
            options=options,
        )
    bias = None if linear_bias is None else linear_bias.flatten()
    logits = F.linear(input, linear_weight.flatten(0, -2), bias)
    logits = logits.unflatten(-1, linear_weight.shape[:-1])
    return compute_cross_entropy(
        logits, target, weight, ignored, reduction, label_smoothing, softcap
    )


def _check_arguments(
    input: Tensor, linear_weight: Tensor, linear_bias: Tensor | None, reduction: str
) -> None:
    if input.ndim not in (1, 2):
        _reject_shape("input", input, "must have 1 or 2 dimensions")
    if linear_weight.ndim < 2 or linear_weight.shape[-1] != input.shape[-1]:
        _reject_shape("linear_weight", linear_weight, f"must have (classes, {input.shape[-1]})")
    if linear_bias is not None and linear_bias.shape != linear_weight.shape[:-1]:
        _reject_shape("linear_bias", linear_bias, f"must have {tuple(linear_weight.shape[:-1])}")
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(
            f"linear_cross_entropy: reduction is {reduction!r} but must be 'none', 'mean' or 'sum'"
        )


def _reject_shape(name: str, x: Tensor, requirement: str) -> None:
    raise ValueError(f"linear_cross_entropy: {name} has shape {tuple(x.shape)} but {requirement}")


def _can_chunk(
    input: Tensor,
    linear_weight: Tensor,
    target: Tensor,
    linear_bias: Tensor | None,
    weight: Tensor | None,
) -> bool:
    """Whether it is a valid call on a matrix of rows and their labels, in reverse mode at most."""
    operands = [x for x in (input, linear_weight, linear_bias) if x is not None]
    tensors = [x for x in (*operands, target, weight) if x is not None]
    return (
        not (_are_functorch_transforms_active() or forward_ad._current_level >= 0)
        and all(type(x) in (*PLAIN_TYPES, FakeTensor) and x.device == input.device for x in tensors)
        and (input.is_cpu or input.is_cuda)
        and input.ndim == linear_weight.ndim == 2
        and input.is_floating_point()
        and all(_get_operand_dtype(x) == _get_operand_dtype(input) for x in operands)
        and target.shape == input.shape[:1]
        and not target.is_floating_point()
        and (weight is None or not weight.requires_grad)
    )


def _get_operand_dtype(x: Tensor) -> torch.dtype:
    """The dtype in which `linear` would read `x`."""
    return torch.get_autocast_dtype(x.device.type) if is_autocast_eligible(x) else x.dtype


def _reduce_losses(
    losses: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int, reduction: str
) -> Tensor:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    labels = target.long()
    is_counted = labels != ignore_index
    # On CUDA an out-of-range label must give NaN, and not an assertion on the device.
    weights = 1 if weight is None else weight[labels.clamp(0, weight.shape[0] - 1)]
    total_weight = torch.where(is_counted, weights, 0).sum(dtype=losses.dtype)
    # If every row is ignored, the selection keeps the gradient of 0 / 0 out of the rows.
    return torch.where(is_counted, losses, 0).sum() / total_weight
