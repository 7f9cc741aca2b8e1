"""The optimizers that keep at most a momentum."""

from torch import Tensor
from torch.optim.optimizer import ParamsT
from typing_extensions import Unpack

from tilewise.torch.optim._built_in import BuiltInOptimizer
from tilewise.torch.optim._hyperparameters import Betas, Group, Hyperparameters, Options
from tilewise.torch.optim._step_plan import State, StepPlan, Update


class SGD(BuiltInOptimizer):
    """`torch.optim.SGD`, with the options of `FusedOptimizer`.

    A sparse step applies the momentum only to the gradient's rows.
    """

    _optional_state_keys = ("momentum_buffer",)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
            "nesterov": nesterov,
            "maximize": maximize,
            "foreach": foreach,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults, **options)
        if nesterov and (momentum == 0 or dampening != 0):
            raise ValueError(
                f"{type(self).__name__}: nesterov requires momentum above 0 and dampening of 0; "
                f"got {momentum} and {dampening}"
            )

    def _select_operator(self, hyperparameters: Hyperparameters) -> tuple[str, tuple[str, ...]]:
        if hyperparameters["momentum"] == 0:
            return "apply_sgd", ()
        return "apply_momentum", ("momentum_buffer",)

    def _split_updates(
        self, plan: StepPlan, group: Group, hyperparameters: Hyperparameters, updates: list[Update]
    ) -> list[tuple[Hyperparameters, list[Update]]]:
        if not plan.new_state or hyperparameters["dampening"] == 0:
            return [(hyperparameters, updates)]
        # A new buffer takes the whole gradient, at any step count.
        indices = {
            index
            for index, param in enumerate(group["params"], plan.first_index)
            if "momentum_buffer" in plan.new_state.get(param, ())
        }
        return [
            (hyperparameters | {"dampening": 0}, [u for u in updates if u[0] in indices]),
            (hyperparameters, [u for u in updates if u[0] not in indices]),
        ]

    def _get_initial_scalars(self, state: State) -> dict[str, float]:
        # PyTorch's SGD saves no step count, and apply_momentum skips dampening at step 1.
        return {"step": 1 if "momentum_buffer" in state else 0}

    def _uses_step_count(self, group: Group) -> bool:
        return False


class Lion(BuiltInOptimizer):
    """Lion (Chen et al. 2023), with the options of `FusedOptimizer`.

    Args:
        params: Parameters, or groups of them.
        lr: The size of every weight's update, whose direction is a sign.
        betas: The momentum's share in that sign's argument, and the momentum's decay rate.
        weight_decay: Each step multiplies the weights by `1 - lr * weight_decay`.
    """

    state_keys = ("exp_avg",)
    _operator_name = "apply_lion"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-4,
        betas: Betas = (0.9, 0.99),
        weight_decay: float = 0,
        **options: Unpack[Options],
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "weight_decay": weight_decay}
        super().__init__(params, defaults, **options)

    def _uses_step_count(self, group: Group) -> bool:
        return False
