"""Folds a batch that shares its B into M, so that the epilogue can stay in the call."""

from __future__ import annotations

from mlir import ir

from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shape_of, shaped
from mublaslt_passes.target.needs import is_batched

_ALONG_M = ("a", "c", "aux_in", "d", "aux")


def can_flatten(op: MatmulOp) -> bool:
    permuted = op.permute_a or op.permute_c or op.permute_d
    if not op.results or not is_batched(op) or permuted or op.transpose_a or op.fill_mode != "full":
        return False
    shared_ranks = {"b": 2, "bias": 1, "alpha": op.alpha_vector, "beta": op.beta_vector}
    rows = shape_of(op.d)[:-1]
    return all(
        shape_of(value)[:-1] == rows
        if name in _ALONG_M
        else len(shape_of(value)) == shared_ranks.get(name, 0)
        for name, value in op.named_operands.items()
    )


def flatten(op: MatmulOp) -> MatmulOp:
    """Replaces `op`, and returns the new one."""
    operands, results = op.named_operands, op.named_results
    rank = len(shape_of(op.d))
    groups = [range(rank - 1), [rank - 1]]
    with ir.InsertionPoint(op):
        flat = dict(operands)
        for name in (name for name in _ALONG_M if name in operands):
            for axis in range(rank - 1) if name != "d" else ():
                found, wanted = (builder.size_of(x, axis) for x in (operands[name], op.d))
                builder.require_equal(found, wanted, f"{name} and d differ in axis {axis}")
            flat[name] = shaped.collapse_shape(operands[name], groups)
        types = [flat[name].type for name in results]
        new = builder.rebuild(op.operation, op.name, types, *flat.values())
        for (name, old), result in zip(results.items(), new.results, strict=True):
            if name in _ALONG_M:
                like = operands[name]
                result = shaped.expand_shape(result, groups, like.type, builder.sizes_of(like))
            old.replace_all_uses_with(result)
    op.erase()
    view: MatmulOp = new.opview
    return view
