"""glu, apply_rotary, and the halves and joins of which they are made."""

import random
from pathlib import Path

import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import tilewise
import tilewise.torch as tt
from support import DTYPES, compute_ulp_error
from tilewise import _core

DEVICES = ["cpu", "cuda"] if "cuda" in tilewise.engines() else ["cpu"]
on_each_device = pytest.mark.parametrize("device", DEVICES)


def rotate_half(x):
    first, second = x.tensor_split(2, -1)
    return torch.cat([-second, first], -1)


def compute_rotary(x, cos, sin):
    return x * cos + rotate_half(x) * sin


def make_rotary_inputs(width=64, **options):
    """x is transposed, as in an attention layer."""
    x = torch.randn(2, 5, 3, width, **options).transpose(1, 2)
    return x, torch.randn(2, 1, 5, width, **options), torch.randn(2, 1, 5, width, **options)


def make_cotangent(result):
    """Powers of two, by which a product is exact."""
    factors = torch.tensor([1, -2, 0.5, 4, -1, 2, -0.25]).to(result)
    return factors[torch.arange(result.numel()).view(result.shape) % len(factors)]


def compute_with_gradients(function, *inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    cotangent = make_cotangent(result)
    return result, *torch.autograd.grad(result, inputs, cotangent, materialize_grads=True)


def assert_same_results(actual, reference, *inputs):
    assert_close(*(compute_with_gradients(f, *inputs) for f in (actual, reference)))


def get_ulp_error(actual, exact, scale=None):
    dtype = str(actual.dtype).removeprefix("torch.")
    scale = None if scale is None else scale.detach().cpu().numpy()
    return compute_ulp_error(actual.cpu(), exact.detach().cpu(), dtype, scale)


def trace_program(function, *inputs):
    text = tilewise.generate_code(function, *inputs, target="program")
    return _core.Program.parse("halves", text)


@on_each_device
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("dim", [0, 1, -1])
def test_glu_is_accurate(dim, dtype, device):
    x = (4 * torch.randn(6, 10, 134, device=device)).to(getattr(torch, dtype))
    actual = compute_with_gradients(lambda x: tt.glu(x, dim), x)
    exact = compute_with_gradients(lambda x: functional.glu(x, dim), x.double())
    for result, expected in zip(actual, exact, strict=True):
        assert result.dtype == x.dtype
        assert get_ulp_error(result, expected) <= (4 if dtype == "float32" else 1)


@on_each_device
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_glu_is_accurate_where_its_sigmoid_underflows(dtype, device):
    a, b = 2 ** (254 * torch.rand(50_000) - 127), 400 * torch.rand(50_000) - 200
    x = torch.cat([a, b]).to(device, getattr(torch, dtype)).requires_grad_()
    result = tt.glu(x)
    actual = result, *torch.autograd.grad(result.sum(), x)[0].chunk(2)
    a, b = x.double().chunk(2)
    exact = a * b.sigmoid(), b.sigmoid(), a * b.sigmoid() * (-b).sigmoid()
    assert max(map(get_ulp_error, actual, exact)) <= (4 if dtype == "float32" else 1)


def test_special_values_match_pytorch():
    values = torch.tensor([0.0, -0.0, 1, -1, 1e4, -1e4, torch.inf, -torch.inf, torch.nan])
    x = torch.cartesian_prod(values, values)
    for actual, reference in [
        (tt.glu, functional.glu),
        (lambda x: tt.apply_rotary(x, x[5], x[20]), lambda x: compute_rotary(x, x[5], x[20])),
    ]:
        assert_close(actual(x), reference(x), equal_nan=True)
    assert_close(*(compute_with_gradients(f, x) for f in (tt.glu, functional.glu)), equal_nan=True)


@on_each_device
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("width", [2, 6, 64, 128, 200])
def test_apply_rotary_is_accurate(width, dtype, device):
    x, cos, sin = make_rotary_inputs(width, dtype=getattr(torch, dtype), device=device)
    actual = compute_with_gradients(lambda x: tt.apply_rotary(x, cos, sin), x)
    exact = compute_with_gradients(lambda x: compute_rotary(x, cos, sin), x.double())
    magnitudes = (x * cos).abs() + (rotate_half(x) * sin).abs()
    cotangent = make_cotangent(x)
    gradient_magnitudes = (cotangent * cos).abs() + rotate_half(cotangent * sin).abs()
    for result, expected, scale in zip(
        actual, exact, (magnitudes, gradient_magnitudes), strict=True
    ):
        assert result.dtype == x.dtype
        assert get_ulp_error(result, expected, scale.double()) <= (2 if dtype == "float32" else 1)
    assert actual[0].stride() == x.stride()


LAYOUTS = {
    "contiguous": lambda x: x,
    "transposed": lambda x: x.transpose(0, 2),
    "gaps": lambda x: x[:, 1:, 1::2],
    "expanded": lambda x: x[..., :1].expand_as(x),
    "extent 2": lambda x: x[:2, :, :2],
    "no rows": lambda x: x[:, :0],
    "no columns": lambda x: x[..., :0],
    "one row": lambda x: x[0, 0],
}


@on_each_device
@pytest.mark.parametrize("make_view", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_matches_pytorch(make_view, device):
    x, cos, sin = map(make_view, torch.randn(3, 4, 3, 12, device=device))
    assert_same_results(tt.apply_rotary, compute_rotary, x, cos, sin)
    assert_same_results(tt.glu, functional.glu, x)
    assert_same_results(tt.GLU(0), torch.nn.GLU(0), x)


@on_each_device
@pytest.mark.parametrize("shape", [(), (8,), (3, 1), (2, 1, 8)])
def test_cos_and_sin_broadcast(shape, device):
    x, cos, sin = (torch.randn(s, device=device) for s in [(2, 3, 8), shape, (3, 8)])
    assert_same_results(tt.apply_rotary, compute_rotary, x, cos, sin)
    assert_same_results(tt.apply_rotary, compute_rotary, x, sin, cos)


def test_numpy_arrays_with_negative_strides():
    x = torch.randn(3, 8)
    actual = tilewise.glu(x.numpy()[::-1, ::-1])
    assert_close(torch.from_numpy(actual), functional.glu(x.flip(0, 1)))


@pytest.mark.parametrize("dtype", DTYPES)
def test_ascend_matches_the_cpu(dtype):
    x, cos, sin = make_rotary_inputs(dtype=getattr(torch, dtype))
    for function, inputs in [(tilewise.glu, [x]), (tilewise.apply_rotary, [x, cos, sin])]:
        assert_close(function(*inputs, engine="ascend-sim"), function(*inputs))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: tt.glu(x, 0), r"glu: input has shape \[3, 4\] but must have an even extent"),
        (lambda x: tt.glu(x, 2), "glu: input has shape .* along dim"),
        (lambda x: tt.glu(x[0, 0]), r"glu: input has shape \[\]"),
        (lambda x: tt.apply_rotary(x.T, x.T, x.T), "x has shape .* an even last extent"),
        (lambda x: tt.apply_rotary(x, x[:, :2], x), r"cos has shape \[3, 2\] but must broadcast"),
        (lambda x: tt.apply_rotary(x[:1], x[0], x), r"sin has shape \[3, 4\] but must broadcast"),
    ],
)
def test_an_error_names_the_argument(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.ones(3, 4))


@on_each_device
@pytest.mark.parametrize("width", [2, 64, 1000])
def test_out_may_be_x(width, device):
    x, cos, sin = make_rotary_inputs(width, device=device)
    expected = tilewise.apply_rotary(x, cos, sin)
    assert torch.equal(tilewise.apply_rotary(x, cos, sin, out=x), expected)


def test_values_and_gradients_take_one_pass():
    x, cos, sin = make_rotary_inputs()
    for function, inputs in [(tilewise.glu, [x]), (tilewise.apply_rotary, [x, cos, sin])]:
        program = trace_program(function, *inputs)
        is_x = [tensor is x for tensor in inputs]
        assert program.pass_count == 1
        assert program.differentiate_reverse(is_x, [True])[0].pass_count == 1
        assert program.differentiate_forward(is_x)[0].pass_count == 1


@on_each_device
def test_a_reduction_of_apply_rotary_takes_one_pass(device):
    def compute_norm(rotate):
        return lambda x, cos, sin: rotate(x, cos, sin).square().sum(-1)

    fused, inputs = tilewise.fuse(compute_norm(tilewise.apply_rotary)), make_rotary_inputs(8)
    assert_same_results(fused, compute_norm(compute_rotary), *(x.to(device) for x in inputs))
    assert trace_program(fused, *inputs).pass_count == 1


@pytest.mark.parametrize("width", [2, 4])
def test_derivatives_of_higher_order_in_both_modes(width):
    x, cos, sin = (
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in [(2, width), (width,), (2, 1)]
    )
    for function, inputs in [(tt.glu, [x]), (tt.apply_rotary, [x, cos, sin])]:
        assert torch.autograd.gradcheck(function, inputs, check_forward_ad=True)
        assert torch.autograd.gradgradcheck(function, inputs, check_fwd_over_rev=True)
    third_derivatives = [
        torch.func.jacrev(torch.func.jacfwd(torch.func.jacrev(function)))(x[0])
        for function in (tt.glu, lambda x: x[: width // 2] * x[width // 2 :].sigmoid())
    ]
    assert_close(*third_derivatives)


def test_vmap():
    x, cos, sin = make_rotary_inputs(4)
    assert_same_results(torch.vmap(tt.GLU(0), 1), torch.vmap(torch.nn.GLU(0), 1), x)
    actual, reference = (torch.vmap(f, (None, 0, None)) for f in (tt.apply_rotary, compute_rotary))
    assert_same_results(actual, reference, x[0], cos, sin[0])


def test_a_halved_axis_is_not_sharded():
    x = torch.ones(2, 4, 6)
    program = trace_program(tilewise.fuse(lambda x: tilewise.glu(x, 1)), x)
    assert sorted(program.list_shardings()) == [[0, 0], [2, 2]]
    assert trace_program(tilewise.apply_rotary, x[0], x[0, 0], x[0]).list_shardings() == [
        [0, -1, 0, 0]
    ]


def test_one_graph_serves_symbolic_extents():
    def scale(gated, y):
        return gated * y / gated.shape[-1]

    fused = tilewise.fuse(lambda x, y: scale(tilewise.glu(tilewise.apply_rotary(x, x, x)), y))
    torch.compiler.reset()
    compiled = torch.compile(fused, backend="aot_eager", fullgraph=True, dynamic=True)
    for width, stance in [(8, "default"), (12, "fail_on_recompile")]:
        with torch.compiler.set_stance(stance):
            assert_same_results(
                compiled,
                lambda x, y: scale(functional.glu(compute_rotary(x, x, x)), y),
                torch.randn(3, width),
                torch.randn(width // 2),
            )


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_a_stored_program_checks_extents(device):
    fused = tilewise.fuse(lambda x, y: tilewise.glu(x) * y)
    text = trace_program(fused, torch.ones(8), torch.ones(4)).text

    def run(*extents):
        tensors = [torch.ones(extent, device=device) for extent in extents]
        return torch.ops.tilewise.run_program(tensors, [], [], [0.0] * 16, "halves", text)[0]

    assert run(6, 3).shape == (3,)
    with pytest.raises(ValueError, match="must be a multiple of 2"):
        run(7, 3)
    with pytest.raises(ValueError, match="but must have"):
        run(6, 6)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("first_half %1 axes -1", "first_half %1 axes", "invalid argument"),
        ("first_half %1 axes -1", "first_half %1 axes -2 -1", "invalid argument"),
        ("first_half %1 axes -1", "first_half %1 axes -3", "invalid argument"),
        ("first_half %1 axes -1", "first_half %1", "is not valid in the format"),
        ("first_half %1 axes -1", "negate %1", "does not broadcast with a half of itself"),
    ],
)
def test_invalid_text_is_rejected(old, new, message):
    text = trace_program(tilewise.glu, torch.ones(4, 4)).text
    assert old in text
    with pytest.raises(ValueError, match=message):
        _core.Program.parse("halves", text.replace(old, new))


class PytorchHalves:
    @staticmethod
    def take(x, half, dim):
        return x.tensor_split(2, dim)[half]

    @staticmethod
    def join(a, b, dim):
        return torch.cat(torch.broadcast_tensors(a, b), dim)


class TilewiseHalves:
    def __init__(self):
        self.function = tilewise.load(Path(__file__).parent / "data" / "halves.h")

    def take(self, x, half, dim):
        return self.function(x, half=half, dim=dim)

    def join(self, a, b, dim):
        return self.function(a, b, half=0, dim=dim)


@pytest.fixture(scope="module")
def halves():
    return TilewiseHalves()


def compute_random_formula(halves, seed, *inputs):
    """Applies a few random operations, each to the last value and to an earlier one that fits."""
    rng = random.Random(seed)
    values = list(inputs)
    for _ in range(rng.randint(2, 8)):
        x, dim = values[-1], rng.choice([-1, -1, -2])
        fits = [
            y
            for y in values
            if all(m == n or 1 in (m, n) for m, n in zip(x.shape, y.shape, strict=True))
        ]
        y = rng.choice(fits)
        match rng.choice(["half", "half", "join", "join", "mix", "mix", "where", "reduce", "move"]):
            case "half" if x.shape[dim] % 2 == 0:
                values.append(halves.take(x, rng.randrange(2), dim))
            case "join":
                values.append(halves.join(*rng.sample([x.sin(), y], 2), dim))
            case "where":
                values.append(torch.where(y > 0.1, x, y * y))
            case "reduce":
                reduce = rng.choice([torch.sum, torch.mean, torch.logsumexp, torch.amax])
                values.append(reduce(x, rng.choice([dim, (-2, -1)]), keepdim=True))
            case "move":
                values.append(x.sum(dim).unsqueeze(-3 - dim))
            case _:
                values.append(x * y + y)
    return values[-1]


@on_each_device
def test_random_formulas_match_pytorch(halves, device):
    for seed in range(100 if device == "cpu" else 10):
        shapes = random.Random(seed).choices([(4, 8), (2, 8), (4, 1), (1, 4), (2, 2)], k=3)
        inputs = [torch.randn(shape, dtype=torch.float64, device=device) for shape in shapes]
        tangents = tuple(map(torch.randn_like, inputs))

        def reference(a, b, c, seed=seed):
            return compute_random_formula(PytorchHalves, seed, a, b, c)

        @tilewise.fuse
        def fused(a, b, c, seed=seed):
            return compute_random_formula(halves, seed, a, b, c)

        assert_same_results(fused, reference, *inputs)
        assert_close(*(torch.func.jvp(f, tuple(inputs), tangents) for f in (fused, reference)))


@on_each_device
def test_halves_of_column_indices_and_of_random_numbers(halves, device):
    def compute_whole(x):
        return tilewise.dropout(x, 0.5, seed=3) + tilewise.column_index(x)

    x = torch.randn(4, 8, device=device)
    quarter = tilewise.fuse(lambda x: halves.take(halves.take(compute_whole(x), 1, 0), 1, 1))(x)
    assert torch.equal(quarter, tilewise.fuse(compute_whole)(x)[2:, 4:])


@on_each_device
def test_each_half_of_a_join_gets_its_own_empty_reduction(halves, device):
    fused = tilewise.fuse(lambda x, y: halves.join(y, x.sum(0), 0))
    y = torch.tensor([1.0, 2.0], device=device)
    assert fused(y.new_ones(0, 2), y).tolist() == [1, 2, 0, 0]


@on_each_device
def test_out_may_be_x_when_its_halves_are_written_by_different_passes(halves, device):
    def swap(halves, x):
        return halves.join(halves.take(x, 1, 0), halves.take(x, 0, 0) / x.sum(), 0)

    x = torch.rand(6, 5, device=device)
    expected = swap(PytorchHalves, x)
    assert_close(tilewise.fuse(lambda x: swap(halves, x))(x, out=x), expected)


def test_a_branch_that_is_not_taken_gives_no_nan_gradient():
    fused = tilewise.fuse(lambda x, y: torch.where(y > 0, tilewise.glu(x.sqrt()), 0))
    x, y = torch.tensor([-1.0, 1.0, -1.0, 1.0]), torch.tensor([-1.0, 1.0])
    gradient = compute_with_gradients(fused, x, y)[1]
    assert gradient[::2].tolist() == [0, 0]
    assert (gradient[1::2] < 0).all()


def test_a_half_of_extent_1_is_squeezed_and_assigned():
    @tilewise.fuse(state=["total"])
    def accumulate(total, x):
        total += tilewise.glu(x)
        return tilewise.glu(x).squeeze(-1)

    total, x = torch.ones(3, 1), torch.randn(3, 2)
    assert_close(accumulate(total, x), functional.glu(x)[:, 0])
    assert_close(total, 1 + functional.glu(x))


def test_too_many_halvings_are_an_error():
    @tilewise.fuse
    def halve_repeatedly(x):
        for _ in range(9):
            x = tilewise.glu(x)
        return x

    with pytest.raises(ValueError, match="halved or joined at most 8 times"):
        halve_repeatedly(torch.ones(1024))
