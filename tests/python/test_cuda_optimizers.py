"""The optimizer classes and `clip_grad_norm_` on a GPU."""

import contextlib
import copy

import pytest
import torch
from torch.testing import assert_close

import tilewise
import tilewise.torch as tt
from optimizer_support import (
    OPTIONS,
    build_optimizer,
    build_reference,
    each_optimizer,
    get_parameters,
)
from support import take_step

pytestmark = pytest.mark.skipif("cuda" not in tilewise.engines(), reason="no GPU")

SHAPES = ((300, 33), (7,), (1,), (5, 4, 3))
LOOKUP_COUNT = 700


def make_parameters(device, dtype=torch.float32, shapes=SHAPES):
    """Equal on every device."""
    rng = torch.Generator().manual_seed(1)
    return [torch.randn(shape, generator=rng).to(device, dtype) for shape in shapes]


def make_gradient(param, rng, is_sparse=False):
    """Multiples of 1/8, so that sums of repeated rows are exact. Row 0 is frequent."""
    shape = (LOOKUP_COUNT, *param.shape[1:]) if is_sparse else param.shape
    values = (torch.randint(-8, 9, shape, generator=rng) / 8).to(param)
    if not is_sparse:
        return values
    rows = torch.rand(1, LOOKUP_COUNT, generator=rng).pow(8).mul(len(param)).long()
    return torch.sparse_coo_tensor(
        rows.to(param.device), values, param.shape, check_invariants=True
    )


def train(optimizer, steps=range(6), is_sparse=False):
    """Returns the parameters, on the CPU."""
    params = get_parameters(optimizer)
    for step in steps:
        rng = torch.Generator().manual_seed(step)
        take_step(optimizer, *(make_gradient(param, rng, is_sparse) for param in params))
    return [param.cpu() for param in params]


@contextlib.contextmanager
def assert_no_synchronization():
    """Fails if the host waits for earlier work, through PyTorch or through the driver."""
    torch.cuda.synchronize()
    torch.cuda._sleep(1_000_000_000)
    event = torch.cuda.current_stream().record_event()
    yield
    assert not event.query()


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 2e-5), (torch.float64, 1e-12)])
@each_optimizer
def test_steps_match_the_reference(name, dtype, tolerance):
    is_sparse = name == "SparseAdam"
    actual = build_optimizer(name, make_parameters("cuda", dtype))
    reference = build_reference(name, make_parameters("cuda", dtype), **OPTIONS[name][-1])
    if name == "NAdam":  # PyTorch keeps mu_product in float32.
        tolerance = max(tolerance, 1e-7)
    assert_close(
        train(actual, is_sparse=is_sparse),
        train(reference, is_sparse=is_sparse),
        rtol=tolerance,
        atol=tolerance,
    )


@pytest.mark.parametrize("is_sparse", [False, True])
@each_optimizer
def test_bfloat16_steps_match_the_cpu(name, is_sparse):
    def run(device):
        optimizer = build_optimizer(name, make_parameters(device, torch.bfloat16), seed=5)
        return torch.cat([param.flatten() for param in train(optimizer, is_sparse=is_sparse)])

    # A float32 result may differ in its last bit, which seldom changes how it is rounded.
    actual, expected = run("cuda"), run("cpu")
    assert (actual != expected).float().mean() < 0.005
    assert_close(actual, expected, rtol=2**-5, atol=2**-8)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("is_sparse", [False, True])
def test_the_cpu_and_cuda_draw_the_same_bits_in_any_layout(dtype, is_sparse):
    def run(device, **options):
        dense, transposed, sliced, shifted = make_parameters(device, dtype, [(200, 64)] * 4)
        params = [dense, transposed.T, sliced[:, 8:48], shifted.view(-1)[1:]]
        return train(tt.SGD(params, lr=2**-12, **options), is_sparse=is_sparse)

    actual = run("cuda", seed=3)
    assert_close(actual, run("cpu", seed=3), rtol=0, atol=0)
    assert not any(map(torch.equal, actual, run("cuda", seed=4)))


def test_small_updates_accumulate_in_bfloat16():
    param = torch.ones(100_000, dtype=torch.bfloat16, device="cuda")
    optimizer = tt.AdamW([param], lr=2e-5, weight_decay=0)
    for _ in range(200):
        take_step(optimizer, torch.ones_like(param))
    assert 1 - param.double().mean().item() == pytest.approx(200 * 2e-5, rel=0.02)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", ["Adam", "Adagrad", "RowwiseAdagrad"])
def test_clipped_sparse_steps_match_the_cpu(name, dtype):
    def run(device):
        optimizer = build_optimizer(name, make_parameters(device, dtype), max_grad_norm=1)
        return train(optimizer, is_sparse=True)

    assert_close(run("cuda"), run("cpu"), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ["Adam", "RowwiseAdagrad"])
def test_a_bad_sparse_index_changes_nothing(name):
    params = [torch.ones(4, 2, device="cuda") for _ in range(2)]
    rows = torch.tensor([[0, 1, 2, 4]], device="cuda")
    grad = torch.sparse_coo_tensor(rows, params[1].clone(), (4, 2), check_invariants=False)
    optimizer = build_optimizer(name, params)
    with pytest.raises(IndexError, match=r"indices\[3\] is 4"):
        take_step(optimizer, params[0].clone(), grad)
    assert all((param == 1).all() for param in params)
    assert not optimizer.state


def test_clipping_matches_torch_and_does_not_synchronize():
    shapes = [*SHAPES, *range(1, 20_000, 100)]
    params, expected = (make_parameters("cuda", shapes=shapes) for _ in range(2))
    optimizer = tt.SGD(params, lr=1, momentum=0.5, max_grad_norm=20)
    reference = torch.optim.SGD(expected, lr=1, momentum=0.5)

    def clip_gradients(*_):
        torch.nn.utils.clip_grad_norm_(expected, 20)

    reference.register_step_pre_hook(clip_gradients)
    for each in (optimizer, reference):
        train(each, range(2))  # These steps compile the kernels and fill the allocator's cache.
    for param, other in zip(params, expected, strict=True):
        other.grad = param.grad.clone()
    with assert_no_synchronization():
        optimizer.step()
    assert_close([param.grad for param in params], [other.grad for other in expected])
    reference.step()
    assert_close(params, expected)


@pytest.mark.parametrize("max_grad_norm", [None, 1])
def test_a_group_may_mix_devices(max_grad_norm):
    def run(devices):
        params = [
            param.to(device) for param, device in zip(make_parameters("cpu"), devices, strict=True)
        ]
        return train(tt.AdamW(params, lr=0.1, eps=1e-3, max_grad_norm=max_grad_norm))

    assert_close(run(["cuda", "cpu", "cpu", "cuda"]), run(["cpu"] * 4))


def test_a_checkpoint_resumes_with_the_same_bits():
    optimizer = tt.AdamW(make_parameters("cuda", torch.bfloat16), seed=7)
    resumed = tt.AdamW([param.cuda() for param in train(optimizer, range(3))])
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert_close(train(resumed, range(3, 6)), train(optimizer, range(3, 6)), rtol=0, atol=0)


def test_a_checkpoint_with_step_counts_on_the_gpu_loads():
    reference = torch.optim.AdamW(make_parameters("cuda"), fused=True)
    resumed = tt.AdamW([param.cuda() for param in train(reference, range(3))])
    resumed.load_state_dict(copy.deepcopy(reference.state_dict()))
    assert_close(train(resumed, range(3, 6)), train(reference, range(3, 6)))


def test_a_step_allocates_nothing_in_proportion_to_the_parameters():
    param = torch.ones(1 << 26, dtype=torch.bfloat16, device="cuda")
    optimizer = tt.AdamW([param], max_grad_norm=1)
    take_step(optimizer, torch.ones_like(param))
    torch.cuda.reset_peak_memory_stats()
    optimizer.step()
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() < 1 << 18


@pytest.mark.parametrize("max_grad_norm", [None, 1])
@pytest.mark.parametrize("name", ["SGD", "RMSprop", "Lion"])
def test_a_captured_step_replays(name, max_grad_norm):
    captured, eager = (
        build_optimizer(name, make_parameters("cuda"), max_grad_norm=max_grad_norm)
        for _ in range(2)
    )
    for optimizer in (captured, eager):
        train(optimizer, range(2))
    grads = [param.grad for param in get_parameters(captured)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        captured.step()
    for _ in range(3):
        take_step(eager, *(grad.normal_() for grad in grads))
        graph.replay()
    assert_close(get_parameters(captured), get_parameters(eager), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("name", "device", "dtype", "is_sparse", "message"),
    [
        ("AdamW", "cuda", torch.float32, False, "depends on the step count"),
        ("Lion", "cuda", torch.bfloat16, False, "stochastic rounding"),
        ("Lion", "cuda", torch.float32, True, "sparse"),
        ("Lion", "cpu", torch.float32, False, "on cpu"),
    ],
)
def test_a_step_that_would_replay_wrongly_raises(name, device, dtype, is_sparse, message):
    optimizer = build_optimizer(name, make_parameters(device, dtype))
    expected = copy.deepcopy(train(optimizer, range(1), is_sparse))
    counter = torch.zeros((), device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter += 1
        with pytest.raises(RuntimeError, match=f"cannot capture .*{message}"):
            optimizer.step()
    graph.replay()
    assert counter == 1
    assert_close(get_parameters(optimizer), expected, rtol=0, atol=0, check_device=False)


@pytest.mark.parametrize("norm_type", [2, 1, "inf"])
def test_clip_grad_norm_matches_torch_with_sparse_gradients_and_mixed_devices(norm_type):
    params, dense = ([*make_parameters("cuda"), *make_parameters("cpu")] for _ in range(2))
    rng = torch.Generator().manual_seed(0)
    for index, (param, other) in enumerate(zip(params, dense, strict=True)):
        param.grad = make_gradient(param, rng, is_sparse=index % 2 == 0)
        other.grad = param.grad.to_dense().clone()
    assert_close(
        tt.clip_grad_norm_(params, 0.5, norm_type),
        torch.nn.utils.clip_grad_norm_(dense, 0.5, norm_type),
    )
    assert_close([param.grad.to_dense() for param in params], [other.grad for other in dense])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_clip_grad_norm_is_accurate_on_a_large_gradient_and_does_not_synchronize(dtype):
    param = torch.empty((1 << 27) + 3, dtype=dtype, device="cuda")
    param.grad = torch.randn_like(param)
    tt.clip_grad_norm_(param, 1000)
    expected = torch.linalg.vector_norm(param.grad, dtype=torch.float64)
    with assert_no_synchronization():
        actual = tt.clip_grad_norm_(param, 100)
    assert_close(actual, expected.to(dtype))
    assert param.grad.double().norm().item() == pytest.approx(100, rel=0.01)
