"""Where dropout's seed comes from, and the calls that are left to PyTorch."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._C import _are_functorch_transforms_active, _is_tracing, _len_torch_dispatch_stack
from torch.compiler import is_dynamo_compiling

from tilewise.torch._autograd import PLAIN_TYPES
from tilewise.torch._program_function import get_function
from tilewise.torch._registration import library
from tilewise.torch._tensor_operator import TENSOR_OPERATORS

# The largest prime below 2^53, since a Program's scalars are float64.
_SEED_COUNT = 2**53 - 111
_GOLDEN_RATIO = 0x9E3779B97F4A7C15
_PHILOX_OFFSET_STEP = 4

# The formula's other scalars are not negative.
_PLACEHOLDER_SEED = -1

_OPERATOR = TENSOR_OPERATORS["dropout"]


def apply_dropout(input: Tensor, p: float, training: bool, inplace: bool) -> Tensor:
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p is {p} but must be from 0 to 1")
    if not training or p == 0:
        return input
    if _needs_pytorch(input):
        return F.dropout(input, p, training, inplace)
    if input.is_cuda:
        seed = _draw_cuda_seed(input.get_device())
    else:
        seed_tensor = torch.randint(_SEED_COUNT, (), device="cpu")
        if _may_be_traced():
            source = input.clone() if inplace else input
            result: Tensor = torch.ops.tilewise._dropout(source, float(p), seed_tensor)
            return input.copy_(result) if inplace else result
        seed = int(seed_tensor)
    call = _OPERATOR.call_in_place if inplace else _OPERATOR.call_without_casts
    return call((input,), (p, seed))


def _needs_pytorch(input: Tensor) -> bool:
    """Whether one seed, drawn on the host, would repeat a mask.

    It would in each shard of a DTensor, each element of a batch, and each run of a CUDA graph.
    """
    if type(input) not in PLAIN_TYPES or _are_functorch_transforms_active():
        return True
    if input.is_cuda:
        return _may_be_traced() or torch.cuda.is_current_stream_capturing()
    return not input.is_cpu


def _may_be_traced() -> bool:
    return is_dynamo_compiling() or _len_torch_dispatch_stack() > 0 or _is_tracing()


def _draw_cuda_seed(device_index: int) -> int:
    """The generator's state is on the host, so this needs no synchronization."""
    generator = torch.cuda.default_generators[device_index]
    offset = generator.get_offset()
    generator.set_offset(offset + _PHILOX_OFFSET_STEP)
    return (generator.initial_seed() * _GOLDEN_RATIO + offset) % _SEED_COUNT


def _apply_with_seed_tensor(input: Tensor, p: float, seed: Tensor) -> Tensor:
    """The seed is a symbol of the Program, so a graph reads it at each run."""
    program, tensors, scalars = _OPERATOR.trace((input,), (p, _PLACEHOLDER_SEED))
    symbolic_scalars = [seed if scalar == _PLACEHOLDER_SEED else scalar for scalar in scalars]
    return get_function(program, None).dispatch(tensors, symbolic_scalars)[0]


# Dynamo records this operator, and later tracers record what it calls.
library.define("_dropout(Tensor input, float p, Tensor seed) -> Tensor")
library.impl("_dropout", _apply_with_seed_tensor, "CompositeImplicitAutograd")
