"""The catalogue's ordinary calls, and their gradients, need neither the interpreter nor the JIT."""

from collections.abc import Callable
from typing import Any

import pytest
import torch

import tilewise
from tilewise import _core

CATALOGUE = [name for name, op in _core.operators.items() if op.is_tensor_operator]
DTYPES = [torch.float32, torch.bfloat16, torch.float16]
# Short rows, rows of whole packs, and long rows with a tail, at several ranks.
SHAPES = [(32, 10), (6, 128), (2, 5, 300), (2, 3, 4, 64)]
SAMPLE_EXTENT = 4


def count_misses(run: Callable[[], object]) -> int:
    before = _core.get_precompiled_miss_count()
    run()
    return _core.get_precompiled_miss_count() - before


@pytest.fixture(autouse=True)
def _require_precompiled_kernels() -> None:
    if count_misses(lambda: tilewise.softshrink(torch.ones(4))) > 0:
        pytest.skip("the build has no kernels for this instruction set")


def make_tensor(shape: tuple[int, ...], dtype: torch.dtype, needs_gradient: bool) -> torch.Tensor:
    """Its values are valid as probabilities, variances and class indices."""
    return (torch.rand(shape) / 2 + 0.25).to(dtype).requires_grad_(needs_gradient)


def assert_precompiled(call: Callable[[], torch.Tensor], label: object) -> None:
    with torch.no_grad():
        assert count_misses(call) == 0, f"{label} without gradients"
    assert count_misses(call) == 0, f"{label} with gradients"
    out = call()
    if not out.requires_grad:
        return
    cotangent = torch.rand_like(out)
    assert count_misses(lambda: out.backward(cotangent)) == 0, f"{label}, backward"
    assert count_misses(call().sum().backward) == 0, f"{label}, backward of the sum"


def make_sample_call(
    op: _core.Operator, arrays: tuple[Any, ...], values: tuple[Any, ...], extent: int
) -> Callable[[], torch.Tensor]:
    def make_operand(rank: int, dtype: str, needs_gradient: bool) -> torch.Tensor:
        return make_tensor((extent,) * rank, getattr(torch, dtype), needs_gradient)

    tensors = tuple(array and make_operand(*array) for array in arrays)
    values = tuple((extent,) * len(v) if isinstance(v, tuple) else v for v in values)
    return lambda: op.call(tensors, values, None, None)


def make_model_call(
    name: str, shape: tuple[int, ...], dtype: torch.dtype
) -> Callable[[], torch.Tensor]:
    """With the arguments that a model gives."""
    function = getattr(tilewise, name)
    x, weight, bias = (make_tensor(s, dtype, True) for s in (shape, shape[-1:], shape[-1:]))
    target = make_tensor(shape, dtype, False)
    if name == "layer_norm":
        return lambda: function(x, shape[-1:], weight, bias)
    if name == "rms_norm":
        return lambda: function(x, shape[-1:], weight)
    if name in ("softmax", "log_softmax"):
        return lambda: function(x, dim=-1)
    if name == "dropout":
        return lambda: function(x, 0.1, seed=7)
    if name == "cross_entropy":
        logits = x.flatten(0, -2)
        return lambda: function(logits, torch.arange(len(logits)) % shape[-1])
    if name == "apply_rotary":
        angles = make_tensor(shape[-2:], dtype, False)
        return lambda: function(x, angles.cos(), angles.sin())
    if name == "prelu":
        return lambda: function(x, make_tensor((1,), dtype, True))
    if name == "threshold":
        return lambda: function(x, 0.5, -1.0)
    names = [operand for operand, role in _core.operators[name].operands if role == "input"]
    operands = [target if n == "target" else make_tensor(shape, dtype, True) for n in names]
    return lambda: function(*operands)


@pytest.mark.parametrize("name", CATALOGUE)
def test_sample_calls_are_precompiled(name: str) -> None:
    op = _core.operators[name]
    calls = op.list_sample_calls()
    assert calls
    for arrays, values in calls:
        for extent in [SAMPLE_EXTENT, 64] if arrays[0][0] <= 2 else [SAMPLE_EXTENT]:
            call = make_sample_call(op, arrays, values, extent)
            assert_precompiled(call, (arrays, values, extent))


@pytest.mark.parametrize("name", CATALOGUE)
def test_calls_of_models_are_precompiled(name: str) -> None:
    for dtype in DTYPES:
        for shape in SHAPES:
            assert_precompiled(make_model_call(name, shape, dtype), (dtype, shape))


def test_a_fused_function_finds_an_equal_kernel() -> None:
    fused = tilewise.fuse(lambda x: tilewise.softmax(x, dim=-1))
    assert count_misses(lambda: fused(torch.rand(6, 128))) == 0


def test_other_calls_count_as_misses() -> None:
    dense = tilewise.fuse(lambda x: x * x * x + x * 3)
    assert count_misses(lambda: dense(torch.rand(8))) == 1
    assert count_misses(lambda: tilewise.softmax(torch.rand(6, 128).double(), dim=-1)) == 1
