"""The source that all device kernels share."""

from pathlib import Path

_HERE = Path(__file__).parent
_PACKAGE = _HERE.parents[1]
# The runtime owns the conversions. A build installs a copy; a checkout has the original.
_INSTALLED = _PACKAGE / "_native" / "conversions.cuh"
_ORIGINAL = _PACKAGE.parents[1] / "runtime" / "device" / "kernels" / _INSTALLED.name

PRELUDE = "".join(
    path.read_text(encoding="utf-8")
    for path in (_INSTALLED if _INSTALLED.exists() else _ORIGINAL, _HERE / "prelude.cuh")
)
