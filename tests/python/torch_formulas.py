"""Formulas that run both fused and as eager PyTorch, and how the tests compare the two."""

import torch
from torch.testing import assert_close


def swiglu(x, gate):
    return x * gate * torch.sigmoid(gate)


def rms_norm(x, weight, eps=1e-6):
    return x * torch.rsqrt((x * x).mean(dim=-1, keepdim=True) + eps) * weight


def statistics(x, weight):
    """Its outputs depend on different inputs, and have different shapes."""
    return (x * weight).sum(dim=0), weight.exp(), x.logsumexp(dim=-1) / x.shape[-1]


FORMULAS = [swiglu, rms_norm, statistics]


def make_inputs(row_count=3, column_count=4, dtype=torch.float32):
    shapes = (row_count, column_count), (column_count,)
    return tuple(torch.randn(shape, dtype=dtype, requires_grad=True) for shape in shapes)


def compute_loss(results):
    outputs = results if isinstance(results, (tuple, list)) else [results]
    return sum(output.sin().sum() for output in outputs)


def compute_with_gradients(function, *arguments):
    results = function(*arguments)
    variables = [x for x in arguments if getattr(x, "requires_grad", False)]
    return results, torch.autograd.grad(compute_loss(results), variables)


def assert_same_gradients(actual, reference, *arguments):
    """Compares the results too."""
    assert_close(*(compute_with_gradients(f, *arguments) for f in (actual, reference)))
