"""What every tracer's value is, and how operations are recorded on one."""

from typing import Any

from tilewise import _core
from tilewise._compiling import is_compiling


class Traced:
    """Stands for an array while a formula runs."""

    __slots__ = ()

    def _apply(self, name: str, operands: tuple[Any, ...], options: tuple[Any, ...], /) -> Any:
        """Records a primitive. `_core.apply` lists them."""
        raise NotImplementedError


def apply(name: str, *operands: Any, options: tuple[Any, ...] = ()) -> Any:
    """Records a primitive on the tracer that its operands belong to."""
    for operand in operands:
        if isinstance(operand, Traced):
            return operand._apply(name, operands, options)
    if is_compiling():
        from tilewise.torch._dynamo import find_current_tape

        return find_current_tape().apply(name, operands, options)
    return _core.apply(name, operands, options)
