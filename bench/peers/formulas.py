"""Formulas from real models. `xp` is tilewise, torch, or the same functions from JAX."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from peers.workloads import COLUMN_COUNT

EPS = 1e-6
CAP = 30.0
ALPHA = 0.25
DECAY = 0.9


class ModelFormula(NamedTuple):
    body: Callable[..., Any]
    input_kinds: tuple[str, ...]  # Keys of INPUT_KINDS.
    pytorch_builtin: Callable[..., Any] | None = None  # If PyTorch has a function for it.
    state: str | None = None  # The name of the first input, if the formula updates it in place.

    @property
    def name(self) -> str:
        return self.body.__name__


def swiglu(xp: Any, x: Any, gate: Any) -> Any:
    return x * gate * xp.sigmoid(gate)


def bias_gelu(xp: Any, x: Any, bias: Any) -> Any:
    y = x + bias
    return 0.5 * y * (1 + xp.tanh(math.sqrt(2 / math.pi) * (y + 0.044715 * y**3)))


def soft_cap(xp: Any, x: Any) -> Any:
    return CAP * xp.tanh(x / CAP)


def snake(xp: Any, x: Any, frequency: Any) -> Any:
    return x + xp.sin(frequency * x) ** 2 / (frequency + EPS)


def rms_norm(xp: Any, x: Any, weight: Any) -> Any:
    return x * xp.rsqrt(xp.mean(x * x, axis=-1, keepdims=True) + EPS) * weight


def layer_norm(xp: Any, x: Any, weight: Any, bias: Any) -> Any:
    centered = x - xp.mean(x, axis=-1, keepdims=True)
    variance = xp.mean(centered * centered, axis=-1, keepdims=True)
    return centered * xp.rsqrt(variance + EPS) * weight + bias


def softmax(xp: Any, x: Any) -> Any:
    terms = xp.exp(x - x.amax(-1, keepdim=True))
    return terms / xp.sum(terms, axis=-1, keepdims=True)


def weight_cross_entropy(xp: Any, cross_entropy: Any, logit: Any, label: Any) -> Any:
    p = xp.sigmoid(logit)
    error = p * (1 - label) + (1 - p) * label
    return xp.mean((ALPHA * label + (1 - ALPHA) * (1 - label)) * error**2 * cross_entropy)


def focal_loss(xp: Any, logit: Any, label: Any) -> Any:
    cross_entropy = xp.clamp(logit, 0) - logit * label + xp.log1p(xp.exp(-abs(logit)))
    return weight_cross_entropy(xp, cross_entropy, logit, label)


def compute_pytorch_focal_loss(logit: Tensor, label: Tensor) -> Any:
    cross_entropy = functional.binary_cross_entropy_with_logits(logit, label, reduction="none")
    return weight_cross_entropy(torch, cross_entropy, logit, label)


def gaussian_kl(xp: Any, mean: Any, log_variance: Any) -> Any:
    return -0.5 * xp.sum(1 + log_variance - mean**2 - xp.exp(log_variance), axis=-1)


def ema(xp: Any, average: Any, x: Any) -> None:
    average += (1 - DECAY) * (x - average)


FORMULAS = [
    ModelFormula(swiglu, ("activation", "activation"), lambda x, gate: x * functional.silu(gate)),
    ModelFormula(
        bias_gelu,
        ("activation", "weight"),
        lambda x, bias: functional.gelu(x + bias, approximate="tanh"),
    ),
    ModelFormula(soft_cap, ("activation",)),
    ModelFormula(snake, ("activation", "weight")),
    ModelFormula(
        rms_norm,
        ("activation", "weight"),
        lambda x, weight: functional.rms_norm(x, [COLUMN_COUNT], weight, EPS),
    ),
    ModelFormula(
        layer_norm,
        ("activation", "weight", "weight"),
        lambda x, weight, bias: functional.layer_norm(x, [COLUMN_COUNT], weight, bias, EPS),
    ),
    ModelFormula(softmax, ("activation",), lambda x: functional.softmax(x, -1)),
    ModelFormula(focal_loss, ("activation", "label"), compute_pytorch_focal_loss),
    ModelFormula(gaussian_kl, ("activation", "activation")),
    ModelFormula(
        ema, ("activation", "activation"), lambda average, x: average.lerp_(x, 1 - DECAY), "average"
    ),
]
