"""The benchmark cases of the optimizers in `tilewise.torch`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor

import tilewise.torch as tt
from peers import models, tilewise_implementations
from peers.bandwidth_baseline import BandwidthBaseline
from peers.comparison import BenchmarkCase, Comparison, Implementation, sample_elements
from peers.models import Model
from peers.optimizer_steps import FOREACH, FUSED, Workload, make_pytorch_step, make_tilewise_step
from peers.pytorch_implementations import COMPILED, EAGER

OPTIMIZERS = "optimizers"
DTYPES = ("float32", "bfloat16")
MAX_VALIDATED_SIZE = 1 << 22

# The classes that PyTorch does not fuse, each with its count of tensors of the parameter's size:
# the parameter, the state and the gradient.
STREAM_COUNTS = {
    "NAdam": 4,
    "RAdam": 4,
    "Adadelta": 4,
    "Adamax": 4,
    "RMSprop": 3,
    "Lion": 3,
    "ProximalAdagrad": 3,
    "RowwiseAdagrad": 2,
    "Ftrl": 4,
}


def make_parameters(gradients: Sequence[Tensor], copies_gradients: bool) -> list[Tensor]:
    """They start at 0, so that the validated result is the update alone."""
    params = [torch.zeros(grad.shape, dtype=grad.dtype, requires_grad=True) for grad in gradients]
    for param, grad in zip(params, gradients, strict=True):
        param.grad = grad.clone() if copies_gradients else grad
    return params


def list_validated_indices(gradients: Sequence[Tensor]) -> list[int]:
    """One tensor of each shape, except those too large to repeat in float64."""
    indices_by_shape = {grad.shape: index for index, grad in enumerate(gradients)}
    return [i for shape, i in indices_by_shape.items() if shape.numel() <= MAX_VALIDATED_SIZE]


def compute_norm(gradients: Sequence[Tensor]) -> float:
    norms = [torch.linalg.vector_norm(grad, dtype=torch.float64) for grad in gradients]
    return float(torch.linalg.vector_norm(torch.stack(norms)))


def prepare_step(
    workload: Workload, forms: Sequence[str], bandwidth_baseline: BandwidthBaseline | None
) -> Comparison:
    gradients = models.sample_gradients(workload.model, workload.dtype)
    indices = list_validated_indices(gradients)

    def make_implementation(form: str) -> Implementation:
        if form == tilewise_implementations.NAME:
            params = make_parameters(gradients, copies_gradients=False)
            step = make_tilewise_step(workload, params)
        else:
            params = make_parameters(gradients, workload.max_grad_norm is not None)
            step = make_pytorch_step(workload, params, form)
        return Implementation(form, step, lambda: [params[index] for index in indices])

    scale = workload.max_grad_norm / compute_norm(gradients) if workload.max_grad_norm else 1
    reference = make_parameters([gradients[i].double() * scale for i in indices], False)
    make_pytorch_step(workload._replace(max_grad_norm=None), reference, EAGER)()

    loops = {}
    if bandwidth_baseline:
        stream = gradients[0].new_zeros(1).expand(workload.model.count_elements())
        loops = bandwidth_baseline.make_loops([stream] * STREAM_COUNTS[workload.name], True)
    return Comparison(
        make_implementation(tilewise_implementations.NAME),
        map(make_implementation, forms),
        list(map(sample_elements, reference)),
        loops,
        has_long_calls=FUSED not in forms,
    )


def prepare_clipping(model: Model, dtype: str) -> Comparison:
    gradients = models.sample_gradients(model, dtype)
    indices = list_validated_indices(gradients)

    def make_implementation(library: str, clip: Callable[..., Tensor]) -> Implementation:
        params = make_parameters(gradients, copies_gradients=True)
        max_norms = (0.999**k for k in itertools.count())  # So that every call scales.
        return Implementation(
            library,
            lambda: clip(params, next(max_norms)),
            lambda: [params[index].grad for index in indices],
        )

    norm = compute_norm(gradients)
    peers = {
        EAGER: partial(torch.nn.utils.clip_grad_norm_, foreach=False),
        FOREACH: partial(torch.nn.utils.clip_grad_norm_, foreach=True),
    }
    return Comparison(
        make_implementation(tilewise_implementations.NAME, tt.clip_grad_norm_),
        itertools.starmap(make_implementation, peers.items()),
        [sample_elements(gradients[index]) / norm for index in indices],
    )


def make_case(
    description: str,
    workload: Workload,
    forms: Sequence[str],
    bandwidth_baseline: BandwidthBaseline | None = None,
) -> BenchmarkCase:
    """`forms` are PyTorch's, likely fastest first, so that the slower ones are freed at once."""
    name, model, dtype, _ = workload
    prepare = partial(prepare_step, workload, forms, bandwidth_baseline)
    size = model.lookup_count or model.count_elements()
    return BenchmarkCase(OPTIMIZERS, f"{name}, {description}", dtype, size, prepare)


def list_transformer_cases(
    model: Model, dtype: str, bandwidth_baseline: BandwidthBaseline
) -> Iterator[BenchmarkCase]:
    all_forms = [FUSED, COMPILED, EAGER, FOREACH]
    yield make_case("transformer, unclipped", Workload("AdamW", model, dtype), all_forms)
    yield make_case("transformer, clipped", Workload("AdamW", model, dtype, 1.0), all_forms)
    for name in STREAM_COUNTS:
        # Ftrl's state is always float32, and the stream loop takes streams of one size.
        if name != "Ftrl" or dtype == "float32":
            forms = [EAGER, FOREACH] if hasattr(torch.optim, name) else [EAGER]
            workload = Workload(name, model, dtype)
            yield make_case("transformer, unfused", workload, forms, bandwidth_baseline)
    yield make_case("transformer, custom", Workload("AdaBelief", model, dtype), [EAGER])
    prepare = partial(prepare_clipping, model, dtype)
    yield BenchmarkCase(
        OPTIMIZERS, "clip_grad_norm_, transformer", dtype, model.count_elements(), prepare
    )


def list_sparse_cases(size_divisor: int) -> Iterator[BenchmarkCase]:
    for width in (1, 16, 64):
        model = models.make_click_model(width, size_divisor)
        description = f"sparse, width {width}"
        for name in ("Adam", "Adagrad"):
            yield make_case(description, Workload(name, model, "float32"), [FUSED, EAGER])
        if width == 64:
            yield make_case(description, Workload("RowwiseAdagrad", model, "float32"), [EAGER])
            yield make_case(description, Workload("Adam", model, "bfloat16"), [FUSED, EAGER])


def list_cases(
    bandwidth_baseline: BandwidthBaseline, size_divisor: int = 1
) -> Iterator[BenchmarkCase]:
    """`size_divisor` shrinks the models, for tests."""
    transformer = models.make_transformer(size_divisor)
    for dtype in DTYPES:
        yield from list_transformer_cases(transformer, dtype, bandwidth_baseline)
    workload = Workload("AdamW", models.make_small_tensors(size_divisor), "float32")
    yield make_case("300 small tensors", workload, [COMPILED, FUSED, FOREACH, EAGER])
    yield from list_sparse_cases(size_divisor)
