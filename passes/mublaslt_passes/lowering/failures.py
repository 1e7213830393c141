"""Makes a failure return to the caller, where the stock lowering would abort.

Works on unstructured control flow. The call owns all memory, so returning early leaks nothing.
"""

from __future__ import annotations

from mlir import ir

from mublaslt_passes import index_math as im
from mublaslt_passes.lowering import abi, arrays
from mublaslt_passes.lowering.abi import PTR
from mublaslt_passes.lowering.functions import entry_block, function_type
from mublaslt_passes.lowering.support import FALLIBLE, Support
from mublaslt_passes.traversal import symbol_name


def return_on_failure(function: ir.Operation, fallible: set[str], support: Support) -> None:
    """Tests the call's status after each assert, and each call that is marked or in `fallible`."""
    with function.location:
        _Rewriter(function, fallible, support).run()


class _Rewriter:
    def __init__(self, function: ir.Operation, fallible: set[str], support: Support) -> None:
        self.function, self.fallible, self.support = function, fallible, support
        self.pointer = ir.Type.parse(PTR)
        self.blocks = list(function.regions[0].blocks)
        with ir.InsertionPoint.at_block_begin(entry_block(function)):
            [self.call] = self.runtime("call_enter", self.address(abi.MODULE_SYMBOL))
        self.failed = function.regions[0].blocks.append()

    def run(self) -> None:
        for block in self.blocks:
            self.split(block)
        with ir.InsertionPoint(self.failed):
            if symbol_name(self.function).startswith(abi.ENTRY_PREFIX):
                returned = self.runtime("call_status", self.call)
            else:
                returned = [_zero(of_type) for of_type in function_type(self.function).results]
            self.runtime("call_leave", self.call)
            ir.Operation.create("func.return", [], returned)

    def split(self, block: ir.Block) -> None:
        current = block
        for op in [op.operation for op in block.operations]:
            if current != block:
                current.append(op)
            if op.name == "func.return":
                with ir.InsertionPoint(op):
                    self.runtime("call_leave", self.call)
            elif op.name == "cf.assert":
                current = self.branch_on_assert(op, current)
            elif op.name == "func.call" and self.may_fail(op):
                current = self.branch_on_status(op, current)

    def may_fail(self, call: ir.Operation) -> bool:
        return FALLIBLE in call.attributes or call.attributes["callee"].value in self.fallible

    def branch_on_assert(self, op: ir.Operation, current: ir.Block) -> ir.Block:
        report, rest = self.failed.create_before(), current.create_after()
        with ir.InsertionPoint(op), op.location:
            _branch(op.operands[0], rest, report)
        with ir.InsertionPoint(report), op.location:
            message = self.address(self.support.string(op.attributes["msg"].value))
            self.runtime("call_fail", self.call, message)
            ir.Operation.create("cf.br", successors=[self.failed])
        op.erase()
        return rest

    def branch_on_status(self, op: ir.Operation, current: ir.Block) -> ir.Block:
        rest = current.create_after()
        with ir.InsertionPoint.after(op), op.location:
            [status] = self.runtime("call_status", self.call)
            _branch(im.compare("eq", status, im.constant(0, status.type)), rest, self.failed)
        return rest

    def address(self, symbol: str) -> ir.Value:
        name = ir.FlatSymbolRefAttr.get(symbol)
        return im.build("llvm.mlir.addressof", self.pointer, global_name=name)

    def runtime(self, name: str, *arguments: ir.Value) -> list[ir.Value]:
        _, result = abi.FUNCTIONS[name]
        callee = {"callee": ir.FlatSymbolRefAttr.get(self.support.declare(name))}
        types = [ir.Type.parse(result)] if result else []
        return list(ir.Operation.create("func.call", types, arguments, callee).results)


def _branch(condition: ir.Value, good: ir.Block, bad: ir.Block) -> None:
    segments = {"operandSegmentSizes": ir.DenseI32ArrayAttr.get([1, 0, 0])}
    ir.Operation.create("cf.cond_br", [], [condition], segments, successors=[good, bad])


def _zero(of_type: ir.Type) -> ir.Value:
    """What a failed function returns: an empty memref, or a zero."""
    if isinstance(of_type, ir.ShapedType) and not isinstance(of_type, ir.MemRefType):
        return im.build("ub.poison", of_type)
    if isinstance(of_type, ir.MemRefType):
        lowered = arrays.descriptor_type(of_type.rank)
    else:
        lowered = "i1" if str(of_type) == "i1" else arrays.llvm_type(of_type)
    zero = im.build("llvm.mlir.zero", ir.Type.parse(lowered))
    return (
        zero
        if zero.type == of_type
        else im.build("builtin.unrealized_conversion_cast", of_type, zero)
    )
