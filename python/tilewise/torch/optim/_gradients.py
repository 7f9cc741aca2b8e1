"""The layouts of gradients, and their norm over devices and ranks."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from tilewise import _core
from tilewise.torch.optim import _shards
from tilewise.torch.optim._shards import Sharding


def unpack_gradient(function: str, param: Tensor, grad: Tensor) -> tuple[Tensor, Tensor | None]:
    """The values of this rank's shard, and their row indices if the gradient is sparse."""
    if grad.layout is torch.strided:
        return _shards.get_local_gradient(param, grad), None
    if not grad.is_sparse:
        raise ValueError(
            f"{function}: a gradient is {grad.layout} but must be strided or sparse_coo"
        )
    if grad.sparse_dim() != 1:
        raise ValueError(
            f"{function}: a gradient has sparse_dim {grad.sparse_dim()} but must have 1, so that "
            "its indices name whole rows"
        )
    return grad._values(), grad._indices()[0]


def compute_norms(
    function: str, gradients: Mapping[Sharding | None, list[Tensor]], norm_type: float
) -> list[Tensor]:
    """float64 norms on each of the tensors' devices, whose norm is that over all ranks."""
    norms = []
    for sharding, tensors in gradients.items():
        local_norms = _compute_local_norms(function, tensors, norm_type)
        if sharding is None:
            norms += local_norms
        else:
            stacked = _shards.stack_over_shards(torch.stack(local_norms), sharding)
            norms += torch.linalg.vector_norm(stacked, norm_type, dim=0).unbind()
    return norms


def combine_norms(norms: list[Tensor], norm_type: float) -> Tensor:
    """The norm of the norms, on the first one's device."""
    if len(norms) == 1 and norm_type != 0:  # Order 0 counts the nonzero norms.
        return norms[0]
    stacked = torch.stack([norm.to(norms[0].device) for norm in norms])
    total_norm: Tensor = torch.linalg.vector_norm(stacked, norm_type)
    return total_norm


def compute_clip_scale(total_norm: Tensor, max_norm: float) -> Tensor:
    """The factor of `torch.nn.utils.clip_grad_norm_`."""
    return (total_norm + 1e-6).reciprocal_().mul_(max_norm).clamp_(max=1)


def _compute_local_norms(function: str, tensors: list[Tensor], norm_type: float) -> list[Tensor]:
    if norm_type == 2:
        return [total.sqrt_() for total in _core.sum_squares(function, tensors)]
    return [_compute_norm(tensor, norm_type).double() for tensor in tensors]


def _compute_norm(tensor: Tensor, norm_type: float) -> Tensor:
    if tensor.numel() == 0:  # vector_norm rejects it for the infinite and negative orders.
        return tensor.new_full((), math.inf if norm_type < 0 else 0)
    dtype = torch.promote_types(tensor.dtype, torch.float32)
    norm: Tensor = torch.linalg.vector_norm(tensor, norm_type, dtype=dtype)
    return norm
