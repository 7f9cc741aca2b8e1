"""How DTensor shards an operator."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import torch

# From the operator's arguments, the ways to shard it, as `Program.list_shardings` gives them.
# The first replicates every operand.
ShardingRule: TypeAlias = Callable[..., list[list[int]]]

REPLICATED, _PARTIAL_SUM = -1, -2

_unregistered: list[tuple[Any, ShardingRule]] = []


def add_operator(op: Any, rule: ShardingRule) -> None:
    _unregistered.append((op, rule))


def register_shardings() -> None:
    """Waits until the program has imported DTensor, because that import takes about a second."""
    if not (_unregistered and "torch.distributed.tensor" in sys.modules):
        return
    from torch.distributed.tensor import DTensor
    from torch.distributed.tensor._op_schema import RuntimeSchemaInfo

    # The public register_sharding supports no list of outputs, and no string in the cache key.
    for op, rule in _unregistered:
        types = [argument.type for argument in op._schema.arguments]
        first_string = next(
            (i for i, t in enumerate(types) if isinstance(t, torch.StringType)), 100
        )
        DTensor._op_dispatcher.sharding_propagator.register_op_strategy(
            op, partial(_make_strategy, rule), RuntimeSchemaInfo(first_string, needs_pytree=True)
        )
    _unregistered.clear()


def _make_strategy(rule: ShardingRule, schema: Any) -> Any:
    from torch.distributed.tensor import Partial, Replicate, Shard
    from torch.distributed.tensor._ops.utils import expand_to_full_mesh_op_strategy

    def get_placement(dim: int) -> Any:
        return (
            Replicate() if dim == REPLICATED else Partial() if dim == _PARTIAL_SUM else Shard(dim)
        )

    input_count = len(schema.args_strategy)
    shardings = [list(map(get_placement, dims)) for dims in rule(*schema.args_schema)]
    output_count = len(shardings[0]) - input_count
    strategy = expand_to_full_mesh_op_strategy(
        schema.get_mesh_from_args(),
        schema,
        [placements[input_count:] + placements[:input_count] for placements in shardings],
        input_index=output_count,
    )
    if output_count == 1 and schema.return_type_list_tensor_like():
        for choice in strategy.strategies:
            choice.output_specs = (choice.output_spec,)
    return strategy
