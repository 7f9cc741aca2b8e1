"""Fused functions under torch.compile and torch.export."""

import copy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch.autograd import forward_ad
from torch.export import Dim, export
from torch.nn import functional
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from transformers.models.gemma.modeling_gemma import GemmaRMSNorm
from transformers.models.llama.modeling_llama import LlamaRMSNorm
from transformers.models.t5.modeling_t5 import T5LayerNorm

import tilewise as tw
import tilewise.torch as tt
from formula_support import run_python
from torch_formulas import (
    FORMULAS,
    assert_same_gradients,
    make_inputs,
    rms_norm,
    statistics,
    swiglu,
)

pytestmark = pytest.mark.filterwarnings("error:.*side effects.*")

gain = 2.0
activation = "tanh"


@pytest.fixture(autouse=True)
def _reset_compiler():
    torch.compiler.reset()


def compile_graph(function, backend="aot_eager", **options):
    return torch.compile(function, backend=backend, fullgraph=True, **options)


class Pair(NamedTuple):
    first: torch.Tensor
    second: torch.Tensor


class Statistics(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.randn(4))

    @tw.fuse
    def forward(self, x):
        return (*statistics(x, self.weight), x * x.shape[0] ** -0.5)


@pytest.mark.parametrize("formula", FORMULAS)
def test_dynamic_shapes_compile_once(formula):
    counter = CompileCounterWithBackend("aot_eager")
    compiled = compile_graph(tw.fuse(formula), counter, dynamic=True)
    for shape in [(3, 4), (5, 6)]:
        assert_same_gradients(compiled, formula, *make_inputs(*shape))
    assert counter.frame_count == 1


def test_inductor_with_strided_inputs_and_symbolic_scalars():
    def make_model(norm):
        return lambda x, weight, eps: norm(x.T, weight, eps / x.shape[0]) + 1

    counter = CompileCounterWithBackend("inductor")
    compiled = compile_graph(make_model(tw.fuse(rms_norm)), counter, dynamic=True)
    for size, eps in [(4, 0.5), (6, 0.25)]:
        inputs = torch.randn(size, 3, requires_grad=True), torch.randn(size, requires_grad=True)
        assert_same_gradients(compiled, make_model(rms_norm), *inputs, eps)
    assert counter.frame_count == 1


def test_changed_globals_are_seen_and_a_float_stops_recompiling(monkeypatch):
    def formula(x):
        return (x.tanh() if activation == "tanh" else x.exp()) * gain

    counter = CompileCounterWithBackend("aot_eager")
    compiled, (x, _) = compile_graph(tw.fuse(formula), counter), make_inputs()
    for value in (2.0, 3.0, 0.1, -7.5):
        monkeypatch.setitem(globals(), "gain", value)
        assert_same_gradients(compiled, formula, x)
    assert counter.frame_count == 2
    monkeypatch.setitem(globals(), "activation", "exp")
    assert_same_gradients(compiled, formula, x)


def test_functions_do_not_share_a_recompile_limit():
    x = torch.ones(2)
    with torch._dynamo.config.patch(recompile_limit=1):
        for formula in (lambda x: x + x, lambda x: -x):
            assert_close(compile_graph(tw.fuse(formula), "eager")(x), formula(x))
            module = type("Layer", (torch.nn.Module,), {"forward": tw.fuse(lambda _, x: x * x)})()
            assert_close(compile_graph(module, "eager")(x), x * x)
        assert_close(compile_graph(tw.exp, "eager")(x), x.exp())
        assert_close(compile_graph(tw.sin, "eager")(x), x.sin())


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("norm_class", [LlamaRMSNorm, GemmaRMSNorm, T5LayerNorm])
def test_hugging_face_norms_need_only_the_decorator(norm_class, dtype):
    def differentiate(module, function):
        y = function(x)
        return y, *torch.autograd.grad(y, (x, module.weight), cotangent)

    reference = norm_class(16).to(dtype)
    torch.nn.init.normal_(reference.weight)
    fused = copy.deepcopy(reference)
    fused.__class__ = type("Fused", (norm_class,), {"forward": tw.fuse(norm_class.forward)})
    x, cotangent = torch.randn(2, 2, 3, 16, dtype=dtype)
    x.requires_grad_()
    actual = differentiate(fused, fused)
    # Eager PyTorch rounds each intermediate gradient to bfloat16.
    tolerances = {"rtol": 2**-6, "atol": 2**-5} if dtype == torch.bfloat16 else {}
    assert_close(actual, differentiate(reference, reference), **tolerances)
    assert_close(differentiate(fused, compile_graph(fused)), actual, rtol=0, atol=0)


def test_a_changed_attribute_is_seen():
    module = type("Fused", (LlamaRMSNorm,), {"forward": tw.fuse(LlamaRMSNorm.forward)})(4)
    compiled, x = compile_graph(torch.nn.Sequential(module), "eager"), torch.randn(3, 4)
    for module.variance_epsilon in (1e-6, 0.5):
        module.weight = torch.nn.Parameter(torch.randn(4))
        assert_close(compiled(x), LlamaRMSNorm.forward(module, x))


def test_nested_calls_and_library_functions_are_inlined():
    inner, bias = tw.fuse(swiglu), torch.randn(4, dtype=torch.bfloat16)

    @tw.fuse
    def formula(arrays, labels, *, scale):
        x, weight = arrays
        y = inner(x, gate=weight) + tw.exp(bias) * tw.sqrt(2.0) - bias / x
        y += tw.softshrink(x, 0.25) + tt.pows(x, 2) + torch.ops.tilewise.asinh_grad(x, y)
        y = functional.gelu(y) + functional.silu(y).softmax(-1) + functional.softplus(2**x)
        y = y.clamp(min=-1).to(weight) + torch.where(x > bias, x.var(-1, keepdim=True), 0.0)
        is_label = tw.column_index(x) == labels[:, None]
        return Pair(tw.sum(tw.where(is_label, y, 0), axis=[1]) * scale, ~is_label & (bias < x))

    arguments = make_inputs(), torch.tensor([0, 3, 1])
    counter = CompileCounterWithBackend("eager")
    actual = compile_graph(formula, counter)(*arguments, scale=3)
    assert type(actual) is Pair
    assert_close(actual, formula(*arguments, scale=3), rtol=0, atol=0, equal_nan=True)
    assert counter.graphs[0].code.count("torch.ops.") == 1


def apply_operators(state, x, captured, mask):
    state += captured
    state -= captured * 3
    state *= captured
    state /= captured + 1
    state **= captured
    arithmetic = x + captured, x - captured, x / captured, x**captured
    reflected = captured * x, captured - x, captured / x, captured**x
    comparisons = x < captured, x >= captured, x == captured, captured <= x, captured != x
    is_large = x > 1
    logic = is_large & mask, is_large | mask, mask & is_large, mask | is_large
    return arithmetic + reflected + comparisons + logic


@pytest.mark.parametrize("is_exported", [False, True])
def test_python_operators_with_a_captured_tensor(is_exported):
    captured, mask = torch.tensor([0.5, 1, 2]), torch.tensor([True, False, True])

    class Model(torch.nn.Module):
        @tw.fuse(state="state")
        def forward(self, state, x):
            return apply_operators(state, x, captured, mask)

    x, actual, expected = torch.tensor([2, 1, 1.5]), torch.full((3,), 5.0), torch.full((3,), 5.0)
    if is_exported:
        model = export(Model(), (actual.clone(), x), strict=True).module()
    else:
        model = compile_graph(Model(), "eager")
    assert_close(model(actual, x), apply_operators(expected, x, captured, mask))
    assert_close(actual, expected)


def test_no_grad_in_the_body_detaches():
    def formula(x):
        with torch.no_grad():
            scale = x * 2
        return scale * x

    assert_same_gradients(compile_graph(tw.fuse(formula)), formula, make_inputs()[0])


def test_state_and_out():
    @tw.fuse(state=["momentum"])
    def step(momentum, gradient, decay):
        momentum.mul_(decay).add_(gradient)
        return momentum * 2

    compiled = compile_graph(step)
    momentum, out = torch.ones(4), torch.empty(4)
    assert compiled(momentum, torch.ones(4), 0.5, out=out) is out
    assert (momentum.tolist(), out.tolist()) == ([1.5] * 4, [3] * 4)


def test_loaded_functions_compile():
    adabelief = tw.load(Path(__file__).parents[2] / "examples/operators/adabelief.h")

    @tw.fuse(state=["w", "m", "v"])
    def take_doubled_step(w, m, v, grad, step):
        adabelief(w, m, v, 2 * grad, step=step)

    for function in (adabelief, take_doubled_step):
        actual = [torch.rand(8) for _ in range(4)]
        expected = copy.deepcopy(actual)
        compiled = compile_graph(function, "eager")
        for step in (1, 2):
            compiled(*actual, step=step)
            function(*expected, step=step)
        assert_close(actual, expected, rtol=0, atol=0)


def test_checkpointing_transforms_and_data_dependent_sizes():
    def make_model(norm):
        def model(x, weight):
            y = checkpoint(norm, x, weight, use_reentrant=False)
            return norm(torch.vmap(norm)(y, x)[x[:, 0] > 0], weight)

        return model

    inputs = make_inputs(9)
    assert_same_gradients(
        compile_graph(make_model(tw.fuse(rms_norm))), make_model(rms_norm), *inputs
    )


@pytest.mark.parametrize("backend", ["aot_eager", "eager"])
def test_forward_mode_compiles(backend):
    def differentiate(function, x, weight):
        with forward_ad.dual_level():
            tangent = forward_ad.unpack_dual(function(forward_ad.make_dual(x, x), weight)).tangent
        return tangent, torch.func.jvp(function, (x, weight), (x, weight))

    inputs = [x.detach() for x in make_inputs()]
    actual = torch.compile(differentiate, backend=backend, fullgraph=True)(tw.fuse(swiglu), *inputs)
    assert_close(actual, differentiate(swiglu, *inputs))


def test_a_graph_break_makes_an_ordinary_call():
    @tw.fuse
    def formula(x):
        torch._dynamo.graph_break()
        return tw.exp(x) * 2

    x, _ = make_inputs()
    model = torch.compile(lambda x: formula(x + 1) + 1, backend="eager")
    assert_same_gradients(model, lambda x: (x + 1).exp() * 2 + 1, x)
    result = torch.compile(tw.fuse(lambda x: x.max(0)), backend="eager")(np.eye(2))
    assert (type(result), result.tolist()) == (np.ndarray, [1, 1])
    assert torch.compile(lambda x: tw.softshrink(x), backend="eager")(torch.ones(1)) == 0.5


def test_errors_name_the_cause():
    x = torch.ones(3)
    with pytest.raises(ValueError, match=r"swiglu: .*broadcast"):
        torch.compile(tw.fuse(swiglu), backend="eager")(x, torch.ones(4))
    torch.compiler.reset()
    with pytest.raises(torch._dynamo.exc.Unsupported, match=r"tilewise\.where"):
        compile_graph(tw.fuse(lambda x: x if x > 0 else -x))(x)


LOAD_EXPORTED = """
import sys, torch, tilewise as tw
scale = 2
fused = tw.fuse(lambda x: x * scale)
compiled = torch.compile(fused, backend="eager", fullgraph=True)
assert "tilewise.torch" not in sys.modules
for scale in (2, 3):
    assert compiled(torch.ones(1)) == scale
x = torch.load(sys.argv[1])
torch.save([torch.export.load(path).module()(x) for path in sys.argv[2:]], sys.argv[1])
"""


def test_export_and_another_process_that_imports_only_tilewise(tmp_path):
    module, x = Statistics(), torch.randn(7, 4, requires_grad=True)
    paths = [tmp_path / "strict.pt2", tmp_path / "non_strict.pt2"]
    for path, strict in zip(paths, (True, False), strict=True):
        shapes = [{0: Dim("rows")}]
        exported = export(module, (torch.randn(3, 4),), dynamic_shapes=shapes, strict=strict)
        assert_same_gradients(exported.run_decompositions().module(), module, x)
        torch.export.save(exported, path)
    torch.save(x, tmp_path / "tensors.pt")
    run_python(LOAD_EXPORTED, tmp_path / "tensors.pt", *paths)
    assert_close(torch.load(tmp_path / "tensors.pt"), [module(x)] * 2)
