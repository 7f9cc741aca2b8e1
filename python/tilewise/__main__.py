"""Prints what Tilewise runs on here."""

import sys

import tilewise

try:
    instruction_set = tilewise.instruction_set()
except ValueError as error:
    sys.exit(str(error))

print(f"tilewise {tilewise.__version__}")
print(f"instruction set: {instruction_set}")
print(f"threads: {tilewise.num_threads()}")
print(f"engines: {', '.join(tilewise.engines())}")
