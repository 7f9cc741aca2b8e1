"""Times the CUDA engine against a device copy, PyTorch and torch.compile, and checks targets."""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import Parameter, functional
from torch.optim import Adagrad, AdamW, Optimizer, SparseAdam

import tilewise
import tilewise.torch as tt
from peers.timing import Call, time_interleaved

CALLS_PER_SYNCHRONIZATION = 20
SMALL_CALL_COUNT = 200  # So that the synchronization is negligible beside the host time.
DTYPES = (torch.float32, torch.float16, torch.bfloat16)

OptimizerFactory = Callable[[list[Parameter]], Optimizer]


class Case(NamedTuple):
    name: str
    function: Callable[..., object]
    baseline: Callable[..., object]
    input_count: int
    stream_count: int
    eager_target: float = 1


def apply_ftrl_eagerly(w: Tensor, n: Tensor, z: Tensor, g: Tensor) -> None:
    old_root = n.sqrt()
    root = n.addcmul_(g, g).sqrt()
    z.add_(g - (root - old_root) * 10 * w)
    w.copy_((z.clamp(-0.01, 0.01) - z) / (root * 10))


def list_cases() -> Iterator[Case]:
    yield Case("softshrink", tilewise.softshrink, functional.softshrink, 1, 2)
    yield Case(
        "softshrink_grad",
        tilewise.softshrink_grad,
        lambda g, x: torch.ops.aten.softshrink_backward(g, x, 0.5),
        2,
        3,
    )
    yield Case("pows 2", lambda x: tilewise.pows(x, 2), lambda x: x.pow(2), 1, 2)
    yield Case("pows 1.7", lambda x: tilewise.pows(x, 1.7), lambda x: x.pow(1.7), 1, 2)
    yield Case(
        "pows_grad 1.7",
        lambda g, x: tilewise.pows_grad(g, x, 1.7),
        lambda g, x: g * 1.7 * x.pow(0.7),
        2,
        3,
    )
    yield Case("asinh_grad", tilewise.asinh_grad, lambda y, dy: dy / y.cosh(), 2, 3, 1.5)
    yield Case(
        "apply_ftrl",
        lambda *t: tilewise.apply_ftrl(*t, lr=0.1, l1=0.01),
        apply_ftrl_eagerly,
        4,
        7,
        3,
    )


def swiglu(x: Tensor, gate: Tensor) -> Tensor:
    return x * functional.silu(gate)


def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
    return x * torch.rsqrt((x * x).mean(dim=-1, keepdim=True) + 1e-6) * weight


def softmax(x: Tensor) -> Tensor:
    exponential = torch.exp(x - x.amax(dim=-1, keepdim=True))
    return exponential / exponential.sum(dim=-1, keepdim=True)


def make_batch(
    function: Callable[..., object], *tensors: Tensor, call_count: int = CALLS_PER_SYNCHRONIZATION
) -> Call:
    def run() -> None:
        for _ in range(call_count):
            function(*tensors)
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()

    return run


def report_row(
    name: str, dtype: torch.dtype, seconds: float, *columns: tuple[float, float]
) -> bool:
    """Prints each (ratio, target) in `columns`, and returns whether every target is met."""
    microseconds = 1e6 * seconds / CALLS_PER_SYNCHRONIZATION
    texts = (f"{ratio:9.2f}{'*' if ratio < target else ' '}" for ratio, target in columns)
    print(f"{name:28}{str(dtype).removeprefix('torch.'):9}{microseconds:8.1f}", *texts, flush=True)
    return all(ratio >= target for ratio, target in columns)


def measure_operator(case: Case, dtype: torch.dtype, size: int, device: str) -> bool:
    tensors = [torch.rand(size, dtype=dtype, device=device) + 0.1 for _ in range(case.input_count)]
    small = [tensor[:1024].clone() for tensor in tensors]
    torch.compiler.reset()
    actual, eager, compiled, copy, launch, eager_launch = time_interleaved(
        make_batch(case.function, *tensors),
        make_batch(case.baseline, *tensors),
        make_batch(torch.compile(case.baseline), *tensors),
        make_batch(Tensor.copy_, torch.empty_like(tensors[0]), tensors[0]),
        make_batch(case.function, *small, call_count=SMALL_CALL_COUNT),
        make_batch(case.baseline, *small, call_count=SMALL_CALL_COUNT),
    )
    return report_row(
        case.name,
        dtype,
        actual,
        (copy * case.stream_count / 2 / actual, 0.9),
        (eager / actual, case.eager_target),
        (compiled / actual, 1),
        (eager_launch / launch, 1),
    )


def measure_rows(dtype: torch.dtype, size: int, device: str) -> Iterator[bool]:
    width = 4096
    padded = torch.rand(size // width, width + 64, dtype=dtype, device=device)
    x = padded[:, :width].contiguous()
    out = torch.empty_like(x)
    for name, grad, stream_count in (
        ("sliced rows", padded[:, 32 : 32 + width], 3),
        ("broadcast row", x[0].expand_as(x), 2),
        ("broadcast column", x[:, :1].clone().expand_as(x), 2),
    ):
        actual, eager, copy = time_interleaved(
            make_batch(tilewise.softshrink_grad, grad, x),
            make_batch(partial(torch.ops.aten.softshrink_backward, lambd=0.5), grad, x),
            make_batch(Tensor.copy_, out, x),
        )
        yield report_row(
            name, dtype, actual, (copy * stream_count / 2 / actual, 0.9), (eager / actual, 1)
        )


def run_backward(function: Callable[..., Tensor], cotangent: Tensor, *leaves: Tensor) -> None:
    torch.autograd.grad(function(*leaves), leaves, cotangent)


def measure_formulas(dtype: torch.dtype, size: int, device: str) -> Iterator[bool]:
    width = 4096
    x, gate, cotangent = torch.randn(3, size // width, width, dtype=dtype, device=device)
    formulas: tuple[tuple[Callable[..., Tensor], Callable[..., Tensor], list[Tensor]], ...] = (
        (swiglu, swiglu, [x, gate]),
        (rms_norm, lambda x, w: functional.rms_norm(x, (width,), w, 1e-6), [x, gate[0]]),
        (softmax, partial(torch.softmax, dim=-1), [x]),
    )
    for formula, baseline, tensors in formulas:
        fused = tilewise.fuse(formula)
        leaves = [tensor.detach().requires_grad_() for tensor in tensors]
        forward, eager_forward, both, eager_both = time_interleaved(
            make_batch(fused, *tensors),
            make_batch(baseline, *tensors),
            make_batch(partial(run_backward, fused), cotangent, *leaves),
            make_batch(partial(run_backward, baseline), cotangent, *leaves),
        )
        yield report_row(formula.__name__, dtype, forward, (eager_forward / forward, 1))
        yield report_row(f"{formula.__name__} and backward", dtype, both, (eager_both / both, 1))


def make_step(make_optimizer: OptimizerFactory, grads: list[Tensor], clips: bool = False) -> Call:
    """`clips` calls PyTorch's clip_grad_norm_ before each step."""
    params = [Parameter(torch.zeros_like(grad).to_dense()) for grad in grads]
    for param, grad in zip(params, grads, strict=True):
        param.grad = grad.clone()
    optimizer = make_optimizer(params)

    def clip_and_step() -> None:
        torch.nn.utils.clip_grad_norm_(params, 1)
        optimizer.step()

    return make_batch(clip_and_step if clips else optimizer.step)


def measure_step(
    name: str, dtype: torch.dtype, target: float, step: Call, *baselines: Call
) -> bool:
    actual, *baseline_times = time_interleaved(step, *baselines)
    return report_row(name, dtype, actual, (min(baseline_times) / actual, target))


def make_sparse_gradient(row_count: int, lookup_count: int, width: int, skew: int) -> Tensor:
    rows = torch.rand(1, lookup_count).pow(skew).mul(row_count - 1).long()
    values = torch.randn(lookup_count, width)
    return torch.sparse_coo_tensor(rows, values, (row_count, width), check_invariants=True)


def measure_ftrl(size: int, device: str) -> Iterator[bool]:
    def measure(name: str, grads: list[Tensor], target: float) -> bool:
        step = make_step(partial(tt.Ftrl, lr=0.1, l1=0.01), grads)
        return measure_step(name, grads[0].dtype, target, step, make_step(Adagrad, grads))

    for dtype in (torch.float32, torch.bfloat16):
        for count, length in ((4, size // 4), (200, 1000)):
            grads = [torch.randn(length, dtype=dtype, device=device) for _ in range(count)]
            yield measure(f"{count} tensors of {length:,}", grads, 1)
    for name, skew in (("uniform", 1), ("skewed", 8)):
        grad = make_sparse_gradient(size // 16, 50_000, 16, skew)
        yield measure(f"50,000 {name} rows of 16", [grad.to(device)], 3)


def measure_adamw(size: int, device: str) -> Iterator[bool]:
    for dtype in (torch.float32, torch.bfloat16):
        for count, length, targets in ((16, size // 16, (0.97, 1.25)), (300, 1000, (2, 2))):
            grads = [torch.randn(length, dtype=dtype, device=device) for _ in range(count)]
            for clips, target in zip((False, True), targets, strict=True):
                yield measure_step(
                    f"{count} of {length:,}{', clipped' if clips else ''}",
                    dtype,
                    target,
                    make_step(partial(tt.AdamW, max_grad_norm=1 if clips else None), grads),
                    make_step(partial(AdamW, fused=True), grads, clips),
                    make_step(partial(AdamW, foreach=True), grads, clips),
                )


def measure_sparse_steps(size: int, device: str) -> Iterator[bool]:
    for optimizer, baseline in ((tt.Adam, SparseAdam), (tt.Adagrad, Adagrad)):
        for width in (1, 16, 64):
            grads = [make_sparse_gradient(size // 64, 100_000, width, skew=8).to(device)]
            yield measure_step(
                f"sparse {optimizer.__name__}, width {width}",
                torch.float32,
                3,
                make_step(optimizer, grads),
                make_step(baseline, grads),
            )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--size", type=int, default=1 << 26)
    arguments = parser.parse_args()
    headings = ("copy", "eager", "compiled", "launch")
    print(f"{'speed against (* missed)':37}{'us':>8}", *(f"{h:>9} " for h in headings))
    are_met = [
        measure_operator(case, dtype, arguments.size, arguments.device)
        for case in list_cases()
        for dtype in DTYPES
    ]
    for dtype in (torch.float32, torch.bfloat16):
        are_met += measure_rows(dtype, arguments.size, arguments.device)
    print(f"\n{'tilewise.fuse, speed against':37}{'us':>8}{'eager':>10}")
    for dtype in (torch.float32, torch.bfloat16):
        are_met += measure_formulas(dtype, arguments.size, arguments.device)
    print(f"\n{'Ftrl.step, speed against':37}{'us':>8}{'Adagrad':>10}")
    are_met += measure_ftrl(arguments.size, arguments.device)
    print(f"\n{'AdamW and sparse steps, against':37}{'us':>8}{'fastest':>10}")
    are_met += measure_adamw(arguments.size, arguments.device)
    are_met += measure_sparse_steps(arguments.size, arguments.device)
    return 0 if all(are_met) else 1


if __name__ == "__main__":
    sys.exit(main())
