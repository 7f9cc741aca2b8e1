"""NumPy's and PyTorch's functions, in terms of a formula's operations and with their signatures."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from tilewise._fuse import operations as tw
from tilewise._fuse.operations import Axis, Operand
from tilewise._fuse.traced import apply


def make_primitive(name: str) -> Callable[..., Any]:
    return lambda *operands: apply(name, *operands)


def add(x: Operand, other: Operand, *, alpha: Operand = None) -> Any:
    return apply("add", x, other if alpha is None else apply("multiply", other, alpha))


def subtract(x: Operand, other: Operand, *, alpha: Operand = None) -> Any:
    return apply("subtract", x, other if alpha is None else apply("multiply", other, alpha))


def lerp(start: Operand, end: Operand, weight: Operand) -> Any:
    """Starts from the nearer end, so that it is exact at both."""
    difference = apply("subtract", end, start)
    from_start, from_end = start + weight * difference, end - difference * (1 - weight)
    if isinstance(weight, (float, int)):
        return from_start if abs(weight) < 0.5 else from_end
    return tw.where(abs(weight) < 0.5, from_start, from_end)


def cast(x: Operand, dtype: Any) -> Any:
    return apply("cast", x, options=(tw.get_dtype_name(dtype),))


def to(x: Operand, dtype: Any) -> Any:
    """PyTorch's method takes a tensor for its dtype."""
    if isinstance(dtype, (str, int)) or type(dtype).__name__ == "device":
        raise TypeError(f"a formula can change only the dtype; got to({dtype!r})")
    is_array = hasattr(dtype, "ndim") and not isinstance(dtype, (np.dtype, type))
    return cast(x, dtype.dtype if is_array else dtype)


def _keep_bool(result: Operand, source: Operand) -> Any:
    return result != 0 if str(source.dtype) in ("bool", "torch.bool") else result


def fill_like(x: Operand, fill_value: Operand, dtype: Any = None) -> Any:
    result = apply("broadcast", fill_value, x)
    return _keep_bool(result, x) if dtype is None else cast(result, dtype)


def expand_as(x: Operand, other: Operand) -> Any:
    return _keep_bool(apply("broadcast", x, other), x)


def squeeze(x: Operand, axis: int | None = None, *, dim: int | None = None) -> Any:
    axis = axis if dim is None else dim
    for index in reversed(range(x.ndim)) if axis is None else [axis]:
        x = apply("squeeze", x, options=(index,))
    return x


def make_logarithm(base: float) -> Callable[..., Any]:
    """It is exact at powers of `base` and monotonic across them, so that floor(log2(8)) is 3."""

    def logarithm(x: Operand) -> Any:
        estimate = tw.log(x) * (1 / math.log(base))
        exponent = tw.round(estimate)
        power = tw.pow(base, exponent)
        is_consistent = ((x > power) == (estimate > exponent)) & (x != power)
        return tw.with_derivatives(tw.where(is_consistent, estimate, exponent), (estimate, 1))

    return logarithm


def relu(x: Operand) -> Any:
    return tw.where(x <= 0, 0, x)


def gelu(x: Operand, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise ValueError(f"approximate is {approximate!r} but must be 'none' or 'tanh'")
    return apply("gelu_tanh" if approximate == "tanh" else "gelu", x)


def log_sigmoid(x: Operand) -> Any:
    # The derived second derivative would be 0 at x = 0, where abs has none.
    value = tw.minimum(x, 0) - tw.log1p(tw.exp(-abs(x)))
    return tw.with_derivatives(value, (x, tw.sigmoid(-x)))


def softplus(x: Operand, beta: float = 1.0, threshold: float = 20.0) -> Any:
    return tw.where(x * beta > threshold, x, log_sigmoid(x * -beta) / -beta)


def _subtract_max(x: Operand, dim: int | None, dtype: Any) -> Any:
    if dim is None:
        raise TypeError("softmax and log_softmax need dim")
    x = x if dtype is None else cast(x, dtype)
    return x - tw.detach(tw.max(x, dim, True))


def softmax(x: Operand, dim: int | None = None, dtype: Any = None, _stacklevel: int = 3) -> Any:
    terms = tw.exp(_subtract_max(x, dim, dtype))
    result = terms * (1 / tw.sum(terms, dim, True))
    return result if dtype is None else cast(result, dtype)


def log_softmax(x: Operand, dim: int | None = None, dtype: Any = None, _stacklevel: int = 3) -> Any:
    shifted = _subtract_max(x, dim, dtype)
    result = shifted - tw.log(tw.sum(tw.exp(shifted), dim, True))
    return result if dtype is None else cast(result, dtype)


def make_reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    """It takes either library's keywords, and then any of its own."""

    def reduction(
        x: Operand,
        axis: Axis = None,
        keepdims: bool = False,
        *,
        dim: Axis = None,
        keepdim: bool = False,
        dtype: Any = None,
        **options: Any,
    ) -> Any:
        if not isinstance(keepdims, bool):
            raise TypeError(f"the argument after the axis is {keepdims!r}; pass it by keyword")
        source = x if dtype is None else cast(x, dtype)
        return reduce(source, axis if dim is None else dim, keepdims or keepdim, **options)

    return reduction


def reduce_min(x: Operand, axis: Axis, keepdims: bool) -> Any:
    return -tw.max(-x, axis, keepdims)


def compute_variance(x: Operand, axis: Axis, keepdims: bool, ddof: float = 0) -> Any:
    deviation = x - tw.mean(x, axis, True)
    if ddof == 0:
        return tw.mean(deviation * deviation, axis, keepdims)
    count = apply("count", x, options=(tw.to_tuple(axis), False))
    return tw.sum(deviation * deviation, axis, keepdims) / tw.maximum(count - ddof, 0)


def compute_pytorch_variance(
    x: Operand,
    dim: Any = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    if isinstance(dim, bool):
        dim, unbiased = None, dim
    return compute_variance(x, dim, keepdim, int(unbiased) if correction is None else correction)


def compute_pytorch_std(*arguments: Any, **keywords: Any) -> Any:
    """The gradient of a constant's deviation is 0, where that of the square root would be NaN."""
    variance = compute_pytorch_variance(*arguments, **keywords)
    return tw.where(variance == 0, 0, tw.sqrt(variance))


class MissingIndices:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError("a formula cannot compute the indices of a maximum or a minimum")


class Extremum(NamedTuple):
    values: Any
    indices: MissingIndices


def make_pytorch_extremum(
    reduce: Callable[..., Any], select: Callable[..., Any]
) -> Callable[..., Any]:
    """`torch.max` is three functions, and one of them also returns indices."""

    def extremum(x: Operand, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return reduce(x, None, False)
        if not isinstance(dim, (int, np.integer, tuple, list)):
            return select(x, dim)
        if dim not in (-1, x.ndim - 1):
            raise TypeError("max and min with indices take only the last dim; use amax or amin")
        # Its gradient goes to the first of equal elements, where that of `reduce` is shared.
        extreme = tw.detach(reduce(x, -1, True))
        index = tw.column_index(x)
        first = reduce_min(tw.where((x == extreme) | tw.isnan(x), index, math.inf), -1, True)
        gradient_path = tw.sum(tw.where(index == first, x, 0), -1, True)
        values = tw.with_derivatives(extreme, (gradient_path, 1))
        return Extremum(values if keepdim else squeeze(values, -1), MissingIndices())

    return extremum
