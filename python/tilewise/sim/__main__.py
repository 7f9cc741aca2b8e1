"""Prints the flags that build an Ascend C kernel's test against the simulator."""

import argparse
import shlex

from tilewise.sim import cflags, libs

parser = argparse.ArgumentParser(prog="python -m tilewise.sim", description=__doc__)
parser.add_argument("--cflags", action="store_true", help=cflags.__doc__)
parser.add_argument("--libs", action="store_true", help=libs.__doc__)
arguments = parser.parse_args()
if not (arguments.cflags or arguments.libs):
    parser.error("give --cflags, --libs or both")
print(shlex.join((cflags() if arguments.cflags else []) + (libs() if arguments.libs else [])))
