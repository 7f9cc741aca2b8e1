"""The decorator, and the function that it returns."""

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import partial, reduce, update_wrapper
from typing import Any, overload

from tilewise import _core
from tilewise._compiling import FunctionObject, copy_function, is_compiling
from tilewise._fuse.errors import add_location

Body = Callable[..., Any]


class FusedFunction(FunctionObject):
    """Runs its body on tracer values at each call, and then runs the traced Program."""

    __qualname__: str
    _body: Body
    _name: str
    _state: tuple[str, ...]
    _formula: _core.Formula

    def __new__(cls, body: Body, state: Iterable[str] = ()) -> "FusedFunction":  # noqa: PYI034
        name = getattr(body, "__name__", type(body).__name__)
        state_names = (state,) if isinstance(state, str) else tuple(state)
        parameters = inspect.signature(body).parameters
        for state_name in state_names:
            if state_name not in parameters:
                raise ValueError(
                    f"fuse: state names {state_name!r}, which is not a parameter of {name}"
                )
        positional = tuple(p.name for p in parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD)
        formula = _core.Formula(name, positional, state_names)
        # A parameter of the body takes the place of an option of the same name.
        takes_out, takes_engine = "out" not in parameters, "engine" not in parameters

        def call(*arguments: Any, **keywords: Any) -> Any:
            out = keywords.pop("out", None) if keywords and takes_out else None
            engine = keywords.pop("engine", None) if keywords and takes_engine else None
            if is_compiling():
                from tilewise.torch._dynamo import call_formula

                names = name, positional, state_names
                return call_formula(names, body, arguments, keywords, out, engine)
            try:
                return formula.call(body, arguments, keywords, out, engine)
            except Exception as error:
                add_location(error, name)
                raise

        # Dynamo compiles `__get__` too, so that has its own code, in a class of its own.
        subclass: Any = type(cls.__name__, (cls,), {"__get__": copy_function(cls.__get__, name)})
        function = update_wrapper(copy_function(call, name), body, updated=())
        self: FusedFunction = super().__new__(subclass, function)
        update_wrapper(self, body)
        self._body, self._name, self._state, self._formula = body, name, state_names, formula
        function._fused = self  # type: ignore[attr-defined]
        return self

    def generate_code(
        self, arguments: tuple[Any, ...], keywords: dict[str, Any], target: str
    ) -> str:
        try:
            return _core.generate_formula_code(
                self._formula, self._body, arguments, keywords, target
            )
        except Exception as error:
            add_location(error, self._name)
            raise

    def __get__(self, instance: object, owner: type | None = None) -> Body:
        if instance is None:
            return self
        # Dynamo can rebuild a method only if the attribute has the function's name.
        return partial(self.func, instance) if is_compiling() else self.func.__get__(instance)

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function has replaced its body's name, so it pickles by that name."""
        path = getattr(self, "__qualname__", "").split(".")
        module: object = sys.modules.get(self.__module__)
        if reduce(lambda scope, name: getattr(scope, name, None), path, module) is self:
            return self.__qualname__
        return partial(fuse, state=self._state), (self._body,)

    def __repr__(self) -> str:
        return f"<fused function {self._name}>"


@overload
def fuse(function: Body, /, *, state: Iterable[str] = ()) -> FusedFunction: ...
@overload
def fuse(*, state: Iterable[str]) -> Callable[[Body], FusedFunction]: ...
def fuse(function: Body | None = None, /, *, state: Iterable[str] = ()) -> Any:
    """Makes a function of arrays into a fused kernel, with its gradient.

    The body runs at every call, on values that record each operation. `state` names the parameters
    whose arrays it updates in place. The result also takes `out` and `engine`.
    """
    if function is None:
        return partial(fuse, state=state)
    if not callable(function):
        raise TypeError(f"fuse: function is {function!r} but must be callable")
    return FusedFunction(function, state)
