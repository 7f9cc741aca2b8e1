"""Everything that one optimizer step will change, gathered before anything is changed."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from tilewise import _core
from tilewise.torch.optim import _gradients, _shards
from tilewise.torch.optim._hyperparameters import Hyperparameters

State = dict[str, Any]
Formula = _core.Operator | Callable[..., Any]
# The parameter's index, its step count, any row indices, and the local parameter, state and
# gradient. A plain tuple, because a step builds one for each parameter.
Update = tuple[Any, ...]


class StepPlan:
    """Kernel passes, and the changes to `state` and `param_groups` that follow their success."""

    def __init__(self, optimizer_name: str) -> None:
        self._optimizer_name = optimizer_name
        self._passes: list[_core.Pass] = []
        self._gradient_updates: list[list[Update]] = []
        self._distributed_params: dict[int, Tensor] = {}
        self._commits: list[Callable[[], object]] = []
        self.first_index = 0  # In the optimizer, of the current group's first parameter.
        self.new_state: dict[Tensor, State] = {}
        self.is_capturing = torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()

    def make_update(
        self,
        index: int,
        param: Tensor,
        state: Iterable[Tensor],
        step: Tensor | None = None,
        grad: Tensor | None = None,
    ) -> Update:
        """Unpacks DTensors and a sparse gradient."""
        if _shards.is_distributed(param):
            self._distributed_params[index] = param
        tensors = map(_shards.get_local, (param, *state))
        if grad is None:
            return index, step, None, *tensors
        values, indices = _gradients.unpack_gradient(self._optimizer_name, param, grad)
        return index, step, indices, *tensors, values

    def add_pass(
        self,
        formula: Formula,
        hyperparameters: Hyperparameters,
        state_keys: tuple[str, ...],
        updates: list[Update],
        has_gradients: bool = True,
    ) -> None:
        """Passes without gradients run first, in order. The others then run together."""
        if updates:
            self._passes.append((formula, hyperparameters, state_keys, updates))
            if has_gradients:
                self._gradient_updates.append(updates)

    def add_commit(self, commit: Callable[[], object]) -> None:
        self._commits.append(commit)

    def require_no_capture(self, action: str) -> None:
        """For an action that a replay of a CUDA graph would repeat or omit."""
        if self.is_capturing:
            raise RuntimeError(
                f"{self._optimizer_name}: a CUDA graph cannot capture a step that {action}"
            )

    def run(self, state: dict[Tensor, State], max_grad_norm: float | None) -> None:
        scales = [] if max_grad_norm is None else self._compute_scales(max_grad_norm)
        _core.run_optimizer_step(self._optimizer_name, self._passes, scales)
        written = [update[3] for *_, updates in self._passes for update in updates]
        written += self._distributed_params.values()  # A shard has its own version counter.
        increment_version(written)
        for param, entries in self.new_state.items():
            state.setdefault(param, {}).update(entries)
        for commit in self._commits:
            commit()

    def _compute_scales(self, max_grad_norm: float) -> list[Tensor]:
        """The factor that clips the gradients, on each of their devices."""
        if not self._gradient_updates:
            return []
        shardings = {i: _shards.get_sharding(p) for i, p in self._distributed_params.items()}
        tensors_by_sharding = defaultdict(list)
        for updates in self._gradient_updates:
            for position, update in enumerate(updates):
                if update[2] is not None:
                    update = updates[position] = self._coalesce_rows(update)
                tensors_by_sharding[shardings.get(update[0])].append(update[-1])
        norms = _gradients.compute_norms(self._optimizer_name, tensors_by_sharding, 2)
        scale = _gradients.compute_clip_scale(_gradients.combine_norms(norms, 2), max_grad_norm)
        return [scale.to(device) for device in {norm.device for norm in norms}]

    def _coalesce_rows(self, update: Update) -> Update:
        index, step, indices, param, *state, values = update
        sums, rows = _core.coalesce_rows(self._optimizer_name, values, indices, len(param))
        return index, step, rows, param, *state, sums
