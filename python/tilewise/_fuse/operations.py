"""The operations of a formula. On arrays, each is a fused function of its own."""

import math
from collections.abc import Callable
from functools import update_wrapper
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from tilewise._compiling import copy_function
from tilewise._fuse.function import FusedFunction
from tilewise._fuse.traced import Traced, apply
from tilewise._operators import FUNCTIONS

# An array, a formula's value or a number.
Operand: TypeAlias = Any
Axis: TypeAlias = int | tuple[int, ...] | list[int] | None
Operation: TypeAlias = Callable[..., Any]

# Dynamo can follow these from a global, but not from the closure of a value's method.
_FUSED_FUNCTIONS: dict[str, FusedFunction] = {}


def _make_operation(body: Operation) -> Operation:
    name = body.__name__
    _FUSED_FUNCTIONS[name] = FusedFunction(body)

    def operation(*arguments: Any, **keywords: Any) -> Any:
        if "axis" in keywords:  # As an argument, a list would be an array.
            keywords["axis"] = to_tuple(keywords["axis"])
        if arguments and isinstance(arguments[0], Traced):
            return body(*arguments, **keywords)
        return _FUSED_FUNCTIONS[name](*arguments, **keywords)

    function = update_wrapper(copy_function(operation, name), body)
    function._fused = _FUSED_FUNCTIONS[name]  # type: ignore[attr-defined]
    return function


def _make_unary(name: str, docstring: str) -> Operation:
    def body(x: Operand) -> Any:
        return x._apply(name, (x,), ()) if isinstance(x, Traced) else apply(name, x)

    return _make_operation(_set_name(body, name, docstring))


def _make_activation(name: str) -> Operation:
    """A primitive in a formula, and elsewhere the catalogue's precompiled operator."""

    def activation(x: Operand, *, out: Any = None, engine: str | None = None) -> Any:
        if isinstance(x, Traced) and out is None and engine is None:
            return x._apply(name, (x,), ())
        return FUNCTIONS[name](x, out=out, engine=engine)

    function = _set_name(copy_function(activation, name), name, FUNCTIONS[name].__doc__ or "")
    function._operator = FUNCTIONS[name]._operator  # type: ignore[attr-defined]
    return function


def _make_reduction(name: str, docstring: str) -> Operation:
    primitive = f"reduce_{name}"

    def body(x: Operand, axis: Axis = None, keepdims: bool = False) -> Any:
        return apply(primitive, x, options=(to_tuple(axis), bool(keepdims)))

    return _make_operation(_set_name(body, name, f"{docstring} The default `axis` is all of them."))


def _set_name(function: Operation, name: str, docstring: str) -> Operation:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = docstring
    return function


def to_tuple(axis: Axis) -> Axis:
    return tuple(axis) if isinstance(axis, list) else axis


def get_dtype_name(dtype: Any) -> str:
    """Takes a dtype of PyTorch, or whatever NumPy takes for one."""
    is_pytorch = str(dtype).startswith("torch.")
    return str(dtype).removeprefix("torch.") if is_pytorch else np.dtype(dtype).name


def _is_number(value: object) -> bool:
    return isinstance(value, (float, int, Real))  # The first two are far quicker to test.


sqrt = _make_unary("sqrt", "The square root.")
rsqrt = _make_unary("rsqrt", "1 / sqrt(x).")
exp = _make_unary("exp", "e ** x.")
expm1 = _make_unary("expm1", "exp(x) - 1, without cancellation.")
log = _make_unary("log", "The natural logarithm.")
log1p = _make_unary("log1p", "log(1 + x), without rounding the sum.")
tanh = _make_activation("tanh")
sigmoid = _make_activation("sigmoid")
erf = _make_unary("erf", "The error function.")
erfc = _make_unary("erfc", "1 - erf(x), without cancellation.")
sin = _make_unary("sin", "The sine of an angle in radians.")
cos = _make_unary("cos", "The cosine of an angle in radians.")
atan = _make_activation("atan")
floor = _make_unary("floor", "The greatest integer that is at most x.")
ceil = _make_unary("ceil", "The least integer that is at least x.")
round = _make_unary("round", "The nearest integer, or the even one of two.")
sign = _make_unary("sign", "-1, 0 or 1, or NaN for NaN.")
isnan = _make_unary("isnan", "Whether x is NaN.")
isfinite = _make_unary("isfinite", "Whether x is neither infinite nor NaN.")
column_index = _make_unary("column_index", "Each element's index along the last axis.")
detach = _make_unary("detach", "x, with no derivative.")

sum = _make_reduction("sum", "The sum over `axis`.")
mean = _make_reduction("mean", "The mean over `axis`.")
max = _make_reduction("max", "The maximum over `axis`, which is NaN if any element is.")
logsumexp = _make_reduction("logsumexp", "log(sum(exp(x))) over `axis`, without overflow.")


@_make_operation
def where(condition: Operand, if_true: Operand, if_false: Operand) -> Any:
    """Selects for each element. The other branch adds exactly 0 to a derivative."""
    return apply("select", condition, if_true, if_false)


@_make_operation
def minimum(a: Operand, b: Operand) -> Any:
    """The lesser, which is NaN if either is."""
    return apply("min", a, b)


@_make_operation
def maximum(a: Operand, b: Operand) -> Any:
    """The greater, which is NaN if either is."""
    return apply("max", a, b)


@_make_operation
def copysign(magnitude: Operand, sign: Operand) -> Any:
    """`magnitude`, with the sign of `sign`."""
    return apply("copysign", magnitude, sign)


@_make_operation
def clamp(x: Operand, min: Operand = None, max: Operand = None) -> Any:
    """minimum(maximum(x, min), max). A bound of None is no bound."""
    low = -math.inf if min is None else min
    high = math.inf if max is None else max
    return apply(
        "clamp_to_scalars" if _is_number(low) and _is_number(high) else "clamp", x, low, high
    )


@_make_operation
def pow(x: Operand, exponent: Operand) -> Any:
    """x ** exponent, with the special values of C99. As in PyTorch, 0.5 takes the square root."""
    if not (_is_number(exponent) and isinstance(x, Traced)):
        return apply("power", x, exponent)
    if exponent == 2:
        return apply("multiply", x, x)
    if exponent == 3:
        return apply("multiply", apply("multiply", x, x), x)
    if exponent == 1:
        return apply("multiply", x, 1)
    if exponent == 0.5:
        return apply("sqrt", x)
    if exponent == -0.5:
        return apply("rsqrt", x)
    if exponent == -1:
        return apply("divide", 1, x)
    if exponent == -2:
        return apply("inverse_square", x)
    return apply("pow", x, exponent)


@_make_operation
def round_stochastically(x: Operand, dtype: Any, seed: int) -> Any:
    """One of the two values of `dtype` around x, with probabilities that make its mean x.

    The random bits are a hash of `seed` and the element's row-major index, so pass a new `seed` at
    each step. For float32 and float64 it is a cast. Its derivative is 1.
    """
    name = get_dtype_name(dtype)
    if name in ("float32", "float64"):
        return apply("cast", x, options=(name,))
    if name not in ("float16", "bfloat16"):
        raise TypeError(f"round_stochastically: dtype is {name} but must be floating-point")
    return apply(f"stochastic_round_to_{name}", x, apply("random_uniform", x, seed))


def with_derivatives(value: Operand, *partials: tuple[Operand, Operand]) -> Any:
    """`value`, whose derivative by each `x` of `partials` is the `slope` of its `(x, slope)` pair.

    It replaces the derived gradient in both modes. Higher orders differentiate the slopes.
    """
    result = detach(value)
    for x, slope in partials:
        result = _add_derivative(result, x, slope)
    return result


@_make_operation
def _add_derivative(value: Operand, x: Operand, slope: Operand) -> Any:
    return apply("with_derivative", value, x, slope)
