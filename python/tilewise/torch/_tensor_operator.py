"""A tensor operator's calls that cast their operands, write in place, or run under Dynamo."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from tilewise import _core
from tilewise._fuse.traced import apply
from tilewise.torch._autocast import is_autocast_eligible
from tilewise.torch._autograd import has_active_mode, is_plain

Arguments: TypeAlias = tuple[Any, ...]


class TensorOperator:
    """Dynamo interprets its methods, but cannot follow an Operator, so it copies the metadata."""

    def __init__(self, op: _core.Operator) -> None:
        self._operator = op
        self._key = id(op)
        self._names = op.name, tuple(name for name, _ in op.operands), ()
        self._formula = _core.Formula(*self._names)
        self._is_16_bit_under_autocast = op.is_16_bit_under_autocast
        self._is_float32_under_autocast = {
            "cpu": op.is_float32_under_cpu_autocast,
            "cuda": op.is_float32_under_cuda_autocast,
        }
        self.has_autocast_rule = op.is_16_bit_under_autocast or any(
            self._is_float32_under_autocast.values()
        )

    def call(self, arrays: Arguments, values: Arguments, dtype: torch.dtype | None = None) -> Any:
        """The kernel casts the operands: to `dtype`, or else as autocast requires."""
        if dtype is not None:
            return self._call_with_casts(arrays, values, [dtype] * len(arrays))
        if self.has_autocast_rule and _is_any_autocast_enabled():
            dtypes = [self._get_autocast_dtype(array) for array in arrays]
            if dtypes != [None] * len(arrays):
                return self._call_with_casts(arrays, values, dtypes)
        return self.call_without_casts(arrays, values)

    def call_without_casts(self, arrays: Arguments, values: Arguments) -> Any:
        if is_dynamo_compiling():
            return self._call_with_casts(arrays, values, [None] * len(arrays))
        return self._operator.call(arrays, values, None, None)

    def call_in_place(self, arrays: Arguments, values: Arguments) -> Tensor:
        """Overwrites the only operand. As in PyTorch, autocast does not apply."""
        (input,) = arrays
        if is_dynamo_compiling() or _needs_explicit_copy(input):
            return input.copy_(self.call_without_casts((input.clone(),), values))  # type: ignore[no-any-return]
        return self._operator.call(arrays, values, input, None)  # type: ignore[no-any-return]

    def trace(self, arrays: Arguments, values: Arguments) -> tuple[_core.Program, Any, Any]:
        """Runs nothing. Returns the Program, its tensors and its scalars."""
        return self._formula.trace(lambda *operands: self._record(operands, values), arrays, {})[:3]

    def _record(self, operands: Sequence[Any], values: Arguments) -> Any:
        op = self._key if is_dynamo_compiling() else self._operator  # A tape holds only literals.
        return apply("operator", *operands, options=(op, values, True))

    def _get_autocast_dtype(self, array: Any) -> torch.dtype | None:
        """None if the operand keeps its dtype."""
        if not is_autocast_eligible(array):
            return None
        device = array.device.type
        dtype = array.dtype
        if self._is_16_bit_under_autocast:
            dtype = torch.get_autocast_dtype(device)
        elif self._is_float32_under_autocast[device]:
            dtype = torch.float32
        return None if dtype == array.dtype else dtype

    def _call_with_casts(self, arrays: Arguments, values: Arguments, dtypes: list[Any]) -> Any:
        def body(*operands: Any) -> Any:
            pairs = zip(operands, dtypes, strict=True)
            return self._record([x if dtype is None else x.to(dtype) for x, dtype in pairs], values)

        if not is_dynamo_compiling():
            return self._formula.call(body, arrays, {}, None, None)
        from tilewise.torch._dynamo import call_formula

        return call_formula(self._names, body, arrays, {}, None, None)


def _needs_explicit_copy(x: Tensor) -> bool:
    """A transform hides whether `x` requires grad, and `copy_` has PyTorch's error for a leaf."""
    if has_active_mode() or not is_plain(x):
        return True
    return x.requires_grad and x.is_leaf and torch.is_grad_enabled()


TENSOR_OPERATORS = {
    name: TensorOperator(op) for name, op in _core.operators.items() if op.is_tensor_operator
}
