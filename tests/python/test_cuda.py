"""PyTorch and CuPy on a GPU. The C++ suites check the kernels' accuracy there."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import cuda_formulas
import ftrl_fixtures
import tilewise
import tilewise.torch as tt
from support import get_full_weights, take_step

pytestmark = pytest.mark.skipif("cuda" not in tilewise.engines(), reason="no GPU")

DTYPES = [torch.float32, torch.float16, torch.bfloat16]
CALLS = {
    "softshrink": lambda x, **out: tilewise.softshrink(x, 0.7, **out),
    "softshrink_grad": lambda x, **out: tilewise.softshrink_grad(x, x, 0.7, **out),
    "pows": lambda x, **out: tilewise.pows(x, 1.7, **out),
    "pows_grad": lambda x, **out: tilewise.pows_grad(x, x, 1.7, **out),
    "asinh_grad": lambda x, **out: tilewise.asinh_grad(x, x, **out),
}


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_matches_the_cpu_in_any_layout(call, dtype):
    x = (torch.rand(6, 50, 70, device="cuda") + 0.1).to(dtype)
    for view in (x, x.permute(2, 0, 1), x[:, 1:, 3::2], x[0, 0, 1:], x[:1].expand_as(x), x[:0]):
        result = call(view)
        assert result.device == x.device
        torch.testing.assert_close(result.cpu(), call(view.cpu()))
    assert call(x.permute(2, 0, 1)).stride() == x.permute(2, 0, 1).stride()


def test_a_loaded_operator_matches_the_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(tmp_path))
    adabelief = tilewise.load(Path(__file__).parents[2] / "examples/operators/adabelief.h")
    on_cpu = torch.rand(4, 5003)
    on_gpu = on_cpu.cuda()
    adabelief(*on_cpu, step=3)
    adabelief(*on_gpu, step=3)
    torch.testing.assert_close(on_gpu.cpu(), on_cpu)


def test_past_two_to_the_thirty_first():
    x = torch.full(((1 << 31) + 9,), 3, dtype=torch.bfloat16, device="cuda")
    tilewise.softshrink(x, out=x)
    assert x.min() == x.max() == 2.5
    tilewise.softshrink(x[::2], out=x[::2])
    assert x[::2].max() == 2
    assert x[1::2].min() == 2.5


def test_runs_on_the_current_stream_and_in_a_graph():
    x = torch.ones(100_000, device="cuda")
    tilewise.pows(tilewise.softshrink(x), 2)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = tilewise.pows(tilewise.softshrink(x), 2)
    x.fill_(3.5)
    graph.replay()
    assert (y == 9).all()


@pytest.mark.parametrize("function", [tt.softshrink, tt.pows])
def test_autograd(function):
    x = (torch.rand(999) * 3).requires_grad_()
    gradients = [torch.autograd.grad(function(x.to(d), 1.5).sum(), x) for d in ("cpu", "cuda")]
    torch.testing.assert_close(*gradients)


def compute_result_and_gradients(function, tensors):
    result = function(*tensors)
    cotangent = torch.arange(result.numel()).cos().view_as(result).to(result)
    leaves = [tensor for tensor in tensors if tensor.requires_grad]
    return result.detach(), *torch.autograd.grad(result, leaves, cotangent)


def make_leaves(arrays, device):
    return [torch.tensor(a, device=device, requires_grad=a.dtype.kind == "f") for a in arrays]


@pytest.mark.parametrize("shape", [(300, 1000), (3, 20_001)])
@pytest.mark.parametrize("name", cuda_formulas.make_calls(1, 1))
def test_a_fused_function_and_its_gradients_match_the_cpu_and_repeat(name, shape):
    function, arrays = cuda_formulas.make_calls(*shape)[name]
    expected, actual, repeated = (
        compute_result_and_gradients(function, make_leaves(arrays, device))
        for device in ("cpu", "cuda", "cuda")
    )
    for on_gpu, on_cpu in zip(actual, expected, strict=True):
        tolerance = (1e-12 if on_cpu.dtype == torch.float64 else 2e-5) * on_cpu.abs().max().item()
        torch.testing.assert_close(on_gpu.cpu(), on_cpu, rtol=0, atol=tolerance)
    torch.testing.assert_close(repeated, actual, rtol=0, atol=0)


def test_a_captured_reduction_reads_its_zero_dimensional_array_at_replay():
    x, scale = torch.ones(300, 1000, device="cuda"), torch.ones((), device="cuda")
    mask = x > 0
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        loss = cuda_formulas.masked_mean_loss(x, mask, scale)
    scale.fill_(3)
    graph.replay()
    assert loss.item() == pytest.approx(3)


def test_operators_pass_opcheck():
    x = torch.rand(4, 5, device="cuda").T.requires_grad_()
    torch.library.opcheck(torch.ops.tilewise.pows.default, (x, 1.5))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("gradient_dtype", [None, torch.float32])
@pytest.mark.parametrize("options", [{}, {"warm_start": False}, {"lr_power": -0.3}])
def test_optimizer_matches_the_cpu(dtype, gradient_dtype, options):
    def train(device):
        torch.manual_seed(1)
        shapes = [*range(1, 20_000, 330), (50, 3)]
        params = [torch.randn(shape).to(device, dtype).requires_grad_() for shape in shapes]
        optimizer = tt.Ftrl(params, lr=0.1, l1=0.5, **options)
        for lr, l1 in [(0, 0.5), (0.1, 0.5), (0.2, 0.5), (0.1, 1)]:
            optimizer.param_groups[0].update(lr=lr, l1=l1)
            for param in params:
                param.grad_dtype = None
                param.grad = torch.randn(param.shape).to(device, gradient_dtype or dtype)
            params[1].grad[:2] = torch.tensor([torch.nan, torch.inf])
            rows, values = torch.randint(50, (1, 50)).to(device), params[-1].grad
            params[-1].grad = torch.sparse_coo_tensor(rows, values, (50, 3), check_invariants=False)
            optimizer.step()
        return [get_full_weights(optimizer, param).cpu() for param in params]

    torch.testing.assert_close(train("cuda"), train("cpu"), rtol=1e-6, atol=1e-6, equal_nan=True)


def test_optimizer_converts_format_1():
    path = Path(__file__).parent / "data/ftrl_format_1/state_dicts.pt"
    saved = torch.load(path)["cold", "bfloat16"]
    model = ftrl_fixtures.build_model("bfloat16").cuda()
    optimizer = tt.Ftrl(model.parameters())
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    with torch.device("cuda"):
        actual = ftrl_fixtures.finish_training(model, optimizer)
    torch.testing.assert_close(actual, saved["resumed"], check_device=False, rtol=0.02, atol=2e-3)


def test_a_bad_index_on_the_gpu_changes_no_parameter():
    params = [torch.ones(4, 2, device=device) for device in ("cpu", "cuda", "cuda")]
    grads = [torch.ones_like(param) for param in params]
    rows = torch.tensor([[0, 1, 2, 4]], device="cuda")
    grads[2] = torch.sparse_coo_tensor(rows, grads[2], (4, 2), check_invariants=False)
    optimizer = tt.Ftrl(params)
    with pytest.raises(IndexError, match=r"indices\[3\] is 4"):
        take_step(optimizer, *grads)
    assert all((param == 1).all() for param in params)
    assert not optimizer.state


def test_a_captured_step_replays():
    captured, eager = (torch.ones(5000, device="cuda") for _ in range(2))
    optimizers = [tt.Ftrl([param], lr=0.1, l1=0.1) for param in (captured, eager)]
    grad = torch.randn(5000, device="cuda")
    for optimizer in optimizers:
        take_step(optimizer, grad)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        optimizers[0].step()
    for _ in range(3):
        grad.normal_()
        graph.replay()
        optimizers[1].step()
    assert torch.equal(captured, eager)


CAPTURE_HAZARDS = {
    "creates state": lambda optimizer, param: optimizer.state.clear(),
    "sparse": lambda optimizer, param: setattr(param, "grad", param.grad.to_sparse(1)),
    "change of l1": lambda optimizer, param: optimizer.param_groups[0].update(l1=1),
    "read lr": lambda optimizer, param: optimizer.param_groups[0].update(lr=param[0].clone()),
}


@pytest.mark.parametrize("hazard", CAPTURE_HAZARDS)
def test_a_step_that_would_replay_wrongly_raises_and_leaves_the_capture_valid(hazard):
    param = torch.ones(4, device="cuda")
    optimizer = tt.Ftrl([param])
    take_step(optimizer, torch.zeros_like(param))
    CAPTURE_HAZARDS[hazard](optimizer, param)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        param += 1
        with pytest.raises(RuntimeError, match=f"cannot capture .*{hazard}"):
            optimizer.step()
    graph.replay()
    assert (param == 2).all()


def test_autocast_runs_pows_in_float32():
    x = torch.full((3,), 300.0, dtype=torch.float16, device="cuda")
    with torch.autocast("cuda"):
        torch.testing.assert_close(tt.pows(x, 2), torch.pow(x, 2))
        assert tt.softshrink(x).dtype == torch.float16


def test_a_zero_tensor_reads_as_zeros():
    assert (tilewise.pows(torch._efficientzerotensor(5, device="cuda"), 0) == 1).all()


@pytest.mark.parametrize("bad", [-1, 4])
def test_bad_index_changes_nothing(bad):
    table = torch.ones(4, 4, 2, device="cuda")
    rows = torch.tensor([0, 3, bad, 99], device="cuda")
    with pytest.raises(IndexError, match=rf"indices\[2\] is {bad}"):
        tilewise.sparse_apply_ftrl(*table, rows, lr=1)
    assert (table == 1).all()


def test_a_kernel_compiles_during_capture():
    script = """
import tilewise, torch
x = torch.ones(1000, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = tilewise.pows(x, 3)
x.fill_(2)
graph.replay()
assert (y == 8).all()
"""
    subprocess.check_call([sys.executable, "-c", script])


def test_a_new_thread_can_call():
    x = torch.full((5,), 3.0, device="cuda")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(tilewise.softshrink, x, out=x).result()
    assert (x == 2.5).all()


def test_an_earlier_runtime_error_is_left_to_the_application():
    runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.split('.')[0]}")
    x = torch.full((5,), 3.0, device="cuda")
    error = runtime.cudaSetDevice(1000)
    tilewise.softshrink(x, out=x)
    assert runtime.cudaGetLastError() == error != 0
    assert (x == 2.5).all()


def test_a_sparse_call_raises_and_leaves_the_capture_valid():
    table = torch.ones(4, 2, 2, device="cuda")
    rows = torch.tensor([0, 1], device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        table += 1
        with pytest.raises(RuntimeError, match="cannot capture a sparse call"):
            tilewise.sparse_apply_ftrl(*table, rows, lr=1)
    graph.replay()
    assert (table == 2).all()


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_sparse_call_with_hot_rows_matches_the_cpu(library):
    convert = pytest.importorskip(library).asarray
    rows = torch.rand(50_000).pow(8).mul(999).long()
    grad = torch.randint(-4, 5, (50_000, 16)).float()  # So that every sum is exact.
    expected = torch.zeros(3, 1000, 16)
    actual = expected.cuda()
    arrays = [convert(array) for array in (*actual, grad.cuda(), rows.cuda())]
    allocation_count = torch.cuda.memory_stats()["allocation.all.allocated"]
    tilewise.sparse_apply_ftrl(*arrays, lr=1)
    has_allocated = torch.cuda.memory_stats()["allocation.all.allocated"] > allocation_count
    assert has_allocated == (library == "torch")
    tilewise.sparse_apply_ftrl(*expected, grad, rows, lr=1)
    torch.testing.assert_close(actual.cpu(), expected)


@pytest.mark.parametrize("is_torch_first", [True, False])
def test_a_call_that_mixes_libraries_orders_their_streams(is_torch_first):
    cupy = pytest.importorskip("cupy")
    tensor = torch.zeros(300, 400, device="cuda").T
    array = cupy.broadcast_to(cupy.full(300, 5, cupy.float32), (400, 300))
    arguments = (tensor, array) if is_torch_first else (array, tensor)
    tilewise.softshrink_grad(*arguments)  # Compiling would outlast the delay below.
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()), cupy.cuda.Stream(non_blocking=True):
        torch.cuda._sleep(100_000_000)
        tensor.fill_(5)
        result = tilewise.softshrink_grad(*arguments)
        tensor.fill_(0)
        assert type(result) is type(arguments[0])
        assert bool((result == 5).all())


def test_cupy_reversed_views_and_managed_memory():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        x = cupy.arange(6, dtype=cupy.float32)
    assert tilewise.pows(x[::-1], 2).tolist() == [25, 16, 9, 4, 1, 0]


def test_cupy():
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        x = cupy.full((300, 400), 4, cupy.float32).T
        y = tilewise.pows(x, 1.5)
        tilewise.softshrink(y, 1, out=y)
        assert isinstance(y, cupy.ndarray)
        assert y.strides == x.strides
        assert bool((y == 7).all())
