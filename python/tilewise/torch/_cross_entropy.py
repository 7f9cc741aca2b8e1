"""The operator takes class indices. Probabilities go to PyTorch."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from tilewise.torch._tensor_operator import TENSOR_OPERATORS


def compute_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None,
    ignore_index: int,
    reduction: str,
    label_smoothing: float,
    softcap: float | None,
) -> Tensor:
    if not _has_probabilities(input, target):
        return TENSOR_OPERATORS["cross_entropy"].call(  # type: ignore[no-any-return]
            (input, target, weight), (ignore_index, reduction, label_smoothing, softcap)
        )
    if softcap is not None:
        if not 0 < softcap < math.inf:
            raise ValueError(f"cross_entropy: softcap is {softcap} but must be finite and positive")
        input = softcap * torch.tanh(input / softcap)
    return F.cross_entropy(
        input,
        target,
        weight,
        ignore_index=ignore_index,
        reduction=reduction,
        label_smoothing=label_smoothing,
    )


def _has_probabilities(logits: Tensor, target: Tensor) -> bool:
    return isinstance(target, Tensor) and target.ndim == logits.ndim and target.is_floating_point()
