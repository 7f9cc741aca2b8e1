"""TensorFlow implementations: its native kernel, and XLA."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import tensorflow as tf
from torch import Tensor

from peers.comparison import Implementation, to_numpy
from peers.operators import Operator

NAME = "TensorFlow"
MODULE = SimpleNamespace(clip=tf.clip_by_value, cosh=tf.cosh, sqrt=tf.sqrt, square=tf.square)

tf.config.set_visible_devices([], "GPU")


def list_implementations(
    op: Operator, inputs: Sequence[Tensor], out: Tensor | None
) -> Iterator[Implementation]:
    arrays = [tf.constant(to_numpy(tensor)) for tensor in inputs]
    yield make_native(op, arrays)
    yield make_xla(op, arrays)


def make_native(op: Operator, arrays: Sequence[Any]) -> Implementation:
    if op.name == "apply_ftrl":
        state, arguments = make_ftrl_arguments(op, arrays[:-1])
        kernel = tf.raw_ops.ResourceApplyFtrl
        return Implementation(NAME, lambda: kernel(grad=arrays[-1], **arguments), lambda: state)
    if op.name == "asinh_grad":
        return Implementation(NAME, lambda: tf.raw_ops.RealDiv(x=arrays[1], y=tf.cosh(arrays[0])))
    expression = op.make_expression(MODULE)
    return Implementation(NAME, lambda: expression(*arrays)[0])


def make_xla(op: Operator, arrays: Sequence[Any]) -> Implementation:
    expression = op.make_expression(MODULE)
    if not op.in_place:
        function = compile_with_xla(lambda *inputs: expression(*inputs)[0], *arrays)
        return Implementation(NAME, lambda: function(*arrays))
    state = [tf.Variable(array) for array in arrays[:-1]]

    def step(grad: Any) -> None:
        for variable, value in zip(state, expression(*state, grad), strict=True):
            variable.assign(value)

    function = compile_with_xla(step, arrays[-1])
    return Implementation(NAME, lambda: function(arrays[-1]), lambda: state)


def list_sparse_implementations(
    op: Operator, inputs: Sequence[Tensor], rows: Tensor
) -> Iterator[Implementation]:
    """The kernel alone applies a repeated row twice, so Keras too sums its gradients first."""
    *tables, grad, indices = (tf.constant(to_numpy(tensor)) for tensor in (*inputs, rows))
    state, arguments = make_ftrl_arguments(op, tables)

    def step() -> None:
        distinct, positions = tf.unique(indices)
        sums = tf.math.unsorted_segment_sum(grad, positions, tf.size(distinct))
        tf.raw_ops.ResourceSparseApplyFtrl(grad=sums, indices=distinct, **arguments)

    yield Implementation(NAME, step, lambda: [tf.gather(variable, indices) for variable in state])


def make_ftrl_arguments(op: Operator, arrays: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
    state = [tf.Variable(array) for array in arrays]
    handles = {name: v.handle for name, v in zip(("var", "accum", "linear"), state, strict=True)}
    return state, handles | {name: tf.constant(v, state[0].dtype) for name, v in op.params.items()}


def compile_with_xla(function: Any, *arguments: Any) -> Any:
    return tf.function(function, autograph=False, jit_compile=True).get_concrete_function(
        *arguments
    )
