"""Says why a product is left as it is, without a plan for it."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.discardable import SKIP

from .plan import RefusalError

_DEVICE_CODE = ("gpu.", "spirv.", "omp.target", "acc.parallel", "acc.kernels", "acc.serial")


def out_of_reach(op: ir.Operation) -> RefusalError | None:
    """The refusal for an op that is marked, or stands where the library cannot be called."""
    if SKIP in op.attributes:
        return RefusalError("skipped")
    parent = op.parent
    while parent is not None:
        if SKIP in parent.attributes:
            return RefusalError("skipped", f"the {parent.name} around it is marked", parent)
        if parent.name.startswith(_DEVICE_CODE):
            return RefusalError("inside_kernel", f"it is in a {parent.name}", parent)
        parent = parent.parent
    return None


def unreadable(op: ir.Operation) -> RefusalError:
    """The refusal for a product that is no contraction of dense arrays."""
    if not op.name.startswith("linalg."):
        return RefusalError("unsupported_op", op.name)
    for value in op.operands:
        if isinstance(value.type, ir.RankedTensorType) and value.type.encoding is not None:
            return RefusalError("encoded_tensor", str(value.type))
    return RefusalError("unsupported_op", f"this {op.name} is not one plain sum of products")
