"""A formula's header, and the files that it includes."""

import hashlib
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import NamedTuple

_FILE_NAME = re.compile(r"[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*\.\w+", re.ASCII)
_NAMESPACE = re.compile(r"[A-Za-z_]\w*(::[A-Za-z_]\w*)*", re.ASCII)


class Dependency(NamedTuple):
    """A file that the compiler reads."""

    path: str
    # Whether `path` is relative to the header's directory, so that a copy of that directory has the
    # same dependencies.
    is_local: bool


@dataclass(frozen=True)
class Formula:
    path: Path  # Absolute.
    namespace: str

    def __post_init__(self) -> None:
        if not _FILE_NAME.fullmatch(name := self.path.name):
            raise ValueError(f"load: {name!r} cannot name an operator; name it like my_op.h")
        if not _NAMESPACE.fullmatch(self.namespace):
            raise ValueError(f"load: namespace is {self.namespace!r} but must be a C++ namespace")
        if not stat.S_ISREG(self.path.stat().st_mode):
            raise ValueError(f"load: {self.path} is not a regular file")

    @property
    def struct_name(self) -> str:
        words = (word[0].upper() + word[1:] for word in self.path.stem.split("_"))
        return f"{self.namespace}::ops::{''.join(words)}"

    def generate_source(self) -> str:
        """It includes the header from the directory `formula`."""
        template = Template(Path(__file__).with_name("entry.cpp.in").read_text())
        return template.substitute(
            file_name=self.path.name, name=self.path.stem, struct_name=self.struct_name
        )

    def locate_files(self, dependencies: Iterable[Dependency]) -> list[str]:
        directory = self.path.parent
        return [f"{directory}/{path}" if is_local else path for path, is_local in dependencies]


def hash_files(paths: Iterable[str | Path]) -> str:
    """Raises OSError if a file cannot be read."""
    digest = hashlib.sha256()
    for path in paths:
        with open(path, "rb", buffering=0) as file:
            digest.update(hashlib.sha256(file.readall()).digest())
    return digest.hexdigest()
