"""Where dropout's seed comes from, in each of PyTorch's modes."""

import pytest
import torch
import torch.nn.functional as F
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import tilewise
import tilewise.torch as tt

HAS_GPU = "cuda" in tilewise.engines()
on_each_device = pytest.mark.parametrize("device", ["cpu", "cuda"] if HAS_GPU else ["cpu"])


def count_distinct_masks(results):
    return len({tuple((y == 0).flatten().tolist()) for y in results})


@on_each_device
def test_manual_seed_repeats_the_sequence_of_masks(device):
    x = torch.ones(256, device=device)

    def draw_masks(seed):
        torch.manual_seed(seed)
        return [tt.dropout(x) for _ in range(3)]

    assert all(map(torch.equal, draw_masks(1), draw_masks(1)))
    seeds = [1, 2, 1 + 2**63] if device == "cuda" else [1, 2, 3]
    assert count_distinct_masks([y for seed in seeds for y in draw_masks(seed)]) == 9


@on_each_device
@pytest.mark.parametrize("p", [0.1, 0.5, 1])
def test_drops_a_fraction_p_and_scales_the_rest(device, p):
    x = torch.ones(40_000, device=device, requires_grad=True)
    y = tt.dropout(x, p)
    assert y.grad_fn.name() == "DropoutBackward"
    assert (y == 0).float().mean().item() == pytest.approx(p, abs=0.01)
    torch.testing.assert_close(y[y != 0] * (1 - p), x[y != 0])
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)


def test_the_identity_returns_the_input_and_draws_nothing():
    x, state = torch.ones(3), torch.get_rng_state()
    assert tt.dropout(x, 0.5, training=False) is x
    assert tt.dropout(x, 0) is x
    assert tt.Dropout().eval()(x) is x
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("p", [-0.1, 1.5, float("nan")])
@pytest.mark.parametrize("training", [False, True])
def test_an_invalid_probability_is_rejected(p, training):
    with pytest.raises(ValueError, match=f"dropout: p is {p} but must be"):
        tt.dropout(torch.ones(3), p, training)


@on_each_device
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_recomputes_the_same_mask(device, use_reentrant):
    x = torch.ones(256, device=device, requires_grad=True)
    y = checkpoint(lambda x: tt.dropout(x).square(), x, use_reentrant=use_reentrant)
    y.sum().backward()
    assert torch.equal(x.grad, 2 * y)


def test_batched_gradients_share_the_mask_of_the_forward_pass():
    x = torch.ones(64, requires_grad=True)
    y = tt.dropout(x)
    (jacobian,) = torch.autograd.grad(y, x, torch.eye(64), is_grads_batched=True)
    assert torch.equal(jacobian, y.diag())


@on_each_device
@pytest.mark.parametrize("inplace", [False, True])
@torch._dynamo.config.patch(error_on_recompile=True)
def test_a_compiled_function_draws_new_masks_without_recompiling(device, inplace):
    def drop_twice(x):
        first, second = (tt.dropout(x * 1, inplace=inplace) for _ in range(2))
        return first, checkpoint(lambda x: tt.dropout(x).square(), x, use_reentrant=False), second

    torch.compiler.reset()
    compiled = torch.compile(drop_twice, backend="aot_eager", fullgraph=True, dynamic=True)
    results = []
    for size in (256, 256, 300):
        x = torch.ones(size, device=device, requires_grad=True)
        first, squared, second = compiled(x)
        (first + squared + second).sum().backward()
        assert torch.equal(x.grad, first + 2 * squared + second)
        results += [first[:256], squared[:256], second[:256]]
    assert count_distinct_masks(results) == 9


def test_a_compiled_call_on_the_cpu_has_the_eager_mask():
    x = torch.ones(256)
    compiled = torch.compile(tt.Dropout(0.25), backend="aot_eager", fullgraph=True)
    compiled(x)
    torch.manual_seed(1)
    expected = tt.dropout(x, 0.25)
    torch.manual_seed(1)
    assert torch.equal(compiled(x), expected)


TRACERS = {
    "export": lambda layer, x: torch.export.export(layer, (x,)).module(),
    "strict_export": lambda layer, x: torch.export.export(layer, (x,), strict=True).module(),
    "make_fx": lambda layer, x: make_fx(layer)(x),
}


@on_each_device
@pytest.mark.parametrize("trace", TRACERS.values(), ids=TRACERS)
def test_a_traced_graph_draws_new_masks(device, trace):
    x = torch.ones(256, device=device)
    graph = trace(tt.Dropout(), x)
    assert count_distinct_masks([graph(x) for _ in range(3)]) == 3


def test_vmap_respects_randomness():
    x = torch.ones(3, 256)
    assert count_distinct_masks(torch.vmap(tt.dropout, randomness="different")(x)) == 3
    assert count_distinct_masks(torch.vmap(tt.dropout, randomness="same")(x)) == 1
    with pytest.raises(RuntimeError, match="randomness"):
        torch.vmap(tt.dropout)(x)


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
def test_each_replay_of_a_cuda_graph_draws_a_new_mask():
    x, graph, results = torch.ones(256, device="cuda"), torch.cuda.CUDAGraph(), []
    F.dropout(x)
    with torch.cuda.graph(graph):
        y = tt.dropout(x)
    for _ in range(3):
        graph.replay()
        results.append(y.clone())
    assert count_distinct_masks(results) == 3


@pytest.mark.skipif(not HAS_GPU, reason="no GPU")
def test_a_cuda_call_neither_synchronizes_nor_uses_the_cpu_generator():
    x, state = torch.ones(256, device="cuda"), torch.get_rng_state()
    torch.cuda.set_sync_debug_mode("error")
    try:
        tt.dropout(x)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(torch.get_rng_state(), state)
