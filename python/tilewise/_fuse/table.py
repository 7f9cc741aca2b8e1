"""Which of NumPy's and PyTorch's functions and methods a formula may call, by name."""

import math
from collections.abc import Callable
from typing import Any

from tilewise._fuse import equivalents as eq
from tilewise._fuse import operations as tw
from tilewise._fuse.traced import apply
from tilewise._operators import FUNCTIONS

Table = dict[str, Callable[..., Any]]

_SAME_NAMES = """
    sqrt exp expm1 log log1p tanh sin cos atan floor ceil sign isnan isfinite erf erfc copysign
    minimum maximum where round pow"""
_PRIMITIVES = """abs multiply divide not_equal less less_equal greater greater_equal"""

# These have the same meaning in both libraries, or exist in only one.
_COMMON: Table = {
    **{name: getattr(tw, name) for name in _SAME_NAMES.split()},
    **{name: eq.make_primitive(name) for name in _PRIMITIVES.split()},
    "absolute": eq.make_primitive("abs"),
    "add": eq.add,
    "amax": eq.make_reduction(tw.max),
    "amin": eq.make_reduction(eq.reduce_min),
    "arctan": tw.atan,
    "bitwise_and": eq.make_primitive("logical_and"),
    "bitwise_or": eq.make_primitive("logical_or"),
    "clip": tw.clamp,
    "exp2": lambda x: tw.pow(2, x),
    "expit": tw.sigmoid,
    "full_like": eq.fill_like,
    "isinf": lambda x: abs(x) == math.inf,
    "log10": eq.make_logarithm(10),
    "log2": eq.make_logarithm(2),
    "logical_and": lambda a, b: (a != 0) & (b != 0),
    "logical_not": lambda x: x == 0,
    "logical_or": lambda a, b: (a != 0) | (b != 0),
    "mean": eq.make_reduction(tw.mean),
    "negative": eq.make_primitive("negate"),
    "ones_like": lambda x, dtype=None: eq.fill_like(x, 1, dtype),
    "positive": eq.make_primitive("copy"),
    "reciprocal": lambda x: 1 / x,
    "signbit": eq.make_primitive("signbit"),
    "square": lambda x: x * x,
    "squeeze": eq.squeeze,
    "subtract": eq.subtract,
    "sum": eq.make_reduction(tw.sum),
    "true_divide": eq.make_primitive("divide"),
    "zeros_like": lambda x, dtype=None: eq.fill_like(x, 0, dtype),
}

NUMPY: Table = {
    **_COMMON,
    "astype": lambda x, dtype, copy=True: eq.cast(x, dtype),
    "clip": lambda x, a_min=None, a_max=None, *, min=None, max=None: tw.clamp(
        x, min if a_min is None else a_min, max if a_max is None else a_max
    ),
    "copy": eq.make_primitive("copy"),
    "equal": eq.make_primitive("equal"),
    "expand_dims": lambda x, axis: apply("unsqueeze", x, options=(axis,)),
    "fabs": eq.make_primitive("abs"),
    "invert": eq.make_primitive("logical_not"),
    "max": _COMMON["amax"],
    "min": _COMMON["amin"],
    "power": tw.pow,
    "rint": tw.round,
    "std": lambda *arguments, **keywords: tw.sqrt(NUMPY["var"](*arguments, **keywords)),
    "var": eq.make_reduction(eq.compute_variance),
}


def _make_cast(name: str) -> Callable[..., Any]:
    return lambda x: apply("cast", x, options=(name,))


def _allow_inplace(function: Callable[..., Any]) -> Callable[..., Any]:
    """For the activations of `torch.nn.functional`."""

    def activation(x: Any, *arguments: Any, inplace: bool = False, **keywords: Any) -> Any:
        result = function(x, *arguments, **keywords)
        return apply("assign", x, result) if inplace else result

    return activation


PYTORCH: Table = {
    **_COMMON,
    "addcdiv": lambda x, a, b, *, value=1: x + apply("divide", apply("multiply", a, value), b),
    "addcmul": lambda x, a, b, *, value=1: x + apply("multiply", apply("multiply", a, value), b),
    "bfloat16": _make_cast("bfloat16"),
    "bitwise_not": NUMPY["invert"],
    "bool": _make_cast("bool"),
    "clamp": tw.clamp,
    "clamp_max": lambda x, max: tw.clamp(x, None, max),
    "clamp_min": tw.clamp,
    "clone": NUMPY["copy"],
    "contiguous": lambda x: x,
    "detach": tw.detach,
    "div": _COMMON["divide"],
    "double": _make_cast("float64"),
    "eq": NUMPY["equal"],
    "expand_as": eq.expand_as,
    "float": _make_cast("float32"),
    "ge": _COMMON["greater_equal"],
    "gelu": eq.gelu,
    "gt": _COMMON["greater"],
    "half": _make_cast("float16"),
    "le": _COMMON["less_equal"],
    "leaky_relu": _allow_inplace(
        lambda x, negative_slope=0.01: tw.where(x > 0, x, x * negative_slope)
    ),
    "lerp": eq.lerp,
    "log_sigmoid": eq.log_sigmoid,
    "log_softmax": eq.log_softmax,
    "logsumexp": eq.make_reduction(tw.logsumexp),
    "lt": _COMMON["less"],
    "masked_fill": lambda x, mask, value: tw.where(mask, value, x),
    "max": eq.make_pytorch_extremum(tw.max, tw.maximum),
    "min": eq.make_pytorch_extremum(eq.reduce_min, tw.minimum),
    "mul": _COMMON["multiply"],
    "ne": _COMMON["not_equal"],
    "neg": _COMMON["negative"],
    "relu": _allow_inplace(eq.relu),
    "rsqrt": tw.rsqrt,
    "sigmoid": tw.sigmoid,
    "sign": lambda x: tw.where(tw.isnan(x), 0, tw.sign(x)),
    "silu": _allow_inplace(lambda x: apply("silu", x)),
    "softmax": eq.softmax,
    "softplus": eq.softplus,
    "softshrink": FUNCTIONS["softshrink"],
    "std": eq.compute_pytorch_std,
    "sub": eq.subtract,
    "to": eq.to,
    "type_as": lambda x, other: eq.cast(x, other.dtype),
    "unsqueeze": lambda x, dim: apply("unsqueeze", x, options=(dim,)),
    "var": eq.compute_pytorch_variance,
}
