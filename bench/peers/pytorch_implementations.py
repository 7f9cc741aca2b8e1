"""PyTorch implementations: eager, with no avoidable temporary, and compiled."""

from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from typing import Any

import torch
import torch._inductor.cpu_vec_isa
from torch import Tensor

from peers.comparison import Implementation
from peers.operators import Operator

EAGER = "PyTorch"
COMPILED = "torch.compile"

softshrink: Callable[..., Tensor] = torch._C._nn.softshrink


def copy_state(inputs: Sequence[Tensor]) -> list[Tensor]:
    """A copy with the same gaps and alignment, which `clone` would lose."""
    return deepcopy(list(inputs[:-1]))


def make_eager(op: Operator, inputs: Sequence[Tensor], out: Tensor | None) -> Implementation:
    """Allocates its result if `out` is None."""
    x = inputs[0]
    if op.name == "softshrink":
        lambd = op.params["lambd"]
        return Implementation(EAGER, lambda: softshrink(x, lambd, out=out))
    if op.name == "pows":
        exponent = op.params["exponent"]
        return Implementation(EAGER, lambda: torch.pow(x, exponent, out=out))
    if op.name == "asinh_grad":
        dy = inputs[1]
        return Implementation(
            EAGER, lambda: torch.div(dy, cosh := torch.cosh(x, out=out), out=cosh)
        )
    w, n, z = state = copy_state(inputs)
    scratch = torch.empty_like(x)
    return Implementation(
        EAGER, lambda: apply_ftrl(w, n, z, inputs[-1], scratch, **op.params), lambda: state
    )


def apply_ftrl(w: Tensor, n: Tensor, z: Tensor, g: Tensor, t: Tensor, **params: float) -> None:
    lr, q = params["lr"], -params["lr_power"]
    z.add_(g).addcmul_(torch.pow(n, q, out=t), w, value=1 / lr)
    z.addcmul_(torch.pow(n.addcmul_(g, g), q, out=t), w, value=-1 / lr)
    softshrink(z, params["l1"], out=w).div_(t.mul_(-1 / lr).sub_(2 * params["l2"]))


def compile_static(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles for static shapes, with no guards for earlier variants."""
    if not torch._inductor.cpu_vec_isa.pick_vec_isa():
        raise RuntimeError(
            "torch.compile would emit scalar code here, making the comparison invalid"
        )
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False)


def update_state(expression: Callable[..., Sequence[Tensor]], *arguments: Tensor) -> None:
    """Writes the expression's results over its first arguments."""
    for tensor, value in zip(arguments, expression(*arguments), strict=False):
        tensor.copy_(value)


def make_compiled(op: Operator, inputs: Sequence[Tensor], out: Tensor | None) -> Implementation:
    expression = op.make_expression(torch)

    def write_output(out: Tensor, *arguments: Tensor) -> None:
        out.copy_(*expression(*arguments))

    def update_in_place(*arguments: Tensor) -> None:
        update_state(expression, *arguments)

    if op.in_place:
        results = copy_state(inputs)
        function, arguments = compile_static(update_in_place), [*results, inputs[-1]]
    else:
        assert out is not None
        results = [out.zero_()]
        function, arguments = compile_static(write_output), [out, *inputs]
    return Implementation(COMPILED, lambda: function(*arguments), lambda: results)


def list_eager_implementations(
    op: Operator, inputs: Sequence[Tensor], out: Tensor | None
) -> Iterator[Implementation]:
    yield make_eager(op, inputs, out)


def list_implementations(
    op: Operator, inputs: Sequence[Tensor], out: Tensor | None
) -> Iterator[Implementation]:
    yield make_compiled(op, inputs, out)
    yield make_eager(op, inputs, out)
