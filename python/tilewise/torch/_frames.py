"""What the tape needs to know about the frames that Dynamo is interpreting."""

import dis
from types import CodeType
from typing import Any

from torch._dynamo.symbolic_convert import InstructionTranslator
from torch.compiler import assume_constant_result


def copy_enclosing_local(code: CodeType, name: str) -> None:
    """Copies the variable `name` to the current frame from the nearest caller that runs `code`.

    Call it through `comptime`. A global variable would be a side effect, which checkpointing
    rejects and torch.export warns about.
    """
    current = frame = _get_current_frame()
    while frame is not None and frame.f_code is not code:
        frame = frame.parent
    if frame is not None:
        current.symbolic_locals[name] = frame.symbolic_locals[name]


@assume_constant_result  # type: ignore[untyped-decorator]
def is_augmented_assignment() -> bool:
    """Whether the instruction that called `__torch_function__` is `+=` or the like."""
    frame = _get_current_frame()
    while frame.f_code.co_name == "__torch_function__":
        frame = frame.parent
    name, argument = frame.current_instruction.opname, frame.current_instruction.arg
    if name == "BINARY_OP":  # Since Python 3.11.
        name = dis._nb_ops[argument][0]  # type: ignore[attr-defined]
    return "INPLACE_" in name


def _get_current_frame() -> Any:
    return InstructionTranslator.current_tx().output.current_tx
