"""The catalogue's operators in JAX, by the label of their benchmark case."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import nn

from peers import formulas, jax_formulas
from peers.catalogue import DROPOUT_RATE


def compute_huber_loss(x: Any, target: Any) -> Any:
    error = abs(x - target)
    return jnp.where(error < 1, 0.5 * error * error, error - 0.5).mean()


def compute_cross_entropy(logits: Any, target: Any) -> Any:
    chosen = jnp.take_along_axis(logits, target[:, None], -1)[:, 0]
    return (nn.logsumexp(logits, -1) - chosen).mean()


def rotate(x: Any, cos: Any, sin: Any) -> Any:
    first, second = jnp.split(x, 2, -1)
    return x * cos + jnp.concatenate([-second, first], -1) * sin


def drop_elements(x: Any) -> Any:
    # The key depends on x, so that the mask is not a constant of the compiled function.
    key = jax.random.key(jax.lax.stop_gradient(x[0, 0]).astype(jnp.int32))
    is_kept = jax.random.bernoulli(key, 1 - DROPOUT_RATE, x.shape)
    return jnp.where(is_kept, x / (1 - DROPOUT_RATE), 0)


_SAME_NAMES = (
    "relu relu6 leaky_relu elu celu selu silu mish softplus sigmoid glu softmax log_softmax"
)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(nn, name) for name in _SAME_NAMES.split()},
    **{name: getattr(jnp, name) for name in ("tanh", "asinh", "atan", "sinh", "cosh")},
    "gelu": partial(nn.gelu, approximate=False),
    "gelu_tanh": nn.gelu,
    "softsign": nn.soft_sign,
    "logsigmoid": nn.log_sigmoid,
    # Unlike JAX's own, this has PyTorch's gradient at the kinks, which 16-bit values often reach.
    "hardtanh": lambda x: jnp.where(abs(x) < 1, x, jax.lax.stop_gradient(jnp.sign(x))),
    "hardsigmoid": nn.hard_sigmoid,
    "hardswish": nn.hard_swish,
    "hardshrink": lambda x: jnp.where(abs(x) > 0.5, x, 0),
    "tanhshrink": lambda x: x - jnp.tanh(x),
    "prelu": lambda x, weight: jnp.where(x > 0, x, weight * x),
    "threshold": lambda x: jnp.where(x > 0.125, x, 2),
    "swiglu": lambda gate, up: nn.silu(gate) * up,
    "geglu": lambda gate, up: nn.gelu(gate, approximate=False) * up,
    "mse_loss": lambda x, target: jnp.square(x - target).mean(),
    "l1_loss": lambda x, target: ((x - target) * jnp.sign(x - target)).mean(),
    "smooth_l1_loss": compute_huber_loss,
    "huber_loss": compute_huber_loss,
    "binary_cross_entropy": lambda p, y: -(y * jnp.log(p) + (1 - y) * jnp.log1p(-p)).mean(),
    "binary_cross_entropy_with_logits": lambda x, y: (nn.softplus(x) - x * y).mean(),
    "soft_margin_loss": lambda x, y: nn.softplus(-y * x).mean(),
    "poisson_nll_loss": lambda x, target: (jnp.exp(x) - target * x).mean(),
    "gaussian_nll_loss": lambda x, y, var: 0.5 * (jnp.log(var) + jnp.square(x - y) / var).mean(),
    "kl_div": lambda x, target: (target * (jnp.log(target) - x)).sum() / len(x),
    "cross_entropy": compute_cross_entropy,
    "layer_norm": partial(formulas.layer_norm, jax_formulas.NAMESPACE),
    "rms_norm": partial(formulas.rms_norm, jax_formulas.NAMESPACE),
    "apply_rotary": rotate,
    "dropout": drop_elements,
}

list_implementations = partial(jax_formulas.list_function_implementations, FUNCTIONS)
