"""The pass that turns `mublaslt` ops into runtime calls."""

from __future__ import annotations

from dataclasses import dataclass, replace

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_dialect.interfaces import Effect, declared_effects, destinations
from mublaslt_passes.conversion.to_runtime.ops.caller import Caller, Placement
from mublaslt_passes.conversion.to_runtime.ops.description import Description
from mublaslt_passes.conversion.to_runtime.ops.launch import lower_launch
from mublaslt_passes.conversion.to_runtime.ops.matmul import lower_matmul
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder.shaped import buffer_like
from mublaslt_passes.ir.discardable import MODULE_FLAGS, SOURCE
from mublaslt_passes.ir.functions import drop_temporary_attributes
from mublaslt_passes.ir.launch_operands import pack_operands
from mublaslt_passes.ir.traversal import children, describe_location, symbols_of, walk
from mublaslt_passes.ir.types import strided_type
from mublaslt_passes.module_pass import LoweringPass, option
from mublaslt_passes.target import abi
from mublaslt_passes.target.runtime_calls.support import Body, Support
from mublaslt_passes.target.targets import capabilities

_STRUCTURED_OPS = {"mublaslt.trsm", "mublaslt.symm", "mublaslt.dgmm"}
_OPS = {"mublaslt.matmul", "mublaslt.launch", "mublaslt.may_wait"}


@dataclass(frozen=True)
class ConvertMublasltToRuntime(LoweringPass):
    """Turns each `mublaslt` op into a call of the runtime, and leaves all other ops alone.

    The module gains a private descriptor, through which the runtime learns each call site's
    attributes once, and `mublaslt_module`, a weak alias of it. The library's descriptors are built
    at a site's first run with each layout, and are kept. An op on tensors gets buffers of its own,
    so bufferize first to avoid copies.

    Without options each call runs on device 0, waits, and prints its failure.
    [Your own pipeline](pipelines.md#your-stream-device-and-errors) explains the options.
    """

    name = "convert-mublaslt-to-runtime"
    target: str = option(
        "",
        "the target to run on; by default the one that the module was converted for, "
        "else the variable MUBLASLT_TARGET when it runs, else host",
    )
    stream: str = option(
        "",
        "Queue the calls without waiting: `argument`, on a stream that the function is given, or "
        "`tokens`, in the chain of `!gpu.async.token`s around each.",
    )
    device: str = option(
        "",
        "A number, `argument`, or `current` for the thread's device. By default `current` if "
        "`stream` is set, else 0.",
    )
    status: bool = option(
        False, "Store the first failure in a `memref<i32>` argument, and do not print it."
    )

    def run(self, module: ir.Operation) -> None:
        if self.target:
            capabilities(self.target)
        placement = Placement(self.stream, self.device, self.status)
        for op in walk(module, _STRUCTURED_OPS):
            raise CompileError(
                f"{describe_location(op.location)}: the runtime has no call for {op.name}; "
                f"run --mublaslt-expand-structured first"
            )
        target = self.target_of(module)
        for child in children(module):
            if child.name == "builtin.module":
                replace(self, target=target).run(child)
        ops = walk(module, _OPS)
        has_entry_points = MODULE_FLAGS in module.attributes
        if not (ops or has_entry_points):
            return
        with Support(module) as support:
            has_calls = _erase_declared_descriptor(module)
            if (has_calls or has_entry_points) and placement != Placement():
                raise CompileError(
                    "stream, device and status are for a module whose other ops you lower; this "
                    "one has been through our later passes, so give them to mublasltrt_invoke"
                )
            description = Description(support)
            ops = [
                move_to_memrefs(op) if len(op.results) and destinations(op) else op for op in ops
            ]
            _lower_ops(module, ops, description, Caller(support, ops, placement))
            flags = module.attributes[MODULE_FLAGS].value if has_entry_points else 0
            description.finish(target, flags)
        if not has_entry_points:
            drop_temporary_attributes(module)


def _erase_declared_descriptor(module: ir.Operation) -> bool:
    """Returns whether earlier passes have added calls of the runtime."""
    symbols = symbols_of(module)
    for name in (abi.MODULE_SYMBOL, abi.DESCRIPTOR_SYMBOL):
        if name not in symbols:
            continue
        if len(symbols[name].regions[0].blocks):
            raise CompileError(
                f"the module defines @{name}, so it is already lowered to runtime calls; lower "
                "all of its ops in one step"
            )
        symbols[name].erase()
    return abi.DESCRIPTOR_SYMBOL in symbols


def _lower_ops(
    module: ir.Operation, ops: list[ir.Operation], description: Description, caller: Caller
) -> None:
    """Replaces the ops, which must be on memrefs, by calls."""
    symbols = symbols_of(module)
    launched = set()
    for op in ops:
        if op.name == "mublaslt.matmul":
            lower_matmul(op.opview, description, caller)
        elif op.name == "mublaslt.may_wait":
            _lower_may_wait(op, caller)
        else:
            pack_operands(op)
            launched.add(name := op.attributes["kernel"].value)
            lower_launch(op, symbols[name], description, caller)
    for name in launched:
        if SOURCE in symbols[name].attributes:
            symbols[name].erase()


def _lower_may_wait(op: ir.Operation, caller: Caller) -> None:
    def write(body: Body, _: list[str]) -> list[str]:
        return [body.value(f"arith.trunci {body.runtime('may_wait', body.call)} : i32 to i1")]

    with ir.InsertionPoint(op), op.location:
        builder.replace(
            op, *caller.call(op, "may_wait", [], [op.result.type], write, fallible=False)
        )


def move_to_memrefs(op: ir.Operation) -> ir.Operation:
    """Rebuilds a tensor op on memrefs, in a form that one-shot bufferization can finish."""
    operands, outputs = list(op.operands), destinations(op)
    with ir.InsertionPoint(op), op.location:
        for position, operand in enumerate(operands):
            if position in outputs:
                operands[position] = buffer_like(operand)
            elif isinstance(operand.type, ir.RankedTensorType):
                operands[position] = _buffer_of(operand)
        moved = builder.rebuild(op, op.name, [], *operands)
        for result, position in zip(op.results, outputs, strict=True):
            buffer = operands[position]
            if Effect.READ in declared_effects(moved, position):
                with ir.InsertionPoint(moved):
                    builder.do("memref.copy", _buffer_of(op.operands[position]), buffer)
            name = "bufferization.to_tensor"
            tensor = builder.build(name, result.type, buffer, restrict=True, writable=True)
            result.replace_all_uses_with(tensor)
    op.erase()
    return moved


def _buffer_of(tensor: ir.Value) -> ir.Value:
    strided = strided_type(tensor.type)
    return builder.build("bufferization.to_buffer", strided, tensor, read_only=True)
