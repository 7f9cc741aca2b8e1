"""The elementwise losses in float64.

A definition returns the terms of the loss, and then those of its derivative by each operand. The
exact result is their sum. Errors are measured in ULP of the largest term, or of a larger sum.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

HALF_LOG_TWO_PI = 0.5 * np.log(2 * np.pi)
MIN_NORMAL = 2.0**-126


def compute_softplus(x):
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def compute_sigmoid(x):
    return 1 / (1 + np.exp(-x))


def mse_loss(x, y):
    return [(x - y) ** 2], [2 * (x - y)], [2 * (y - x)]


def l1_loss(x, y):
    return [abs(x - y)], [np.sign(x - y)], [np.sign(y - x)]


def huber_loss(x, y, delta=1.0):
    error = x - y
    is_quadratic = abs(error) < delta
    loss = np.where(is_quadratic, error**2 / 2, delta * (abs(error) - delta / 2))
    slope = np.where(is_quadratic, error, delta * np.sign(error))
    return [loss], [slope], [-slope]


def smooth_l1_loss(x, y, beta=1.0):
    if beta == 0:
        return l1_loss(x, y)
    return tuple([term / beta] for (term,) in huber_loss(x, y, beta))


def binary_cross_entropy(x, y):
    loss = [-y * np.maximum(np.log(x), -100), (y - 1) * np.maximum(np.log1p(-x), -100)]
    return loss, [(x - y) / np.maximum(x * (1 - x), 1e-12)], [np.log1p(-x), -np.log(x)]


def binary_cross_entropy_with_logits(x, y, pos_weight=1.0):
    positive, negative = pos_weight * compute_softplus(-x), compute_softplus(x)
    by_input = [-pos_weight * y * compute_sigmoid(-x), (1 - y) * compute_sigmoid(x)]
    return [y * positive, (1 - y) * negative], by_input, [positive, -negative]


def soft_margin_loss(x, y):
    slope = -compute_sigmoid(-x * y)
    # A subnormal slope has fewer bits, and x magnifies its rounding error.
    underflow = np.where(abs(slope) < MIN_NORMAL, MIN_NORMAL * np.minimum(abs(x), 256), 0)
    return [compute_softplus(-x * y)], [slope * y], [slope * x - underflow, underflow]


def poisson_nll_loss(x, y, log_input=True, full=False, eps=1e-8):
    if log_input:
        loss, by_input, by_target = [np.exp(x), -y * x], [np.exp(x), -y], [-x]
    else:
        # Rounding x + eps changes its logarithm by up to a ULP of 1, so 1 counts as a term.
        log_rate = [np.log(x + eps) - 1, 1]
        loss = [x, *(-y * term for term in log_rate)]
        by_input, by_target = [1, -y / (x + eps)], [-term for term in log_rate]
    if full:
        stirling = [y * np.log(y), -y, np.log(y) / 2, HALF_LOG_TWO_PI]
        loss += [np.where(y > 1, term, 0) for term in stirling]
        by_target += [np.where(y > 1, term, 0) for term in (np.log(y), 1, -1, 0.5 / y)]
    return loss, by_input, by_target


def gaussian_nll_loss(x, y, var, full=False, eps=1e-6):
    var = np.maximum(var, eps)
    slope = (x - y) / var
    loss = [np.log(var) / 2, (x - y) ** 2 / var / 2, HALF_LOG_TWO_PI * full]
    return loss, [slope], [-slope], [0.5 / var, -(slope**2) / 2]


def kl_div(x, y, log_target=False):
    if log_target:
        probability = np.exp(y)
        return [probability * (y - x)], [-probability], [probability * (y - x), probability]
    log_y = np.where(y == 0, np.nan, np.log(y))
    return [np.where(y == 0, 0, y * log_y), -y * x], [-y], [log_y, 1, -x]


@dataclass(frozen=True)
class Operand:
    """The interval that tests sweep, and the values that it has while they sweep another."""

    low: float = -np.inf
    high: float = np.inf
    values: tuple[float, ...] = (0, -0.7, 3)


@dataclass(frozen=True)
class LossCase:
    definition: Callable
    operands: tuple[Operand, ...]
    float32_bound: float  # In ULP, of the loss and of its derivatives.
    options: dict = field(default_factory=dict)

    @property
    def name(self):
        return self.definition.__name__

    def __str__(self):
        return "-".join([self.name, *(f"{key}={value}" for key, value in self.options.items())])

    @np.errstate(all="ignore")
    def evaluate(self, *operands):
        """For the loss and for each derivative: the exact result, and the scale of its error."""
        results = [
            np.broadcast_arrays(*terms) for terms in self.definition(*operands, **self.options)
        ]
        return [(sum(terms), np.max(np.abs([sum(terms), *terms]), axis=0)) for terms in results]


REAL = Operand()
PROBABILITY = Operand(0, 1, (0, 0.3, 1))
LABEL = Operand(-1, 1, (-1, 1, 0.5))
MARGIN = Operand(values=(0, -0.5, 2))  # Its product with a label is exact.
COUNT = Operand(0, 1e30, (0, 1, 7))
RATE = Operand(0, np.inf, (0.01, 1, 3))
LOG_RATE = Operand(-1e37, 1e37)
VARIANCE = Operand(0, np.inf, (0, 0.3, 50))
LOG_PROBABILITY = Operand(-np.inf, 0, (0, -0.7, -20))
NORMAL_LOG_PROBABILITY = Operand(-87, 0, (0, -0.7, -20))  # Its exponential is not subnormal.

CASES = [
    LossCase(mse_loss, (REAL, REAL), 2),
    LossCase(l1_loss, (REAL, REAL), 0.5),
    LossCase(smooth_l1_loss, (REAL, REAL), 2),
    LossCase(smooth_l1_loss, (REAL, REAL), 4, {"beta": 0.11}),
    LossCase(smooth_l1_loss, (REAL, REAL), 0.5, {"beta": 0.0}),
    LossCase(huber_loss, (REAL, REAL), 2),
    LossCase(huber_loss, (REAL, REAL), 4, {"delta": 0.3}),
    LossCase(binary_cross_entropy, (PROBABILITY, PROBABILITY), 4),
    LossCase(binary_cross_entropy_with_logits, (REAL, PROBABILITY), 4),
    LossCase(binary_cross_entropy_with_logits, (REAL, PROBABILITY), 4, {"pos_weight": 0.375}),
    LossCase(soft_margin_loss, (MARGIN, LABEL), 4),
    LossCase(poisson_nll_loss, (LOG_RATE, COUNT), 4),
    LossCase(poisson_nll_loss, (RATE, COUNT), 4, {"log_input": False, "full": True, "eps": 1e-3}),
    LossCase(gaussian_nll_loss, (REAL, REAL, VARIANCE), 4),
    LossCase(gaussian_nll_loss, (REAL, REAL, VARIANCE), 4, {"full": True, "eps": 0.5}),
    LossCase(kl_div, (LOG_PROBABILITY, PROBABILITY), 4),
    LossCase(kl_div, (LOG_PROBABILITY, NORMAL_LOG_PROBABILITY), 4, {"log_target": True}),
]
