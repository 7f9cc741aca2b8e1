"""How a fused function's body runs: what it sees, its errors and limits, and its Program."""

import copy
import gc
import inspect
import math
import pickle
import random
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import numpy as np
import pytest
import torch

import tilewise as tw
from formula_support import run_python
from tilewise import _core

GAIN = 2.0


@tw.fuse
def rms_norm(x, weight, eps=1e-6):
    """Scales each row."""
    return x * tw.rsqrt(tw.mean(x * x, axis=-1, keepdims=True) + eps) * weight


def add_to_total(total, x):
    total += x


class Scale(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor([1.0, 2.0]))
        self.offset = 0.0

    @tw.fuse
    def forward(self, x):
        return self.weight * x + (self.offset if self.training else -1)


def test_globals_shapes_and_branches_are_current(monkeypatch):
    @tw.fuse
    def scale(x, exponent):
        return (x**exponent if exponent > 0 else -x) * GAIN / x.shape[0]

    x = np.float32([2, 4])
    assert scale(x, 2).tolist() == [4, 16]
    monkeypatch.setitem(globals(), "GAIN", 4.0)
    assert scale(x, 2).tolist() == [8, 32]
    assert scale(x[:1], 4).tolist() == [64]
    assert scale(x[:1], 5).tolist() == [128]
    assert scale(x, 0).tolist() == [-4, -8]


def test_attributes_are_current_and_a_captured_tensor_has_a_gradient():
    module, x = Scale(), torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    module(x).sum().backward()
    assert module.weight.grad.tolist() == [4, 6]
    module.offset, module.weight = 0.5, torch.nn.Parameter(torch.ones(2))
    torch.testing.assert_close(module(x), x + 0.5)
    torch.testing.assert_close(module.eval()(x), x - 1)


def test_fused_functions_and_built_in_operators_are_inlined():
    @tw.fuse
    def combine(x):
        y = tw.softshrink(rms_norm(x, 2), 0.5)
        y += tw.pows(abs(x), 1.5)
        return y

    x = np.float32([[1, -2, 0.1]])
    expected = tw.softshrink(rms_norm(x, 2), 0.5) + tw.pows(abs(x), 1.5)
    np.testing.assert_array_equal(combine(x), expected)
    assert tw.generate_code(combine, x, target="program").count("tilewise program") == 1


def branch_on_value(total, x):
    total += 1
    return x if x > 0 else -x


def call_math(total, x):
    total += 1
    return math.exp(x)


def call_unsupported(total, x):
    total += 1
    return np.cumsum(x)


def use_missing_attribute(total, x):
    total += 1
    return x.reshape(-1)


def mismatch_shapes(total, x):
    total += 1
    return x + np.ones(3)


def reduce_missing_axis(total, x):
    total += 1
    return tw.sum(x, axis=1)


def change_input(total, x):
    total += 1
    x *= 2


def add_string(total, x):
    total += 1
    return x + "1"


def add_complex(total, x):
    total += 1
    return x + 1j


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        (branch_on_value, TypeError, "tilewise.where"),
        (call_math, TypeError, "tilewise.exp in place of math.exp"),
        (call_unsupported, TypeError, "cannot use numpy.cumsum"),
        (use_missing_attribute, AttributeError, "reshape"),
        (mismatch_shapes, ValueError, r"\[2\] and \[3\] do not broadcast"),
        (reduce_missing_axis, ValueError, "axis 1 is out of range for rank 1"),
        (change_input, TypeError, "cannot be changed in place"),
        (add_string, TypeError, "str"),
        (add_complex, TypeError, "complex"),
    ],
)
def test_an_error_names_the_function_shows_the_line_and_changes_nothing(body, error, message):
    total, x = np.ones((2, 2), np.float32)
    with pytest.raises(error, match=f"^{body.__name__}: .*{message}") as raised:
        tw.fuse(body, state=["total"])(total, x)
    lines, first_number = inspect.getsourcelines(body)
    assert str(raised.value).endswith(f"{__file__}:{first_number + 2}\n    {lines[2].strip()}")
    assert total.tolist() == x.tolist() == [1, 1]
    np.testing.assert_allclose(rms_norm(x, 3), [3, 3], 1e-6)


def test_an_error_in_a_nested_formula_has_one_location():
    @tw.fuse
    def outer(x):
        return rms_norm(x, np.ones(3))

    with pytest.raises(ValueError, match="do not broadcast") as raised:
        outer(np.ones(2))
    assert str(raised.value).count("\n  in ") == 1
    assert str(raised.value).startswith("outer: rms_norm: the shapes")
    assert str(raised.value).endswith("+ eps) * weight")


def test_the_bodys_own_exception_is_unchanged():
    def reject(x):
        raise ValueError("x is invalid")

    with pytest.raises(ValueError, match=r"^x is invalid$"):
        tw.fuse(reject)(np.ones(2))


@pytest.mark.parametrize(
    ("body", "x", "message"),
    [
        (lambda x: {"x": x}, np.ones(2), "must return an array or a tuple of arrays; got dict"),
        (lambda x: (x, None), np.ones(2), "must return an array or a tuple of arrays"),
        (lambda x: x, np.ones(2, complex), "x .*complex"),
        (lambda x: x, np.array(["a"]), "x "),
    ],
)
def test_invalid_inputs_and_results_are_rejected(body, x, message):
    with pytest.raises(TypeError, match=f"^<lambda>: .*{message}"):
        tw.fuse(body)(x)


def test_a_value_is_invalid_after_its_call():
    escaped = []
    tw.fuse(lambda x: escaped.append(x * 2) or x)(np.ones(2))
    for use in (lambda v: v + 1, tw.exp, lambda v: v.shape, lambda v: rms_norm(np.ones(2), v)):
        with pytest.raises(RuntimeError, match="valid"):
            use(escaped[0])
    with pytest.raises(RuntimeError, match="no longer valid"):
        tw.fuse(lambda x: escaped[0])(np.ones(2))
    assert "value of a formula" in repr(escaped[0])


def apply_steps(x, step_count):
    for step in range(step_count):
        x = x * (1 - 1e-4) + step * 1e-8
    return x


def test_the_largest_formula_runs_and_has_a_gradient():
    x = torch.tensor([1.0, -2.0], dtype=torch.float64, requires_grad=True)
    result = tw.fuse(apply_steps)(x, 5000)
    np.testing.assert_allclose(result.detach(), apply_steps(x.detach().numpy(), 5000), 1e-11)
    (gradient,) = torch.autograd.grad(result.sum(), x)
    np.testing.assert_allclose(gradient, (1 - 1e-4) ** 5000, 1e-11)


def test_32_arrays_have_gradients():
    def multiply_prefixes(*arrays):
        return tuple(reduce(lambda a, b: a * b, arrays[: i + 1]) for i in range(len(arrays)))

    inputs = [(torch.rand(3, 4) + 0.5)[: 1 + 2 * (i % 2)].requires_grad_() for i in range(32)]
    actual, expected = tw.fuse(multiply_prefixes)(*inputs), multiply_prefixes(*inputs)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(results, inputs, expected) for results in (actual, expected))
    )


def test_larger_formulas_are_rejected_at_the_limit():
    x = np.ones(2, np.float32)
    for step_count in (5001, 10**12):
        with pytest.raises(ValueError, match=r"^apply_steps: .* at most 10000 operations"):
            tw.fuse(apply_steps)(x, step_count)
    with pytest.raises(ValueError, match="read at most 32 arrays"):
        tw.fuse(lambda *arrays: sum(arrays))(*np.ones((33, 2)))
    with pytest.raises(ValueError, match="write at most 32 arrays"):
        tw.fuse(lambda x: (x,) * 33)(x)


def test_threads_trace_independently():
    @tw.fuse
    def add_slowly(x, count):
        for _ in range(count):
            x = x + 1
            time.sleep(0)  # Lets another thread trace.
        return x, tw.sum(x)

    def run(count):
        x, total = add_slowly(np.zeros(50_000, np.float32), count)
        return x[-1], total

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(40))) == [(n, 50_000 * n) for n in range(40)]


def test_a_fused_function_keeps_its_metadata_and_pickles():
    assert (rms_norm.__name__, rms_norm.__doc__) == ("rms_norm", "Scales each row.")
    assert str(inspect.signature(rms_norm)) == "(x, weight, eps=1e-06)"
    for function in (rms_norm, tw.exp, tw.sum, tw.where):
        assert pickle.loads(pickle.dumps(function)) is copy.deepcopy(function) is function
    total = np.float32([1])
    pickle.loads(pickle.dumps(tw.fuse(add_to_total, state=["total"])))(total, 2)
    assert total == 3
    assert pickle.loads(pickle.dumps(Scale().forward))(torch.ones(2)).tolist() == [1, 2]


def test_a_formula_needs_neither_pytorch_nor_a_compiler():
    program = """import sys, numpy, tilewise as tw
print(tw.fuse(lambda x: tw.sum(x * x))(numpy.float32([3, 4])), "torch" in sys.modules)"""
    result = run_python(program, TILEWISE_JIT="background", CXX="missing-compiler")
    assert (result.stdout, result.stderr) == ("25.0 False\n", "")


JIT_PROGRAM = """
import hashlib, os, pathlib, numpy, tilewise as tw

def normalize_rows(x, weight):
    centered = x - tw.mean(x, -1, True)
    return tw.erf(centered * tw.rsqrt(tw.mean(centered**2, -1, True))) * weight

def sum_columns(x, weight):
    return tw.sum(tw.where(x > 0, x**1.7, tw.sin(x * weight)), 0)

x = numpy.random.default_rng(0).normal(size=(70, 1030)).astype("float32")
for body in (normalize_rows, sum_columns):
    print(hashlib.sha256(tw.fuse(body)(x, x[0].astype("float16"))).hexdigest())
print(os.environ["TILEWISE_CACHE_DIR"] in pathlib.Path("/proc/self/maps").read_text())
"""


def test_the_jit_gives_the_bits_of_the_interpreter():
    interpreted = run_python(JIT_PROGRAM, TILEWISE_JIT="off").stdout.split()
    compiled = run_python(JIT_PROGRAM, TILEWISE_JIT="wait").stdout.split()
    assert (interpreted.pop(), compiled.pop()) == ("False", "True")
    assert interpreted == compiled


def test_generate_code_runs_nothing_and_holds_no_extent_or_scalar():
    def generate(shape, eps, target):
        return tw.generate_code(rms_norm, np.ones(shape, np.float16), 2, eps=eps, target=target)

    for target, operation in [("program", "reduce_sum"), ("c++", "sqrt"), ("sm_90", ".entry")]:
        assert operation in generate((2, 3), 0.1, target)
        assert generate((2, 3), 0.1, target) == generate((7, 5), 0.2, target)
    total = np.float32([1, 1])
    update = tw.fuse(add_to_total, state=["total"])
    assert "written" in tw.generate_code(update, total, 2, target="program")
    assert total.tolist() == [1, 1]
    assert "multiply" in tw.generate_code(Scale().forward, torch.ones(2), target="program")
    with pytest.raises(ValueError, match="target is 'tpu'"):
        generate((2, 3), 0.1, "tpu")


def test_damaged_program_text_is_rejected_or_else_runs():
    def body(x, y):
        return tw.where(tw.column_index(x) > 0, x**1.7, y), tw.sum(rms_norm(x, y), 0)[:, None]

    inputs = (torch.rand(3, 3), torch.rand(3))
    text = tw.generate_code(tw.fuse(body), *inputs, target="program")
    assert _core.Program.parse("damaged", text).text == text
    rng, words = random.Random(0), text.split(" ")
    rejected_count = run_count = 0
    for _ in range(3000):
        damaged = words.copy()
        index = rng.randrange(len(words))
        similar = [word for word in words if word[0] == words[index][0]]
        damaged[index] = rng.choice([*similar, "", "%99999", "-9", "4294967295"])
        try:
            program = _core.Program.parse("damaged", " ".join(damaged))
            results = program.run(inputs, [1.5] * 8)
        except (TypeError, ValueError):
            rejected_count += 1
            continue
        assert [x.ndim for x in results] == [len(extents) for _, extents in program.operands[2:]]
        run_count += 1
    assert min(rejected_count, run_count) > 100
    with pytest.raises(ValueError, match="line 1 is not valid"):
        _core.Program.parse("damaged", text.replace("program 2", "program 1"))


@pytest.mark.parametrize("make_array", [np.ones, lambda n: torch.ones(n, requires_grad=True)])
def test_calls_retain_no_objects(make_array):
    x = make_array(4)
    failing = tw.fuse(lambda x: bool(x * 2))

    def call_repeatedly():
        for step in range(500):
            result = rms_norm(x, [1.0, 2.0, 3.0, 4.0], eps=step + 0.5)
            if torch.is_tensor(result):
                result.sum().backward()
            with pytest.raises(TypeError):
                failing(x)
        reference = weakref.ref(result)
        del result
        assert reference() is None
        gc.collect()
        sys._clear_type_cache()  # It holds a bounded number of attribute names.
        return sys.getallocatedblocks(), sys.getrefcount(x)

    (block_count, reference_count), later = call_repeatedly(), call_repeatedly()
    assert later[0] - block_count < 100
    assert later[1] == reference_count
