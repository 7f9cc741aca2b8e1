"""The CUDA engine with no GPU: the real NVRTC's output, and the bindings on the fake driver."""

import ctypes
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cuda_formulas
import tilewise
from support import make_array

ROOT = Path(__file__).parents[2]
CALLS = {
    "softshrink": (1, {}),
    "softshrink_grad": (2, {}),
    "pows": (1, {"exponent": 1.7}),
    "pows_grad": (2, {"exponent": 1.7}),
    "asinh_grad": (2, {}),
    "apply_ftrl": (4, {"lr": 0.1, "lr_power": -0.3}),
    "apply_adamw": (4, {"step": 3}),
}
# AdamW stands for the other optimizers, since each kernel costs a run of NVRTC.
NAMES = [
    name
    for name, op in tilewise._core.operators.items()
    if name in CALLS or not (name.startswith("apply_") or op.is_tensor_operator)
]


def run_python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


def check_ptx(ptx, target):
    assert f".target {target}" in ptx
    assert re.search(r"ld\.global\.(v4\.[bfu]32|v2\.[bu]64)", ptx)
    assert re.search(r"st\.global\.(v4\.[bfu]32|v2\.[bu]64)", ptx)
    assert ".local" not in ptx
    assert not re.search(r"\.f64\s+%", ptx)


@pytest.mark.parametrize(
    ("dtype", "target"), [("float32", "sm_90"), ("float16", "sm_75"), ("bfloat16", "sm_80")]
)
@pytest.mark.parametrize("name", NAMES)
def test_ptx_has_wide_accesses_and_no_local_memory_or_float64(name, dtype, target):
    array_count, parameters = CALLS[name]
    arrays = [make_array("numpy", [1], dtype) for _ in range(array_count)]
    function = getattr(tilewise, name)
    check_ptx(tilewise.generate_code(function, *arrays, **parameters, target=target), target)


def test_ptx_of_a_loaded_operator():
    adabelief = tilewise.load(ROOT / "examples/operators/adabelief.h")
    arrays = np.ones((4, 3), np.float32)
    check_ptx(tilewise.generate_code(adabelief, *arrays, step=3, target="sm_90"), "sm_90")


@pytest.mark.parametrize("name", cuda_formulas.make_calls(1, 1))
def test_ptx_of_a_fused_function_has_wide_loads_and_no_local_memory_or_atomics(name):
    function, arrays = cuda_formulas.make_calls(4, 64)[name]
    ptx = tilewise.generate_code(function, *arrays, target="sm_90")
    assert re.search(r"ld\.global\.(v4\.[bfu]32|v2\.[bfu]64)", ptx)
    assert not re.search(r"\.local|\s(atom|red)\.", ptx)
    assert ("shfl.sync" in ptx) == (name != "swiglu")


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("name", cuda_formulas.make_catalogue_calls("float32"))
def test_ptx_of_the_catalogue_has_no_local_memory_or_atomics(name, dtype):
    function, arguments, keywords = cuda_formulas.make_catalogue_calls(dtype)[name]
    ptx = tilewise.generate_code(function, *arguments, **keywords, target="sm_90")
    assert ".target sm_90" in ptx
    assert not re.search(r"\.local|\s(atom|red)\.", ptx)


@pytest.mark.parametrize("target", ["sm_", "sm_90x", "sm_70", "sm_999"])
def test_an_unknown_architecture_is_rejected(target):
    with pytest.raises(ValueError, match=f"target is '?{target}'? but must be .*sm_90"):
        tilewise.generate_code(tilewise.softshrink, np.ones(1, np.float32), target=target)


def test_nvrtc_is_opened_from_its_wheel_and_only_when_needed():
    script = """
import re, numpy, tilewise
def print_libraries():
    print(*sorted(set(re.findall(r"\\S+/lib(?:nvrtc|cuda)\\S+", open("/proc/self/maps").read()))))
x = numpy.ones(4, numpy.float32)
tilewise.softshrink(x)
print_libraries()
tilewise.generate_code(tilewise.softshrink, x, target="sm_90")
print_libraries()
"""
    before, after = run_python("-c", script).splitlines()
    assert before == ""
    assert re.fullmatch(r"\S+/nvidia/\S+/libnvrtc-builtins\S+ \S+/nvidia/\S+/libnvrtc\S+", after)


@pytest.mark.skipif("cuda" in tilewise.engines(), reason="there is a GPU")
def test_a_missing_driver_is_named():
    with pytest.raises(RuntimeError, match=r"^pows: (.*install NVIDIA's driver|cuInit failed)"):
        tilewise.pows(np.ones(3, np.float32), 2, engine="cuda")


def test_a_later_dlpack_major_version_is_rejected():
    class Exporter:
        def __dlpack__(self, **options):
            capsule = np.ones(3, np.float32).__dlpack__(**options)
            get_pointer = ctypes.PYFUNCTYPE(
                ctypes.POINTER(ctypes.c_uint32), ctypes.py_object, ctypes.c_char_p
            )(("PyCapsule_GetPointer", ctypes.pythonapi))
            get_pointer(capsule, b"dltensor_versioned")[0] = 2
            return capsule

    with pytest.raises(TypeError, match="x was exported with DLPack major version 2"):
        tilewise.softshrink(Exporter())


def test_cupy_bindings_on_the_fake_driver(tmp_path):
    compiler = os.environ.get("CXX", "c++")
    libraries = {"driver": tmp_path / "libcuda.so.1", "nvrtc": tmp_path / "libnvrtc.so.13"}
    flags = ["-std=c++20", "-shared", "-fPIC", f"-I{ROOT}", f"-I{ROOT}/include"]
    flags += [f'-DTILEWISE_SOURCE_DIR="{ROOT}"', f'-DTILEWISE_HOST_COMPILER="{compiler}"']
    for name, library in libraries.items():
        source = ROOT / f"tests/cuda/fake_{name}.cpp"
        subprocess.check_call(
            [compiler, *flags, source, "-o", library, f"-Wl,-soname,{library.name}"]
        )
    cache = tmp_path / "cache"
    command = [ROOT / "tests/cuda/fake_cupy.py", *libraries.values()]
    run_python(*command, TILEWISE_CACHE_DIR=str(cache))
    assert list(cache.rglob("*.cubin"))
    # With no compiler on the path, only the disk cache can supply the kernels.
    run_python(*command, TILEWISE_CACHE_DIR=str(cache), PATH="")
