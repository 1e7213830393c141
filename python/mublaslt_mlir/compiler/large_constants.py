"""Takes large constants out of a module, so that LLVM neither converts nor copies them."""

from __future__ import annotations

import math
import types

from mlir import ir

from mublaslt_mlir.execution.constants import ALIGNMENT, Constants
from mublaslt_passes.ir.traversal import children, is_resource, symbol_name, walk

LEAST_BYTES = 16 << 10


def detach(module: ir.Operation) -> Constants:
    """Replaces each large constant of the LLVM dialect by a declaration, and returns their data."""
    constants, symbols = Constants(), {}
    with module.context, module.location:
        for op in list(children(module)):
            if data := _data_of(op):
                symbols[symbol_name(op)] = symbol = constants.add(data)
                text = (
                    f"llvm.mlir.global external constant @{symbol}()"
                    f" {{alignment = {ALIGNMENT} : i64}} : {op.attributes['global_type']}"
                )
                ir.InsertionPoint(op).insert(ir.Operation.parse(text))
                op.erase()
        for use in walk(module, {"llvm.mlir.addressof"}) if symbols else ():
            if (name := use.attributes["global_name"].value) in symbols:
                use.attributes["global_name"] = ir.FlatSymbolRefAttr.get(symbols[name])
    return constants


def _data_of(op: ir.Operation) -> bytes | None:
    """The elements of a large constant global, if they are stored as an array in memory is."""
    if op.name != "llvm.mlir.global" or not {"constant", "value"} <= set(op.attributes):
        return None
    if "alignment" in op.attributes and op.attributes["alignment"].value > ALIGNMENT:
        return None
    # The bindings cannot read an array of complex numbers, which is one of structs here.
    if "struct" in str(op.attributes["global_type"]):
        return None
    value = op.attributes["value"]
    if not isinstance(value, ir.DenseElementsAttr) and not is_resource(value):
        return None
    bits = getattr(value.type.element_type, "width", 0)
    size = math.prod(value.type.shape) * bits // 8
    if bits not in (8, 16, 32, 64) or size < LEAST_BYTES:
        return None
    # The bindings can read neither a resource nor bf16, but bytecode has the data in one piece.
    pieces: list[bytes] = []
    op.write_bytecode(types.SimpleNamespace(write=pieces.append))
    found = [piece for piece in pieces if len(piece) == size]
    return found[0] if len(found) == 1 else None
