"""`mublaslt.launch`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from mlir import ir

from mublaslt_dialect.ops.view import Field, create, has_flag, segment_sizes


class LaunchOp(ir.OpView):
    """Runs a generated kernel."""

    OPERATION_NAME = "mublaslt.launch"

    reads_outs = Field(has_flag)
    strided = Field(has_flag)
    checked = Field(has_flag)

    @property
    def kernel(self) -> str:
        return str(ir.FlatSymbolRefAttr(self.attributes["kernel"]).value)

    @property
    def items(self) -> ir.Value:
        return self.operands[0]

    @property
    def group(self) -> ir.Value:
        return self.operands[1]

    @property
    def inputs(self) -> list[ir.Value]:
        return list(self.operands)[2 : 2 + segment_sizes(self)[2]]

    @property
    def outputs(self) -> list[ir.Value]:
        return list(self.operands)[2 + segment_sizes(self)[2] :]


def launch(
    kernel: str,
    items: ir.Value,
    group: ir.Value,
    inputs: Sequence[ir.Value],
    outputs: Sequence[ir.Value],
    *,
    reads_outs: bool = False,
    strided: bool = False,
    checked: bool = False,
    loc: ir.Location | None = None,
    ip: ir.InsertionPoint | None = None,
) -> LaunchOp:
    """Builds a `mublaslt.launch` of the function named `kernel`."""
    flags = {"reads_outs": reads_outs, "strided": strided, "checked": checked}
    attributes: dict[str, ir.Attribute] = {
        "kernel": ir.FlatSymbolRefAttr.get(kernel, items.context),
        **{name: ir.UnitAttr.get(items.context) for name, is_set in flags.items() if is_set},
    }
    segments = [[items], [group], inputs, outputs]
    return cast(LaunchOp, create(LaunchOp.OPERATION_NAME, segments, outputs, attributes, loc, ip))
