"""Tilewise's implementation: the public function, on the arrays given."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import tilewise
from peers.comparison import Implementation
from peers.operators import Operator

NAME = "Tilewise"


def make_implementation(op: Operator, inputs: Sequence[Any], out: Any) -> Implementation:
    function, x = getattr(tilewise, op.name), inputs[0]
    if op.in_place:
        return Implementation(NAME, partial(function, *inputs, **op.params), lambda: inputs[:-1])
    second = inputs[1] if len(inputs) > 1 else next(iter(op.params.values()))
    return Implementation(NAME, lambda: function(x, second, out=out))
