"""Tells each matmul whether its weights can be packed once."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.lowering.arguments import VIEWS
from mublaslt_passes.lowering.functions import FROZEN, argument_attributes, entry_block
from mublaslt_passes.traversal import children, defining_op, symbol_name, walk


def mark_frozen_weights(function: ir.Operation, written: tuple[int, ...]) -> None:
    attributes = argument_attributes(function)
    frozen = {
        argument
        for index, argument in enumerate(entry_block(function).arguments)
        if FROZEN in attributes[index] and index not in written
    }
    constants = {
        symbol_name(op)
        for op in children(function.parent)
        if op.name == "memref.global" and "constant" in op.attributes
    }
    for matmul in walk(function, {"mublaslt.matmul"}):
        weights = matmul.opview.b
        while (
            (op := defining_op(weights)) is not None and op.name in VIEWS and len(op.operands) == 1
        ):
            weights = op.operands[0]
        is_global = op is not None and op.name == "memref.get_global"
        if weights in frozen or (op and is_global and op.attributes["name"].value in constants):
            matmul.attributes["frozen_b"] = ir.UnitAttr.get()
