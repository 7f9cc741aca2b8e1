"""The functions, modules and stubs that are generated from the operators' headers."""

import ast
import inspect
import pickle
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import tilewise
import tilewise.torch as tt
from tilewise._signature import make_function

OPTIONS = "out=None, engine=None"
SIGNATURES = {
    tilewise.softshrink: f"(x, lambd=0.5, *, {OPTIONS})",
    tilewise.softshrink_grad: f"(grad, x, lambd=0.5, *, {OPTIONS})",
    tilewise.pows: f"(x, exponent, *, {OPTIONS})",
    tilewise.pows_grad: f"(grad, x, exponent, *, {OPTIONS})",
    tilewise.asinh_grad: f"(y, dy, *, {OPTIONS})",
    tilewise.apply_ftrl: "(var, accum, linear, grad, *, lr, l1=0.0, l2=0.0, lr_power=-0.5, "
    f"l2_shrinkage=0.0, beta=0.0, step_scale=1.0, {OPTIONS})",
    tilewise.apply_adamw: "(param, exp_avg, exp_avg_sq, grad, *, lr=0.001, beta1=0.9, beta2=0.999, "
    "eps=1e-08, weight_decay=0.01, step, seed=0, stochastic_rounding=True, maximize=False, "
    f"grad_scale=1.0, {OPTIONS})",
    tt.softshrink: "(x, lambd=0.5)",
    tt.pows: "(x, exponent)",
    tt.asinh_grad: "(y, dy)",
    tt.Softshrink: "(lambd=0.5)",
}


@pytest.mark.parametrize(("function", "signature"), SIGNATURES.items())
def test_documented_functions_have_their_signatures_and_pickle(function, signature):
    assert str(inspect.signature(function)) == signature
    assert pickle.loads(pickle.dumps(function)) is function
    package = tt if function.__module__.startswith("tilewise.torch") else tilewise
    assert function.__name__ in package.__all__


def test_the_sparse_function_has_the_parameters_of_the_dense_one():
    def get_defaults(function):
        parameters = inspect.signature(function).parameters.values()
        return [(p.name, p.default) for p in parameters if p.name not in ("out", "indices")]

    assert get_defaults(tilewise.sparse_apply_ftrl) == get_defaults(tilewise.apply_ftrl)


def test_a_module_pickles_and_reads_its_attribute_at_each_call():
    layer = pickle.loads(pickle.dumps(tt.Softshrink(lambd=0.25)))
    assert repr(layer) == "Softshrink(lambd=0.25)"
    assert layer(x=torch.ones(())) == 0.75
    layer.lambd = 0.5
    assert layer(torch.ones(())) == 0.5
    # The path of the class in models that version 0.1 saved.
    assert pickle.loads(b"ctilewise.torch._functions\nSoftshrink\n.") is tt.Softshrink


def test_a_generated_function_compiles_directly():
    x = torch.rand(3, requires_grad=True)
    assert torch.equal(torch.compile(tt.pows, backend="eager", fullgraph=True)(x, 2), x * x)


@pytest.mark.parametrize(("package", "directory"), [(tilewise, "."), (tt, "torch")])
def test_stubs_declare_the_generated_signatures(package, directory):
    stub = Path(tilewise._core.__file__).parent / directory / "_generated.pyi"
    nodes = [node for node in ast.parse(stub.read_text()).body if hasattr(node, "name")]
    assert {f.__name__ for f in SIGNATURES} & set(package.__all__) <= {n.name for n in nodes}
    for node in nodes:
        function = getattr(package, node.name)
        assert ast.get_docstring(node).strip() == function.__doc__
        if isinstance(node, ast.FunctionDef):
            for argument in [*node.args.args, *node.args.kwonlyargs]:
                argument.annotation = None
            assert f"({ast.unparse(node.args)})" == str(inspect.signature(function))


def make_echo_function(input_names, parameter_names):
    """Its operator returns the arguments that it receives."""
    op = Mock()
    op.configure_mock(
        name="echo",
        docstring="",
        operands=[*((name, "input") for name in input_names), ("out", "output")],
        parameters=[(name, float, 1.0) for name in parameter_names],
        has_keyword_only_parameters=False,
        signature="",
        call=lambda *arguments: arguments,
    )
    return make_function(op)


def test_reserved_names_get_an_underscore():
    function = make_echo_function(["in", "out", "call"], ["lambda", "lambda_", "engine"])
    assert str(inspect.signature(function)) == (
        f"(in_, out_, call, lambda__=1.0, lambda_=1.0, engine_=1.0, *, {OPTIONS})"
    )
    result = function(out_=2, in_=1, call=3, lambda__=4, engine_=5, out=6, engine=7)
    assert result == ((1, 2, 3), (4, 1, 5), 6, 7)


@pytest.mark.parametrize("name", ["", "a b", "a=1/0", "x"])
def test_invalid_and_duplicate_names_are_rejected(name):
    with pytest.raises(ValueError, match="parameter name"):
        make_echo_function(["x"], [name])


def test_generate_code_shows_the_variant_that_the_arguments_select():
    x = np.ones(3, np.float16)
    assert tilewise.generate_code(tilewise.pows, x, 2, target="program") == (
        "tilewise program 2\n"
        "operand 0 float16 read\n"
        "operand 1 float16 written\n"
        "%0 = load operand 0\n"
        "%1 = multiply %0 %0\n"
        "store %1 operand 1\n"
    )
    tensor = torch.ones(3, requires_grad=True)
    assert "= pow(v0, v1);" in tilewise.generate_code(tt.pows, tensor, exponent=1.7, target="c++")


def test_generate_code_changes_no_array():
    arrays = np.ones((4, 3), np.float32)
    text = tilewise.generate_code(tilewise.apply_ftrl, *arrays, lr=0.1, target="program")
    assert "operand 1 float32 read written" in text
    assert (arrays == 1).all()


def test_generate_code_rejects_invalid_arguments():
    x = np.ones(3, np.float32)
    for arguments, target, error, message in [
        ((tilewise.softshrink, x), "c", ValueError, r"target is 'c' but .*'program'.*'c\+\+'"),
        ((tilewise.softshrink, x, -1), "c++", ValueError, "lambd is -1"),
        ((tilewise.softshrink, x.astype(int)), "c++", TypeError, "x is int64"),
        ((tilewise.pows, x), "c++", TypeError, "missing a required argument: 'exponent'"),
        ((np.exp, x), "c++", TypeError, "function is <ufunc 'exp'> but must be"),
    ]:
        with pytest.raises(error, match=message):
            tilewise.generate_code(*arguments, target=target)


@pytest.fixture(scope="module")
def typed_parameters(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWISE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        header = Path(__file__).parents[1] / "formulas/typed_parameters.h"
        return tilewise.load(header, namespace="probes")


def test_typed_parameters_keep_their_values(typed_parameters):
    assert str(inspect.signature(typed_parameters)) == (
        f"(x, *, negate=False, beta=0.5, doublings, seed=0, {OPTIONS})"
    )
    x = np.ones(1, np.float32)
    assert typed_parameters(x, beta=1 - 2**-40, doublings=0) == 2**-40
    for seed in (2**63 - 1, np.int64(2**53 + 5), torch.tensor(2**53 + 5), 7.0):
        assert typed_parameters(x, negate=np.True_, doublings=1, seed=seed) == -15


@pytest.mark.parametrize(
    ("name", "value", "error", "message"),
    [
        ("doublings", 1.5, ValueError, "is 1.5 but must be an integer from -2147483648 to"),
        ("doublings", 2**31, ValueError, "is 2147483648 but must be an integer"),
        ("seed", 2**63, ValueError, "is 9223372036854775808 but must be an integer"),
        ("seed", np.nan, ValueError, "is nan but must be an integer"),
        ("seed", "1", TypeError, "is of type str"),
        ("negate", 2, ValueError, "is 2 but must be an integer from 0 to 1"),
    ],
)
def test_typed_parameters_reject_inexact_values(typed_parameters, name, value, error, message):
    with pytest.raises(error, match=f"typed_parameters: {name} {message}"):
        typed_parameters(np.ones(1, np.float32), **{"doublings": 0, name: value})


def test_generate_code_accepts_a_loaded_function(typed_parameters):
    x = np.ones(1, np.float32)
    text = tilewise.generate_code(typed_parameters, x, negate=True, doublings=0, target="program")
    assert "= negate" in text
