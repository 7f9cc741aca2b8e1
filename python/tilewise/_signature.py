"""Makes a Python function of an operator, with the signature that its header declares."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from inspect import Parameter, Signature, cleandoc
from keyword import iskeyword
from typing import Any

from tilewise import _core
from tilewise._compiling import is_compiling

OPTIONS = ("out", "engine")

# For an operator whose Params has a Step.
_STEP_DOCSTRING = """\
`step` counts from 1. The gradient is first multiplied by `grad_scale`, and negated if `maximize`.
16-bit results are rounded stochastically, with random bits that are a hash of `seed`, `step` and
the element's index. With `stochastic_rounding=False` they are rounded to nearest.

"""

# Dynamo cannot follow an Operator, so the code that it interprets refers to one by an integer.
OPERATORS_BY_KEY: dict[int, _core.Operator] = {}


def make_function(op: _core.Operator) -> Callable[..., Any]:
    """The function takes the arrays that `op` reads, its parameters, any `out`, and `engine`.

    Raises ValueError if a name is not an identifier, or is used twice.
    """
    parameters = [*order_parameters(op), *list_options(op)]
    variables = dict(
        zip([p.name for p in parameters], list_variables(len(parameters)), strict=True)
    )
    tuples = [format_tuple(variables[p.name] for p in group) for group in list_parameters(op)]
    arguments = ", ".join([*tuples, variables.get("out", "None"), variables["engine"]])
    body = f"call_in_dynamo(key, {arguments}) if is_compiling() else call({arguments})"
    OPERATORS_BY_KEY[id(op)] = op
    namespace = {
        "call": op.call,
        "call_in_dynamo": _call_in_dynamo,
        "is_compiling": is_compiling,
        "key": id(op),
    }
    function = compile_function(op.name, parameters, body, namespace)
    function.__doc__ = make_docstring(op)
    function._operator = op
    return function  # type: ignore[no-any-return]


def _call_in_dynamo(*arguments: Any) -> Any:
    from tilewise.torch._dynamo import call_operator

    return call_operator(*arguments)


@cache
def list_parameters(op: _core.Operator) -> tuple[list[Parameter], list[Parameter]]:
    """The Python parameters for the arrays that `op` reads, and those for its scalars."""
    inputs = [(name, role) for name, role in op.operands if role != "output"]
    names = [name for name, *_ in [*inputs, *op.parameters]]
    array_defaults = [None if role == "optional" else Parameter.empty for _, role in inputs]
    defaults = [*array_defaults, *(default for _, _, default in op.parameters)]
    is_optional = [default is not Parameter.empty for default in defaults]
    # Python has no required positional parameter after an optional one.
    is_keyword_only = op.has_keyword_only_parameters or is_optional != sorted(is_optional)
    kind = Parameter.KEYWORD_ONLY if is_keyword_only else Parameter.POSITIONAL_OR_KEYWORD

    def escape(name: str) -> str:
        if not name.isidentifier():
            raise ValueError(f"{name!r} is not a valid parameter name")
        is_reserved = iskeyword(name) or name in OPTIONS
        return make_unique_name(f"{name}_", names) if is_reserved else name

    parameters = [
        Parameter(escape(name), kind, default=default)
        for name, default in zip(names, defaults, strict=True)
    ]
    arrays = [p.replace(kind=Parameter.POSITIONAL_OR_KEYWORD) for p in parameters[: len(inputs)]]
    return arrays, parameters[len(inputs) :]


def order_parameters(
    op: _core.Operator, extra: Mapping[str, Parameter] | None = None
) -> list[Parameter]:
    """The parameters of `list_parameters`, in the order of the header's `signature`.

    Any other name of the signature is taken from `extra`, or else is left out.
    """
    arrays, scalars = list_parameters(op)
    if not op.signature:
        return [*arrays, *scalars]
    known = {**(extra or {}), **{p.name: p for p in [*arrays, *scalars]}}
    positional, _, keyword_only = op.signature.replace(",", " ").partition("*")
    groups = (positional, Parameter.POSITIONAL_OR_KEYWORD), (keyword_only, Parameter.KEYWORD_ONLY)
    return [
        known[name].replace(kind=kind)
        for names, kind in groups
        for name in names.split()
        if name in known
    ]


def list_options(op: _core.Operator) -> list[Parameter]:
    has_output = any(role == "output" for _, role in op.operands)
    names = OPTIONS if has_output else ["engine"]
    return [Parameter(name, Parameter.KEYWORD_ONLY, default=None) for name in names]


def make_unique_name(name: str, used_names: Sequence[str]) -> str:
    while name in used_names:
        name += "_"
    return name


def make_docstring(op: _core.Operator) -> str:
    """The header's docstring, and then what the function updates and returns."""
    arrays, _ = list_parameters(op)
    first_name, first_role = arrays[0].name, op.operands[0][1]
    states = [arrays[i].name for i, (_, role) in enumerate(op.operands) if role == "state"]
    outputs = [name for name, role in op.operands if role == "output"]
    if first_role == "variable":
        result = f"Writes the result to `out`, or else to `{first_name}`, and returns that array."
    elif len(outputs) == 1:
        result = f"Returns `out`, or else a new array of the same kind as `{first_name}`."
    elif outputs:
        result = f"Returns `out`, or else a tuple of new arrays: {format_names(outputs)}."
    else:
        result = "Returns None."
    update = f"Updates {format_names(states)} in place.\n" if states else ""
    has_step = {"step", "stochastic_rounding"} <= {name for name, _, _ in op.parameters}
    step = _STEP_DOCSTRING if has_step else ""
    return f"{cleandoc(op.docstring)}\n\n{step}{update}{result}".lstrip()


def make_torch_docstring(op: _core.Operator) -> str:
    input_names = (array.name for array in list_parameters(op)[0])
    return f"{cleandoc(op.docstring)}\n\nDifferentiable by {format_names(input_names)}.".lstrip()


def make_module_docstring(op: _core.Operator) -> str:
    return f"`{op.name}` as a layer."


def make_class_name(name: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in name.split("_"))


def format_names(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def list_variables(count: int) -> list[str]:
    """How the body that `compile_function` takes refers to each parameter."""
    return [f"argument_{index}" for index in range(count)]


def format_tuple(expressions: Iterable[str]) -> str:
    return f"({''.join(f'{expression}, ' for expression in expressions)})"


def compile_function(
    name: str, parameters: Sequence[Parameter], body: str, namespace: dict[str, Any]
) -> Any:
    """A function that returns the expression `body`, whose globals are `namespace`.

    Signature.bind would take several times as long as a small call. The names and defaults are set
    after compilation, so they are never source code.
    """
    names = tuple(Signature(parameters).parameters)  # It rejects duplicates.
    variables = zip(list_variables(len(parameters)), parameters, strict=True)
    header = str(Signature([Parameter(variable, p.kind) for variable, p in variables]))[1:-1]
    function = eval(compile(f"lambda {header}: {body}", f"<tilewise {name}>", "eval"), namespace)
    function.__code__ = function.__code__.replace(co_name=name, co_varnames=names)
    function.__name__ = function.__qualname__ = name
    optional = [p for p in parameters if p.default is not Parameter.empty]
    function.__defaults__ = tuple(p.default for p in optional if p.kind is not p.KEYWORD_ONLY)
    function.__kwdefaults__ = {p.name: p.default for p in optional if p.kind is p.KEYWORD_ONLY}
    return function
