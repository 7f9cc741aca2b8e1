"""Exported graphs store a Program's text, so each released version of it must still run."""

from pathlib import Path

import torch

import tilewise.torch  # noqa: F401

FORMAT_2 = (Path(__file__).parent / "data" / "program_format_2.txt").read_text()
SCALARS = [1.5, 0.0]


def compute_loss(logits, labels, scale):
    """Format 2's fixture is this function's gradient by `logits` and `scale`."""
    is_label = torch.arange(logits.shape[-1]) == labels[:, None]
    scaled = logits * scale**1.5
    return torch.mean(torch.logsumexp(scaled, -1) - torch.where(is_label, scaled, 0).sum(-1))


def test_format_2_runs_on_new_extents():
    generator = torch.Generator().manual_seed(0)
    logits = torch.randn(5, 7, generator=generator, requires_grad=True)
    scale = torch.rand(1, 7, generator=generator, requires_grad=True)
    labels = torch.randint(7, (5,), generator=generator)
    expected = torch.autograd.grad(compute_loss(logits, labels, scale), (logits, scale))
    tensors = [logits.detach(), labels, scale.detach(), torch.tensor(1.0)]
    actual = torch.ops.tilewise.run_program(tensors, [], [], SCALARS, "loss", FORMAT_2)
    torch.testing.assert_close(tuple(actual), expected)
