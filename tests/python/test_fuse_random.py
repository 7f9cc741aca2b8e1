"""Random formulas, against the same Python run by PyTorch in float64."""

from functools import reduce

import numpy as np
import pytest
import torch

from random_formulas import RandomFormula

FLOAT64_TOLERANCE = 1e-10
FLOAT32_TOLERANCE = 1e-4


def sample_like(tensors):
    """The values depend only on the shapes, and are exact in every dtype."""
    generator = torch.Generator().manual_seed(0)
    return tuple(
        torch.randn(x.shape, generator=generator).mul(16).round().div(16).to(x.dtype)
        for x in tensors
    )


def apply_forward_mode(function):
    return lambda *inputs: torch.func.jvp(function, inputs, sample_like(inputs))[1]


def apply_reverse_mode(function):
    def compute_gradients(*inputs):
        results, pullback = torch.func.vjp(function, *inputs)
        return pullback(sample_like(results))

    return compute_gradients


def apply_autograd(function):
    """Reverse mode on plain tensors, which does not go through PyTorch's dispatcher."""

    def compute_gradients(*inputs):
        inputs = [x if x.requires_grad else x.detach().requires_grad_() for x in inputs]
        results = function(*inputs)
        pairs = [p for p in zip(results, sample_like(results), strict=True) if p[0].requires_grad]
        if not pairs:
            return tuple(map(torch.zeros_like, inputs))
        outputs, cotangents = zip(*pairs, strict=True)
        return torch.autograd.grad(
            outputs, inputs, cotangents, create_graph=True, materialize_grads=True
        )

    return compute_gradients


TRANSFORMS = {
    "reverse": [apply_autograd],
    "forward": [apply_forward_mode],
    "reverse over reverse": [apply_autograd, apply_autograd],
    "forward over reverse": [apply_reverse_mode, apply_forward_mode],
    "reverse over forward": [apply_forward_mode, apply_reverse_mode],
    "forward over forward": [apply_forward_mode, apply_forward_mode],
}


def check_results(formula, actual, expected, description):
    is_float64 = "float32" not in formula.source and any(
        x.dtype == torch.float64 and x.ndim > 0 for x in formula.inputs
    )
    for index, (result, exact) in enumerate(zip(actual, expected, strict=True)):
        rounding = 2 * torch.finfo(result.dtype).eps if result.is_floating_point() else 0
        tolerance = rounding + (FLOAT64_TOLERANCE if is_float64 else FLOAT32_TOLERANCE)
        scale = 1 + np.max(exact.detach().double().abs().numpy(), initial=0)
        torch.testing.assert_close(
            result.double(),
            exact.double(),
            rtol=0,
            atol=tolerance * scale,
            msg=lambda text, index=index: f"{description} {index}: {text}\n{formula}",
        )


def check_values(seed):
    formula = RandomFormula(seed)
    inputs = formula.apply_layouts(formula.inputs)
    actual = formula.make_fused()(*inputs)
    check_results(formula, actual, formula.make_reference()(*inputs), "result")


def check_derivatives(seed, transform_names):
    formula = RandomFormula(seed)
    fused = formula.make_fused()
    is_floating = [result.is_floating_point() for result in fused(*formula.inputs)]
    variables = [x for x in formula.inputs if x.is_floating_point()]

    def differentiate(function, transforms, variables):
        def call(*variables):
            remaining = iter(variables)
            inputs = [next(remaining) if x.is_floating_point() else x for x in formula.inputs]
            results = function(*formula.apply_layouts(inputs))
            return tuple(x for x, keep in zip(results, is_floating, strict=True) if keep)

        return reduce(lambda f, transform: transform(f), transforms, call)(*variables)

    for name in transform_names if any(is_floating) else ():
        expected = differentiate(
            formula.make_reference(), TRANSFORMS[name], [x.double() for x in variables]
        )
        check_results(formula, differentiate(fused, TRANSFORMS[name], variables), expected, name)


@pytest.mark.parametrize("first_seed", range(0, 600, 100))
def test_values_match_pytorch(first_seed):
    for seed in range(first_seed, first_seed + 100):
        check_values(seed)


@pytest.mark.parametrize(("index", "transform_name"), list(enumerate(TRANSFORMS)))
def test_derivatives_match_pytorch(index, transform_name):
    for seed in range(60 * index, 60 * (index + 1)):
        check_derivatives(seed, [transform_name])


def check_aliased_outputs(seed):
    """Each result overwrites an input of its shape and dtype, if one remains."""
    formula = RandomFormula(seed)
    fused, inputs = formula.make_fused(), [x.clone() for x in formula.inputs]
    expected = fused(*inputs)
    candidates = {(x.shape, x.dtype): x for x in inputs}
    out = tuple(candidates.pop((x.shape, x.dtype), torch.empty_like(x)) for x in expected)
    torch.testing.assert_close(fused(*inputs, out=out), expected, rtol=0, atol=0, msg=str(formula))


def test_outputs_may_overwrite_inputs():
    for seed in range(300):
        check_aliased_outputs(seed)
