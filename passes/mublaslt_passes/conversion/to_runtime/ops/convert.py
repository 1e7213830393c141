"""The pass that turns `mublaslt` ops into runtime calls."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.conversion.to_runtime.ops.description import Description
from mublaslt_passes.conversion.to_runtime.ops.launch import lower_launch, pack_operands
from mublaslt_passes.conversion.to_runtime.ops.matmul import lower_matmul
from mublaslt_passes.ir import builder as im
from mublaslt_passes.ir.traversal import children, describe_location, symbols_of, walk
from mublaslt_passes.module_pass import ModulePass, option
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import Support
from mublaslt_passes.target.targets import capabilities
from mublaslt_passes.transforms.structured import STRUCTURED_OPS, ExpandStructured

_OPS = {"mublaslt.matmul", "mublaslt.launch"}
_TARGET = "mublaslt.target"


@dataclass(frozen=True)
class ConvertMublasltToRuntime(ModulePass):
    """Turns each `mublaslt` op into a call of the runtime, and leaves all other ops alone.

    The module gains `mublaslt_module`, through which the runtime learns each call site's
    attributes once. Descriptors are built at a site's first run with each layout, and are kept.
    An op on tensors gets buffers of its own, so bufferize first to avoid copies.
    """

    name = "convert-mublaslt-to-runtime"
    target: str = option(
        "",
        "the target to run on; by default the one that the module was converted for, "
        "else the variable MUBLASLT_TARGET when it runs, else host",
    )

    def run(self, module: ir.Operation) -> None:
        if self.target:
            capabilities(self.target)
        for op in walk(module, STRUCTURED_OPS):
            raise CompileError(
                f"{describe_location(op.location)}: the runtime has no call for {op.name}; "
                f"run --{ExpandStructured.name} first"
            )
        converted_for = module.attributes[_TARGET].value if _TARGET in module.attributes else ""
        target = self.target or converted_for
        for child in children(module):
            if child.name == "builtin.module":
                ConvertMublasltToRuntime(target).run(child)
        ops = walk(module, _OPS)
        if not ops:
            return
        for op in ops:
            if len(op.results) > 0:
                _move_to_memrefs(op)
        for launch in walk(module, {"mublaslt.launch"}):
            pack_operands(launch)
        description = Description(Support(module))
        lower_ops(module, description)
        description.finish(target, flags=0)


def lower_ops(module: ir.Operation, description: Description) -> None:
    """Replaces the ops, which must be on memrefs, by calls."""
    symbols = symbols_of(module)
    launched = set()
    for op in walk(module, _OPS):
        if op.name == "mublaslt.matmul":
            lower_matmul(op.opview, description)
        else:
            launched.add(name := op.attributes["kernel"].value)
            lower_launch(op, symbols[name], description)
    for name in launched:
        if "mublaslt.source" in symbols[name].attributes:
            symbols[name].erase()


def _move_to_memrefs(op: ir.Operation) -> None:
    """Rebuilds a tensor op on memrefs, in a form that one-shot bufferization can finish."""
    unit, operands = ir.UnitAttr.get(), list(op.operands)
    first_output = len(operands) - len(op.results)
    with ir.InsertionPoint(op), op.location:
        for position, operand in enumerate(operands):
            if not isinstance(operand.type, ir.RankedTensorType):
                continue
            strided = arrays.strided_type(operand.type)
            buffer = im.build("bufferization.to_buffer", strided, operand, read_only=unit)
            if position >= first_output:
                packed = arrays.packed_type(operand.type)
                initial, buffer = buffer, im.allocate(packed, im.dynamic_sizes_of(operand))
                if "reads_outs" in op.attributes or "fill_mode" in op.attributes:
                    ir.Operation.create("memref.copy", [], [initial, buffer])
                else:
                    initial.owner.erase()
            operands[position] = buffer
        ir.Operation.create(
            op.name, [], operands, {name: op.attributes[name] for name in op.attributes}
        )
        for result, buffer in zip(op.results, operands[first_output:], strict=True):
            tensor = im.build(
                "bufferization.to_tensor", result.type, buffer, restrict=unit, writable=unit
            )
            result.replace_all_uses_with(tensor)
    op.erase()
