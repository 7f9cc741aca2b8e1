"""Uses an installed wheel, as a program outside the checkout would."""

import os
import tempfile
from importlib import resources
from pathlib import Path

import numpy as np

import tilewise

assert tilewise.pows(np.full(100_000, 4, np.float32), 1.5).min() == 8
for name in (
    "py.typed",
    "_core.pyi",
    "_generated.pyi",
    "torch/__init__.py",
    "torch/_generated.pyi",
    "lib/libtilewise_sim.a",
    "sim/compile_flags.txt",
):
    assert resources.files(tilewise).joinpath(name).is_file(), name

with tempfile.TemporaryDirectory() as os.environ["TILEWISE_CACHE_DIR"]:
    step = tilewise.load(Path(__file__).parents[2] / "examples/operators/adabelief.h")
    hyperparameters = {"step": 1, "lr": 0.25, "beta1": 0.5, "beta2": 0.75}
    w, m, s, grad = np.float32([[1], [0], [0], [4]])
    assert step(w, m, s, grad, **hyperparameters, engine="ascend-sim") == 0.5

    # The JIT finds its headers in the wheel.
    os.environ["TILEWISE_JIT"] = "wait"
    w, m, s, grad = np.float32([[1], [0], [0], [4]])
    assert step(w, m, s, grad, **hyperparameters) == 0.5
    assert len(list(Path(os.environ["TILEWISE_CACHE_DIR"]).rglob("*.so"))) == 2
