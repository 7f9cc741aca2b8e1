"""Tilewise for PyTorch: differentiable operators, and fused optimizers."""

from typing import TYPE_CHECKING

from tilewise.torch import _program_operator, optim  # noqa: F401  The first defines the operator.
from tilewise.torch._catalogue import FUNCTIONS as _FUNCTIONS
from tilewise.torch._functions import EXPORTS as _EXPORTS
from tilewise.torch._linear_cross_entropy import linear_cross_entropy as linear_cross_entropy
from tilewise.torch._modules import MODULES as _MODULES
from tilewise.torch.optim import *  # noqa: F403

if TYPE_CHECKING:
    from tilewise.torch._generated import *  # noqa: F403

_GENERATED = {**_EXPORTS, **_FUNCTIONS, **_MODULES}
globals().update(_GENERATED)

if not TYPE_CHECKING:  # Type checkers cannot evaluate it, and export the star imports without it.
    __all__ = [*optim.__all__, *_GENERATED, "linear_cross_entropy"]
