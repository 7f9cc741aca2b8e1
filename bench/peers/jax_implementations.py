"""JAX implementations: jitted, into donated buffers."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from torch import Tensor

from peers.comparison import Implementation, to_numpy
from peers.operators import Operator

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_cpu_enable_async_dispatch", False)  # Avoids a thread switch per call.


def to_jax(tensor: Tensor) -> Any:
    return jnp.array(to_numpy(tensor))


def list_implementations(
    op: Operator, inputs: Sequence[Tensor], out: Tensor | None
) -> Iterator[Implementation]:
    expression = op.make_expression(jnp)
    arrays = list(map(to_jax, inputs))
    donated = arrays[:-1] if op.in_place else [jnp.zeros_like(arrays[0])]
    read_only = arrays[-1:] if op.in_place else arrays

    def function(*arguments: Any) -> tuple[Any, ...]:
        return expression(*arguments[-len(inputs) :])

    jitted = jax.jit(function, donate_argnums=tuple(range(len(donated))), keep_unused=True)

    def call() -> None:
        donated[:] = jitted(*donated, *read_only)
        donated[0].block_until_ready()

    yield Implementation("JAX", call, lambda: [jnp.copy(array) for array in donated])
