"""Makes a PyTorch operator of a differentiable function."""

from collections.abc import Callable
from typing import Any

import torch

from tilewise.torch import _dtensor

Kernel = Callable[..., Any]

library = torch.library.Library("tilewise", "DEF")


def define_operator(
    schema: str,
    *,
    kernel: Kernel,
    autograd_kernel: Kernel,
    fake_kernel: Kernel,
    batching_rule: Kernel,
    sharding_rule: _dtensor.ShardingRule,
) -> Any:
    """Defines and returns `torch.ops.tilewise.<name>.default`."""
    name = library.define(schema, tags=(torch.Tag.pt2_compliant_tag,))
    op = getattr(torch.ops.tilewise, name).default

    def run_autograd_kernel(*arguments: Any) -> Any:
        _dtensor.register_shardings()
        return autograd_kernel(*arguments)

    library.impl(name, kernel, "CPU")
    library.impl(name, kernel, "CUDA")
    library.impl(name, run_autograd_kernel, "Autograd")
    torch.library.register_fake(op, fake_kernel, lib=library)
    torch.library.register_vmap(op, batching_rule, lib=library)
    _dtensor.add_operator(op, sharding_rule)
    return op
