"""Adam with Nesterov momentum, whose schedule is part of each parameter's state."""

from collections import defaultdict

from torch import Tensor
from torch.optim.optimizer import ParamsT
from typing_extensions import Unpack

from tilewise.torch.optim import _state
from tilewise.torch.optim._built_in import BuiltInOptimizer
from tilewise.torch.optim._hyperparameters import Betas, Group, Hyperparameters, Options
from tilewise.torch.optim._step_plan import State, StepPlan, Update


class NAdam(BuiltInOptimizer):
    """`torch.optim.NAdam`, with the options of `FusedOptimizer`."""

    state_keys = ("exp_avg", "exp_avg_sq")
    _operator_name = "apply_nadam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum_decay": momentum_decay,
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, **options)

    def _get_initial_scalars(self, state: State) -> dict[str, float]:
        return {"step": 0, "mu_product": 1}

    def _split_updates(
        self, plan: StepPlan, group: Group, hyperparameters: Hyperparameters, updates: list[Update]
    ) -> list[tuple[Hyperparameters, list[Update]]]:
        beta1, momentum_decay = hyperparameters["beta1"], hyperparameters["momentum_decay"]
        updates_by_product = defaultdict(list)
        new_products = []
        for update in updates:
            param = group["params"][update[0] - plan.first_index]
            product = self.state.get(param, {}).get("mu_product")
            if not _state.is_host_scalar(product):
                product = self._complete_state(plan, param, group, self.state_keys)["mu_product"]
            value, step = product.item(), update[1].item() + 1
            updates_by_product[value].append(update)
            mu = beta1 * (1 - 0.5 * 0.96 ** (step * momentum_decay))
            new_products.append((product, value * mu))

        def store_products() -> None:
            for product, value in new_products:
                product.fill_(value)

        plan.add_commit(store_products)
        return [(hyperparameters | {"mu_product": p}, u) for p, u in updates_by_product.items()]
