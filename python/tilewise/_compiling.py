"""What a function needs in order to work under torch.compile. It imports no PyTorch."""

from collections.abc import Callable
from functools import partial
from sys import modules
from types import FunctionType
from typing import Any


def is_compiling() -> bool:
    """Whether Dynamo, the tracer of torch.compile, is interpreting the caller."""
    return "torch._dynamo" in modules and modules["torch"].compiler.is_dynamo_compiling()


def copy_function(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    """The copy has its own code object, because Dynamo allows each only a few compilations."""
    code = function.__code__.replace(co_name=name)
    copy = FunctionType(
        code, function.__globals__, name, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


class FunctionObject(partial[Any]):
    """A function that can define how it pickles. `partial` adds no Python frame to a call."""

    # With these two, torch.compile takes `func`, and not one wrapper that all objects share.
    @property
    def _torchdynamo_orig_callable(self) -> Callable[..., Any]:
        return self.func

    @property
    def _torchdynamo_wrapper_id(self) -> int:
        return id(self)
