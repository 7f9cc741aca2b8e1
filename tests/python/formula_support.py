"""A small formula, and processes that load it, for the tests of tilewise.load and of the JIT."""

import os
import shlex
import subprocess
import sys

COMPILER = os.environ.get("CXX", "c++")

SCALE = """\
#include "tilewise/formula.h"
#include "../common/factor.h"
namespace tilewise::ops {
struct Scale {
  using Params = NoParams;
  static constexpr Operand operands[] = {{"x", Role::input}, {"out", Role::output}};
  template <class V>
  TILEWISE_FORMULA void operator()(const V& x, V& out) const {
    out = x * kFactor;
  }
};
}
"""


def write_scale(root, factor=2, source=SCALE):
    for name, text in (
        ("ops/scale.h", source),
        ("common/factor.h", f"constexpr float kFactor = {factor};"),
    ):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text.encode())
    return root / "ops/scale.h"


def write_compiler(directory, script):
    """A value for CXX. The shell script has its own directory in $directory."""
    path = directory / "compiler"
    path.write_text(f"#!/bin/sh\ndirectory={shlex.quote(str(directory))}\n{script}\n")
    path.chmod(0o700)
    return str(path)


def run_python(program, *arguments, **environment):
    """Returns the completed process, which must have succeeded."""
    result = subprocess.run(
        [sys.executable, "-c", program, *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 0, result.stderr
    return result
