import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "examples/ftrl_sparsity.py"


@pytest.fixture
def run_example(monkeypatch, capsys, tmp_path):
    def run_example(*arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", ["example", *arguments])
        runpy.run_path(str(EXAMPLE), run_name="__main__")
        assert (tmp_path / "ftrl_sparsity.png").read_bytes().startswith(b"\x89PNG")
        return np.loadtxt(capsys.readouterr().out.splitlines()[1:-1], unpack=True)

    return run_example


def test_digits(run_example):
    _, zero_fractions, accuracy = run_example()
    assert (np.diff(zero_fractions) > 0).all()
    assert accuracy[zero_fractions > 0.5].max() > 0.9


def test_libsvm_with_bom_and_crlf(run_example, tmp_path):
    (tmp_path / "a b.txt").write_text("\ufeff" + "+1 1:1\r\n-1 2:0.5 # no\r\n\r\n" * 20, "utf-8")
    assert run_example("a b.txt")[2][0] == 1


def test_libsvm_with_three_classes(run_example, tmp_path, capsys):
    (tmp_path / "three").write_text("0 1:1\n1 1:1\n2 1:1\n")
    with pytest.raises(SystemExit):
        run_example("three")
    assert "expected 2 distinct labels; got 3" in capsys.readouterr().err
