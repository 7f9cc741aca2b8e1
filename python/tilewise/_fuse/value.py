"""The array interface of a formula's values: operators, methods and the libraries' protocols."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from tilewise import _core
from tilewise._fuse import operations, table
from tilewise._fuse.traced import Traced, apply
from tilewise._operators import FUNCTIONS

Method = Callable[..., Any]

# The modules whose functions mean what the table's of the same name do. None is for methods.
_PYTORCH_MODULES = (
    None,
    "torch",
    "torch._tensor",
    "torch._C._nn",
    "torch._C._special",
    "torch.nn.functional",
)


def _make_operator(name: str) -> Method:
    return lambda self, *others: self._apply(name, (self, *others), ())


def _make_reflected(name: str) -> Method:
    return lambda self, other: self._apply(name, (other, self), ())


def _make_in_place(function: Method) -> Method:
    def update(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return apply("assign", self, function(self, *arguments, **keywords))

    return update


def _make_method(name: str) -> Method:
    """Where the two libraries differ, it has the meaning of the one that the arrays are from."""
    for_numpy = table.NUMPY.get(name) or table.PYTORCH[name]
    for_pytorch = table.PYTORCH.get(name, for_numpy)

    def method(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return (for_pytorch if self._is_pytorch else for_numpy)(self, *arguments, **keywords)

    return method


def _raise_unsupported(description: str) -> NoReturn:
    raise TypeError(f"a formula cannot use {description}; compute that outside the fused function")


class ArrayMethods(Traced):
    """Everything that is written in terms of `_apply`, so that every tracer has it."""

    __slots__ = ()

    if TYPE_CHECKING:
        shape: tuple[int, ...]
        ndim: int
        _is_pytorch: bool

    __add__, __radd__ = _make_operator("add"), _make_reflected("add")
    __sub__, __rsub__ = _make_operator("subtract"), _make_reflected("subtract")
    __mul__, __rmul__ = _make_operator("multiply"), _make_reflected("multiply")
    __truediv__, __rtruediv__ = _make_operator("divide"), _make_reflected("divide")
    __and__, __rand__ = _make_operator("logical_and"), _make_reflected("logical_and")
    __or__, __ror__ = _make_operator("logical_or"), _make_reflected("logical_or")
    __pow__, __rpow__ = operations.pow, _make_reflected("power")
    __eq__, __ne__ = _make_operator("equal"), _make_operator("not_equal")
    __lt__, __le__ = _make_operator("less"), _make_operator("less_equal")
    __gt__, __ge__ = _make_operator("greater"), _make_operator("greater_equal")
    __neg__, __pos__ = _make_operator("negate"), _make_operator("copy")
    __abs__, __invert__ = _make_operator("abs"), _make_operator("logical_not")
    __iadd__, __isub__ = _make_in_place(__add__), _make_in_place(__sub__)
    __imul__, __itruediv__ = _make_in_place(__mul__), _make_in_place(__truediv__)
    __iand__, __ior__ = _make_in_place(__and__), _make_in_place(__or__)
    __ipow__ = _make_in_place(__pow__)
    copy_ = fill_ = _make_operator("assign")
    __hash__ = object.__hash__

    def dim(self) -> int:
        return self.ndim

    def numel(self) -> int:
        return math.prod(self.shape)

    @property
    def size(self) -> Any:
        """PyTorch's is a method, and NumPy's is the element count."""
        return self._get_size if self._is_pytorch else self.numel()

    def _get_size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def equal(self, other: Any) -> NoReturn:
        _raise_unsupported("Tensor.equal, which compares whole tensors")

    def __len__(self) -> int:
        return self.shape[0]

    def where(self, condition: Any, other: Any) -> Any:
        return operations.where(condition, self, other)

    def __getitem__(self, key: Any) -> Any:
        """Only adds axes, as in `labels[:, None]` and `labels[..., None]`."""
        entries = key if isinstance(key, tuple) else (key,)
        slice_count = sum(1 for entry in entries if _is_whole_slice(entry))
        ellipsis_count = sum(1 for entry in entries if entry is ...)
        if slice_count + ellipsis_count + sum(1 for entry in entries if entry is None) < len(
            entries
        ):
            _raise_unsupported("an index other than `:`, `...` and None")
        if slice_count > self.ndim or ellipsis_count > 1:
            raise IndexError(f"too many indices for an array of rank {self.ndim}")
        result, dim = self, 0
        for entry in entries:
            if entry is None:
                result = self._apply("unsqueeze", (result,), (dim,))
            dim += self.ndim - slice_count if entry is ... else 1
        return result

    def __setitem__(self, key: Any, value: Any) -> None:
        if key is not ... and not _is_whole_slice(key):
            raise TypeError("a formula can assign only to a whole array; use tilewise.where")
        self._apply("assign", (self, value), ())

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "an array's value is not known while the formula runs, so it cannot decide `if`, "
            "`and`, `or`, `min` or `max`. Use tilewise.where, `&`, `|`, tilewise.minimum or "
            "tilewise.maximum"
        )

    def __float__(self) -> NoReturn:
        raise TypeError(
            "an array's value is not known while the formula runs, so it cannot become a number. "
            "Use a function of tilewise, such as tilewise.exp in place of math.exp"
        )

    __int__ = item = tolist = __float__

    def __iter__(self) -> NoReturn:
        _raise_unsupported("iteration over an array")

    def __array__(self, *arguments: Any, **keywords: Any) -> NoReturn:
        _raise_unsupported("a conversion to a NumPy array")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if name not in table.NUMPY:
            _raise_unsupported(f"numpy.{name}")
        targets = keywords.pop("out", None)
        result = table.NUMPY[name](*inputs, **keywords)
        return result if targets is None else apply("assign", targets[0], result)

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function.__module__ != "numpy" or function.__name__ not in table.NUMPY:
            _raise_unsupported(f"{function.__module__}.{function.__name__}")
        return table.NUMPY[function.__name__](*arguments, **keywords)

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, arguments: Any = (), keywords: Any = None
    ) -> Any:
        return _find_pytorch_function(function)(*arguments, **(keywords or {}))

    def __repr__(self) -> str:
        try:
            return f"<value of a formula, of shape {self.shape}>"
        except RuntimeError:
            return "<value of a formula whose call has returned>"


def _is_whole_slice(entry: Any) -> bool:
    return (
        isinstance(entry, slice)
        and entry.start is None
        and entry.stop is None
        and entry.step is None
    )


def _find_pytorch_function(function: Any) -> Method:
    name, module = function.__name__, getattr(function, "__module__", None)
    if module == "torch._ops.tilewise" and name.partition(".")[0] in FUNCTIONS:
        return FUNCTIONS[name.partition(".")[0]]
    if module in _PYTORCH_MODULES:
        if name == "where" and module is None:
            return ArrayMethods.where
        if name.removeprefix("special_") in table.PYTORCH:
            return table.PYTORCH[name.removeprefix("special_")]
        if name in _TENSOR_OPERATORS:
            return _TENSOR_OPERATORS[name]
        if name.endswith("_") and name in vars(ArrayMethods):
            return lambda target, *_, **__: apply("assign", target, target)  # It raises.
    _raise_unsupported(f"{module or 'torch.Tensor'}.{name}")


# For a captured tensor on the left. PyTorch gives the other operators the names of methods.
_TENSOR_OPERATORS: table.Table = {
    "__and__": table.PYTORCH["bitwise_and"],
    "__or__": table.PYTORCH["bitwise_or"],
    "__eq__": table.PYTORCH["eq"],
    "__pow__": operations.pow,
}

for _name in {**table.NUMPY, **table.PYTORCH}:
    if _name not in vars(ArrayMethods):
        setattr(ArrayMethods, _name, _make_method(_name))
    if f"{_name}_" not in vars(ArrayMethods) and _name != "squeeze":  # Assignment keeps the shape.
        setattr(ArrayMethods, f"{_name}_", _make_in_place(getattr(ArrayMethods, _name)))


class Value(_core.Value, ArrayMethods):
    """The value of the extension's tracer."""

    __slots__ = ()
