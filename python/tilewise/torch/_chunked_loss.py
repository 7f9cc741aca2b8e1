"""The operators that compute each row's loss of a linear layer, and its gradients, in chunks.

The loops are inside operators, so torch.compile neither unrolls them nor saves their logits.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from tilewise.torch._cross_entropy import compute_cross_entropy
from tilewise.torch._matrix_products import add_product, choose_product_dtype
from tilewise.torch._registration import library

_MIN_CHUNK_ELEMENTS = 2**24

_PARAMETERS = (
    "Tensor input, Tensor linear_weight, Tensor? linear_bias, Tensor target, Tensor? weight, "
    "int ignore_index, float label_smoothing, float? softcap, ScalarType dtype, int chunk_size"
)
_TENSOR_COUNT = 5


class _Arguments(NamedTuple):
    input: Tensor
    linear_weight: Tensor
    linear_bias: Tensor | None
    target: Tensor
    weight: Tensor | None
    ignore_index: int
    label_smoothing: float
    softcap: float | None
    dtype: torch.dtype  # The linear layer's operands are rounded to it.
    chunk_size: int  # The most rows in a chunk, or 0 for the default.

    @property
    def loss_dtype(self) -> torch.dtype:
        return torch.promote_types(self.dtype, torch.float32)

    def convert_operand(self, x: Tensor) -> Tensor:
        return x.to(self.dtype).to(choose_product_dtype(self.dtype, x.device))

    def compute_losses(self, logits: Tensor, labels: Tensor) -> Tensor:
        options = self.ignore_index, "none", self.label_smoothing, self.softcap
        return compute_cross_entropy(logits, labels, self.weight, *options)


def _split_rows(call: _Arguments) -> Sequence[Tensor]:
    """The row indices of one or more chunks. On CUDA, skipping ignored rows would synchronize."""
    if call.target.is_cpu:
        indices = (call.target.long() != call.ignore_index).nonzero().flatten()
    else:
        indices = torch.arange(len(call.target), device=call.target.device)
    class_count, feature_count = call.linear_weight.shape
    # Each chunk reads the weight and updates its gradient, so a larger weight needs larger chunks.
    default_size = max(_MIN_CHUNK_ELEMENTS // max(class_count, 1), feature_count // 2, 1)
    return indices.tensor_split(max(-(-len(indices) // (call.chunk_size or default_size)), 1))


def _iterate_chunks(call: _Arguments, matrix: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Yields each chunk's indices, rows and logits. `matrix` is the converted `linear_weight`."""
    chunks = _split_rows(call)
    bias = None if call.linear_bias is None else call.convert_operand(call.linear_bias)
    buffer = matrix.new_empty(len(chunks[0]), len(matrix))
    for indices in chunks:
        rows, logits = call.convert_operand(call.input[indices]), buffer[: len(indices)]
        if bias is None:
            torch.mm(rows, matrix.T, out=logits)
        else:
            torch.addmm(bias, rows, matrix.T, out=logits)
        yield indices, rows, logits


def _make_losses(*arguments: Any) -> Tensor:
    call = _Arguments(*arguments)
    return call.input.new_zeros(call.target.shape, dtype=call.loss_dtype)


@torch.no_grad()
def _run_forward(*arguments: Any) -> Tensor:
    call, losses = _Arguments(*arguments), _make_losses(*arguments)
    for indices, _, logits in _iterate_chunks(call, call.convert_operand(call.linear_weight)):
        losses[indices] = call.compute_losses(logits, call.target[indices])
    return losses


def _make_gradients(
    cotangent: Tensor, needs_gradient: Sequence[bool], *arguments: Any
) -> tuple[Tensor, ...]:
    """An unneeded gradient is empty, since batched gradients support no optional result."""
    operands = zip(arguments, needs_gradient, strict=False)
    return tuple(
        x.new_empty(x.shape) if needed else cotangent.new_empty(0) for x, needed in operands
    )


@torch.no_grad()
def _run_backward(
    cotangent: Tensor, needs_gradient: Sequence[bool], *arguments: Any
) -> tuple[Tensor, ...]:
    call = _Arguments(*arguments)
    needs_input, needs_weight, needs_bias = needs_gradient
    matrix = call.convert_operand(call.linear_weight)
    operands = list(zip(arguments, needs_gradient, strict=False))
    totals = [
        cotangent.new_zeros(x.shape if needed else 0, dtype=call.loss_dtype)
        for x, needed in operands
    ]
    input_gradient, weight_gradient, bias_gradient = totals
    for indices, rows, logits in _iterate_chunks(call, matrix):
        gradient = _differentiate_losses(call, logits, call.target[indices], cotangent[indices])
        if needs_input:
            input_gradient[indices] = torch.mm(gradient, matrix, out=torch.empty_like(rows)).to(
                call.loss_dtype
            )
        if needs_weight:
            add_product(weight_gradient, gradient.T, rows)
        if needs_bias:
            bias_gradient += gradient.sum(0, dtype=call.loss_dtype)
        del gradient  # Before the next chunk allocates its own.
    return tuple(
        t.to(x.dtype) if needed else t for t, (x, needed) in zip(totals, operands, strict=True)
    )


def _differentiate_losses(
    call: _Arguments, logits: Tensor, labels: Tensor, cotangent: Tensor
) -> Tensor:
    # An operator's kernel runs with autograd's dispatch keys excluded.
    key = torch._C.DispatchKey.AutogradFunctionality
    with torch._C._SetExcludeDispatchKeyGuard(key, False), torch.enable_grad():
        variable = logits.detach().requires_grad_()
        return torch.autograd.grad(call.compute_losses(variable, labels), variable, cotangent)[0]


def _save_inputs(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:_TENSOR_COUNT])
    ctx.options = inputs[_TENSOR_COUNT:]


def _compute_gradients(ctx: Any, cotangent: Tensor) -> tuple[Tensor | None, ...]:
    call = _Arguments(*ctx.saved_tensors, *ctx.options)
    needs_gradient = ctx.needs_input_grad[:3]
    if torch.is_grad_enabled():
        gradients = _compute_differentiable_gradients(cotangent, needs_gradient, call)
    else:
        op = torch.ops.tilewise._linear_cross_entropy_backward
        results = op(cotangent, needs_gradient, *call)
        gradients = [g for g, needed in zip(results, needs_gradient, strict=True) if needed]
    remaining = iter(gradients)
    return tuple(next(remaining) if needed else None for needed in ctx.needs_input_grad)


def _compute_differentiable_gradients(
    cotangent: Tensor, needs_gradient: Sequence[bool], call: _Arguments
) -> Sequence[Tensor]:
    """For `create_graph=True`. That graph holds all the logits, so chunks would save nothing."""
    operands: list[Any] = [
        None if x is None else call.convert_operand(x).view_as(x) for x in call[:3]
    ]
    losses = call.compute_losses(F.linear(*operands), call.target)
    variables = [x for x, needed in zip(operands, needs_gradient, strict=True) if needed]
    return torch.autograd.grad(losses, variables, cotangent, create_graph=True)


def _define_operator(schema: str, kernel: Any, fake_kernel: Any) -> Any:
    name = library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.tilewise, name).default
    library.impl(name, kernel, "CPU")
    library.impl(name, kernel, "CUDA")
    torch.library.register_fake(op, fake_kernel, lib=library)
    return op


compute_row_losses = _define_operator(
    f"_linear_cross_entropy({_PARAMETERS}) -> Tensor", _run_forward, _make_losses
)
_define_operator(
    f"_linear_cross_entropy_backward(Tensor cotangent, bool[3] needs_gradient, {_PARAMETERS}) "
    "-> (Tensor, Tensor, Tensor)",
    _run_backward,
    _make_gradients,
)
torch.library.register_autograd(
    compute_row_losses, _compute_gradients, setup_context=_save_inputs, lib=library
)
