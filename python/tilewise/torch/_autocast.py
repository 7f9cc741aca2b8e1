"""The dtypes in which an operator runs under autocast."""

from collections.abc import Collection, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from tilewise.torch._registration import Kernel

DISPATCH_KEYS = {"cpu": torch._C.DispatchKey.AutocastCPU, "cuda": torch._C.DispatchKey.AutocastCUDA}

_ELIGIBLE_DTYPES = (torch.float32, torch.float16, torch.bfloat16)


def is_autocast_eligible(x: Any) -> bool:
    """Whether autocast is enabled on the device of `x`, and applies to its dtype."""
    return (
        isinstance(x, Tensor)
        and x.dtype in _ELIGIBLE_DTYPES
        and x.device.type in DISPATCH_KEYS
        and torch.is_autocast_enabled(x.device.type)
    )


def cast_arguments(arguments: Sequence[Any], float32_devices: Collection[str]) -> Sequence[Any]:
    """Casts the tensors to float32 on `float32_devices`, and elsewhere to their common dtype.

    Autocast gives a model's tensors different dtypes, which PyTorch's own operators promote.
    """
    device = arguments[0].device.type
    dtypes = [argument.dtype for argument in arguments if isinstance(argument, Tensor)]
    if not torch.is_autocast_enabled(device) or any(d not in _ELIGIBLE_DTYPES for d in dtypes):
        return arguments
    dtype = torch.float32 if device in float32_devices else reduce(torch.promote_types, dtypes)
    return [a.to(dtype) if isinstance(a, Tensor) else a for a in arguments]


def make_autocast_kernel(op: Kernel, device: str, float32_devices: Collection[str]) -> Kernel:
    """What `op` runs for the device's Autocast dispatch key."""
    keys = torch._C.DispatchKeySet(DISPATCH_KEYS[device])

    def kernel(*arguments: Any) -> Any:
        cast = cast_arguments(arguments, float32_devices)
        with torch._C._ExcludeDispatchKeyGuard(keys):
            return op(*cast)

    return kernel
