"""NumPy implementations: ufuncs, into preallocated arrays."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from peers import tilewise_implementations
from peers.comparison import Implementation, to_numpy
from peers.operators import Operator

NAME = "NumPy"


def list_implementations(
    op: Operator, inputs: Sequence[Tensor], out: Tensor | None
) -> Iterator[Implementation]:
    """A call on NumPy's arrays costs less than one on tensors, so Tilewise is given them too."""
    arrays = [to_numpy(tensor).copy() for tensor in inputs]
    y = np.empty_like(arrays[0])
    baseline = tilewise_implementations.make_implementation(
        op, [a.copy() for a in arrays] if op.in_place else arrays, y
    )
    yield make_ufunc_implementation(op, arrays, y)._replace(baseline=baseline.call)


def make_ufunc_implementation(op: Operator, arrays: Sequence[Any], y: Any) -> Implementation:
    x = arrays[0]
    if op.name == "softshrink":
        low, high = x.dtype.type(-op.params["lambd"]), x.dtype.type(op.params["lambd"])
        return Implementation(NAME, lambda: np.subtract(x, x.clip(low, high, y), y))
    if op.name == "asinh_grad":
        return Implementation(NAME, lambda: np.divide(arrays[1], np.cosh(x, y), y))
    if op.name == "pows":
        raise_to = make_power(x.dtype.type(op.params["exponent"]))
        return Implementation(NAME, lambda: raise_to(x, y))
    step = make_ftrl_step(y, **op.params)
    return Implementation(NAME, lambda: step(*arrays), lambda: arrays[:-1])


def make_power(exponent: Any) -> Any:
    """Returns a function of (x, out)."""
    special_cases = {0.5: np.sqrt, 2.0: np.square}
    return special_cases.get(float(exponent), lambda x, out: np.power(x, exponent, out))


def make_ftrl_step(t: Any, lr: float, l1: float, l2: float, lr_power: float) -> Any:
    rate, limit, damping, q = map(t.dtype.type, (1 / lr, l1, 2 * l2, -lr_power))
    raise_to = make_power(q)

    def step(w: Any, n: Any, z: Any, g: Any) -> None:
        w *= rate
        z += g
        z += np.multiply(raise_to(n, t), w, out=t)
        n += np.square(g, out=t)
        z -= np.multiply(raise_to(n, t), w, out=w)
        np.add(np.multiply(t, rate, out=t), damping, out=t)
        np.divide(np.subtract(z.clip(-limit, limit, out=w), z, out=w), t, out=w)

    return step
