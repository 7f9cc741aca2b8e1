"""The base class of the optimizers."""

import functools
from collections.abc import Callable
from typing import Any, ClassVar, overload

import torch
from torch import Tensor
from torch._compile import _disable_dynamo
from torch.optim import Optimizer
from torch.optim.optimizer import ParamsT
from typing_extensions import Unpack

from tilewise import _core
from tilewise.torch.optim import _hyperparameters, _loading, _state
from tilewise.torch.optim._hyperparameters import Group, Hyperparameters, Options
from tilewise.torch.optim._step_plan import State, StepPlan, Update

_16_BIT_DTYPES = (torch.float16, torch.bfloat16)


class FusedOptimizer(Optimizer):
    """An optimizer whose step is one call of fused kernels, which validates before it writes.

    A subclass sets `state_keys` and defines `compute_update`. All of its state is in `state` and
    `param_groups`, and it leaves other keys there alone.

    Args:
        params: Parameters, or groups of them.
        defaults: The hyperparameters of a group that does not set its own.
        max_grad_norm: Clips by the 2-norm of all gradients, which stay unmodified.
        seed: Selects the random bits of stochastic rounding. The default is 0.
        stochastic_rounding: False rounds 16-bit weights and state to nearest.
        state_dtype: `torch.float32` gives bfloat16 parameters float32 state.
    """

    state_keys: ClassVar[tuple[str, ...]] = ()
    _optional_state_keys: ClassVar[tuple[str, ...]] = ()  # Those that a hyperparameter enables.
    _parameter_dtypes: ClassVar[tuple[torch.dtype, ...]] = (
        torch.float64,
        torch.float32,
        *_16_BIT_DTYPES,
    )

    def __init__(self, params: ParamsT, defaults: Group, **options: Unpack[Options]) -> None:
        for name in options.keys() - {*Options.__annotations__, "foreach", "fused"}:
            raise TypeError(f"{type(self).__name__}: unexpected keyword argument {name!r}")
        self.defaults = defaults | {
            name: value
            for name, value in options.items()
            if value is not None and name in Options.__annotations__
        }
        self._validate_group(self.defaults)
        super().__init__(params, self.defaults)

    def compute_update(self, group: Group, step: int, *values: Any, **_: Any) -> Any:
        """The formula, which is traced as the body of a `tilewise.fuse` function is.

        An override takes `(group, step, param, *state, grad)`, with a value for each of
        `state_keys`, and returns `(new_param, *new_state)`. `step` counts from 1.
        """
        raise NotImplementedError(f"{type(self).__name__} must define compute_update")

    def create_state(self, key: str, param: Tensor, group: Group) -> Tensor:
        """The initial value of one of `state_keys`. By default it is zeros like `param`."""
        return torch.zeros_like(param, dtype=self._select_state_dtype(param, group))

    def add_param_group(self, param_group: Group) -> None:
        super().add_param_group(param_group)
        try:
            self._validate_group(param_group)
            for param in param_group["params"]:
                if param.is_complex() and param.requires_grad:
                    self._validate_parameter(param)
        except Exception:
            self.param_groups.pop()
            raise

    @overload
    def step(self, closure: None = None) -> None: ...

    @overload
    def step(self, closure: Callable[[], float]) -> float: ...

    @_disable_dynamo
    def step(self, closure: Callable[[], float] | None = None) -> float | None:
        """Takes one step. `closure` evaluates the model again and returns the loss."""
        loss = None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        with torch.no_grad():
            name = type(self).__name__
            plan = StepPlan(name)
            for group in self.param_groups:
                if plan.is_capturing:
                    self._validate_capture(plan, group)
                self._plan_group(plan, group, self._read_hyperparameters(group))
                plan.first_index += len(group["params"])
            plan.run(self.state, _hyperparameters.read_max_grad_norm(name, self.param_groups))
        return loss

    @_disable_dynamo
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        with _loading.convert_while_loading(self):
            super().load_state_dict(state_dict)

    def _read_hyperparameters(self, group: Group) -> Hyperparameters:
        return _hyperparameters.read_step_options(type(self).__name__, group)

    def _plan_group(self, plan: StepPlan, group: Group, hyperparameters: Hyperparameters) -> None:
        """Adds the group's passes to `plan`, and changes nothing else."""
        numbers = {
            k: _hyperparameters.convert_tensors(group[k]) for k in self.defaults & group.keys()
        }
        formula = functools.partial(self.compute_update, group | numbers)
        updates = self._collect_updates(plan, group, self.state_keys)
        plan.add_pass(formula, hyperparameters, self.state_keys, updates)

    def _get_initial_scalars(self, state: State) -> dict[str, float]:
        """The state's entries that are numbers on the host, with their values if it lacks them."""
        return {"step": 0}

    def _get_saved_state_keys(self, saved_group: Group) -> tuple[str, ...]:
        """The `state_keys` of a state_dict's group. Raises ValueError if it cannot be loaded."""
        return self.state_keys

    def _uses_step_count(self, group: Group) -> bool:
        """Whether the formula, apart from its rounding, depends on the step count."""
        return True

    def _select_state_dtype(self, param: Tensor, group: Group) -> torch.dtype:
        if param.dtype is torch.bfloat16:
            return _hyperparameters.read_state_dtype(type(self).__name__, group) or param.dtype
        return torch.float32 if param.dtype is torch.float16 else param.dtype

    def _collect_updates(self, plan: StepPlan, group: Group, keys: tuple[str, ...]) -> list[Update]:
        """An update for each parameter that has a gradient. `plan` gets any missing state."""
        counts_steps = "step" in self._get_initial_scalars({})

        def make_update(index: int, param: Tensor, grad: Tensor) -> Update:
            state = self.state.get(param, {})
            has_step = not counts_steps or _state.is_host_scalar(state.get("step"))
            # PyTorch's SGD restarts a momentum_buffer that is None.
            if not has_step or any(state.get(key) is None for key in keys):
                state = self._complete_state(plan, param, group, keys)
            step = state["step"] if counts_steps else None
            return plan.make_update(index, param, (state[key] for key in keys), step, grad)

        return _core.collect_updates(
            group["params"], plan.first_index, self.state, keys, counts_steps, make_update
        )

    def _complete_state(
        self, plan: StepPlan, param: Tensor, group: Group, keys: tuple[str, ...]
    ) -> State:
        """The parameter's state, with the entries that `plan` will add or replace."""
        self._validate_parameter(param)
        plan.require_no_capture("creates state; run one step before the capture")
        new_entries = plan.new_state.setdefault(param, {})
        state: State = self.state.get(param, {}) | new_entries
        for key, initial in self._get_initial_scalars(state).items():
            if not _state.is_host_scalar(value := state.get(key, initial)):
                new_entries[key] = _state.make_host_scalar(type(self).__name__, key, value)
        for key in keys:
            if state.get(key) is None:
                new_entries[key] = self.create_state(key, param, group)
        return state | new_entries

    def _validate_group(self, group: Group) -> None:
        self._read_hyperparameters(group)
        _hyperparameters.reject_unsupported_flags(type(self).__name__, group)
        _hyperparameters.read_state_dtype(type(self).__name__, group)
        _hyperparameters.read_max_grad_norm(type(self).__name__, [group])

    def _validate_parameter(self, param: Tensor) -> None:
        name = type(self).__name__
        if param.dtype not in self._parameter_dtypes:
            *others, last = (str(dtype).removeprefix("torch.") for dtype in self._parameter_dtypes)
            raise TypeError(
                f"{name}: a parameter is {param.dtype} but must be {', '.join(others)} or {last}"
            )
        if not (param.is_cpu or param.is_cuda) or param.layout is not torch.strided:
            raise ValueError(
                f"{name}: a parameter is {param.layout} on {param.device} "
                "but must be strided, on the CPU or CUDA"
            )

    def _validate_capture(self, plan: StepPlan, group: Group) -> None:
        for name in (*self.defaults, "max_grad_norm"):
            if _hyperparameters.has_cuda_tensor(group.get(name)):
                plan.require_no_capture(f"synchronizes to read {name} from a CUDA tensor")
        is_stochastic = self._get_initial_scalars({}) and group.get("stochastic_rounding", True)
        for param in group["params"]:
            if param.grad is None:
                continue
            if param.grad.is_sparse:
                plan.require_no_capture("synchronizes to validate a sparse gradient's indices")
            if not param.is_cuda:
                plan.require_no_capture(f"updates a parameter on {param.device}")
            if self._uses_step_count(group):
                plan.require_no_capture("depends on the step count")
            if is_stochastic and param.dtype in _16_BIT_DTYPES:
                plan.require_no_capture("depends on the step count for stochastic rounding")
