"""The `check` of a C++ formula."""

import re
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import tilewise
import tilewise.torch
from tilewise import _core

X_MESSAGE = "x must not be negative"
FACTOR_MESSAGE = 'factor must be "small"\n\\ \u2264 99%22'


@pytest.fixture(scope="module")
def checked_scale():
    return tilewise.load(Path(__file__).parent / "data" / "checked_scale.h")


def expect_failure(message, element, name="checked_scale"):
    return pytest.raises(ValueError, match=f"^{re.escape(f'{name}: {message}; got {element}')}$")


def trace_program(function, *inputs):
    text = tilewise.generate_code(function, *inputs, target="program")
    return _core.Program.parse("checked_scale", text)


@pytest.mark.parametrize("shape", [(), (1,), (0, 3), (5, 7), (3, 70_001)])
def test_valid_inputs_pass(checked_scale, shape):
    x = torch.rand(shape)
    assert torch.equal(checked_scale(x, x), x * x)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16, torch.float64])
@pytest.mark.parametrize("element", ["-0.375", "-3", "nan", "-inf"])
@pytest.mark.parametrize("shape", [(), (5, 7), (3, 70_001)])
def test_the_error_has_the_offending_element(checked_scale, shape, element, dtype):
    x = torch.ones(shape, dtype=dtype)
    x.view(-1)[-1] = float(element)
    with expect_failure(X_MESSAGE, element):
        checked_scale(x, torch.ones_like(x))


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        (100_000, torch.int32),
        (2**24 + 1, torch.int32),
        (2**53 - 1, torch.int64),
        (100.1, torch.float32),
        (100.123456789012, torch.float64),
    ],
)
def test_the_element_is_printed_exactly(checked_scale, element, dtype):
    with expect_failure(FACTOR_MESSAGE, element):
        checked_scale(torch.ones(2, 3), torch.tensor([1, element, 2], dtype=dtype))


def test_the_first_failed_check_is_reported_and_nothing_is_written(checked_scale):
    x, out = torch.tensor([1.0, -2.0]), torch.full((2,), 7.0)
    with expect_failure(X_MESSAGE, -2):
        checked_scale(x, torch.tensor([100.0, 1.0]), out=out)
    assert out.tolist() == [7, 7]


def test_a_fused_function_checks_a_computed_value_that_no_result_uses(checked_scale):
    @tilewise.fuse
    def center(x):
        checked_scale(x - x.mean(-1, keepdim=True), x)
        return x + 1

    assert center(torch.ones(2, 2)).tolist() == [[2, 2], [2, 2]]
    with expect_failure(X_MESSAGE, -1.5, "center"):
        center(torch.tensor([[1.0, 1.0], [1.0, 4.0]]))


def test_autograd_vmap_and_compile_keep_the_check(checked_scale):
    valid, invalid = torch.rand(3, 4, requires_grad=True), torch.ones(3, 4)
    invalid[2, 1] = -1
    factor = torch.rand(4)
    for function in (
        checked_scale,
        torch.vmap(checked_scale, (0, None)),
        torch.compile(checked_scale, backend="aot_eager", fullgraph=True),
    ):
        assert_close(torch.autograd.grad(function(valid, factor).sum(), valid)[0][0], factor)
        with expect_failure(X_MESSAGE, -1):
            function(invalid.requires_grad_(), factor)


def test_derivatives_have_no_check(checked_scale):
    program = trace_program(checked_scale, torch.ones(2), torch.ones(2))
    assert program.text.count("\ncheck ") == 2
    assert "check" not in program.differentiate_forward((True, True))[0].text
    assert "check" not in program.differentiate_reverse((True, True), (True,))[0].text


def test_the_text_form_keeps_any_message(checked_scale):
    x = torch.ones(2)
    program = trace_program(checked_scale, x, x)
    assert _core.Program.parse("checked_scale", program.text).text == program.text
    with expect_failure(FACTOR_MESSAGE, 200):
        program.run((x, 200 * x), [0, 0, 100])
    for message in ["", "x", '"x', '"%"', '"%2"', '"%-1"', '"x" y']:
        with pytest.raises(ValueError, match="is not valid in the format"):
            _core.Program.parse("checked_scale", program.text.replace(f'"{X_MESSAGE}"', message))


def test_an_optimizer_checks_before_it_changes_any_parameter(checked_scale):
    class Descent(tilewise.torch.FusedOptimizer):
        def compute_update(self, group, step, param, grad):
            return param - checked_scale(grad, grad)

    params = [torch.ones(2, requires_grad=True) for _ in range(2)]
    params[0].grad, params[1].grad = torch.ones(2), -torch.ones(2)
    with pytest.raises(ValueError, match=f"{X_MESSAGE}; got -1"):
        Descent(params, {}).step()
    assert torch.equal(torch.stack(params), torch.ones(2, 2))


@pytest.mark.parametrize("engine", ["ascend-sim", "cuda"])
def test_other_engines_skip_the_check(checked_scale, engine):
    if engine not in tilewise.engines():
        pytest.skip("no GPU")
    x = torch.tensor([1.0, -2.0], device="cuda" if engine == "cuda" else "cpu")
    assert checked_scale(x, x, engine=engine).tolist() == [1, 4]
