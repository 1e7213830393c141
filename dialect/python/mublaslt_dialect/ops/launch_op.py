"""`mublaslt.launch`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlir import ir

from mublaslt_dialect.ops.view import DefinedOp, builds, create


class LaunchOp(DefinedOp):
    """Runs a generated kernel."""

    OPERATION_NAME = "mublaslt.launch"


@builds(LaunchOp)
def launch(
    kernel: str,
    items: ir.Value,
    group: ir.Value,
    inputs: Sequence[ir.Value],
    outputs: Sequence[ir.Value],
    **keywords: Any,
) -> LaunchOp:
    """Builds a `mublaslt.launch` of the function named `kernel`."""
    operands = {"items": items, "group": group, "inputs": inputs, "outputs": outputs}
    return create(LaunchOp, kernel=kernel, **operands, **keywords)
