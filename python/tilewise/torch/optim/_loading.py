"""Loading a state_dict without casting all state to its parameter's dtype, as PyTorch does."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from torch import Tensor
from torch.optim import Optimizer

from tilewise.torch.optim import _state
from tilewise.torch.optim._hyperparameters import Group, Options
from tilewise.torch.optim._step_plan import State

if TYPE_CHECKING:
    from tilewise.torch.optim._optimizer import FusedOptimizer

StateDict = dict[str, Any]


@contextlib.contextmanager
def convert_while_loading(optimizer: "FusedOptimizer") -> Iterator[None]:
    """Loads the optimizer's own entries, and leaves the user's to `Optimizer.load_state_dict`."""
    own_state: dict[Tensor, State] = {}

    def extract_own_state(_: Optimizer, saved: StateDict) -> StateDict:
        groups, other_state = list(saved["param_groups"]), dict(saved["state"])
        # The base class reports a wrong number or size of groups.
        for position, group in enumerate(optimizer.param_groups[: len(groups)]):
            keys = optimizer._get_saved_state_keys(groups[position])
            new_group = groups[position] = _merge_group(optimizer, group, groups[position])
            for param, index in zip(group["params"], new_group["params"], strict=False):
                if index in other_state:
                    entries = other_state[index] = dict(other_state[index])
                    if own := _extract_entries(optimizer, entries, keys, index, param, new_group):
                        own_state[param] = own
        return saved | {"state": other_state, "param_groups": groups}

    def insert_own_state(_: Optimizer) -> None:
        for param, entries in own_state.items():
            optimizer.state[param] = entries | optimizer.state[param]

    # These run after the user's pre-hooks, and before the user's post-hooks.
    with (
        optimizer.register_load_state_dict_pre_hook(extract_own_state),
        optimizer.register_load_state_dict_post_hook(insert_own_state, prepend=True),
    ):
        yield


def _merge_group(optimizer: Optimizer, group: Group, saved_group: Group) -> Group:
    """A hyperparameter or option that the saved group lacks keeps its current value."""
    names = (*optimizer.defaults, *Options.__annotations__)
    return {name: group[name] for name in names if name in group} | saved_group


def _extract_entries(
    optimizer: "FusedOptimizer",
    entries: State,
    required_keys: tuple[str, ...],
    index: object,
    param: Tensor,
    group: Group,
) -> State:
    """Removes the optimizer's own entries from `entries`, and returns converted copies."""
    own = {key: entries.pop(key, None) for key in (*required_keys, *optimizer._optional_state_keys)}
    if all(saved is None for saved in own.values()):
        required_keys = ()
    own = {
        key: _convert_tensor(optimizer, saved, key, index, param, group)
        for key, saved in own.items()
        if saved is not None or key in required_keys
    }
    scalars = optimizer._get_initial_scalars(own)
    if not own and entries.keys().isdisjoint(scalars):
        return {}
    name = type(optimizer).__name__
    return {
        k: _state.make_host_scalar(name, k, entries.pop(k, v)) for k, v in scalars.items()
    } | own


def _convert_tensor(
    optimizer: "FusedOptimizer", saved: object, key: str, index: object, param: Tensor, group: Group
) -> Tensor:
    # torch.distributed.checkpoint loads in place, and a copy would double the state's memory.
    current, dtype = (
        optimizer.state.get(param, {}).get(key),
        optimizer._select_state_dtype(param, group),
    )
    if saved is current and isinstance(saved, Tensor) and saved.dtype is dtype:
        return saved
    tensor = optimizer.create_state(key, param, group)
    if not isinstance(saved, Tensor) or saved.shape != tensor.shape:
        found = f"has shape {list(saved.shape)}" if isinstance(saved, Tensor) else f"is {saved}"
        raise ValueError(
            f"{type(optimizer).__name__}: the saved {key} of parameter {index} {found}, but must "
            f"be a tensor of shape {list(tensor.shape)}"
        )
    # PyTorch's SGD keeps a sparse momentum_buffer for sparse gradients.
    return tensor.copy_(saved.detach().to_dense() if saved.is_sparse else saved.detach())
