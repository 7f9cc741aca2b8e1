"""Reverse and forward mode for a function of tensors and scalars, also under torch.func.

`torch.library.register_autograd` would silently give zeros in forward mode.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import (
    _any_requires_grad,
    _are_functorch_transforms_active,
    _has_storage,
    _is_torch_function_mode_enabled,
    _is_tracing,
    _len_torch_dispatch_stack,
)
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad, profiler
from torch.autograd.function import _SingleLevelFunction

from tilewise._signature import make_class_name

Tensors: TypeAlias = tuple[Tensor, ...]
Scalars: TypeAlias = Sequence[Any]  # Numbers, or PyTorch's symbols for them.
Flags: TypeAlias = tuple[bool, ...]
Derivatives: TypeAlias = Sequence[Tensor | None]  # None is an absent tangent or cotangent.
Compute: TypeAlias = Callable[[Any, Tensors, Scalars], Tensors]  # Takes a Differentiable first.

PLAIN_TYPES = (Tensor, torch.nn.Parameter)


class Differentiable(ABC):
    """A built-in operator or a Program, as autograd sees it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._apply_node: Callable[..., Tensors] = make_node_class(
            name, _run_forward, _run_backward, _run_jvp
        ).apply

    @abstractmethod
    def run_kernel(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        """Reads only the memory of `tensors`."""

    @abstractmethod
    def dispatch(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        """Calls the registered operator."""

    @abstractmethod
    def compute_gradients(
        self, inputs: Tensors, scalars: Scalars, needs_gradient: Flags, cotangents: Derivatives
    ) -> Derivatives:
        """Returns one entry for each input."""

    @abstractmethod
    def compute_tangents(
        self, inputs: Tensors, scalars: Scalars, tangents: Derivatives
    ) -> Derivatives:
        """Returns one entry for each output."""

    def list_constant_outputs(self, is_variable: Flags) -> Sequence[int]:
        """The indices of the outputs that have no derivative by any selected input."""
        return ()

    def call(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        """Skips the dispatcher, which is slower than a small kernel, where it adds nothing."""
        if has_active_mode():
            return self.dispatch(tensors, scalars)
        for tensor in tensors:
            if not is_plain(tensor):
                return self.dispatch(tensors, scalars)
        if torch.is_grad_enabled() and _any_requires_grad(*tensors):
            return self.record(tensors, scalars)
        return self.run_kernel(tensors, scalars)

    def record(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        """`call`, for plain tensors that require grad while no mode is active."""
        if is_inference(tensors):
            return self.dispatch(tensors, scalars)  # It decides whether autograd sees the call.
        return self.apply_reverse_node(type(self).run_kernel, tensors, scalars)

    def apply_reverse_node(self, compute: Compute, tensors: Tensors, scalars: Scalars) -> Tensors:
        """Records `compute` on plain tensors that have no tangents."""
        return self._apply_node((self, compute, scalars, False), *tensors)

    def run_autograd_kernel(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        """What the registered operator runs for the Autograd dispatch key."""
        if _are_functorch_transforms_active():
            call = self, Differentiable._run_in_enclosing_transforms, scalars, True
            with enable_single_level_autograd_function():
                return self._apply_node(call, *tensors)
        compute = Differentiable._run_below_autograd
        if _may_have_tangents(tensors):
            return self._apply_node((self, compute, scalars, True), *tensors)
        if not (torch.is_grad_enabled() and _any_requires_grad(*tensors)):
            return self._run_below_autograd(tensors, scalars)
        # A checkpoint must save the same tensors twice, even if only one run has a mode.
        if all(map(is_plain, tensors)):
            return self.apply_reverse_node(compute, tensors, scalars)
        return self._apply_node((self, compute, scalars, False), *tensors)

    def _run_below_autograd(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        with torch._C._AutoDispatchBelowAutograd():
            return self.dispatch(tensors, scalars)

    def _run_in_enclosing_transforms(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        # The node has turned both modes off.
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):
            return self._run_below_autograd(tensors, scalars)


# The function, what computes its outputs, its scalars, and whether an input may have a tangent.
_Call: TypeAlias = tuple[Differentiable, Compute, Scalars, bool]


def has_active_mode() -> bool:
    """Whether a tracer, a transform or the profiler must see each operator."""
    return bool(
        forward_ad._current_level >= 0
        or profiler._is_profiler_enabled
        or _is_torch_function_mode_enabled()
        or _len_torch_dispatch_stack()
        or _are_functorch_transforms_active()
        or _is_tracing()
    )


def is_inference(tensors: Tensors) -> bool:
    return torch.is_inference_mode_enabled() or tensors[0].is_inference()


def is_plain(x: Tensor) -> bool:
    """Whether its memory holds its values. A batched gradient of torch.autograd has no storage."""
    return type(x) in PLAIN_TYPES and (x.is_cpu or x.is_cuda) and _has_storage(x) and not x.is_neg()


def split_seeds(seeds: Derivatives) -> tuple[Flags, Tensors]:
    """Which tangents or cotangents are present, and those tensors."""
    flags: Flags = ()
    present: Tensors = ()
    for seed in seeds:  # For one or two seeds, comprehensions take several times as long.
        flags += (seed is not None,)
        if seed is not None:
            present += (seed,)
    return flags, present


@cache
def make_node_class(
    name: str,
    run_forward: Callable[..., Tensors],
    run_backward: Callable[..., Derivatives],
    run_jvp: Callable[..., Derivatives] | None = None,
) -> Any:
    """Its `apply` takes one object, which has no gradient, and then the tensors."""
    methods = {"forward": run_forward, "backward": run_backward, "jvp": run_jvp}
    # This is the base of Function that may run inside the dispatcher under torch.func.
    node_class: Any = type(make_class_name(name), (_SingleLevelFunction,), methods)
    node_class._backward_cls.apply = run_backward  # The inherited one first searches for it.
    return node_class


def apply_to_cotangents(
    ctx: Any, compute_gradients: Callable[[Derivatives], Derivatives], cotangents: Derivatives
) -> Derivatives:
    """Returns what the `backward` of a class from `make_node_class` must."""
    for cotangent in cotangents:
        if cotangent is not None and cotangent._is_zerotensor():
            # A ZeroTensor is absent too, but torch.autograd.grad expects a gradient from it.
            return None, *_fill_absent(ctx, compute_gradients(_drop_zeros(cotangents)))
    return None, *compute_gradients(cotangents)


def _run_forward(ctx: Any, call: _Call, *inputs: Tensor) -> Tensors:
    function, compute, scalars, may_have_tangents = ctx.call = call
    outputs = compute(function, inputs, scalars)
    ctx.save_for_backward(*inputs)
    ctx.set_materialize_grads(False)  # Zeros would turn an infinite derivative into NaN.
    is_variable = ctx.needs_input_grad[1:]
    if may_have_tangents:
        ctx.save_for_forward(*inputs)
        ctx.output_metadata = [(y.shape, y.dtype, y.device) for y in outputs]
        if (
            forward_ad._current_level >= 0
            or _are_functorch_transforms_active()
            or not any(is_variable)
        ):
            is_variable = tuple(x.is_floating_point() for x in inputs)
    if constants := function.list_constant_outputs(is_variable):
        ctx.mark_non_differentiable(*[outputs[index] for index in constants])
    ctx.constant_outputs = constants
    return outputs


def _run_backward(ctx: Any, *cotangents: Tensor | None) -> Derivatives:
    function, _, scalars, _ = ctx.call
    arguments = ctx.saved_tensors, scalars, ctx.needs_input_grad[1:]
    return apply_to_cotangents(ctx, partial(function.compute_gradients, *arguments), cotangents)


def _run_jvp(ctx: Any, _call: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
    function, _, scalars, _ = ctx.call
    # PyTorch turns forward mode off here, which would drop the tangents of enclosing levels.
    # This level's tangents must then be removed from the inputs instead.
    with forward_ad._set_fwd_grad_enabled(True):
        primals = tuple(forward_ad.unpack_dual(x, level=0).primal for x in ctx.saved_tensors)
        converted = [
            None if tangent is None else tangent.to(x.dtype)
            for x, tangent in zip(primals, _drop_zeros(tangents), strict=True)
        ]
        results = list(function.compute_tangents(primals, scalars, converted))
    # PyTorch requires a tangent for each differentiable output.
    for index, metadata in enumerate(ctx.output_metadata):
        if results[index] is None and index not in ctx.constant_outputs:
            results[index] = _make_zeros(*metadata)
    return tuple(results)


def _may_have_tangents(tensors: Tensors) -> bool:
    if forward_ad._current_level >= 0 or torch.compiler.is_compiling():
        return True
    # Dynamo's graphs enter forward mode without setting `_current_level`. A tracer would record
    # this test, and has traced the graph already.
    return not (_len_torch_dispatch_stack() or _is_tracing()) and any(
        is_plain(x) and forward_ad.unpack_dual(x, level=0).tangent is not None for x in tensors
    )


def _drop_zeros(derivatives: Derivatives) -> Derivatives:
    return [None if d is None or d._is_zerotensor() else d for d in derivatives]


def _fill_absent(ctx: Any, gradients: Derivatives) -> Derivatives:
    """Gives zeros to each input that needs a gradient and has none."""
    filled = list(gradients)
    for index, (node, output_index) in enumerate(ctx.next_functions):
        if node is not None and filled[index] is None:
            metadata = node._input_metadata[output_index]
            filled[index] = _make_zeros(metadata.shape, metadata.dtype, metadata.device)
    return filled


def _make_zeros(shape: torch.Size, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch._efficientzerotensor(shape, dtype=dtype, device=device)
