"""The optimizers that divide by a moving average's root without correcting its bias."""

from torch import Tensor
from torch.optim.optimizer import ParamsT
from typing_extensions import Unpack

from tilewise.torch.optim._built_in import BuiltInOptimizer
from tilewise.torch.optim._hyperparameters import Group, Hyperparameters, Options

# By whether the optimizer is centered, and whether it has momentum.
_RMSPROP_OPERATORS = {
    (False, False): ("apply_rmsprop", ("square_avg",)),
    (False, True): ("apply_rmsprop_momentum", ("square_avg", "momentum_buffer")),
    (True, False): ("apply_centered_rmsprop", ("square_avg", "grad_avg")),
    (True, True): (
        "apply_centered_rmsprop_momentum",
        ("square_avg", "momentum_buffer", "grad_avg"),
    ),
}


class RMSprop(BuiltInOptimizer):
    """`torch.optim.RMSprop`, with the options of `FusedOptimizer`."""

    state_keys = ("square_avg",)
    _optional_state_keys = ("momentum_buffer", "grad_avg")

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
            "centered": centered,
            "capturable": capturable,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, **options)

    def _select_operator(self, hyperparameters: Hyperparameters) -> tuple[str, tuple[str, ...]]:
        is_centered, has_momentum = (
            bool(hyperparameters["centered"]),
            hyperparameters["momentum"] > 0,
        )
        return _RMSPROP_OPERATORS[is_centered, has_momentum]

    def _uses_step_count(self, group: Group) -> bool:
        return False


class Adadelta(BuiltInOptimizer):
    """`torch.optim.Adadelta`, with the options of `FusedOptimizer`."""

    state_keys = ("square_avg", "acc_delta")
    _operator_name = "apply_adadelta"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "rho": rho,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "capturable": capturable,
            "maximize": maximize,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, **options)

    def _uses_step_count(self, group: Group) -> bool:
        return False
