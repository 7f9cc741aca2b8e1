"""A Program as a differentiable function, whose derivatives are Programs too."""

from collections.abc import Sequence
from functools import cache, cached_property, partial
from operator import attrgetter
from typing import Any

import torch
from torch import Tensor

from tilewise import _core
from tilewise.torch import _dtensor
from tilewise.torch._autograd import (
    Compute,
    Derivatives,
    Differentiable,
    Flags,
    Scalars,
    Tensors,
    split_seeds,
)
from tilewise.torch._residuals import SplitFunction

_read_requires_grad = attrgetter("requires_grad")


class ProgramFunction(Differentiable):
    """There is one for each Program and engine, which caches its derivatives."""

    def __init__(self, program: _core.Program, engine: str | None) -> None:
        super().__init__(program.name)
        self.program = program
        self.engine = engine
        self.output_count = len(program.operands) - program.input_count
        self._differentiate_reverse = cache(self._make_reverse_derivative)
        self._differentiate_forward = cache(self._make_forward_derivative)
        self._split_reverse = cache(partial(SplitFunction, self))
        self.add_batch_axis = cache(self._make_batched_function)
        self.list_constant_outputs = cache(self._find_constant_outputs)  # type: ignore[method-assign]

    @cached_property
    def text(self) -> str:
        return self.program.text

    def run_kernel(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        return self.program.run(tensors, scalars, self.engine)

    def dispatch(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        _dtensor.register_shardings()
        return call_registered_operator(tensors, scalars, self.name, self.text, self.engine)

    def get_split(self, tensors: Tensors) -> SplitFunction:
        return self._split_reverse(*map(_read_requires_grad, tensors))

    def apply_reverse_node(self, compute: Compute, tensors: Tensors, scalars: Scalars) -> Tensors:
        split = self.get_split(tensors)
        return split.attach_node(compute(split.forward, tensors, scalars), scalars, tensors)

    def compute_gradients(
        self, inputs: Tensors, scalars: Scalars, needs_gradient: Flags, cotangents: Derivatives
    ) -> Derivatives:
        has_cotangent, present = split_seeds(cotangents)
        derivative = self._differentiate_reverse(needs_gradient, has_cotangent)
        return derivative.call(inputs + present, scalars)

    def compute_tangents(
        self, inputs: Tensors, scalars: Scalars, tangents: Derivatives
    ) -> Derivatives:
        has_tangent, present = split_seeds(tangents)
        return self._differentiate_forward(has_tangent).call(inputs + present, scalars)

    def wrap_program(self, program: _core.Program) -> "ProgramFunction":
        return get_function(program, self.engine)

    def wrap_derivative(self, derivative: tuple[_core.Program, Flags]) -> "DerivativeFunction":
        program, has_result = derivative
        function = self.wrap_program(program) if any(has_result) else None
        return DerivativeFunction(function, has_result)

    def _find_constant_outputs(self, is_variable: Flags) -> Sequence[int]:
        has_tangent = self._differentiate_forward(is_variable).has_result
        return [index for index in range(self.output_count) if not has_tangent[index]]

    def _make_batched_function(self, is_batched: Flags) -> "ProgramFunction":
        return self.wrap_program(self.program.add_batch_axis(is_batched))

    def _make_reverse_derivative(
        self, needs_gradient: Flags, has_cotangent: Flags
    ) -> "DerivativeFunction":
        return self.wrap_derivative(
            self.program.differentiate_reverse(needs_gradient, has_cotangent)
        )

    def _make_forward_derivative(self, has_tangent: Flags) -> "DerivativeFunction":
        return self.wrap_derivative(self.program.differentiate_forward(has_tangent))


class DerivativeFunction:
    """Returns None for each tangent or gradient that its Program does not output."""

    def __init__(self, function: ProgramFunction | None, has_result: Flags) -> None:
        self._function = function  # None if it would return nothing.
        self.has_result = has_result

    def call(self, tensors: Tensors, scalars: Scalars) -> Derivatives:
        results = () if self._function is None else self._function.call(tensors, scalars)
        if len(results) == len(self.has_result):
            return results
        remaining = iter(results)
        return [next(remaining) if is_present else None for is_present in self.has_result]


@cache
def get_function(program: _core.Program, engine: str | None) -> ProgramFunction:
    return ProgramFunction(program, engine)


@cache
def parse_function(name: str, text: str, engine: str | None = None) -> ProgramFunction:
    return get_function(_core.Program.parse(name, text), engine)


def call_registered_operator(
    tensors: Tensors, scalars: Scalars, name: str, text: str, engine: str | None
) -> Tensors:
    """A scalar that is not a float is a symbol, or the tensor that holds one."""
    slots = [slot for slot, scalar in enumerate(scalars) if not isinstance(scalar, float)]
    symbols = [wrap_symbol(scalars[slot]) for slot in slots]
    numbers = [scalar if isinstance(scalar, float) else 0.0 for scalar in scalars]
    op = torch.ops.tilewise.run_program.default
    return tuple(op(list(tensors), symbols, slots, numbers, name, text, engine))


def wrap_symbol(symbol: Any) -> Tensor:
    if isinstance(symbol, Tensor):
        return symbol
    # Dynamo keeps a float symbolic only in arithmetic with a tensor.
    return torch.ones((), dtype=torch.float64, device="cpu") * symbol  # type: ignore[no-any-return]
