"""The pass that keeps every `mublaslt.matmul` within what its target was seen to do."""

from __future__ import annotations

import dataclasses

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_dialect.remarks import emit_remark
from mublaslt_passes.ir.discardable import CAPABILITIES, K_INNERMOST, PADDED_SIZE
from mublaslt_passes.ir.traversal import matmuls_in
from mublaslt_passes.module_pass import TargetPass, option
from mublaslt_passes.report.amendments import Amendment, amend, records_of
from mublaslt_passes.target.decomposition.flatten import can_flatten, flatten
from mublaslt_passes.target.decomposition.formula import decompose
from mublaslt_passes.target.decomposition.padding import pad_products
from mublaslt_passes.target.needs import (
    drop_hints,
    foreign_factors,
    gaps,
    relied_on,
    rounds_early,
    signature_of,
)
from mublaslt_passes.target.numerics import Numerics
from mublaslt_passes.target.targets import Capabilities


@dataclasses.dataclass(frozen=True)
class Legalize(TargetPass):
    """Rewrites each `mublaslt.matmul` that the target lacks into ones that it has, and linalg.

    On a device it also pads large products with misaligned rows, where that saves a copy.
    """

    name = "mublaslt-legalize"

    remarks: bool = option(False, "Emit a remark for each rewrite.")
    numerics: str = option("default", "With strict, the library may not add roundings of its own.")

    def run(self, module: ir.Operation) -> None:
        capabilities = self.capabilities()
        strict = Numerics.named(self.numerics).name == "strict"
        amendments = []
        for op in matmuls_in(module):
            if capabilities.unrestricted and not foreign_factors(op):
                continue
            location = op.location
            with location:
                changes = _legalize(op, capabilities, strict)
            for change in changes if self.remarks else ():
                emit_remark(location, change.note)
            amendments += changes
        if not capabilities.unrestricted:
            names = sorted({name for op in matmuls_in(module) for name in relied_on(op)})
            with module.context:
                module.attributes[CAPABILITIES] = ir.ArrayAttr.get([*map(ir.StringAttr.get, names)])
            _mark_layout_limits(module, capabilities)
        if capabilities.device_memory:
            pad_products(matmuls_in(module), capabilities.limits.padded_size)
        amend(module, amendments)


def _mark_layout_limits(module: ir.Operation, capabilities: Capabilities) -> None:
    for op in matmuls_in(module):
        support = capabilities.signatures.get(signature_of(op))
        if support and support.k_innermost:
            op.attributes[K_INNERMOST] = ir.UnitAttr.get(module.context)
        if size := min(capabilities.limits.padded_size, (1 << 31) - 1):
            integer = ir.IntegerType.get_signless(32, module.context)
            op.attributes[PADDED_SIZE] = ir.IntegerAttr.get(integer, size)


def _without_fp8(capabilities: Capabilities) -> Capabilities:
    """A device's FP8 units may sum with fewer bits than f32 has, as Hopper's do."""
    kept = {x: support for x, support in capabilities.signatures.items() if "f8" not in x.a}
    return dataclasses.replace(capabilities, signatures=kept)


def _legalize(op: MatmulOp, offered: Capabilities, strict: bool) -> list[Amendment]:
    capabilities = _without_fp8(offered) if strict and offered.device_memory else offered
    records, lacks = records_of(op), f"{offered.target} lacks"
    changes = [
        Amendment(records, f"{lacks} {hint}: computed without it")
        for hint in drop_hints(op, capabilities)
    ]
    missing = gaps(op, capabilities)
    if missing and can_flatten(op) and not capabilities.has("batched_epilogue"):
        op = flatten(op)
        remaining = gaps(op, capabilities)
        if solved := ", ".join(name for name in missing if name not in remaining):
            changes.append(Amendment(records, f"{lacks} {solved}: the batch is folded into M"))
        missing = remaining
    if strict and not missing and rounds_early(op, capabilities):
        missing = ["an epilogue that rounds only once"]
    if missing:
        reason = "target_lacks" if gaps(op, offered) else "strict_numerics"
        how, kept, types = decompose(op, capabilities)
        note = f"{lacks} {', '.join(missing)}: {how}"
        changes.append(Amendment(records, note, reason, kept, types))
    return changes
