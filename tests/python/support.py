from pathlib import Path

import ml_dtypes
import numpy as np
import torch

DTYPES = ["float32", "float16", "bfloat16"]


def get_numpy_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def make_array(library, values, dtype):
    array = np.array(values, np.float32)
    if library == "torch":
        return torch.from_numpy(array).to(getattr(torch, dtype))
    return array.astype(get_numpy_dtype(dtype))


def misalign(tensor):
    """A copy at an odd address, as in a memory-mapped file."""
    buffer = bytearray(1 + tensor.nbytes)
    copy = torch.frombuffer(buffer, dtype=tensor.dtype, offset=1).view(tensor.shape)
    copy.detach().flatten().view(torch.uint8).copy_(tensor.flatten().view(torch.uint8))
    return copy


def to_float64(array):
    if isinstance(array, torch.Tensor):
        return array.detach().double().numpy()
    return np.asarray(array).astype(np.float64)


def compute_ulp_error(actual, exact, dtype, scale=None):
    """The largest error, in ULP of `scale`. Overflow counts as the value past the largest."""
    actual, exact = to_float64(actual), np.asarray(exact, np.float64)
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(exact))
    info = ml_dtypes.finfo(get_numpy_dtype(dtype))
    overflow = 2.0**info.maxexp
    magnitude = np.nan_to_num(np.abs(exact if scale is None else scale))
    exponent = np.frexp(np.clip(magnitude, 2.0**info.minexp, float(info.max)))[1] - 1
    difference = np.nan_to_num(
        np.clip(actual, -overflow, overflow) - np.clip(exact, -overflow, overflow)
    )
    return np.max(np.abs(difference) / 2.0 ** (exponent - info.nmant), initial=0)


def get_ulp_bound(op, dtype, exponent=None):
    """The contract's bound in ULP, for an operator with one result."""
    if dtype != "float32":
        return 0.6
    if op == "pows":
        return 1.5 if exponent in (-2, -0.5, 3) else np.nextafter(1, 0)
    return 0.5 if op.startswith("softshrink") else 3


@np.errstate(all="ignore")
def compute_ftrl_reference(
    w, n, z, g, *, lr, l1=0, l2=0, lr_power=-0.5, l2_shrinkage=0, beta=0, step_scale=1
):
    """For var, accum and linear: the float64 result, and the scale of its error."""
    q, new_n = -lr_power, n + g * g
    power_difference = np.where(n > 0, n**q * np.expm1(q * np.log1p(g * g / n)), new_n**q - n**q)
    terms = [z, step_scale * g, step_scale * 2 * l2_shrinkage * w, -power_difference / lr * w]
    new_z, magnitude = sum(terms), sum(map(np.abs, terms))
    denominator = (new_n**q + beta) / lr + 2 * l2
    new_w = np.where(denominator == 0, 0, (np.clip(new_z, -l1, l1) - new_z) / denominator)
    return {
        "var": (new_w, (magnitude + l1) / denominator),
        "accum": (new_n, new_n),
        "linear": (new_z, magnitude),
    }


def get_ftrl_ulp_bound(name, dtype):
    return {"var": 16, "accum": 1, "linear": 8}[name] if dtype == "float32" else 1


class ReferenceFtrl:
    """McMahan et al.'s FTRL-Proximal in float64, which computes each weight from z."""

    def __init__(self, param, group):
        self.group = group
        self.w = param.detach().double().clone()
        self.n = torch.full_like(self.w, group["initial_accumulator_value"])
        self.denominator = self.compute_denominator()
        self.z = -(self.w * self.denominator + self.w.sign() * group["l1"]) * group["warm_start"]

    def compute_denominator(self):
        group = self.group
        return (self.n ** -group["lr_power"] + group["beta"]) / group["lr"] + 2 * group["l2"]

    def update_weights(self):
        self.denominator = self.compute_denominator()
        self.w = (self.z.clamp(-self.group["l1"], self.group["l1"]) - self.z) / self.denominator

    def step(self, grad):
        self.n += grad.double() ** 2
        sigma = self.compute_denominator() - self.denominator
        self.z += grad.double() + (2 * self.group["l2_shrinkage"] - sigma) * self.w
        self.update_weights()


def get_full_weights(optimizer, param):
    """The stored weights plus their rounding errors, in float64."""
    state = optimizer.state[param]
    return param.detach().double() + state["residual"].where(~state["accum"].signbit(), 0)


def take_step(optimizer, *grads):
    params = [param for group in optimizer.param_groups for param in group["params"]]
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad
    optimizer.step()


def make_sparse_gradient(param, rows, values=None):
    shape = (len(rows), *param.shape[1:])
    values = torch.randn(shape).to(param.dtype) if values is None else values.expand(shape).clone()
    return torch.sparse_coo_tensor([rows], values, param.shape, check_invariants=True)


def make_checkpoint(state_dicts):
    return dict(zip(("model", "optimizer"), state_dicts, strict=True))


def read_memory_status(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(f"{field}:"))
