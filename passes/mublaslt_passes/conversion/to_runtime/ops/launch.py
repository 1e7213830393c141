"""`mublaslt.launch` as a call of `mublasltrt_launch`."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.conversion.to_runtime.ops.caller import Caller
from mublaslt_passes.conversion.to_runtime.ops.description import Description
from mublaslt_passes.ir.types import element_bytes
from mublaslt_passes.target.abi import PTR
from mublaslt_passes.target.runtime_calls import arrays
from mublaslt_passes.target.runtime_calls.support import Body


def lower_launch(
    launch: ir.Operation, kernel: ir.Operation, description: Description, caller: Caller
) -> None:
    types = [operand.type for operand in launch.operands][2:]

    def write(body: Body, names: list[str]) -> None:
        index, items, group, *operands = names
        words = body.slots("i64", max(len(types), 1))
        addresses, moved = 0, body.constant(0)
        for position, (name, of_type) in enumerate(zip(operands, types, strict=True)):
            if isinstance(of_type, ir.ShapedType):
                view = arrays.view_of_memref(body, name, of_type)
                word = body.value(f"llvm.ptrtoint {view.data} : {PTR} to i64")
                addresses |= 1 << position
                size = arrays.element_count(body, [element_bytes(view.element), *view.sizes])
                moved = body.value(f"arith.addi {moved}, {body.i64(size)} : i64")
            else:
                word = _scalar_word(body, name, of_type)
            slot = body.value(f"llvm.getelementptr {words}[{position}] : ({PTR}) -> {PTR}, i64")
            body.do(f"llvm.store {word}, {slot} : i64, {PTR}")
        geometry = body.from_index(items), body.from_index(group)
        body.runtime("launch", body.call, index, *geometry, words, len(types), addresses, moved)

    with ir.InsertionPoint(launch), launch.location:
        index = description.add_kernel(kernel)
        caller.call(launch, "launch", [index, *launch.operands], [], write)
    launch.erase()


def _scalar_word(body: Body, name: str, of_type: ir.Type) -> str:
    if isinstance(of_type, ir.IndexType):
        return body.from_index(name)
    bits = f"i{of_type.width}"
    is_float = isinstance(of_type, ir.FloatType)
    if is_float:
        name = body.value(f"arith.bitcast {name} : {of_type} to {bits}")
    else:
        name = arrays.convert(body, name, str(of_type), bits)
    if of_type.width == 64:
        return name
    return body.value(f"arith.{'extui' if is_float else 'extsi'} {name} : {bits} to i64")
