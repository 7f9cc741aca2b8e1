from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypeVar

from torch import Tensor

__version__: str

_A = TypeVar("_A")
_Role: TypeAlias = Literal["input", "variable", "state", "output", "optional"]

class Operator:
    name: str
    docstring: str
    operands: list[tuple[str, _Role]]
    signature: str
    torch_module: str
    # The name, the type (float, int, bool, str, tuple or `float | None`), and the default. That is
    # `inspect.Parameter.empty` for a required parameter.
    parameters: list[tuple[str, Any, Any]]
    is_tensor_operator: bool
    has_keyword_only_parameters: bool
    has_torch_function: bool
    has_torch_module: bool
    is_float32_under_cpu_autocast: bool
    is_float32_under_cuda_autocast: bool
    is_16_bit_under_autocast: bool
    def call(
        self, arrays: tuple[object, ...], values: tuple[object, ...], out: object, engine: object, /
    ) -> Any: ...
    # The precompiled calls: each array's rank, dtype and need of a gradient, and the parameters.
    def list_sample_calls(
        self,
    ) -> list[tuple[tuple[tuple[int, str, bool] | None, ...], tuple[Any, ...]]]: ...
    def call_torch(self, *tensors_and_values: object) -> Tensor: ...

# The built-in operators, and the name of each one's declared Gradient, by name.
operators: dict[str, Operator]
gradients: dict[str, str]

# An input's index, its dimension counted from -1, and log2 of a factor on that extent. An int is a
# constant extent, and None is an extent of 1.
Extent: TypeAlias = tuple[int, int, int] | int | None
_Flags: TypeAlias = Sequence[bool]

# A traced formula. It lasts for the process, and holds no extent and no scalar's value.
class Program:
    name: str
    text: str
    input_count: int
    # The dtype's name and the extents of each input, and then of each output.
    operands: list[tuple[str, tuple[Extent, ...]]]
    pass_count: int
    divided_extents: tuple[tuple[int, int, int], ...]
    # For each output, some inputs. It has the order of dimensions of the first that has no stride
    # of 0, or else row-major order.
    layout_models: list[list[int]]
    @staticmethod
    def parse(name: str, text: str, /) -> Program: ...
    # It reads only the tensors' memory, and returns new tensors. `out` receives the first instead.
    def run(
        self,
        tensors: tuple[Tensor, ...],
        scalars: Sequence[float],
        engine: object = None,
        out: Tensor | None = None,
        /,
    ) -> tuple[Tensor, ...]: ...
    # Runs nothing and returns None if grad or another mode is on, or an object is no plain tensor.
    def try_run(
        self, tensors: tuple[object, ...], scalars: Sequence[float], engine: object, /
    ) -> tuple[Tensor, ...] | None: ...
    # A derivative takes the same scalars, and the inputs followed by the tangents or cotangents
    # that are present. The flags say which outputs' tangents, or inputs' gradients, it returns.
    def differentiate_forward(self, has_tangent: _Flags, /) -> tuple[Program, tuple[bool, ...]]: ...
    def differentiate_reverse(
        self, needs_gradient: _Flags, has_cotangent: _Flags, /
    ) -> tuple[Program, tuple[bool, ...]]: ...
    def split_reverse(self, needs_gradient: _Flags, /) -> ReverseSplit: ...
    # The selected inputs and all outputs gain a first dimension.
    def add_batch_axis(self, is_batched: _Flags, /) -> Program: ...
    # For each operand: the sharded dimension, -1 if it is replicated, or -2 for a partial sum.
    def list_shardings(self) -> list[list[int]]: ...

# src/program/residuals.h describes it.
class ReverseSplit:
    forward: Program
    saved_operands: list[int]
    shape_inputs: list[int]
    def make_backward(
        self, has_cotangent: _Flags, is_differentiable: bool, /
    ) -> tuple[Program, tuple[bool, ...]]: ...

class Formula:
    def __init__(
        self, name: str, positional_names: Sequence[str], state_names: Sequence[str], /
    ) -> None: ...
    def call(
        self,
        body: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
        out: object,
        engine: object,
        /,
    ) -> Any: ...
    # Runs nothing. Returns the Program, its arrays, its scalars, and the indices of the arrays that
    # its last outputs replace.
    def trace(
        self, body: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any], /
    ) -> tuple[Program, tuple[Any, ...], tuple[Any, ...], tuple[int, ...]]: ...

class Value:
    shape: tuple[int, ...]
    ndim: int
    dtype: Any
    _extents: tuple[Extent, ...]
    _is_pytorch: bool
    def _apply(self, name: str, operands: tuple[Any, ...], options: tuple[Any, ...], /) -> Any: ...

def set_value_type(subclass: type[Value], /) -> None: ...

# Records a primitive in the running formula. An operand is a value, a number or an array.
#
#   name                           operands        options
#   one of the operation table's   its arguments
#   reduce_*, count                x               axis, keepdims
#   cast                           x               the dtype's name
#   unsqueeze, squeeze             x               dim
#   copy                           x
#   assign                         target, value
#   operator                       its arrays      an Operator, its parameters' values
def apply(name: str, operands: tuple[Any, ...], options: tuple[Any, ...], /) -> Any: ...

# A scalar of the running formula, whose slot holds `symbol` in place of a number.
def add_symbol(symbol: object, /) -> Value: ...
def generate_formula_code(
    formula: Formula,
    body: Callable[..., Any],
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    target: object,
    /,
) -> str: ...
def generate_operator_code(
    op: Operator, arrays: tuple[object, ...], values: tuple[object, ...], target: object, /
) -> str: ...
def sparse_apply_ftrl(
    inputs: tuple[_A, ...], indices: object, values: tuple[object, ...], engine: object, /
) -> _A: ...

class CompileError(RuntimeError): ...

def load_operator(library: Path, /) -> Operator: ...
def get_compiler() -> list[bytes]: ...
def get_common_flags() -> list[bytes]: ...
def create_cache_directory() -> Path | None: ...
def read_cache(key: str, extension: str, /) -> tuple[Path, bytes] | None: ...
def write_cache(key: str, extension: str, content: bytes, /) -> Path: ...
def engines() -> tuple[str, ...]: ...
def get_precompiled_miss_count() -> int: ...
def instruction_set() -> str: ...
def empty_cache() -> None: ...
def num_threads() -> int: ...
def set_num_threads(count: int) -> None: ...
def to_float(function: str, name: str, value: object, /) -> float: ...

# A parameter, its state, any gradient, and any row indices.
Update: TypeAlias = tuple[Any, ...]
Pass: TypeAlias = tuple[
    Operator | Callable[..., Any], dict[str, Any], tuple[str, ...], Sequence[Update]
]

optimizer_formulas: dict[str, Operator]

def collect_updates(
    params: Sequence[Tensor],
    first_index: int,
    state: dict[Tensor, Any],
    state_keys: tuple[str, ...],
    counts_steps: bool,
    make_update: Callable[[int, Tensor, Tensor], Update],
    /,
) -> list[Update]: ...
def run_optimizer_step(name: str, passes: list[Pass], scales: list[Tensor], /) -> None: ...
def sum_squares(function: str, tensors: list[Tensor], /) -> list[Tensor]: ...
def coalesce_rows(
    function: str, values: Tensor, indices: Tensor, row_count: int, /
) -> tuple[Tensor, Tensor]: ...
