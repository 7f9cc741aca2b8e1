"""Clipping that modifies the gradients. `max_grad_norm` clips inside a step instead."""

import functools
import warnings
from collections import defaultdict
from collections.abc import Generator, Iterable

import torch
from torch import Tensor
from torch._compile import _disable_dynamo

from tilewise import _core
from tilewise.torch.optim import _gradients, _shards

_NAME = "clip_grad_norm_"


@_disable_dynamo
def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float | str = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """`torch.nn.utils.clip_grad_norm_`, for sparse gradients too. Returns the norm before clipping.

    Args:
        parameters: The tensors whose gradients are scaled in place. They may be on several
            devices, and may be DTensors.
        max_norm: The largest norm of all the gradients together.
        norm_type: The order of the norm, which may be "inf".
        error_if_nonfinite: Raise RuntimeError, and scale nothing, if the norm is NaN or infinite.
        foreach: Has no effect.
    """
    params = [parameters] if isinstance(parameters, Tensor) else list(parameters)
    if isinstance(parameters, Generator) and not params:
        warnings.warn(f"{_NAME}: parameters is an empty generator", stacklevel=4)
    max_norm, norm_type = float(max_norm), float(norm_type)
    grads = [(param, grad) for param in params if (grad := param.grad) is not None]
    if not grads:
        return torch.tensor(0.0)
    with torch.no_grad():
        total_norm = _compute_gradient_norm(grads, norm_type)
        if error_if_nonfinite and not total_norm.isfinite():
            raise RuntimeError(
                f"{_NAME}: the total norm of order {norm_type} for gradients from `parameters` is "
                "non-finite, and error_if_nonfinite is True"
            )
        scale = _gradients.compute_clip_scale(total_norm, max_norm)
        if not scale.is_cpu or scale.item() != 1:  # Reading it on CUDA would synchronize.
            _scale_gradients([grad for _, grad in grads], scale)
        dtype = functools.reduce(torch.promote_types, {grad.dtype for _, grad in grads})
        return _shards.replicate_like(total_norm.to(dtype.to_real()), grads[0][1])


def _compute_gradient_norm(grads: list[tuple[Tensor, Tensor]], norm_type: float) -> Tensor:
    tensors_by_sharding = defaultdict(list)
    for param, grad in grads:
        values, indices = _gradients.unpack_gradient(_NAME, param, grad)
        if indices is not None:
            values, _ = _core.coalesce_rows(_NAME, values, indices, len(grad))
            if norm_type < 0 and len(values) < len(grad):  # An absent row makes this norm 0.
                values = values.new_zeros(1)
        magnitudes = values.abs() if values.is_complex() else values
        tensors_by_sharding[_shards.get_sharding(param)].append(magnitudes)
    norms = _gradients.compute_norms(_NAME, tensors_by_sharding, norm_type)
    return _gradients.combine_norms(norms, norm_type)


def _scale_gradients(grads: list[Tensor], scale: Tensor) -> None:
    groups = defaultdict(list)
    for grad in grads:
        values = grad._values() if grad.is_sparse else _shards.get_local(grad)
        groups[values.device, values.dtype].append(values)
    for (device, dtype), tensors in groups.items():
        # One CUDA launch needs a scale of the tensors' dtype, but float16 would underflow.
        scale_dtype = torch.float32 if dtype is torch.float16 else dtype
        torch._foreach_mul_(tensors, scale.to(device, scale_dtype))
