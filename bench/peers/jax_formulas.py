"""JAX implementations of the formulas. One jitted function runs the forward and backward passes."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp

from peers import formulas
from peers.comparison import Implementation
from peers.jax_implementations import to_jax
from peers.workloads import Workload

NAMESPACE = SimpleNamespace(
    **{name: getattr(jnp, name) for name in ("exp", "log1p", "mean", "sin", "sum", "tanh")},
    clamp=jnp.clip,
    rsqrt=jax.lax.rsqrt,
    sigmoid=jax.nn.sigmoid,
)

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{formula.name: partial(formula.body, NAMESPACE) for formula in formulas.FORMULAS},
    # These replace the formulas that JAX has a function for, or that assign to an array.
    "swiglu": lambda x, gate: x * jax.nn.silu(gate),
    "bias_gelu": lambda x, bias: jax.nn.gelu(x + bias),
    "softmax": lambda x: jax.nn.softmax(x),
    "ema": lambda average, x: average + (1 - formulas.DECAY) * (x - average),
}


def make_update(function: Callable[..., Any], arrays: list[Any]) -> Implementation:
    jitted = jax.jit(function, donate_argnums=0)

    def call() -> None:
        arrays[0] = jitted(*arrays).block_until_ready()

    return Implementation("JAX", call, lambda: [jnp.copy(arrays[0])])


def list_function_implementations(
    functions: Mapping[str, Callable[..., Any]], workload: Workload
) -> Iterator[Implementation]:
    timed, inputs, cotangent = workload
    function = functions[timed.name]
    arrays = list(map(to_jax, inputs))
    variable_count = sum(tensor.requires_grad for tensor in inputs)  # They precede the labels.

    def differentiate(cotangent: Any, *arguments: Any) -> tuple[Any, ...]:
        variables, labels = arguments[:variable_count], arguments[variable_count:]
        result, pullback = jax.vjp(lambda *values: function(*values, *labels), *variables)
        return result, *pullback(cotangent)

    if timed.updates_first_input:
        yield make_update(function, arrays)
    elif cotangent is None:
        forward = jax.jit(function)
        yield Implementation("JAX", lambda: forward(*arrays).block_until_ready())
    else:
        step = partial(jax.jit(differentiate), to_jax(cotangent), *arrays)

        def call() -> Any:
            results = step()
            results[-1].block_until_ready()  # One executable computes them all.
            return results

        yield Implementation("JAX", call, is_equivalent=not timed.is_random)


list_implementations = partial(list_function_implementations, FUNCTIONS)
