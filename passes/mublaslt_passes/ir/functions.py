"""The program's own functions, as opposed to its kernels."""

from __future__ import annotations

from mlir import ir

from mublaslt_passes.ir.traversal import children, walk

KERNEL = "mublaslt.kernel"
FROZEN = "mublaslt.frozen"
_MEMREF_BOOKKEEPING = (
    "alloc dealloc copy dim get_global cast subview view collapse_shape expand_shape "
    "reinterpret_cast extract_strided_metadata"
)
_BOOKKEEPING = (
    *("arith.", "index.", "mublaslt.", "cf.assert", "func.return"),
    *(f"memref.{name}" for name in _MEMREF_BOOKKEEPING.split()),
)


def program_functions(module: ir.Operation) -> list[ir.Operation]:
    return [
        op
        for op in children(module)
        if op.name == "func.func" and len(op.regions[0].blocks) > 0 and KERNEL not in op.attributes
    ]


def only_dispatches(function: ir.Operation) -> bool:
    """Whether it only works out sizes and views, and has the runtime do the rest in one line."""
    return len(function.regions[0].blocks) == 1 and all(
        op.name.startswith(_BOOKKEEPING) and not op.regions for op in children(function)
    )


def is_public(function: ir.Operation) -> bool:
    attributes = function.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def function_type(function: ir.Operation) -> ir.FunctionType:
    return ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)


def entry_block(function: ir.Operation) -> ir.Block:
    return function.regions[0].blocks[0]


def referenced_functions(module: ir.Operation) -> set[str]:
    """The functions that the program calls, or takes the address of."""
    references = {"func.call": "callee", "func.constant": "value"}
    return {op.attributes[references[op.name]].value for op in walk(module, references)}


def argument_attributes(function: ir.Operation) -> list[dict[str, ir.Attribute]]:
    if "arg_attrs" not in function.attributes:
        return [{} for _ in function_type(function).inputs]
    return [
        {named.name: named.attr for named in ir.DictAttr(attributes)}
        for attributes in ir.ArrayAttr(function.attributes["arg_attrs"])
    ]


def mark_arguments(
    function: ir.Operation, indices: list[int], name: str, value: ir.Attribute
) -> None:
    attributes = argument_attributes(function)
    for index in indices:
        attributes[index][name] = value
    function.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(a) for a in attributes])
