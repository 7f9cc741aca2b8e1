"""The FTRL optimizer. Pickles name this module."""

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

from tilewise import _core
from tilewise.torch import _ftrl_format_1
from tilewise.torch.optim._built_in import BuiltInOptimizer
from tilewise.torch.optim._hyperparameters import Group, Hyperparameters, read_built_in
from tilewise.torch.optim._step_plan import State, StepPlan

FORMAT_VERSION = 2

_COLD_RESIDUAL = torch.finfo(torch.float32).max
# With lr, these relate a weight to the textbook z.
_STEPPED_WITH = ("l1", "l2", "lr_power", "beta")


class Ftrl(BuiltInOptimizer):
    """FTRL-Proximal (McMahan et al. 2013), for dense and sparse gradients.

    Each step starts from the weights as they are, so anything may initialise, load or edit them.
    The state is float32 whatever the parameters' dtype.

    Args:
        params: Parameters, or groups of them. All but max_grad_norm may differ between groups.
        lr: The learning rate, which may change at any step. At 0, no weight changes.
        lr_power: How each weight's rate falls with its summed squared gradients. 0 keeps it fixed.
        initial_accumulator_value: Where those sums start.
        l1: The L1 penalty, which makes weights exactly 0.
        l2: The L2 penalty `l2 * w**2`, so half of the paper's lambda_2.
        l2_shrinkage: Adds `2 * l2_shrinkage * w` to the gradient, outside the sums of squares.
        beta: The paper's beta, which damps the first steps.
        warm_start: Start from the weights as they are. False forgets each weight at its first
            step, as TensorFlow and Keras do.
        max_grad_norm: Clips by the 2-norm of all gradients, which stay unmodified.
    """

    state_keys = ("accum", "residual")
    _operator_name = "ftrl_step"
    _parameter_dtypes = (torch.float32, torch.float16, torch.bfloat16)

    def __init__(
        self,
        params: ParamsT,
        lr: float | Tensor = 1e-3,
        lr_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1: float = 0.0,
        l2: float = 0.0,
        l2_shrinkage: float = 0.0,
        beta: float = 0.0,
        warm_start: bool = True,
        *,
        max_grad_norm: float | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "lr_power": lr_power,
            "initial_accumulator_value": initial_accumulator_value,
            "l1": l1,
            "l2": l2,
            "l2_shrinkage": l2_shrinkage,
            "beta": beta,
            "warm_start": warm_start,
        }
        super().__init__(params, defaults, max_grad_norm=max_grad_norm)

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        hyperparameters = self._read_hyperparameters(param_group)
        param_group["stepped_with"] = [hyperparameters[name] for name in _STEPPED_WITH]
        param_group["format_version"] = FORMAT_VERSION

    def prepare_to_load_format_1(self) -> None:
        """Replaces the state with an initial one that has the keys of state_dict format 1.

        `torch.distributed.checkpoint.load` reads the keys that the optimizer has, so call this
        before `get_state_dict` to load a distributed checkpoint of that format.
        """
        for group in self.param_groups:
            _ftrl_format_1.reset_group(self.state, group)

    def create_state(self, key: str, param: Tensor, group: Group) -> Tensor:
        if key == "accum":  # The sign bit is the dead-zone flag, so -0.0 must become 0.0.
            initial = abs(float(group["initial_accumulator_value"]))
        else:
            initial = 0 if group["warm_start"] else _COLD_RESIDUAL
        return super().create_state(key, param, group).fill_(initial)

    def _read_hyperparameters(self, group: Group) -> Hyperparameters:
        """It has no random bits, so it leaves out the options of stochastic rounding."""
        return read_built_in(type(self).__name__, group, self.defaults)

    def _select_state_dtype(self, param: Tensor, group: Group) -> torch.dtype:
        return torch.float32

    def _get_initial_scalars(self, state: State) -> dict[str, float]:
        return {}

    def _uses_step_count(self, group: Group) -> bool:
        return False

    def _plan_group(self, plan: StepPlan, group: Group, hyperparameters: Hyperparameters) -> None:
        lr = hyperparameters["lr"]
        current = [hyperparameters[name] for name in _STEPPED_WITH]
        previous = group.get("stepped_with", current)
        if group.get("format_version") == 1:
            previous = _ftrl_format_1.plan_conversion(plan, self.state, group)
        if previous != current:
            previous = self._plan_reweighting(plan, group, lr, previous, current)
        if previous != group.get("stepped_with"):
            plan.add_commit(
                lambda: group.update(stepped_with=previous, format_version=FORMAT_VERSION)
            )
        initial = abs(hyperparameters["initial_accumulator_value"])
        super()._plan_group(plan, group, hyperparameters | {"initial_accumulator_value": initial})

    def _plan_reweighting(
        self, plan: StepPlan, group: Group, lr: float, previous: list[float], current: list[float]
    ) -> list[float]:
        """Returns the hyperparameters that the weights will then correspond to."""
        updates = {}
        for index, param in enumerate(group["params"], plan.first_index):
            state = self.state.get(param, {}) | plan.new_state.get(param, {})
            if "accum" in state and "residual" in state:
                updates[param] = plan.make_update(index, param, (state["accum"], state["residual"]))
        if updates and lr == 0:
            return previous
        plan.require_no_capture("applies a change of l1, l2, lr_power or beta")
        hyperparameters = {"lr": lr, "new_lr": lr}
        for name, old, new in zip(_STEPPED_WITH, previous, current, strict=True):
            hyperparameters |= {name: old, f"new_{name}": new}
        formula = _core.optimizer_formulas["ftrl_reweight"]
        plan.add_pass(
            formula, hyperparameters, self.state_keys, list(updates.values()), has_gradients=False
        )
        return current

    def _get_saved_state_keys(self, saved_group: Group) -> tuple[str, ...]:
        version = saved_group.get("format_version")
        if version is None:
            raise ValueError("Ftrl: the state_dict has no format_version, so Ftrl did not save it")
        if version not in (1, FORMAT_VERSION):
            raise ValueError(
                f"Ftrl: the state_dict has format_version {version!r}, but this release of "
                f"Tilewise reads up to {FORMAT_VERSION}"
            )
        return _ftrl_format_1.STATE_KEYS if version == 1 else self.state_keys
