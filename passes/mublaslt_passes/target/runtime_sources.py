"""The runtime's source files that the passes also read."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def read_runtime_source(path: str) -> str:
    """The build installs a copy into the package. A checkout has the original."""
    installed = _PACKAGE / "_native" / Path(path).name
    found = installed if installed.exists() else _PACKAGE.parents[1] / "runtime" / path
    return found.read_text(encoding="utf-8")
