"""Respells the resources that MLIR cannot take to LLVM IR."""

from __future__ import annotations

import re

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.traversal import children, walk
from mublaslt_passes.ir.types import element_bytes, static_bytes

_DATA = {"arith.constant": "value", "memref.global": "initial_value", "ml_program.global": "value"}
_RESOURCE = re.compile(r"dense_resource<[^>]*>")
_UNTRANSLATED = re.compile(r"\bi1>|struct<")
# The first four bytes of a blob give its alignment.
_BLOB = re.compile(r'dialect_resources: .*: "0x[0-9A-F]{8}([0-9A-F]*)"', re.DOTALL)


def spell_out_scalars(module: ir.Operation) -> None:
    """Upstream's conversion to the LLVM dialect aborts on a resource without axes."""
    for op in walk(module, _DATA):
        declared = op.result.type if len(op.results) else op.attributes["type"].value
        if getattr(declared, "rank", None) == 0 and (digits := _digits(op, _DATA[op.name])):
            is_boolean = str(declared.element_type) == "i1"
            data = str(digits != "00").lower() if is_boolean else f'"0x{digits}"'
            # By way of text, since the bindings cannot hold an array of complex numbers.
            text = str(op.get_asm(use_local_scope=True, enable_debug_info=True))
            spelled = ir.Operation.parse(_RESOURCE.sub(f"dense<{data}>", text, count=1))
            ir.InsertionPoint(op).insert(spelled)
            builder.replace(op, *spelled.results)


def respell_as_bytes(module: ir.Operation) -> None:
    """For LLVM's globals of booleans and complex numbers, whose users have only their address."""
    for op in (each for each in children(module) if each.name == "llvm.mlir.global"):
        is_untranslated = _UNTRANSLATED.search(str(op.attributes["global_type"]))
        if is_untranslated and (digits := _digits(op, "value")) is not None:
            size, unit = len(digits) // 2, element_bytes(op.attributes["value"].type.element_type)
            alignment = op.attributes["alignment"].value if "alignment" in op.attributes else 1
            op.attributes["value"] = ir.Attribute.parse(f'dense<"0x{digits}"> : tensor<{size}xi8>')
            op.attributes["global_type"] = ir.Attribute.parse(f"!llvm.array<{size} x i8>")
            op.attributes["alignment"] = ir.Attribute.parse(f"{max(alignment, unit)} : i64")


def _digits(op: ir.Operation, name: str) -> str | None:
    """The data in hexadecimal, if that attribute is a resource of the size that its type says."""
    # The bindings cannot read a resource, but an op without a parent is printed with its own.
    copy = op.clone(False)
    blob = _BLOB.search(str(copy))
    copy.erase()
    is_whole = blob and len(blob[1]) == 2 * static_bytes(op.attributes[name].type)
    return blob[1] if blob and is_whole else None
