"""The optimizers that divide by the root of the summed squared gradients."""

from torch import Tensor
from torch.optim.optimizer import ParamsT
from typing_extensions import Unpack

from tilewise.torch.optim import _shards, _state
from tilewise.torch.optim._built_in import BuiltInOptimizer
from tilewise.torch.optim._hyperparameters import Group, Options


class Adagrad(BuiltInOptimizer):
    """`torch.optim.Adagrad`, with the options of `FusedOptimizer`."""

    state_keys = ("sum",)
    _operator_name = "apply_adagrad"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_decay": lr_decay,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
            "eps": eps,
            "foreach": foreach,
            "maximize": maximize,
            "differentiable": differentiable,
            "fused": fused,
        }
        super().__init__(params, defaults, **options)
        # PyTorch's Adagrad has its state from the start, which share_memory relies on.
        for group in self.param_groups:
            for param in group["params"]:
                self.state[param].update(
                    step=_state.make_host_scalar(type(self).__name__, "step", 0),
                    sum=self.create_state("sum", param, group),
                )

    def create_state(self, key: str, param: Tensor, group: Group) -> Tensor:
        # PyTorch ignores a group's own initial_accumulator_value.
        initial = self.defaults["initial_accumulator_value"]
        return super().create_state(key, param, group).fill_(initial)

    def share_memory(self) -> None:
        """Moves the accumulators to shared memory, so that several processes can update them."""
        for group in self.param_groups:
            for param in group["params"]:
                self.state[param]["sum"].share_memory_()

    def _uses_step_count(self, group: Group) -> bool:
        return bool(group["lr_decay"])


class RowwiseAdagrad(BuiltInOptimizer):
    """Adagrad with one accumulator for each row, and the options of `FusedOptimizer`.

    A row is one index of the first dimension. Its accumulator grows by the mean of its squared
    gradient.

    Args:
        params: Parameters, or groups of them.
        lr: The learning rate.
        eps: Added to the accumulator's square root.
    """

    state_keys = ("sum",)
    _operator_name = "apply_rowwise_adagrad"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-2,
        eps: float = 1e-10,
        **options: Unpack[Options],
    ) -> None:
        defaults = {"lr": lr, "eps": eps}
        super().__init__(params, defaults, **options)

    def create_state(self, key: str, param: Tensor, group: Group) -> Tensor:
        if _shards.is_distributed(param) and any(getattr(p, "dim", 0) for p in param.placements):
            raise ValueError(
                f"{type(self).__name__}: a parameter has placements {param.placements} but must be "
                "sharded only along dimension 0, so that each rank holds whole rows"
            )
        first_column = param.detach()
        for dimension in range(1, param.ndim):
            first_column = first_column.narrow(dimension, 0, min(1, param.shape[dimension]))
        return super().create_state(key, first_column, group)

    def _uses_step_count(self, group: Group) -> bool:
        return False


class ProximalAdagrad(BuiltInOptimizer):
    """TensorFlow's `ApplyProximalAdagrad`, with the options of `FusedOptimizer`.

    Args:
        params: Parameters, or groups of them.
        lr: The learning rate.
        initial_accumulator_value: Where the sums of squared gradients start.
        l1: The L1 penalty, which makes weights exactly 0.
        l2: The L2 penalty `l2 * w**2 / 2`.
    """

    state_keys = ("sum",)
    _operator_name = "apply_proximal_adagrad"

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        initial_accumulator_value: float = 0.1,
        l1: float = 0,
        l2: float = 0,
        **options: Unpack[Options],
    ) -> None:
        defaults = {
            "lr": lr,
            "initial_accumulator_value": initial_accumulator_value,
            "l1": l1,
            "l2": l2,
        }
        super().__init__(params, defaults, **options)

    def create_state(self, key: str, param: Tensor, group: Group) -> Tensor:
        return super().create_state(key, param, group).fill_(group["initial_accumulator_value"])

    def _uses_step_count(self, group: Group) -> bool:
        return False
