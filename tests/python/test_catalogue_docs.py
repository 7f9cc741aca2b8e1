"""The reference table in docs/catalogue.md lists exactly the catalogue."""

import re
from pathlib import Path

import tilewise.torch as tt
from tilewise import _core

PAGE = Path(__file__).parents[2] / "docs" / "catalogue.md"


def test_reference_table_lists_each_operator_with_its_module():
    rows = re.findall(r"^\| `(\w+)` \| (?:`(\w+)` )?\|", PAGE.read_text("utf-8"), re.MULTILINE)
    expected = [(n, op.torch_module) for n, op in _core.operators.items() if op.is_tensor_operator]
    assert sorted(rows) == sorted([*expected, ("linear_cross_entropy", "LinearCrossEntropyLoss")])
    assert {name for row in rows for name in row if name} <= set(tt.__all__)
