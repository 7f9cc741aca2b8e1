"""Users' own operators, through tilewise.load."""

import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch

import tilewise
from formula_support import SCALE, run_python, write_scale
from support import DTYPES, compute_ulp_error, make_array, to_float64

EXAMPLES = Path(__file__).parents[2] / "examples" / "operators"
ENGINES = ["cpu", "ascend-sim"]

GATE = """\
#include "tilewise/formula.h"
namespace acme::ops {
using tilewise::Role;
struct Gate {
  struct Params { float power = 2, gain; } p;
  static constexpr tilewise::Parameter<Params> parameters[] = {
      {"power", &Params::power}, {"gain", &Params::gain}};
  static constexpr tilewise::Operand operands[] = {
      {"total", Role::state}, {"x", Role::input}, {"a", Role::output}, {"b", Role::output}};
  template <class V>
  TILEWISE_FORMULA void operator()(V& total, const V& x, V& a, V& b) const {
    a = tanh(x) * abs(p.gain);
    b = sigmoid(x);
    b /= 2;
    total += pow(x, p.power);
  }
};
}
"""

TANGLE = """\
#include "tilewise/formula.h"
namespace tilewise::ops {
struct Tangle {
  using Params = NoParams;
  static constexpr Operand operands[] = {
      {"a", Role::state}, {"x", Role::input}, {"b", Role::state}, {"first", Role::output},
      {"twin", Role::output}, {"later", Role::output}, {"three", Role::output},
      {"zero", Role::output}};
  template <class V>
  TILEWISE_FORMULA void operator()(V& a, V x, V& b, V& first, V& twin, V& later, V& three,
                                   V& zero) const {
    const V old = a;
    a = b;
    b = old;
    twin = first = mul_add(x + 1, 2, a);
    for (int i = 0; i < 3; ++i) x = mul_add(x, 0.5, first);
    later = select((x > 0) | (V(1) < 0), mul_add(first, first, x), -b);
    three = sqrt(V(9));
    zero = V();
  }
};
}
"""

TYPED = """\
#include "tilewise/formula.h"
namespace tilewise::ops {
struct Typed {
  struct Params {
    double lambda;
    std::int64_t step = 1;
    std::int32_t count = 2;
    bool negate = false;
  } p;
  static constexpr Parameter<Params> parameters[] = {{"lambda", &Params::lambda},
      {"step", &Params::step}, {"count", &Params::count}, {"negate", &Params::negate}};
  static constexpr Operand operands[] = {{"in", Role::input}, {"out", Role::output}};
  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, V& out) const {
    if (p.count == 100) return;
    out = x * float((p.lambda - 1) * 0x1p40) + float(p.step % 10 * p.count);
    if (p.negate) out = -out;
  }
};
}
"""


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TILEWISE_CACHE_DIR", str(tmp_path_factory.mktemp("cache") / "absent"))
        patch.setenv("TILEWISE_JIT", "off")
        yield


@pytest.fixture(scope="module")
def gate(cache, tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "gate.h"
    path.write_text(GATE)
    return tilewise.load(path, namespace="acme")


@pytest.fixture(scope="module")
def typed(cache, tmp_path_factory):
    path = tmp_path_factory.mktemp("typed") / "typed.h"
    path.write_text(TYPED)
    return tilewise.load(path)


def compute_adabelief(w, m, s, grad, step, lr):
    m = 0.9 * m + 0.1 * grad
    s = 0.999 * s + 0.001 * (grad - m) ** 2 + 1e-16
    return w - lr * m / (1 - 0.9**step) / ((s / (1 - 0.999**step)) ** 0.5 + 1e-16), m, s


@pytest.mark.parametrize("engine", ENGINES)
def test_adabelief_follows_its_float64_definition(engine):
    adabelief = tilewise.load(EXAMPLES / "adabelief.h")
    w, m, s = torch.randn(3000), torch.zeros(3000), torch.zeros(3000)
    expected = w.double(), m.double(), s.double()
    for step in range(1, 11):
        grad = torch.randn(3000)
        expected = compute_adabelief(*expected, grad.double(), step, lr=0.05)
        assert adabelief(w, m, s, grad, step=step, lr=0.05, engine=engine) is w
    torch.testing.assert_close(w.double(), expected[0], rtol=1e-6, atol=1e-6)
    assert w._version == m._version == s._version == 10


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_a_step_scales_the_gradient_of_strided_arrays(dtype, engine):
    adabelief = tilewise.load(EXAMPLES / "adabelief.h")
    rng = np.random.default_rng(0)
    w, grad = (make_array("numpy", rng.normal(size=(70, 90)), dtype) for _ in range(2))
    w, grad, (m, s) = w.T, grad.T[::-1], np.ones((2, 90, 70), np.float32)
    expected = compute_adabelief(to_float64(w), 1, 1, -0.5 * to_float64(grad), 3, lr=0.5)
    scale = abs(to_float64(w)) + 1
    options = {"maximize": True, "grad_scale": 0.5, "stochastic_rounding": False}
    adabelief(w, m, s, grad, step=3, lr=0.5, **options, engine=engine)
    assert compute_ulp_error(w, expected[0], dtype, scale) <= (4 if dtype == "float32" else 0.6)
    assert compute_ulp_error(s, expected[2], "float32") <= 1


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_a_step_rounds_stochastically(dtype):
    adabelief = tilewise.load(EXAMPLES / "adabelief.h")
    w, grad = make_array("numpy", np.ones((2, 1 << 16)), dtype)
    m, s = np.zeros((2, 1 << 16), np.float32)
    expected = 1, 0, 0
    for step in range(1, 21):
        expected = compute_adabelief(*expected, 1, step, lr=5e-5)
        adabelief(w, m, s, grad, step=step, lr=5e-5)
    assert 1 - to_float64(w).mean() == pytest.approx(1 - expected[0], rel=0.03)


def test_signatures_come_from_the_header(gate):
    adabelief = tilewise.load(str(EXAMPLES / "adabelief.h"))
    assert adabelief.__name__ == "adabelief"
    assert str(inspect.signature(adabelief)) == (
        "(w, m, s, grad, *, lr=0.001, beta1=0.9, beta2=0.999, eps=1e-16, step, seed=0, "
        "stochastic_rounding=True, maximize=False, grad_scale=1.0, out=None, engine=None)"
    )
    assert str(inspect.signature(gate)) == "(total, x, *, power=2.0, gain, out=None, engine=None)"


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_several_outputs_beside_wider_state(gate, library, engine):
    x, total = (
        make_array(library, [-1, 0.5, 3], "bfloat16"),
        make_array(library, [1, 1, 1], "float32"),
    )
    a, b = gate(total, x, gain=-0.5, engine=engine)
    assert a.dtype == b.dtype == x.dtype
    assert compute_ulp_error(a, np.tanh(to_float64(x)) / 2, "bfloat16") <= 0.6
    assert compute_ulp_error(b, 0.5 / (1 + np.exp(-to_float64(x))), "bfloat16") <= 0.6
    np.testing.assert_allclose(to_float64(total), [2, 1.25, 10], rtol=2**-15)

    out = (b, a)
    assert gate(total, x, gain=0, out=out, engine=engine) is out
    assert not to_float64(b).any()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_values_may_be_swapped_shared_or_constant(tmp_path, dtype, engine):
    (tmp_path / "tangle.h").write_text(TANGLE)
    a, x, b = np.random.default_rng(0).integers(-2, 3, (3, 70_001))
    first = 2 * (x + 1) + b
    looped = x / 8 + 1.75 * first
    later = np.where(looped > 0, first * first + looped, -a)
    arrays = [array.astype(dtype) for array in (a, x, b)]
    results = tilewise.load(tmp_path / "tangle.h")(*arrays, engine=engine)
    np.testing.assert_array_equal(arrays, [b, x, a])
    np.testing.assert_array_equal(results, np.broadcast_arrays(first, first, later, 3, 0))


def test_state_alone_returns_nothing():
    running_mean = tilewise.load(
        Path(__file__).parents[1] / "formulas/running_mean.h", namespace="probes"
    )
    mean, outliers, x = np.float32([[8], [0], [4]])
    assert running_mean(mean, outliers, x, 0.25) is None
    assert (mean, outliers) == (7, 1)
    assert "out" not in inspect.signature(running_mean).parameters


def test_inputs_broadcast_and_may_have_any_dtype(gate):
    total, x = np.ones((2, 3)), np.int64([1, 2, 3])
    a, b = gate(total, x, gain=1)
    np.testing.assert_array_equal(total, [[2, 5, 10]] * 2)
    np.testing.assert_allclose(a, [np.tanh(x)] * 2, rtol=2e-7)
    np.testing.assert_allclose(b, [0.5 / (1 + np.exp(-x))] * 2, rtol=2e-7)
    with pytest.raises(ValueError, match="gate: cannot assign a value of shape"):
        gate(total[0], np.ones((2, 3)), gain=1)


def test_a_formula_reduces_and_differentiates():
    row_statistics = tilewise.load(
        Path(__file__).parents[1] / "formulas/row_statistics.h", namespace="probes"
    )

    def compute_reference(x, labels, peak):
        peak.copy_(torch.maximum(peak, x.detach().amax(-1, True)))
        loss = torch.nn.functional.cross_entropy(x, labels[:, 0])
        return x - x.mean(-1, True), x.sum(0), loss

    def differentiate(function):
        x = torch.linspace(-2, 3, 12, dtype=torch.float64).sin().view(3, 4).requires_grad_()
        peak = torch.zeros(3, 1, dtype=torch.float64)
        results = function(x, torch.tensor([[3], [0], [1]]), peak)
        (gradient,) = torch.autograd.grad(results, x, results, create_graph=True)
        return *results, peak, gradient, *torch.autograd.grad(gradient.square().sum(), x)

    torch.testing.assert_close(differentiate(row_statistics), differentiate(compute_reference))


def test_a_loaded_function_is_inlined_in_a_fused_one(typed):
    function = tilewise.fuse(lambda x: tilewise.sum(typed(x * x, 1 + 2**-40, negate=True)))
    x = torch.tensor([1.0, 3.0], requires_grad=True)
    result = function(x)
    result.backward()
    assert (result, x.grad.tolist()) == (-14, [-2, -6])


def test_errors_name_the_argument_and_change_nothing(gate):
    total, x, a = np.ones((3, 4), np.float32)
    for options, error, message in [
        ({"gain": np.nan}, ValueError, "gate: gain is nan but must be finite"),
        ({"out": a}, TypeError, "gate: out must be None or a tuple of 2 arrays"),
        ({"out": (a, a)}, ValueError, "gate: a overlaps b"),
        ({"out": (a, a[:2])}, ValueError, r"gate: b has shape"),
        ({"engine": "tpu"}, ValueError, "gate: engine is 'tpu'"),
    ]:
        with pytest.raises(error, match=message):
            gate(total, x, **{"gain": 1} | options)
    with pytest.raises(TypeError, match=r"gate\(\) missing .* 'gain'"):
        gate(total, x)
    with pytest.raises(ValueError, match="beta1 is 1 but must be at least 0 and less than 1"):
        tilewise.load(EXAMPLES / "adabelief.h")(total, x, a, a.copy(), step=1, beta1=1)
    assert (total == 1).all()


def test_parameters_keep_their_types(typed):
    x = np.float32([3])
    assert typed(x, 1 + 2**-40, 2**60 + 1, 5, True) == -(3 + 7 * 5)


def test_python_keywords_are_valid_names(typed):
    assert typed(in_=np.float32([3]), lambda_=1) == 2


def test_an_unwritten_output_is_an_error_at_load_or_else_at_the_call(typed, tmp_path):
    path = write_scale(tmp_path, 2, SCALE.replace("V& out", "V out"))
    with pytest.raises(tilewise.CompileError, match=f"^{path}: .* never writes the output out"):
        tilewise.load(path)
    with pytest.raises(tilewise.CompileError, match="typed: the formula never writes"):
        typed(np.float32([3]), 1, count=100)


@pytest.mark.parametrize("replacement", ["", ', {"negate", &Params::count}'])
def test_every_member_of_params_must_be_listed(tmp_path, replacement):
    """The unlisted bool fits in what would be padding."""
    (tmp_path / "typed.h").write_text(TYPED.replace(', {"negate", &Params::negate}', replacement))
    with pytest.raises(tilewise.CompileError, match="must list each member of Params once"):
        tilewise.load(tmp_path / "typed.h")


def test_a_step_does_not_hide_an_unlisted_member(tmp_path):
    source = (EXAMPLES / "adabelief.h").read_text()
    (tmp_path / "adabelief.h").write_text(source.replace("Step step;", "Step step; bool unlisted;"))
    with pytest.raises(tilewise.CompileError, match="must list each member of Params once"):
        tilewise.load(tmp_path / "adabelief.h")


def test_a_function_pickles(gate):
    assert inspect.signature(pickle.loads(pickle.dumps(gate))) == inspect.signature(gate)
    program = """import pickle, sys, numpy
total, x = numpy.float32([[1], [3]])
pickle.loads(bytes.fromhex(sys.argv[1]))(total, x, gain=1)
print(*total)"""
    assert run_python(program, pickle.dumps(gate).hex()).stdout == "10.0\n"


@pytest.mark.parametrize(
    ("old", "new", "first_line", "second_line"),
    [
        ("x * kFactor", "lgamma(x)", r"scale\.h:9: error: ", "out = lgamma(x);"),
        ("x * kFactor", 'softshrink("", 1)', r"scale\.h:9: error: ", 'out = softshrink("", 1);'),
        ("out) const", "out)", r"scale\.h:8: error: .*must be const", "V& out) {"),
        ("../common/factor.h", "absent.h", r"scale\.h:2: error: .*absent", '"absent.h"'),
        ("struct Scale", "struct Other", r"scale\.h: error: ", "struct tilewise::ops::Scale."),
        ("Role::output", "Role::input", r"scale\.h: error: .*needs an output or a state", ""),
    ],
)
def test_a_compile_error_starts_with_the_users_line(tmp_path, old, new, first_line, second_line):
    path = write_scale(
        tmp_path, 2, SCALE.replace(old, new).replace("formula.h", "ops/softshrink.h")
    )
    with pytest.raises(tilewise.CompileError, match=f"^{path.parent}/{first_line}") as caught:
        tilewise.load(path)
    assert str(caught.value).splitlines()[1].endswith(second_line)


def test_a_broken_rule_is_not_blamed_on_the_structs_name(tmp_path):
    with pytest.raises(tilewise.CompileError, match="needs an output") as caught:
        tilewise.load(write_scale(tmp_path, 2, SCALE.replace("Role::output", "Role::input")))
    assert "must define the struct" not in str(caught.value)


def test_names_are_never_run_as_code(tmp_path):
    with pytest.raises(ValueError, match=r"'x=print\(1\)' is not a valid parameter name"):
        tilewise.load(write_scale(tmp_path, 2, SCALE.replace('"x"', '"x=print(1)"')))
    with pytest.raises(ValueError, match="cannot name an operator"):
        tilewise.load(tmp_path / "my op;.h")
    with pytest.raises(ValueError, match=r"must be a C\+\+ namespace"):
        tilewise.load(tmp_path / "ops/scale.h", namespace="a;b")
    with pytest.raises(FileNotFoundError, match=r"absent\.h"):
        tilewise.load(tmp_path / "absent.h")
