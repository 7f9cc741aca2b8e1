"""The calls of a fused function that need PyTorch for more than the tensors' memory."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from tilewise import _core
from tilewise.torch._autograd import Scalars, Tensors, is_inference
from tilewise.torch._program_function import ProgramFunction, get_function


def run_call(
    program: _core.Program,
    arrays: tuple[Any, ...],
    scalars: Scalars,
    targets: tuple[Any, ...],
    engine: str | None,
    needs_dispatcher: bool,
) -> Sequence[Any]:
    """Returns an array for each output: its entry of `targets`, or a new tensor if that is None.

    Unless `needs_dispatcher`, all tensors are plain, one requires grad, and no mode is active.
    """
    function = get_function(program, engine)
    for array in arrays:
        if not (isinstance(array, Tensor) and array.ndim):
            tensors = convert_inputs(arrays)
            break
    else:
        tensors = arrays
    for target in targets:
        if target is not None:
            if not needs_dispatcher:
                return _record_with_targets(function, tensors, scalars, targets)
            results = function.dispatch(copy_overwritten_inputs(tensors, targets), scalars)
            return write_targets(function.name, results, targets)
    if needs_dispatcher:
        return function.dispatch(tensors, scalars)
    return function.record(tensors, scalars)


def find_split(
    program: _core.Program, tensors: Tensors, engine: str | None
) -> tuple[_core.Program, Callable[[Tensors, Scalars, Tensors], Tensors]] | None:
    """Lets the extension record a call: the Program to run, and what then attaches the node.

    Returns None if the call needs `run_call`.
    """
    if is_inference(tensors):
        return None
    split = get_function(program, engine).get_split(tensors)
    return split.forward.program, split.attach_node


def _record_with_targets(
    function: ProgramFunction, tensors: Tensors, scalars: Scalars, targets: tuple[Any, ...]
) -> Sequence[Any]:
    """Copies an overwritten input only if the backward pass reads it."""
    split = function.get_split(tensors)
    first = tensors[0]
    # PyTorch would reject a write to a leaf, or to some views, only after the kernel has run.
    is_writable = not (first.is_leaf or first._is_view() or is_inference(tensors))
    if split.can_run_in_place and targets[0] is first and is_writable:
        _, *residuals = split.forward.program.run(tensors, scalars, function.engine, first.detach())
        return split.attach_node((first, *residuals), scalars, tensors)
    inputs = tuple(
        x.clone() if index in split.saved_operands and _is_target(x, targets) else x
        for index, x in enumerate(tensors)
    )
    return write_targets(function.name, function.record(inputs, scalars), targets)


def convert_inputs(arrays: Sequence[Any]) -> Tensors:
    """Tensors, with those of 0 dimensions moved from the CPU to the device of the others."""
    tensors = [_to_tensor(array) for array in arrays]
    device = next((x.device for x in tensors if x.device.type != "cpu"), tensors[0].device)
    return tuple(x.to(device) if x.ndim == 0 and x.device.type == "cpu" else x for x in tensors)


def copy_overwritten_inputs(tensors: Tensors, targets: Sequence[Any]) -> Tensors:
    """The backward pass needs the values that the inputs had before the call."""
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in tensors)):
        return tensors
    return tuple(x.clone() if _is_target(x, targets) else x for x in tensors)


def write_targets(name: str, results: Sequence[Tensor], targets: Sequence[Any]) -> list[Any]:
    """Copies each result that has a target. Autograd records that as it does for `copy_`."""
    pairs = list(zip(results, targets, strict=True))
    for result, target in pairs:
        if target is not None:
            _check_target(name, result, target)
    for result, target in pairs:
        if target is not None:
            (target if isinstance(target, Tensor) else from_dlpack(target)).copy_(result)
    return [result if target is None else target for result, target in pairs]


def _is_target(x: Tensor, targets: Sequence[Any]) -> bool:
    return any(x is target for target in targets)


def _check_target(name: str, result: Tensor, target: Any) -> None:
    if not isinstance(target, Tensor):
        if not hasattr(target, "__dlpack__"):
            raise TypeError(f"{name}: out is of type {type(target).__name__} but must be an array")
        if result.requires_grad:
            raise TypeError(
                f"{name}: a result requires grad, so the out or state that receives it must be a "
                f"tensor; got {type(target).__name__}"
            )
        if not getattr(getattr(target, "flags", None), "writeable", True):
            raise ValueError(f"{name}: out or state is read-only")
        target = from_dlpack(target)
    if target.dtype != result.dtype:
        raise TypeError(f"{name}: out is {target.dtype} but must be {result.dtype}")
    if target.shape != result.shape:
        raise ValueError(
            f"{name}: out has shape {tuple(target.shape)} but must have {tuple(result.shape)}"
        )
    if target.device != result.device:
        raise ValueError(f"{name}: out is on {target.device} but must be on {result.device}")
    if any(step == 0 and n > 1 for step, n in zip(target.stride(), target.shape, strict=True)):
        raise ValueError(f"{name}: out or state has elements that overlap in memory")
    if torch.is_grad_enabled() and target.requires_grad and target.is_leaf:
        raise ValueError(
            f"{name}: out or state is a leaf tensor that requires grad, so it can be written only "
            "under torch.no_grad()"
        )


def _to_tensor(array: Any) -> Tensor:
    if isinstance(array, Tensor):
        return array
    # It is copied: autograd cannot detect a later write, and a tensor has no negative strides.
    return from_dlpack(array.copy() if hasattr(array, "copy") else array)
