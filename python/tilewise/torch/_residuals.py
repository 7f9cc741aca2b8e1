"""The autograd node of a Program on plain tensors, which saves only what its backward pass reads.

src/program/residuals.h says what that is.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import itemgetter
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor

from tilewise.torch._autograd import (
    Derivatives,
    Flags,
    Scalars,
    Tensors,
    apply_to_cotangents,
    make_node_class,
    split_seeds,
)

if TYPE_CHECKING:
    from tilewise.torch._program_function import DerivativeFunction, ProgramFunction

# The shape, strides, dtype and device of a placeholder.
_Layout: TypeAlias = tuple[torch.Size, tuple[int, ...], torch.dtype, torch.device]


class SplitFunction:
    """A Program's forward and backward passes, for one set of inputs that need gradients."""

    def __init__(self, function: "ProgramFunction", *needs_gradient: bool) -> None:
        self._function = function
        self._split = function.program.split_reverse(needs_gradient)
        self._get_backward = cache(self._make_backward)
        self._apply_node = make_node_class(function.name, _run_forward, _run_backward).apply
        self.engine = function.engine
        self.result_count = function.output_count
        self.constant_results = function.list_constant_outputs(needs_gradient)
        self.forward = function.wrap_program(self._split.forward)
        self.saved_operands = self._split.saved_operands
        self.select_saved = _make_selector(self.saved_operands)
        self.shape_inputs = self._split.shape_inputs

        # For the usual backward pass, which has every cotangent and creates no graph.
        self.backward, has_gradient = self._split.make_backward((True,) * self.result_count, False)
        # From None and then its outputs, this selects what the node returns.
        self.select_gradients = _make_selector(
            [0, *(sum(has_gradient[: i + 1]) if flag else 0 for i, flag in enumerate(has_gradient))]
        )

        first, *others = function.program.operands
        self.can_run_in_place = (
            others == [first] and 0 not in self.saved_operands and not self.constant_results
        )

    def attach_node(self, outputs: Tensors, scalars: Scalars, inputs: Tensors) -> Tensors:
        """Returns the results among the `outputs` of `forward`, with their grad_fn."""
        return self._apply_node((self, outputs, scalars), *inputs)  # type: ignore[no-any-return]

    def compute_gradients(
        self, tensors: Tensors, scalars: Scalars, cotangents: Derivatives
    ) -> Derivatives:
        """`tensors` are the saved operands, and then the placeholders."""
        has_cotangent, present = split_seeds(cotangents)
        backward = self._get_backward(has_cotangent, torch.is_grad_enabled())
        return backward.call(tensors + present, scalars)

    def _make_backward(self, has_cotangent: Flags, is_differentiable: bool) -> "DerivativeFunction":
        derivative = self._split.make_backward(has_cotangent, is_differentiable)
        return self._function.wrap_derivative(derivative)


def _run_forward(
    ctx: Any, call: tuple[SplitFunction, Tensors, Scalars], *inputs: Tensor
) -> Tensors:
    split, outputs, scalars = call
    ctx.call = split, scalars
    if outputs[0] is inputs[0]:
        ctx.mark_dirty(inputs[0])
    ctx.save_for_backward(*split.select_saved(inputs + outputs))
    ctx.set_materialize_grads(False)  # Zeros would turn an infinite derivative into NaN.
    if split.shape_inputs:
        ctx.layouts = [_read_layout(inputs[index]) for index in split.shape_inputs]
    if split.constant_results:
        ctx.mark_non_differentiable(*[outputs[index] for index in split.constant_results])
    return outputs[: split.result_count]


def _run_backward(ctx: Any, *cotangents: Tensor | None) -> Derivatives:
    call: tuple[SplitFunction, Scalars] = ctx.call
    split, scalars = call
    tensors = ctx.saved_tensors
    if split.shape_inputs:
        for shape, strides, dtype, device in ctx.layouts:
            tensors += (torch.empty_strided(shape, strides, dtype=dtype, device=device),)
    gradients = split.backward.try_run(tensors + cotangents, scalars, split.engine)
    if gradients is not None:
        return split.select_gradients((None, *gradients))
    return apply_to_cotangents(ctx, partial(split.compute_gradients, tensors, scalars), cotangents)


def _read_layout(x: Tensor) -> _Layout:
    """A placeholder's values are never read, so it needs memory only to show an unusual order."""
    if x.is_contiguous() or 0 in x.stride():
        return x.shape, (0,) * x.ndim, x.dtype, x.device
    return x.shape, torch.empty_like(x, device="meta").stride(), x.dtype, x.device


def _make_selector(indices: Sequence[int]) -> Callable[[Derivatives], Derivatives]:
    """It returns a tuple of those items, several times as quickly as a comprehension."""
    if len(indices) > 1:
        return itemgetter(*indices)
    return itemgetter(slice(indices[0], indices[0] + 1) if indices else slice(0))
