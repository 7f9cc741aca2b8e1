"""The shapes and strides of results, for tracers whose tensors have no data."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch._prims_common import is_contiguous_or_false

from tilewise import _core


def make_fake_result(
    layout_models: Sequence[Tensor], shape: Sequence[int], dtype: torch.dtype, sibling: Tensor
) -> Tensor:
    """Has the kernel's strides: dense, in the order of the first model that is not broadcast.

    It is on the device of `sibling`.
    """
    from torch.fx.experimental.symbolic_shapes import guard_or_false  # It is slow to import.

    for model in layout_models:
        # A size may depend on data, and then cannot be compared.
        if is_contiguous_or_false(model):
            break
        dims = zip(model.stride(), model.shape, strict=True)
        if not any(guard_or_false(step == 0) and not guard_or_false(n <= 1) for step, n in dims):
            return torch.empty_like(model, dtype=dtype)
    return sibling.new_empty(shape, dtype=dtype)


def compute_extent(extent: "_core.Extent", inputs: Sequence[Tensor]) -> int:
    """The result is symbolic if the input's extent is."""
    if not isinstance(extent, tuple):
        return 1 if extent is None else extent
    index, dim, log2_scale = extent
    base = inputs[index].shape[dim]
    return base * (1 << log2_scale) if log2_scale >= 0 else base // (1 << -log2_scale)


def make_fake_outputs(program: _core.Program, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Checks `inputs` against the Program, and adds a guard for each symbolic extent."""
    name, count, operands = program.name, program.input_count, program.operands
    if len(inputs) != count:
        raise TypeError(f"{name}: the Program takes {count} tensors; got {len(inputs)}")
    for index, (x, (dtype, extents)) in enumerate(zip(inputs, operands, strict=False)):
        if x.dtype != getattr(torch, dtype):
            raise TypeError(f"{name}: input {index} is {x.dtype} but must be torch.{dtype}")
        if x.ndim != len(extents):
            raise ValueError(
                f"{name}: input {index} has rank {x.ndim} but must have {len(extents)}"
            )
        if x.device != inputs[0].device:
            raise ValueError(
                f"{name}: input {index} is on {x.device} but input 0 is on {inputs[0].device}"
            )

    def get_shape(extents: Sequence["_core.Extent"]) -> list[int]:
        return [compute_extent(extent, inputs) for extent in extents]

    for index, dim, log2_scale in program.divided_extents:
        _check_divisible(f"{name}: input {index}", inputs[index].shape, dim, 2**-log2_scale)
    for index, x in enumerate(inputs):
        _check_shape(f"{name}: input {index}", x.shape, get_shape(operands[index][1]))
    return [
        make_fake_result(
            [inputs[index] for index in models],
            get_shape(extents),
            getattr(torch, dtype),
            inputs[0],
        )
        for (dtype, extents), models in zip(operands[count:], program.layout_models, strict=True)
    ]


def _check_divisible(description: str, shape: Sequence[int], dim: int, divisor: int) -> None:
    torch._check_value(
        shape[dim] % divisor == 0,
        lambda: (
            f"{description} has shape {tuple(shape)} but axis {dim} must be a multiple of {divisor}"
        ),
    )


def _check_shape(description: str, shape: Sequence[int], expected: Sequence[int]) -> None:
    for extent, expected_extent in zip(shape, expected, strict=True):
        torch._check_value(
            extent == expected_extent,
            lambda: f"{description} has shape {tuple(shape)} but must have {tuple(expected)}",
        )
