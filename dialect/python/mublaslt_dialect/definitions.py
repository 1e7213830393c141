"""What ODS defines. The build puts it into the package's library, as JSON."""

from __future__ import annotations

import ctypes
import json
from typing import Any, Literal, NamedTuple, get_args

from mublaslt_dialect import native

Curve = Literal["ramp", "erf", "tanh"]


class Activation(NamedTuple):
    """A row of the table in Activations.td, which explains the columns."""

    word: str
    title: str
    family: str
    backward: str | None
    curve: Curve
    scales: list[float]
    cubic: float


_text = ctypes.PYFUNCTYPE(ctypes.c_char_p)(
    ("mublasltDefinitions", native.library("MublasltPython"))
)
_DEFINITIONS = json.loads(_text())

MANUAL: list[tuple[str, str, str]] = _DEFINITIONS["manual"]
"""The name, summary and description of the dialect, each op and each attribute."""
OPS: dict[str, Any] = _DEFINITIONS["ops"]
ENUMS: dict[str, dict[int, str]] = {
    name: {int(number): word for number, word in cases.items()}
    for name, cases in _DEFINITIONS["enums"].items()
}
FORWARD = {row["word"]: Activation(**row) for row in _DEFINITIONS["activations"]}
BACKWARD = {row.backward: row for row in FORWARD.values() if row.backward}
ROWS = FORWARD | BACKWARD
"""The row of each activation and of each derivative, by its word."""
GATED = frozenset(word for word, row in ROWS.items() if row.curve != "ramp")
"""Those that need real numbers, and whose aux is the pre-activation and not a mask."""

if _unknown := {row.curve for row in FORWARD.values()} - set(get_args(Curve)):
    raise NotImplementedError(f"the type Curve lacks {_unknown}")
