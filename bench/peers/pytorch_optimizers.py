"""Eager PyTorch implementations of the optimizers that `torch.optim` lacks."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from peers.pytorch_implementations import apply_ftrl, softshrink

INITIAL_ACCUMULATOR = 0.1


class EagerOptimizer:
    """Calls `update(param, *state, grad)` on each parameter."""

    def __init__(
        self,
        params: Sequence[Tensor],
        make_state: Callable[[Tensor], Sequence[Tensor]],
        update: Callable[..., None],
    ) -> None:
        self._updates = [(param, make_state(param)) for param in params]
        self._update = update

    def step(self) -> None:
        with torch.no_grad():
            for param, state in self._updates:
                self._update(param, *state, param.grad)


def make_lion(params: Sequence[Tensor], lr: float) -> EagerOptimizer:
    def update(w: Tensor, m: Tensor, g: Tensor) -> None:
        w.add_(m.lerp(g, 0.1).sign_(), alpha=-lr)
        m.lerp_(g, 0.01)

    return EagerOptimizer(params, lambda param: [torch.zeros_like(param)], update)


def make_proximal_adagrad(
    params: Sequence[Tensor], lr: float, l1: float, l2: float
) -> EagerOptimizer:
    def update(w: Tensor, n: Tensor, g: Tensor) -> None:
        inverse_rate = n.addcmul_(g, g).sqrt().mul_(1 / lr)
        softshrink(w.mul_(inverse_rate).sub_(g), l1, out=w).div_(inverse_rate.add_(l2))

    return EagerOptimizer(
        params, lambda param: [torch.full_like(param, INITIAL_ACCUMULATOR)], update
    )


def make_ftrl(params: Sequence[Tensor], lr: float, l1: float, l2: float) -> EagerOptimizer:
    def make_state(param: Tensor) -> list[Tensor]:
        return [torch.full_like(param, INITIAL_ACCUMULATOR), torch.zeros_like(param)]

    def update(w: Tensor, n: Tensor, z: Tensor, g: Tensor) -> None:
        apply_ftrl(w, n, z, g, torch.empty_like(w), lr=lr, l1=l1, l2=l2, lr_power=-0.5)

    return EagerOptimizer(params, make_state, update)


def make_rowwise_adagrad(params: Sequence[Tensor], lr: float, eps: float) -> EagerOptimizer:
    def update(w: Tensor, n: Tensor, g: Tensor) -> None:
        if g.is_sparse:
            g = g.coalesce()
            rows, values = g.indices()[0], g.values()
            n.index_add_(0, rows, values.square().mean(1, keepdim=True))
            w.index_add_(0, rows, values.div_(n[rows].sqrt_().add_(eps)), alpha=-lr)
        else:
            w, g = w.view(len(w), -1), g.view(len(g), -1)
            n.add_(torch.linalg.vector_norm(g, dim=1, keepdim=True).square_(), alpha=1 / g.shape[1])
            w.addcdiv_(g, n.sqrt().add_(eps), value=-lr)

    return EagerOptimizer(params, lambda param: [param.new_zeros(len(param), 1)], update)


def make_adabelief(params: Sequence[Tensor], lr: float) -> EagerOptimizer:
    """The optimizer of examples/custom_optimizer.py."""
    beta1, beta2, eps = 0.9, 0.999, 1e-16

    def make_state(param: Tensor) -> list[Tensor]:
        return [torch.zeros_like(param), torch.zeros_like(param), torch.zeros(())]

    def update(w: Tensor, m: Tensor, v: Tensor, step_count: Tensor, g: Tensor) -> None:
        step = float(step_count.add_(1))
        t = g - m.lerp_(g, 1 - beta1)
        v.lerp_(t.square_(), 1 - beta2).add_(eps)
        torch.div(v, 1 - beta2**step, out=t).sqrt_().add_(eps)
        w.addcdiv_(m, t, value=-lr / (1 - beta1**step))

    return EagerOptimizer(params, make_state, update)


FACTORIES: dict[str, Callable[..., EagerOptimizer]] = {
    "AdaBelief": make_adabelief,
    "Ftrl": make_ftrl,
    "Lion": make_lion,
    "ProximalAdagrad": make_proximal_adagrad,
    "RowwiseAdagrad": make_rowwise_adagrad,
}
