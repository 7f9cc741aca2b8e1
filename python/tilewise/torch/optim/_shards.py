"""Parameters that are DTensors. Every rank steps its own shard."""

from typing import TYPE_CHECKING, NamedTuple, TypeGuard

from torch import Tensor

if TYPE_CHECKING:  # It is slow to import, and missing from some builds.
    from torch.distributed.device_mesh import DeviceMesh
    from torch.distributed.tensor import DTensor


class Sharding(NamedTuple):
    """The ranks that hold different elements of a tensor."""

    mesh: "DeviceMesh"
    is_sharded: tuple[bool, ...]  # For each dimension of the mesh.


def is_distributed(tensor: Tensor) -> TypeGuard["DTensor"]:
    return hasattr(tensor, "_local_tensor")


def get_local(tensor: Tensor) -> Tensor:
    return tensor._local_tensor if is_distributed(tensor) else tensor


def get_local_gradient(param: Tensor, grad: Tensor) -> Tensor:
    """A gradient may be a partial sum, or be sharded otherwise than its parameter."""
    if is_distributed(param) and is_distributed(grad) and grad.placements != param.placements:
        grad = grad.redistribute(param.device_mesh, param.placements)
    return get_local(grad)


def get_sharding(tensor: Tensor) -> Sharding | None:
    """None if this rank holds every element."""
    if not is_distributed(tensor):
        return None
    is_sharded = tuple(not placement.is_replicate() for placement in tensor.placements)
    return Sharding(tensor.device_mesh, is_sharded) if any(is_sharded) else None


def stack_over_shards(local: Tensor, sharding: Sharding) -> Tensor:
    """A collective that stacks `local` from one rank of each shard."""
    from torch.distributed.tensor import DTensor, Replicate, Shard

    placements = [Shard(0) if is_sharded else Replicate() for is_sharded in sharding.is_sharded]
    return DTensor.from_local(local[None], sharding.mesh, placements).full_tensor()


def replicate_like(local: Tensor, model: Tensor) -> Tensor:
    """`local`, which is equal on all ranks, as a DTensor if `model` is one."""
    return type(model).from_local(local, model.device_mesh) if is_distributed(model) else local
