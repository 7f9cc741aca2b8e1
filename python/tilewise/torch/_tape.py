"""A tracer in plain Python, which Dynamo can interpret. It only records what the formula does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import guard_scalar, has_static_value

from tilewise._fuse.traced import apply
from tilewise._fuse.value import ArrayMethods
from tilewise.torch import _replay
from tilewise.torch._fake import compute_extent
from tilewise.torch._frames import is_augmented_assignment
from tilewise.torch._program_function import wrap_symbol

_UNREFLECTED_NAMES = {
    "__rand__": "__and__",
    "__rdiv__": "__truediv__",
    "__ror__": "__or__",
    "__rpow__": "__pow__",
    "__rsub__": "__sub__",
    "__rtruediv__": "__truediv__",
}


class TapeValue(ArrayMethods):
    """The result of one entry of a tape."""

    _is_pytorch = True

    def __init__(self, tape: "Tape", index: int) -> None:
        self._tape = tape
        self._index = index

    def _apply(self, name: str, operands: tuple[Any, ...], options: tuple[Any, ...], /) -> Any:
        return self._tape.apply(name, operands, options)

    @property
    def dtype(self) -> Any:
        return getattr(torch, self._tape.describe_value(self._index)[0])

    @property
    def ndim(self) -> int:  # type: ignore[override]
        return len(self._tape.describe_value(self._index)[1])

    @property
    def shape(self) -> tuple[int, ...]:  # type: ignore[override]
        extents, tensors = self._tape.describe_value(self._index)[1], self._tape.tensors
        return tuple([compute_extent(extent, tensors) for extent in extents])

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        """Dynamo also sends it each Python operator that has a captured tensor as an operand."""
        name = function.__name__
        if getattr(function, "__module__", None) == "_operator":  # In torch.export.
            left, right = arguments
            left = left if isinstance(left, TapeValue) else right._tape.to_value(left)
            return getattr(left, f"__{name.rstrip('_')}__")(right)
        # Otherwise `value - tensor` and `value -= tensor` are both `tensor.__rsub__(value)`.
        if name in _UNREFLECTED_NAMES:
            result = getattr(arguments[1], _UNREFLECTED_NAMES[name])(arguments[0])
        else:
            result = super().__torch_function__(function, types, arguments, keywords)
        return apply("assign", arguments[1], result) if is_augmented_assignment() else result


class Tape:
    """One run of a formula. Its entries are constants, and its tensors and symbols are not."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.is_finished = False
        self.tensors: list[Tensor] = []
        self.has_tensors = False  # Whether any input was a tensor before its conversion.
        self._was_grad_enabled = torch.is_grad_enabled()
        self._inputs: list[_replay.Input] = []
        self._input_values: list[tuple[Any, TapeValue]] = []  # With the array that each stands for.
        self._symbols: list[Tensor] = []
        self._entries: list[_replay.Entry] = []

    def wrap_argument(self, name: str, argument: Any, is_state: bool) -> Any:
        """A value for an array, a tuple or list of values for one of arrays, or else `argument`."""
        if _is_array(argument):
            return self._add_input(name, argument, is_state)
        if type(argument) in (tuple, list) and len(argument) > 0:
            first = argument[0]
            if isinstance(first, TapeValue) or _is_array(first):
                values = [
                    self._add_input(name, x, is_state) if _is_array(x) else x for x in argument
                ]
                return values if isinstance(argument, list) else tuple(values)
        if is_state and not isinstance(argument, TapeValue):
            raise TypeError(f"{self.name}: {name} is state, so it must be an array")
        return self._add_input(name, argument, False) if type(argument) is list else argument

    def to_value(self, operand: Any) -> TapeValue:
        """Takes a value, a number or a captured array."""
        if isinstance(operand, TapeValue):
            if operand._tape.is_finished:
                raise RuntimeError(f"{self.name}: a value of another call is no longer valid")
            return operand
        if isinstance(operand, (bool, int, float)):
            if isinstance(operand, bool) or has_static_value(operand):
                return self._add_entry("constant", (), (guard_scalar(operand),))
            self._symbols.append(wrap_symbol(operand))
            return self._add_entry("symbol", (), (len(self._symbols) - 1,))
        if not (_is_array(operand) or type(operand) in (tuple, list)):
            raise TypeError(f"{self.name}: an operand is {type(operand)} but must be a number")
        for array, value in self._input_values:
            if isinstance(array, Tensor) and isinstance(operand, Tensor) and array is operand:
                return value
        return self._add_input("a captured array", operand, False)

    def apply(self, name: str, operands: Sequence[Any], options: tuple[Any, ...]) -> TapeValue:
        values = [
            self._add_entry("constant", (), (None,))  # An omitted operand.
            if operand is None and name == "operator"
            else self.to_value(operand)
            for operand in operands
        ]
        return self._add_entry(name, tuple([v._index for v in values]), _specialize(options))

    def describe_value(self, index: int) -> Any:
        return _get_result(_replay.describe_value(self._get_recording(), index))

    def build_program(self, results: Sequence[Any]) -> tuple[str, list[Any], Sequence[int]]:
        """Returns the text, the scalars, and the indices of the tensors that are assigned."""
        indices = [self.to_value(result)._index for result in results]
        text, scalars, assigned = _get_result(_replay.build_program(self._get_recording(), indices))
        return text, [self._symbols[s] if isinstance(s, int) else s for s in scalars], assigned

    def _get_recording(self) -> _replay.Recording:
        return self.name, self._inputs, self._entries, self._was_grad_enabled

    def _add_entry(self, kind: str, indices: tuple[int, ...], options: Any) -> TapeValue:
        self._entries.append((kind, indices, options, torch.is_grad_enabled()))
        return TapeValue(self, len(self._entries) - 1)

    def _add_input(self, name: str, array: Any, is_state: bool) -> TapeValue:
        self.has_tensors = self.has_tensors or isinstance(array, Tensor)
        tensor = array if isinstance(array, Tensor) else torch.from_numpy(np.asarray(array))
        shape = tuple([_specialize(n) if has_static_value(n) else None for n in tensor.shape])
        value = self._add_entry("input", (), (len(self.tensors),))
        self.tensors.append(tensor)
        self._inputs.append((name, tensor.dtype, shape, is_state))
        self._input_values.append((array, value))
        return value


def _is_array(value: Any) -> bool:
    return isinstance(value, (Tensor, np.ndarray))


def _specialize(option: Any) -> Any:
    """Replaces each symbol by its value, and guards on that. The replay takes only constants."""
    if isinstance(option, (tuple, list)):
        return tuple([_specialize(item) for item in option])
    return guard_scalar(option) if isinstance(option, (int, float)) else option


def _get_result(outcome: _replay.Outcome) -> Any:
    error_name, result = outcome
    if error_name is not None:
        raise (TypeError if error_name == "TypeError" else ValueError)(result)
    return result
