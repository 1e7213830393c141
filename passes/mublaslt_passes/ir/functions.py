"""The program's own functions, as opposed to its kernels."""

from __future__ import annotations

from dataclasses import dataclass

from mlir import ir

from mublaslt_passes.ir.discardable import DECLARED, ENTRY, KERNEL, SUPPORT
from mublaslt_passes.ir.traversal import children, symbol_name, walk


def program_functions(module: ir.Operation) -> list[ir.Operation]:
    return [
        op
        for op in children(module)
        if op.name == "func.func"
        and len(op.regions[0].blocks) > 0
        and not (KERNEL in op.attributes or SUPPORT in op.attributes)
    ]


def is_public(function: ir.Operation) -> bool:
    attributes = function.attributes
    return "sym_visibility" not in attributes or attributes["sym_visibility"].value == "public"


def function_type(function: ir.Operation) -> ir.FunctionType:
    return ir.FunctionType(ir.TypeAttr(function.attributes["function_type"]).value)


def update_function_type(function: ir.Operation) -> None:
    """After a change to the type of an argument."""
    updated = ir.FunctionType.get(
        entry_block(function).arguments.types, function_type(function).results
    )
    function.attributes["function_type"] = ir.TypeAttr.get(updated)


def entry_block(function: ir.Operation) -> ir.Block:
    return function.regions[0].blocks[0]


def returns_of(function: ir.Operation) -> list[ir.Operation]:
    last = (block.operations[-1].operation for block in function.regions[0].blocks)
    return [op for op in last if op.name == "func.return"]


_LISTS = ("written", "placed", "in_place", "tied")


@dataclass(frozen=True)
class Entry:
    """The attribute `mublaslt.entry`."""

    written: tuple[int, ...] = ()
    placed: tuple[int, ...] = ()
    in_place: tuple[int, ...] = ()
    tied: tuple[int, ...] = ()
    sole: bool = False

    @property
    def ties(self) -> dict[int, int]:
        """The argument that each result is, where it is one. Such a result is not delivered."""
        return {r: argument for argument, r in zip(self.in_place, self.tied, strict=True) if r >= 0}

    def delivered_as(self, result: int) -> int:
        """The number by which the runtime knows a result that is not tied."""
        return result - sum(0 <= tied < result for tied in self.tied)

    @staticmethod
    def of(function: ir.Operation) -> Entry:
        fields = function.attributes[ENTRY]
        lists = {name: tuple(fields[name]) for name in _LISTS if name in fields}
        return Entry(**lists, sole="sole" in fields)

    def store(self, function: ir.Operation) -> None:
        lists = {name: getattr(self, name) for name in _LISTS}
        fields = {name: ir.DenseI64ArrayAttr.get(list(x)) for name, x in lists.items() if x}
        flags = {"sole": ir.UnitAttr.get()} if self.sole else {}
        function.attributes[ENTRY] = ir.DictAttr.get(fields | flags)


def entry_functions(module: ir.Operation) -> list[ir.Operation]:
    return [function for function in program_functions(module) if ENTRY in function.attributes]


def uncalled_entries(module: ir.Operation) -> list[ir.Operation]:
    """A function that the program also calls must keep the layouts and memory of its type."""
    references = {"func.call": "callee", "func.constant": "value"}
    uses = (op for function in program_functions(module) for op in walk(function, references))
    called = {op.attributes[references[op.name]].value for op in uses}
    return [function for function in entry_functions(module) if symbol_name(function) not in called]


def drop_temporary_attributes(module: ir.Operation) -> None:
    calls = [op for function in program_functions(module) for op in walk(function, {"func.call"})]
    temporary = {each.name for each in DECLARED if each.is_temporary}
    for op in (module, *children(module), *calls):
        for name in temporary.intersection(op.attributes):
            del op.attributes[name]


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
    set_argument_attributes(function, attributes)


def set_argument_attributes(
    function: ir.Operation, attributes: list[dict[str, ir.Attribute]]
) -> None:
    function.attributes["arg_attrs"] = ir.ArrayAttr.get([ir.DictAttr.get(a) for a in attributes])
