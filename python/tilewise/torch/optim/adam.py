"""Adam and its variants."""

from torch import Tensor
from torch.optim.optimizer import ParamsT
from typing_extensions import Unpack

from tilewise.torch.optim._built_in import BuiltInOptimizer
from tilewise.torch.optim._hyperparameters import Betas, Hyperparameters, Options
from tilewise.torch.optim._step_plan import State


class Adam(BuiltInOptimizer):
    """`torch.optim.Adam`, with the options of `FusedOptimizer`."""

    state_keys = ("exp_avg", "exp_avg_sq")
    _optional_state_keys = ("max_exp_avg_sq",)
    _operator_name = "apply_adam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        decoupled_weight_decay: bool = False,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": tuple(betas),
            "eps": eps,
            "weight_decay": weight_decay,
            "amsgrad": amsgrad,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
            "fused": fused,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, defaults, **options)

    def _select_operator(self, hyperparameters: Hyperparameters) -> tuple[str, tuple[str, ...]]:
        if hyperparameters["amsgrad"]:
            return "apply_amsgrad", (*self.state_keys, "max_exp_avg_sq")
        return super()._select_operator(hyperparameters)


class AdamW(Adam):
    """`torch.optim.AdamW`, with the options of `FusedOptimizer`."""

    _operator_name = "apply_adamw"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        **options: Unpack[Options],
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            foreach=foreach,
            maximize=maximize,
            capturable=capturable,
            differentiable=differentiable,
            fused=fused,
            decoupled_weight_decay=True,
            **options,
        )

    def __setstate__(self, state: State) -> None:
        super().__setstate__(state)
        for group in self.param_groups:  # Adam may have saved it.
            group["decoupled_weight_decay"] = True


class Adamax(BuiltInOptimizer):
    """`torch.optim.Adamax`, with the options of `FusedOptimizer`."""

    state_keys = ("exp_avg", "exp_inf")
    _operator_name = "apply_adamax"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 2e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "betas": betas,
            "eps": eps,
            "weight_decay": weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "capturable": capturable,
        }
        super().__init__(params, defaults, **options)


class RAdam(BuiltInOptimizer):
    """`torch.optim.RAdam`, with the options of `FusedOptimizer`."""

    state_keys = ("exp_avg", "exp_avg_sq")
    _operator_name = "apply_radam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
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
            "decoupled_weight_decay": decoupled_weight_decay,
            "foreach": foreach,
            "maximize": maximize,
            "capturable": capturable,
            "differentiable": differentiable,
        }
        super().__init__(params, defaults, **options)


class SparseAdam(BuiltInOptimizer):
    """`torch.optim.SparseAdam`, with the options of `FusedOptimizer`."""

    state_keys = ("exp_avg", "exp_avg_sq")
    _operator_name = "apply_sparse_adam"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        betas: Betas = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
        **options: Unpack[Options],
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "maximize": maximize}
        super().__init__(params, defaults, **options)
