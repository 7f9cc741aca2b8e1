"""The catalogue's functions and modules replace PyTorch's. Other files test their numerics."""

import copy
import inspect
import pickle

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

import tilewise
import tilewise.torch as tt

DEVICES = ["cpu", "cuda"] if "cuda" in tilewise.engines() else ["cpu"]
OPERATORS = {n: op for n, op in tilewise._core.operators.items() if op.is_tensor_operator}
PYTORCH_FUNCTIONS = {
    name: getattr(F, name, None) or getattr(torch, name)
    for name in OPERATORS
    if hasattr(F, name) or hasattr(torch, name)
}
MODULES = {op.torch_module: name for name, op in OPERATORS.items() if op.torch_module}
ADDED_PARAMETERS = {
    "cross_entropy": ["softcap"],
    "linear_cross_entropy": ["softcap"],
    "rms_norm": ["weight_offset"],
}
# PyTorch's built-in functions have a schema, and no Python signature.
ATEN_NAMES = {"logsigmoid": "log_sigmoid"}

SHAPE = (5, 6)
# The arguments without a default, and `dim`, whose default is deprecated.
REQUIRED_VALUES = {"normalized_shape": SHAPE[-1:], "threshold": 0.3, "value": -2.0, "dim": 1}
# A value other than the default for each parameter of a module's constructor.
MODULE_OPTIONS = {
    **REQUIRED_VALUES,
    "alpha": 0.7,
    "approximate": "tanh",
    "beta": 0.4,
    "delta": 0.2,
    "eps": 0.3,
    "full": True,
    "ignore_index": 2,
    "label_smoothing": 0.1,
    "lambd": 0.3,
    "log_input": False,
    "log_target": True,
    "max_val": 0.6,
    "min_val": 0.2,
    "negative_slope": 0.2,
    "num_parameters": SHAPE[1],
    "p": 1.0,
    "pos_weight": torch.linspace(1, 2, SHAPE[1]),
    "reduction": "sum",
    "weight": torch.linspace(2, 3, SHAPE[1]),
}

pytestmark = pytest.mark.filterwarnings("ignore:reduction. 'mean' divides")


def get_parameters(function):
    return inspect.signature(function).parameters


def select_names(parameter_name):
    return [name for name in OPERATORS if parameter_name in get_parameters(getattr(tt, name))]


def make_operands(name, dtype=torch.float32, device="cpu"):
    """The required tensors. They are in every loss's domain, and otherwise have both signs."""
    is_loss = "reduction" in get_parameters(getattr(tt, name))
    count = sum(role == "input" for _, role in OPERATORS[name].operands)
    operands = [torch.rand(SHAPE) if is_loss else torch.randn(SHAPE) for _ in range(count)]
    operands = [x.to(device, dtype) for x in operands]
    if name == "cross_entropy":
        operands[1] = torch.arange(SHAPE[0], device=device)
    if name == "prelu":
        operands[1] = operands[1][0]
    return operands


def call_function(function, name, operands, **keywords):
    for parameter in get_parameters(getattr(tt, name)).values():
        if parameter.name in REQUIRED_VALUES and parameter.default in (None, parameter.empty):
            keywords.setdefault(parameter.name, REQUIRED_VALUES[parameter.name])
    return function(*operands, **keywords)


def compute_with_gradient(function, x, *others):
    x = x.detach().requires_grad_()
    torch.manual_seed(0)
    y = function(x, *others)
    cotangent = torch.linspace(1, 2, y.numel(), device=y.device).view(y.shape).to(y.dtype)
    return y, torch.autograd.grad(y, x, cotangent)[0]


@pytest.mark.parametrize("name", [*PYTORCH_FUNCTIONS, "linear_cross_entropy"])
def test_the_signature_is_that_of_pytorch(name):
    reference = PYTORCH_FUNCTIONS.get(name) or getattr(F, name)
    parameters = dict(get_parameters(getattr(tt, name)))
    for added_name in ADDED_PARAMETERS.get(name, []):
        assert parameters.pop(added_name).kind is inspect.Parameter.KEYWORD_ONLY
    actual = [(p.name, p.default) for p in parameters.values()]
    if inspect.isfunction(reference):
        expected = get_parameters(reference).values()
        assert actual == [(p.name, p.default) for p in expected]
        assert [p.kind for p in parameters.values()] == [p.kind for p in expected]
    else:
        schema = getattr(torch.ops.aten, ATEN_NAMES.get(name, name)).default._schema
        assert actual == [
            (
                "input" if argument.name == "self" else argument.name,
                argument.default_value if argument.has_default_value() else inspect.Parameter.empty,
            )
            for argument in schema.arguments
        ]


@pytest.mark.parametrize("name", OPERATORS)
def test_a_function_is_exported_pickles_and_takes_meta_tensors(name):
    function = getattr(tt, name)
    assert name in tt.__all__
    assert pickle.loads(pickle.dumps(function)) is function
    expected = call_function(function, name, make_operands(name))
    actual = call_function(function, name, make_operands(name, device="meta"))
    assert (actual.shape, actual.dtype, actual.is_meta) == (expected.shape, expected.dtype, True)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("class_name", MODULES)
def test_a_module_equals_that_of_pytorch(class_name, device):
    base = getattr(torch.nn, class_name)
    options = {k: v for k, v in MODULE_OPTIONS.items() if k in get_parameters(base)}
    reference = base(**options).to(device)
    for parameter in reference.parameters():
        torch.nn.init.normal_(parameter)
    module = getattr(tt, class_name)(**options).to(device)
    module.load_state_dict(reference.state_dict())
    module = copy.deepcopy(pickle.loads(pickle.dumps(module)))
    assert type(module) is getattr(tt, class_name)
    assert type(module).__bases__ == (base,)
    assert repr(module) == repr(reference)
    assert list(get_parameters(module.forward)) == list(get_parameters(reference.forward))
    operands = make_operands(MODULES[class_name], device=device)
    operands = operands[: len(get_parameters(module.forward))]
    actual = compute_with_gradient(module, *operands)
    assert actual[0].grad_fn.name().lower() == f"{MODULES[class_name].replace('_', '')}backward"
    assert_close(actual, compute_with_gradient(reference, *operands))


def test_modules_take_the_added_parameters():
    x, labels = torch.randn(SHAPE), torch.arange(SHAPE[0])
    norm = tt.RMSNorm(6, weight_offset=1.0)
    assert repr(norm).endswith("elementwise_affine=True, weight_offset=1.0)")
    assert not norm.weight.any()
    assert_close(norm(x), F.rms_norm(x, [6]))
    loss = tt.CrossEntropyLoss(softcap=0.5)
    assert_close(loss(x, labels), F.cross_entropy(0.5 * torch.tanh(x / 0.5), labels))
    assert torch.nn.utils.skip_init(tt.RMSNorm, 6, weight_offset=1.0).weight_offset == 1


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", select_names("inplace"))
def test_inplace_overwrites_the_input(name, device):
    def call(x, inplace):
        return call_function(getattr(tt, name), name, [x], inplace=inplace)

    def overwrite_view(x):
        base = x * 1
        view = base[1:]
        assert call(view, inplace=True) is view
        return base

    (x,) = make_operands(name, device=device)
    expected = compute_with_gradient(lambda x: call(x, inplace=False), x)
    assert_close(compute_with_gradient(lambda x: call(x * 1, inplace=True), x), expected)
    assert_close(
        compute_with_gradient(overwrite_view, x),
        compute_with_gradient(lambda x: torch.cat([x[:1], call(x[1:], inplace=False)]), x),
    )
    leaf = x.clone().requires_grad_()
    with pytest.raises(RuntimeError, match="a leaf Variable that requires grad"):
        call(leaf, inplace=True)
    assert torch.equal(leaf, x)
    torch.manual_seed(0)
    with torch.no_grad():
        assert call(leaf, inplace=True) is leaf
    assert_close(leaf, expected[0])
    assert leaf._version > 0


def test_inplace_without_autograd_makes_no_copy(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "clone", None)
    monkeypatch.setattr(torch.Tensor, "copy_", None)
    assert tt.relu(torch.tensor([-1.0, 2.0]), inplace=True).tolist() == [0, 2]


@pytest.mark.parametrize("name", select_names("reduce"))
@pytest.mark.parametrize("keywords", [{"size_average": False}, {"reduce": False}, {"reduce": True}])
def test_deprecated_arguments_override_the_reduction(name, keywords):
    operands = make_operands(name)
    results = []
    for function in (getattr(tt, name), PYTORCH_FUNCTIONS[name]):
        with pytest.warns(UserWarning, match="size_average and reduce"):
            results.append(function(*operands, reduction="sum", **keywords))
    assert_close(*results)


@pytest.mark.parametrize("name", select_names("_stacklevel"))
@pytest.mark.parametrize("rank", range(5))
@pytest.mark.filterwarnings("ignore:Implicit dimension choice")
def test_an_implicit_dim_is_that_of_pytorch(name, rank):
    x = torch.randn([3] * rank)
    module = getattr(tt, OPERATORS[name].torch_module)()
    with pytest.warns(UserWarning, match=f"{name}: dim is None") as warnings:
        results = [f(x) for f in (getattr(tt, name), module, PYTORCH_FUNCTIONS[name])]
    assert_close(results[:2], results[2:] * 2)
    assert warnings[0].filename == __file__


@pytest.mark.parametrize("name", select_names("dtype"))
@pytest.mark.parametrize(
    ("source", "dtype"),
    [(torch.bfloat16, torch.float32), (torch.float32, torch.float64), (torch.float32, torch.half)],
)
def test_dtype_casts_inside_the_kernel(name, source, dtype):
    x = torch.randn(SHAPE).to(source)
    actual = compute_with_gradient(lambda x: getattr(tt, name)(x, 1, dtype=dtype), x)
    assert actual[0].grad_fn.next_functions[0][0].name() == "torch::autograd::AccumulateGrad"
    expected = compute_with_gradient(lambda x: PYTORCH_FUNCTIONS[name](x, 1, dtype=dtype), x)
    assert_close(actual, expected, **({"atol": 4e-3, "rtol": 0} if dtype == torch.half else {}))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
@pytest.mark.parametrize("name", PYTORCH_FUNCTIONS)
def test_autocast_gives_the_dtype_of_pytorch(name, dtype, device):
    if (name, device) == ("binary_cross_entropy", "cuda"):
        pytest.skip("PyTorch rejects it")
    operands = make_operands(name, dtype, device)
    with torch.autocast(device, torch.bfloat16):
        actual = call_function(getattr(tt, name), name, operands)
        expected = call_function(PYTORCH_FUNCTIONS[name], name, operands)
    assert actual.dtype == expected.dtype


@pytest.mark.parametrize("softcap", [None, 0.5])
def test_cross_entropy_takes_probabilities(softcap):
    x, probabilities = torch.randn(SHAPE), torch.randn(SHAPE).softmax(1)
    options = {"weight": torch.rand(6), "reduction": "none", "label_smoothing": 0.1}
    logits = x if softcap is None else softcap * torch.tanh(x / softcap)
    actual = tt.cross_entropy(x, probabilities, softcap=softcap, **options)
    assert_close(actual, F.cross_entropy(logits, probabilities, **options))
    with pytest.raises(ValueError, match="softcap is 0 but must be"):
        tt.cross_entropy(x, probabilities, softcap=0)


class Model(torch.nn.Module):
    """It uses each kind of argument: omitted, a shape, a string, `inplace` and `dtype`."""

    def __init__(self, nn, functional):
        super().__init__()
        self.norm, self.loss = nn.LayerNorm(6), nn.CrossEntropyLoss(label_smoothing=0.1)
        self.functions = [getattr(functional, n) for n in ("rms_norm", "gelu", "elu", "softmax")]
        self.mse_loss = functional.mse_loss

    def forward(self, x, labels):
        rms_norm, gelu, elu, softmax = self.functions
        hidden = gelu(self.norm(x), approximate="tanh") + rms_norm(x, [x.shape[-1]])
        elu(hidden, 0.5, inplace=True)
        probabilities = softmax(hidden, -1, dtype=torch.float64).float()
        return self.loss(hidden, labels) + self.mse_loss(probabilities, x.bfloat16().float())


def make_batch(row_count):
    return torch.randn(row_count, 6), torch.randint(6, (row_count,))


def assert_equals_pytorch(model, row_count):
    batch = make_batch(row_count)
    expected = compute_with_gradient(Model(torch.nn, F), *batch)
    assert_close(compute_with_gradient(model, *batch), expected, atol=1e-3, rtol=1e-4)


@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_compiled_graph_serves_every_row_count():
    torch.compiler.reset()
    compiled = torch.compile(Model(tt, tt), backend="aot_eager", fullgraph=True, dynamic=True)
    for row_count in (5, 9):
        assert_equals_pytorch(compiled, row_count)


@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_serves_every_row_count(strict):
    shapes = [{0: torch.export.Dim("rows")}] * 2
    program = torch.export.export(
        Model(tt, tt), make_batch(5), dynamic_shapes=shapes, strict=strict
    )
    assert_equals_pytorch(program.module(), 9)


def test_per_sample_gradients_equal_those_of_pytorch():
    x, labels = torch.randn(3, 5, 6), torch.randint(6, (3, 5))
    actual, expected = (
        torch.vmap(torch.func.grad(model))(x, labels)
        for model in (Model(tt, tt), Model(torch.nn, F))
    )
    assert_close(actual, expected, atol=1e-3, rtol=1e-4)


def test_inplace_under_vmap_keeps_the_input_for_the_gradient():
    x = torch.randn(SHAPE)
    actual = compute_with_gradient(torch.vmap(lambda x: tt.silu(x * 1, inplace=True)), x)
    assert_close(actual, compute_with_gradient(F.silu, x))


def test_a_compiled_call_has_the_eager_bits_and_follows_autocast():
    def call(x, weight):
        return tt.gelu(x), tt.prelu(x.float(), weight), tt.mse_loss(x, x * 2)

    x, weight = torch.randn(64, 64).bfloat16(), torch.rand(1)
    compiled = torch.compile(call, backend="aot_eager", fullgraph=True)
    with torch.autocast("cpu"):
        actual, expected = compiled(x, weight), call(x, weight)
    assert [y.dtype for y in actual] == [torch.bfloat16, torch.bfloat16, torch.float32]
    assert_close(actual, expected, atol=0, rtol=0)


def test_deprecated_arguments_compile_without_a_graph_break():
    def call(x):
        return tt.l1_loss(tt.softmax(x), x, size_average=False)

    x = torch.randn(SHAPE)
    actual = torch.compile(call, backend="eager", fullgraph=True)(x)
    assert_close(actual, F.l1_loss(F.softmax(x, 1), x, reduction="sum"))
