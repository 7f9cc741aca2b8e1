"""A custom optimizer: AdaBelief (Zhuang et al. 2020), as one fused formula."""

from typing import Any

from torch.optim.optimizer import ParamsT

import tilewise as tw
from tilewise.torch import FusedOptimizer


class AdaBelief(FusedOptimizer):
    state_keys = ("exp_avg", "exp_avg_var")

    def __init__(self, params: ParamsT, lr: float = 1e-3, **options: Any) -> None:
        super().__init__(params, {"lr": lr, "betas": (0.9, 0.999), "eps": 1e-16}, **options)

    def compute_update(
        self, group: dict[str, Any], step: int, param: Any, mean: Any, variance: Any, grad: Any
    ) -> tuple[Any, Any, Any]:
        (beta1, beta2), eps = group["betas"], group["eps"]
        mean = mean + (1 - beta1) * (grad - mean)
        variance = variance + (1 - beta2) * ((grad - mean) ** 2 - variance) + eps
        denominator = tw.sqrt(variance / (1 - beta2**step)) + eps
        return param - group["lr"] / (1 - beta1**step) * mean / denominator, mean, variance
