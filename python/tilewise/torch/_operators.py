"""Defines `torch.ops.tilewise.<name>` for each built-in operator that has a derivative."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch._C import _is_any_autocast_enabled
from torch.compiler import is_dynamo_compiling

from tilewise import _core
from tilewise._signature import list_parameters
from tilewise.torch import _autocast, _dtensor
from tilewise.torch._autograd import (
    Derivatives,
    Differentiable,
    Flags,
    Scalars,
    Tensors,
    has_active_mode,
    is_plain,
)
from tilewise.torch._fake import make_fake_result
from tilewise.torch._program_function import ProgramFunction, get_function
from tilewise.torch._registration import define_operator, library


class BuiltInOperator(Differentiable):
    """`<name>(inputs..., scalars...)`, whose inputs have one shape and one dtype.

    Its derivative is its declared Gradient, or else is derived from its Program.
    """

    def __init__(self, op: _core.Operator) -> None:
        super().__init__(op.name)
        tensors, scalars = ([p.name for p in parameters] for parameters in list_parameters(op))
        self._operator = op
        self._input_count = len(tensors)
        self._formula = _core.Formula(op.name, tensors, ())
        self._gradient_name = _core.gradients.get(op.name)
        self._float32_devices = ["cuda"] if op.is_float32_under_cuda_autocast else []
        parameters = [*(f"Tensor {n}" for n in tensors), *(f"Scalar {n}" for n in scalars)]
        self._overload = define_operator(
            f"{op.name}({', '.join(parameters)}) -> Tensor",
            kernel=op.call_torch,
            autograd_kernel=lambda *arguments: self.run_autograd_kernel(*self._split(arguments))[0],
            fake_kernel=self._run_fake_kernel,
            batching_rule=self._run_batch,
            sharding_rule=self._list_shardings,
        )
        for device, key in _autocast.DISPATCH_KEYS.items():
            kernel = _autocast.make_autocast_kernel(self._overload, device, self._float32_devices)
            library.impl(op.name, kernel, key.name)

    def call_flat(self, *arguments: Any) -> Tensor:
        """The same as the registered operator, and faster."""
        if is_dynamo_compiling():
            return self._overload(*arguments)  # type: ignore[no-any-return]
        if _is_any_autocast_enabled() and isinstance(arguments[0], Tensor):
            arguments = tuple(_autocast.cast_arguments(arguments, self._float32_devices))
        return self.call(arguments[: self._input_count], arguments[self._input_count :])[0]

    def run_kernel(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        return (self._operator.call_torch(*tensors, *scalars),)

    def dispatch(self, tensors: Tensors, scalars: Scalars) -> Tensors:
        _dtensor.register_shardings()
        return (self._overload(*tensors, *scalars),)

    def compute_gradients(
        self, inputs: Tensors, scalars: Scalars, needs_gradient: Flags, cotangents: Derivatives
    ) -> Derivatives:
        if self._gradient_name:
            return self._call_declared_gradient(self._gradient_name, inputs, scalars, cotangents)
        function, program_scalars = self._trace_program(inputs, scalars)
        return function.compute_gradients(inputs, program_scalars, needs_gradient, cotangents)

    def compute_tangents(
        self, inputs: Tensors, scalars: Scalars, tangents: Derivatives
    ) -> Derivatives:
        if self._gradient_name:
            return self._call_declared_gradient(self._gradient_name, inputs, scalars, tangents)
        function, program_scalars = self._trace_program(inputs, scalars)
        return function.compute_tangents(inputs, program_scalars, tangents)

    @staticmethod
    def _call_declared_gradient(
        name: str, inputs: Tensors, scalars: Scalars, seeds: Derivatives
    ) -> Derivatives:
        """An elementwise Jacobian is diagonal, so the Gradient serves both modes."""
        return [None if seeds[0] is None else OPERATORS[name].call_flat(*seeds, *inputs, *scalars)]

    def _trace_program(self, inputs: Tensors, scalars: Scalars) -> tuple[ProgramFunction, Scalars]:
        def body(*values: Any) -> Any:
            return _core.apply("operator", values, (self._operator, tuple(scalars)))

        program, _, program_scalars, _ = self._formula.trace(body, inputs, {})
        return get_function(program, None), program_scalars

    def _split(self, arguments: tuple[Any, ...]) -> tuple[Tensors, Scalars]:
        return arguments[: self._input_count], arguments[self._input_count :]

    def _run_fake_kernel(self, *arguments: Any) -> Tensor:
        first = arguments[0]
        return make_fake_result(arguments[: self._input_count], first.shape, first.dtype, first)

    def _run_batch(
        self, info: Any, dims: Sequence[int | None], *arguments: Any
    ) -> tuple[Tensor, int]:
        tensors, scalars = self._split(arguments)
        inputs = tuple(
            x.expand(info.batch_size, *x.shape) if dim is None else x.movedim(dim, 0)
            for x, dim in zip(tensors, dims, strict=False)
        )
        return self.dispatch(inputs, scalars)[0], 0

    def _list_shardings(self, *arguments: Any) -> list[list[int]]:
        dims = [_dtensor.REPLICATED, *range(arguments[0].ndim)]
        return [[dim] * (self._input_count + 1) for dim in dims]


def may_run_kernel(x: Tensor) -> bool:
    """Whether a call on `x` needs nothing of PyTorch but its memory."""
    return (
        not is_dynamo_compiling()
        and is_plain(x)
        and not (x.requires_grad or _is_any_autocast_enabled() or has_active_mode())
    )


def is_differentiable(op: _core.Operator) -> bool:
    """Whether it has only inputs and one output. A tensor operator runs as a Program instead."""
    roles = [role for _, role in op.operands if role != "input"]
    return roles == ["output"] and not op.is_tensor_operator


OPERATORS = {n: BuiltInOperator(op) for n, op in _core.operators.items() if is_differentiable(op)}
