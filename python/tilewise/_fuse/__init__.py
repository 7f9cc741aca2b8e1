"""`tilewise.fuse`, and the operations that formulas are written in."""

from tilewise import _core
from tilewise._fuse.value import Value

_core.set_value_type(Value)
