import json
from pathlib import Path

import numpy as np
import pytest
import torch

import tilewise
from support import (
    compute_ftrl_reference,
    compute_ulp_error,
    get_ftrl_ulp_bound,
    get_ulp_bound,
    make_array,
    to_float64,
)

LINES = (Path(__file__).parents[1] / "data/cases.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_case(case, library):
    op, dtype = case["op"], case["dtype"]
    params = {name: float(value) for name, value in case["params"].items()}
    arrays = {name: make_array(library, values, dtype) for name, values in case["inputs"].items()}
    if "indices" in arrays:
        indices = np.array(case["inputs"]["indices"], np.int64)
        arrays["indices"] = torch.from_numpy(indices) if library == "torch" else indices

    for _ in range(case.get("steps", 1)):
        before = {name: to_float64(array) for name, array in arrays.items()}
        if "error" in case:
            with pytest.raises((ValueError, IndexError), match=op):
                getattr(tilewise, op)(**arrays, **params)
            np.testing.assert_equal({name: to_float64(a) for name, a in arrays.items()}, before)
            return
        arrays_after = arrays | {"out": getattr(tilewise, op)(**arrays, **params)}

    for name, values in case["expect"].items():
        actual, expected = arrays_after[name], np.array(values, np.float64)
        if name == "out":
            assert compute_ulp_error(actual, expected, dtype) <= get_ulp_bound(
                op, dtype, params.get("exponent")
            )
            zeros = expected == 0
            assert (np.signbit(to_float64(actual)) == np.signbit(expected))[zeros].all()
        else:
            scale = compute_ftrl_scales(before, params)[name][1]
            assert compute_ulp_error(actual, expected, dtype, scale) <= get_ftrl_ulp_bound(
                name, dtype
            )


def compute_ftrl_scales(before, params):
    grad = before["grad"]
    if "indices" in before:
        grad = np.zeros_like(before["var"])
        np.add.at(grad, before["indices"].astype(int), before["grad"].reshape(-1, *grad.shape[1:]))
    return compute_ftrl_reference(before["var"], before["accum"], before["linear"], grad, **params)
