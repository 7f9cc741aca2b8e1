"""The entries of one parameter's state."""

import torch
from torch import Tensor

from tilewise.torch.optim._hyperparameters import NON_NEGATIVE, read_number


def is_host_scalar(value: object) -> bool:
    return type(value) is Tensor and value.dtype is torch.float64 and value.is_cpu


def make_host_scalar(optimizer_name: str, key: str, value: object) -> Tensor:
    """It is float64 because a float32 step count, and so the random bits, would stop at 2**24."""
    number = read_number(optimizer_name, f"the state's {key}", value, NON_NEGATIVE)
    return torch.tensor(number, dtype=torch.float64, device="cpu")
