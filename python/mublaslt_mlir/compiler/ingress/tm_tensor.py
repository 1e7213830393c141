"""The scatters, scans and sorts that torch-mlir leaves beside linalg."""

from __future__ import annotations

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.compiler.ingress import foreign
from mublaslt_mlir.compiler.source import Source
from mublaslt_mlir.extras import require, torch_extra

_LOADER = "builtin.module(func.func(convert-torch-to-tmtensor))"
_PIPELINE = "builtin.module(func.func(tm-tensor-bufferize,tm-tensor-to-loops))"
_NO_ATTENTION = (
    "the dialect 'tm_tensor' is not part of MLIR, and torch-mlir's loops for its attention are "
    "wrong for scores far below zero; pass the ExportedProgram, or export with torch-mlir's "
    "default decompositions"
)


def lower_tm_tensor(source: Source) -> Source:
    ir = require("torch_mlir.ir", torch_extra())
    passes = require("torch_mlir.passmanager", torch_extra())
    with ir.Context() as context, foreign.plain_errors(ir, source):
        context.enable_multithreading(False)
        require("torch_mlir.dialects.torch", torch_extra()).register_dialect(context)
        # Only a run of a pass that makes the dialect's ops loads it.
        passes.PassManager.parse(_LOADER).run(ir.Module.parse("").operation)
        module = foreign.parse_with(ir, source)
        for op in foreign.ops_in(ir, module):
            if op.name == "tm_tensor.attention":
                raise CompileError(f"{foreign.place_of(op.location, source)}: {_NO_ATTENTION}")
        passes.PassManager.parse(_PIPELINE).run(module.operation)
        for op in foreign.ops_in(ir, module):
            if op.name == "bufferization.to_tensor" and _is_fresh(op.operands[0].owner):
                # Upstream's bufferization has to be told that nothing else holds the buffer.
                op.attributes["restrict"] = op.attributes["writable"] = ir.UnitAttr.get()
        return foreign.lowered_source(ir, module, source, {"tm_tensor"}, "torch-mlir")


def _is_fresh(owner: object) -> bool:
    return getattr(owner, "name", None) == "memref.alloc"
