"""The base class of the optimizers whose formulas are built-in operators."""

import functools
from typing import ClassVar

from tilewise import _core
from tilewise.torch.optim._hyperparameters import DOMAINS, Group, Hyperparameters, read_built_in
from tilewise.torch.optim._optimizer import FusedOptimizer
from tilewise.torch.optim._step_plan import StepPlan, Update


class BuiltInOptimizer(FusedOptimizer):
    """Its operator takes the hyperparameters in `defaults` by name."""

    _operator_name: ClassVar[str]

    def _select_operator(self, hyperparameters: Hyperparameters) -> tuple[str, tuple[str, ...]]:
        """The operator's name, and the keys of its state in the order of its operands."""
        return self._operator_name, self.state_keys

    def _split_updates(
        self, plan: StepPlan, group: Group, hyperparameters: Hyperparameters, updates: list[Update]
    ) -> list[tuple[Hyperparameters, list[Update]]]:
        """Partitions the updates by any hyperparameter that depends on the parameter's state."""
        return [(hyperparameters, updates)]

    def _read_hyperparameters(self, group: Group) -> Hyperparameters:
        hyperparameters = read_built_in(type(self).__name__, group, self.defaults)
        return hyperparameters | super()._read_hyperparameters(group)

    def _plan_group(self, plan: StepPlan, group: Group, hyperparameters: Hyperparameters) -> None:
        name, keys = self._select_operator(hyperparameters)
        all_updates = self._collect_updates(plan, group, keys)
        for values, updates in self._split_updates(plan, group, hyperparameters, all_updates):
            arguments = {key: values[key] for key in _get_parameter_names(name) if key in values}
            plan.add_pass(_core.optimizer_formulas[name], arguments, keys, updates)

    def _get_saved_state_keys(self, saved_group: Group) -> tuple[str, ...]:
        for name in self.defaults:
            if name in DOMAINS and name not in saved_group:
                raise ValueError(
                    f"{type(self).__name__}: the state_dict has no {name}, so another class of "
                    "optimizer saved it"
                )
        return self.state_keys


@functools.cache
def _get_parameter_names(operator_name: str) -> tuple[str, ...]:
    return tuple(name for name, _, _ in _core.optimizer_formulas[operator_name].parameters)
