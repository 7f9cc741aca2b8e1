"""`linear_cross_entropy` equals the loss of the whole logits, which it never holds."""

import pickle

import pytest
import torch
import torch.nn.functional as F
from torch.nn import LinearCrossEntropyOptions
from torch.testing import assert_close

import tilewise
import tilewise.torch as tt
from tilewise.torch import _chunked_loss, _matrix_products

DEVICES = ["cpu", "cuda"] if "cuda" in tilewise.engines() else ["cpu"]
on_each_device = pytest.mark.parametrize("device", DEVICES)

ROW_COUNT, FEATURE_COUNT, CLASS_COUNT = 11, 8, 13
SMALL_CHUNKS = LinearCrossEntropyOptions(batch_chunk_size=3)


def make_arguments(dtype=torch.float32, device="cpu", row_count=ROW_COUNT):
    """The input, the weight, the bias, and labels of which every fourth is ignored."""
    shapes = (row_count, FEATURE_COUNT), (CLASS_COUNT, FEATURE_COUNT), (CLASS_COUNT,)
    labels = torch.randint(CLASS_COUNT, (row_count,), device=device)
    labels[1::4] = -100
    return *(torch.randn(shape).to(device, dtype).requires_grad_() for shape in shapes), labels


def compute_chunked(x, matrix, bias, labels, options=SMALL_CHUNKS, **keywords):
    return tt.linear_cross_entropy(x, matrix, labels, linear_bias=bias, options=options, **keywords)


def compute_reference(x, matrix, bias, labels, softcap=None, weight=None, **keywords):
    logits = F.linear(x.double(), matrix.double(), None if bias is None else bias.double())
    logits = logits if softcap is None else softcap * torch.tanh(logits / softcap)
    return F.cross_entropy(logits, labels, None if weight is None else weight.double(), **keywords)


def compute_with_gradients(function, arguments, **keywords):
    loss = function(*arguments, **keywords)
    cotangent = torch.arange(1, loss.numel() + 1).view(loss.shape).to(loss)
    variables = [x for x in arguments if x is not None and x.requires_grad]
    return loss, *torch.autograd.grad(loss, variables, cotangent)


def assert_equals_reference(arguments, function=compute_chunked, tolerance=2e-6, **keywords):
    """`tolerance` is relative to the largest element of each result."""
    actual = compute_with_gradients(function, arguments, **keywords)
    expected = compute_with_gradients(compute_reference, arguments, **keywords)
    for result, reference in zip(actual, expected, strict=True):
        bound = tolerance * reference.abs().max().item()
        assert_close(result.double(), reference.double(), atol=bound, rtol=0)
    return actual


@on_each_device
@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("keywords", [{}, {"label_smoothing": 0.2, "softcap": 3.0}])
def test_equals_the_loss_of_the_whole_logits(device, reduction, is_weighted, keywords):
    weight = torch.rand(CLASS_COUNT, device=device) if is_weighted else None
    arguments = make_arguments(device=device)
    assert_equals_reference(arguments, reduction=reduction, weight=weight, **keywords)


def test_ignore_index_may_be_a_class():
    *operands, labels = make_arguments()
    assert_equals_reference((*operands, labels.clamp(min=2)), ignore_index=2)


@pytest.fixture(params=[False, True], ids=["float32_products", "16_bit_products"])
def _each_cpu(request, monkeypatch):
    monkeypatch.setattr(_matrix_products, "_has_cpu_instructions", lambda dtype: request.param)


@on_each_device
@pytest.mark.usefixtures("_each_cpu")
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_operands_give_a_float32_loss(device, dtype):
    tolerance = 4 * torch.finfo(dtype).eps
    results = assert_equals_reference(make_arguments(dtype, device), tolerance=tolerance)
    assert [y.dtype for y in results] == [torch.float32, dtype, dtype, dtype]


@on_each_device
@pytest.mark.usefixtures("_each_cpu")
def test_weight_gradients_are_accumulated_in_float32(device):
    """A bfloat16 sum of equal terms would stop growing at 256 of them."""
    x = torch.ones(320, 1, dtype=torch.bfloat16, device=device)
    matrix, bias = (x.new_zeros(shape).requires_grad_() for shape in [(2, 1), (2,)])
    options = LinearCrossEntropyOptions(batch_chunk_size=1)
    compute_chunked(x, matrix, bias, x[:, 0].long(), options, reduction="sum").backward()
    assert matrix.grad.flatten().tolist() == bias.grad.tolist() == [160, -160]


@on_each_device
@pytest.mark.usefixtures("_each_cpu")
def test_autocast_rounds_the_operands(device):
    x, matrix, bias, labels = make_arguments(device=device)
    with torch.autocast(device, torch.bfloat16):
        loss, *gradients = compute_with_gradients(compute_chunked, (x.half(), matrix, bias, labels))
    rounded = (x.half().bfloat16(), matrix.bfloat16(), bias.bfloat16(), labels)
    expected_loss, *expected_gradients = compute_with_gradients(compute_chunked, rounded)
    assert torch.equal(loss, expected_loss)
    assert [g.dtype for g in gradients] == [torch.float16, torch.float32, torch.float32]
    assert_close([g.bfloat16() for g in gradients], expected_gradients)


@pytest.mark.parametrize("variable_index", range(3))
def test_frozen_operands_get_no_matrix_product(variable_index):
    arguments = make_arguments()
    for index in range(3):
        arguments[index].requires_grad_(index == variable_index)
    with torch.profiler.profile() as profile:
        compute_chunked(*arguments, options=None).backward()
    names = [event.name for event in profile.events()]
    assert sum(map(names.count, ["aten::mm", "aten::addmm", "aten::addmm_"])) == (
        2 if variable_index == 2 else 3
    )
    assert_equals_reference(arguments)


@on_each_device
@pytest.mark.parametrize("row_count", [0, 5])
def test_no_counted_row_gives_nan_and_zero_gradients(device, row_count):
    *operands, labels = make_arguments(device=device, row_count=row_count)
    loss, *gradients = compute_with_gradients(compute_chunked, (*operands, labels.fill_(-100)))
    assert loss.isnan()
    assert_close(gradients, [torch.zeros_like(x) for x in operands])


def test_the_cpu_multiplies_no_ignored_row():
    with torch.profiler.profile(record_shapes=True) as profile:
        x, matrix, _, labels = make_arguments()
        tt.linear_cross_entropy(x, matrix, labels)
    (product,) = (event for event in profile.events() if event.name == "aten::mm")
    assert product.input_shapes[0] == [(labels != -100).sum(), FEATURE_COUNT]


def test_chunks_do_not_grow_with_the_row_count(monkeypatch):
    monkeypatch.setattr(_chunked_loss, "_MIN_CHUNK_ELEMENTS", 2**12)
    matrix = torch.randn(512, 2, requires_grad=True)
    x, labels = torch.randn(256, 2, requires_grad=True), torch.randint(512, (256,))
    saved_sizes = []

    def record_size(tensor):
        saved_sizes.append(tensor.numel())
        return tensor

    with torch.profiler.profile(profile_memory=True) as profile:
        with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
            loss = tt.linear_cross_entropy(x, matrix, labels)
        loss.backward()
    assert max(event.self_cpu_memory_usage for event in profile.events()) == 4 * 2**12
    assert max(saved_sizes) == matrix.numel()


def test_has_derivatives_of_each_kind():
    *operands, labels = make_arguments(torch.float64, row_count=4)

    def compute_loss(*operands):
        return compute_chunked(*operands, labels, softcap=3.0)

    assert torch.autograd.gradcheck(
        compute_loss, operands, fast_mode=True, check_forward_ad=True, check_batched_grad=True
    )
    assert torch.autograd.gradgradcheck(compute_loss, operands, fast_mode=True)
    assert_close(
        torch.func.grad(compute_loss)(*operands),
        torch.autograd.grad(compute_loss(*operands), operands[0])[0],
    )


@pytest.mark.parametrize("softcap", [None, 3.0])
def test_calls_without_chunks_equal_the_reference(softcap):
    x, matrix, bias, labels = make_arguments()
    probabilities = torch.randn(ROW_COUNT, CLASS_COUNT).softmax(1)
    assert_equals_reference((x, matrix, bias, probabilities), softcap=softcap)
    assert_equals_reference((x[0], matrix, bias, labels[0]), softcap=softcap)
    matrices, targets = torch.stack([matrix, -matrix], 1), torch.stack([labels, labels], 1)
    actual = compute_chunked(x, matrices, None, targets, None, reduction="none", softcap=softcap)
    expected = compute_reference(x, -matrix, None, labels, softcap, reduction="none")
    assert_close(actual[:, 1], expected.float())


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"input": torch.ones(2, 3, 4)}, r"input has shape \(2, 3, 4\)"),
        ({"linear_weight": torch.ones(5, 3)}, r"linear_weight has shape \(5, 3\)"),
        ({"linear_bias": torch.ones(1)}, r"linear_bias has shape \(1,\)"),
        ({"weight": torch.ones(4)}, r"weight has shape \[4\]"),
        ({"target": torch.tensor([0, 5])}, "target must be a class index"),
        ({"reduction": "batchmean"}, "reduction is 'batchmean'"),
        ({"label_smoothing": 2}, "label_smoothing is 2"),
        ({"softcap": -1}, "softcap is -1"),
    ],
)
def test_errors_name_the_argument(keywords, message):
    valid = {
        "input": torch.ones(2, 4),
        "linear_weight": torch.ones(5, 4),
        "target": torch.arange(2),
    }
    with pytest.raises(ValueError, match=message):
        tt.linear_cross_entropy(**{**valid, **keywords})


@on_each_device
@torch._dynamo.config.patch(error_on_recompile=True)
def test_one_compiled_graph_serves_every_row_count(device):
    torch.compiler.reset()
    compiled = torch.compile(compute_chunked, backend="aot_eager", fullgraph=True, dynamic=True)
    for row_count in (11, 20):
        arguments = make_arguments(device=device, row_count=row_count)
        assert_equals_reference(arguments, compiled, softcap=3.0)


def test_the_module_equals_that_of_pytorch_and_exports():
    options = {"bias": True, "reduction": "sum", "label_smoothing": 0.1}
    reference = torch.nn.LinearCrossEntropyLoss(FEATURE_COUNT, CLASS_COUNT, **options)
    module = tt.LinearCrossEntropyLoss(FEATURE_COUNT, CLASS_COUNT, **options)
    module = pickle.loads(pickle.dumps(module))
    module.load_state_dict(reference.state_dict())
    x, *_, labels = make_arguments()
    assert isinstance(module, type(reference))
    assert_close(module(x, labels), reference(x, labels))
    module.softcap = 0.5
    program = torch.export.export(module, (x, labels))
    assert "tilewise._linear_cross_entropy" in program.graph_module.code
    expected = compute_reference(
        x, *module.parameters(), labels, 0.5, reduction="sum", label_smoothing=0.1
    )
    assert_close(program.module()(x, labels), expected.float())
