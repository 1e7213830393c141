"""Makes a failure return to the caller, where the stock lowering would abort.

Works on unstructured control flow. The call owns all memory, so returning early leaks nothing.
"""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir import builder
from mublaslt_passes.ir.discardable import FALLIBLE, ONLY_DISPATCHES
from mublaslt_passes.ir.functions import entry_block, function_type, program_functions
from mublaslt_passes.ir.traversal import assertion_message, run_passes, symbol_name
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.target import abi
from mublaslt_passes.target.abi import PTR
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import UNOPTIMIZED, Support


class ReturnOnFailure(ModulePass):
    """Makes a function return at a failed `cf.assert`, and after a failed call.

    The runtime does nothing once a call has failed. So a function that only dispatches is tested
    only before it calls another of the program's functions, or returns.
    """

    name = "mublaslt-return-on-failure"

    def run(self, module: ir.Operation) -> None:
        functions = program_functions(module)
        names = {symbol_name(function) for function in functions}
        with Support(module) as support:
            for function in functions:
                run_passes(function, "convert-scf-to-cf")
                computes = ONLY_DISPATCHES not in function.attributes
                with function.location:
                    _Rewriter(function, names, support, after_each_call=computes).run()
                if not computes:
                    function.attributes["passthrough"] = ir.Attribute.parse(UNOPTIMIZED)


class _Rewriter:
    def __init__(
        self, function: ir.Operation, fallible: set[str], support: Support, after_each_call: bool
    ) -> None:
        self.function, self.fallible, self.support = function, fallible, support
        self.after_each_call = after_each_call
        self.blocks = list(function.regions[0].blocks)
        with ir.InsertionPoint.at_block_begin(entry_block(function)):
            [self.call] = self.runtime("call_enter", self.address(abi.DESCRIPTOR_SYMBOL))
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
            builder.do("func.return", *returned)

    def split(self, block: ir.Block) -> None:
        ops = [op.operation for op in block.operations]
        untested = False
        for op in ops:
            is_call = op.name == "func.call" and op.attributes["callee"].value in self.fallible
            if block != op.block:
                block.append(op)
            if untested or is_call or op.name == "func.return":
                with ir.InsertionPoint(op):
                    [status] = self.runtime("call_status", self.call)
                    good = builder.compare("eq", status, builder.constant(0, status.type))
                block = self.branch_before(op, good, self.failed)
            untested = self.after_each_call and (is_call or FALLIBLE in op.attributes)
            if op.name == "cf.assert":
                block = self.branch_before(op, op.operands[0], self.reporter(op))
                op.erase()
            elif op.name == "func.return":
                with ir.InsertionPoint(op):
                    self.runtime("call_leave", self.call)

    def branch_before(self, op: ir.Operation, good: ir.Value, otherwise: ir.Block) -> ir.Block:
        """Ends the block ahead of `op`, and returns the new one that begins with it."""
        rest = op.block.create_after()
        with ir.InsertionPoint(op), op.location:
            builder.do("cf.cond_br", good, to=[rest, otherwise], operandSegmentSizes=[1, 0, 0])
        rest.append(op)
        return rest

    def reporter(self, assertion: ir.Operation) -> ir.Block:
        block = self.failed.create_before()
        with ir.InsertionPoint(block), assertion.location:
            message = self.address(self.support.string(assertion_message(assertion)))
            self.runtime("call_fail", self.call, message)
            builder.do("cf.br", to=[self.failed])
        return block

    def address(self, symbol: str) -> ir.Value:
        name = ir.FlatSymbolRefAttr.get(symbol)
        return builder.build("llvm.mlir.addressof", ir.Type.parse(PTR), global_name=name)

    def runtime(self, name: str, *arguments: ir.Value) -> list[ir.Value]:
        _, result = abi.function_type(name)
        types = [ir.Type.parse(result)] if result else []
        return builder.call(self.support.declare(name), types, *arguments)


def _zero(of_type: ir.Type) -> ir.Value:
    """What a failed function returns: an empty memref, or a zero."""
    if isinstance(of_type, ir.ShapedType) and not isinstance(of_type, ir.MemRefType):
        return builder.build("ub.poison", of_type)
    if isinstance(of_type, ir.MemRefType):
        lowered = arrays.descriptor_type(of_type.rank)
    else:
        lowered = "i1" if str(of_type) == "i1" else arrays.llvm_type(of_type)
    zero = builder.build("llvm.mlir.zero", ir.Type.parse(lowered))
    name = "builtin.unrealized_conversion_cast"
    return zero if zero.type == of_type else builder.build(name, of_type, zero)
