"""The activations and their derivatives in float64, for arguments that are finite in float32."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, exp, expm1, where

SELU_ALPHA = 1.6732632423543772848
SELU_SCALE = 1.0507009873554804934

# A function's value, and then the terms whose sum is its derivative.
Result = Sequence[Tensor]


def round_to_float32(limit: float) -> float:
    """As in PyTorch, a float32 element is compared with a rounded limit."""
    return torch.tensor(limit, dtype=torch.float32).item()


def logistic(x: Tensor) -> Tensor:
    return 1 / (1 + exp(-x))


def relu(x: Tensor) -> Result:
    return x.clamp(min=0), (x > 0).double()


def hardtanh(x: Tensor, min_val: float = -1, max_val: float = 1) -> Result:
    is_inside = (x > round_to_float32(min_val)) & (x < round_to_float32(max_val))
    return x.clamp(min_val, max_val), is_inside.double()


def relu6(x: Tensor) -> Result:
    return hardtanh(x, 0, 6)


def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Result:
    slope = where(x > 0, 1, x.new_tensor(negative_slope))
    return x * slope, slope


def prelu(x: Tensor, weight: float) -> Result:
    return leaky_relu(x, weight)


def elu(x: Tensor, alpha: float = 1) -> Result:
    return where(x > 0, x, alpha * expm1(x)), where(x > 0, 1, alpha * exp(x))


def celu(x: Tensor, alpha: float = 1) -> Result:
    return where(x > 0, x, alpha * expm1(x / alpha)), where(x > 0, 1, exp(x / alpha))


def selu(x: Tensor) -> Result:
    return [SELU_SCALE * each for each in elu(x, SELU_ALPHA)]


def gelu(x: Tensor, approximate: str = "none") -> Result:
    if approximate == "tanh":
        scale = math.sqrt(8 / math.pi)
        z = scale * (x + 0.044715 * x**3)
        cdf = logistic(z)
        density = cdf * logistic(-z) * scale * (1 + 3 * 0.044715 * x**2)
    else:
        cdf = torch.erfc(-x / math.sqrt(2)) / 2
        density = exp(-x * x / 2) / math.sqrt(2 * math.pi)
    return x * cdf, cdf, x * density


def silu(x: Tensor) -> Result:
    return x * logistic(x), logistic(x), x * logistic(x) * logistic(-x)


def swiglu(x: Tensor, up: float) -> Result:
    return [each * up for each in silu(x)]


def geglu(x: Tensor, up: float, approximate: str = "none") -> Result:
    return [each * up for each in gelu(x, approximate)]


def log1p_exp(x: Tensor) -> Tensor:
    return x.clamp(min=0) + exp(-x.abs()).log1p()


def mish(x: Tensor) -> Result:
    gate = log1p_exp(x).tanh()
    return x * gate, gate, x * logistic(x) / log1p_exp(x).cosh() ** 2


def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Result:
    is_linear = x.float() * beta > threshold  # Rounded, as in PyTorch.
    return where(is_linear, x, log1p_exp(beta * x) / beta), where(is_linear, 1, logistic(beta * x))


def softsign(x: Tensor) -> Result:
    return x / (1 + x.abs()), (1 + x.abs()) ** -2


def logsigmoid(x: Tensor) -> Result:
    return -log1p_exp(-x), logistic(-x)


def sigmoid(x: Tensor) -> Result:
    return logistic(x), logistic(x) * logistic(-x)


def tanh(x: Tensor) -> Result:
    return x.tanh(), x.cosh() ** -2


def hardsigmoid(x: Tensor) -> Result:
    return (x + 3).clamp(0, 6) / 6, (x.abs() < 3).double() / 6


def hardswish(x: Tensor) -> Result:
    gate, gate_slope = hardsigmoid(x)
    return x * gate, gate, x * gate_slope


def hardshrink(x: Tensor, lambd: float = 0.5) -> Result:
    is_kept = x.abs() > round_to_float32(lambd)
    return x * is_kept, is_kept.double()


def tanhshrink(x: Tensor) -> Result:
    # The Taylor series of x * cosh(x) - sinh(x) has only terms of one sign.
    series = sum(2 * n * x ** (2 * n + 1) / float(math.factorial(2 * n + 1)) for n in range(1, 12))
    return where(x.abs() < 1, series / x.cosh(), x - x.tanh()), x.tanh() ** 2


def threshold(x: Tensor, threshold: float, value: float) -> Result:
    is_kept = x > round_to_float32(threshold)
    return where(is_kept, x, value), is_kept.double()


def asinh(x: Tensor) -> Result:
    return x.asinh(), (1 + x * x) ** -0.5


def atan(x: Tensor) -> Result:
    return x.atan(), 1 / (1 + x * x)


def sinh(x: Tensor) -> Result:
    return x.sinh(), x.cosh()


def cosh(x: Tensor) -> Result:
    return x.cosh(), x.sinh()


@dataclass(frozen=True)
class Case:
    define: Callable[..., Result]
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.define.__name__

    def __str__(self) -> str:
        return "-".join(map(str, [self.name, *self.options.values()]))


# One for each operator, and for each form of GELU.
MAIN_CASES = [
    *map(Case, [relu, relu6, leaky_relu, elu, celu, selu, gelu, silu, mish, softplus, softsign]),
    *map(Case, [logsigmoid, sigmoid, tanh, hardtanh, hardsigmoid, hardswish, hardshrink]),
    *map(Case, [tanhshrink, asinh, atan, sinh, cosh]),
    Case(gelu, {"approximate": "tanh"}),
    Case(prelu, {"weight": 0.375}),
    Case(threshold, {"threshold": 0.5, "value": -7}),
    Case(swiglu, {"up": -0.5}),
    Case(geglu, {"up": -0.5}),
    Case(geglu, {"up": -0.5, "approximate": "tanh"}),
]

CASES = [
    *MAIN_CASES,
    *(Case(leaky_relu, {"negative_slope": slope}) for slope in (0, -0.3, 2.5)),
    *(Case(elu, {"alpha": alpha}) for alpha in (0.3, -1.7, 100)),
    *(Case(celu, {"alpha": alpha}) for alpha in (0.3, -1.7, 100)),
    *(Case(softplus, {"beta": beta}) for beta in (0.01, 3.3, -1.7)),
    Case(softplus, {"beta": 2, "threshold": 1}),
    Case(hardtanh, {"min_val": -0.1, "max_val": 0.7}),
    Case(hardtanh, {"min_val": 2, "max_val": math.inf}),
    *(Case(hardshrink, {"lambd": lambd}) for lambd in (0, 0.3)),
    Case(threshold, {"threshold": -0.3, "value": 0.1}),
]
