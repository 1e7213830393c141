"""From a source to a verified module, or to one error that says where and why."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.compiler.bytecode import parse_bytecode
from mublaslt_mlir.compiler.ingress.tm_tensor import lower_tm_tensor
from mublaslt_mlir.compiler.ingress.tosa import lower_tosa
from mublaslt_mlir.compiler.source import UNNAMED, Source
from mublaslt_mlir.extras import require
from mublaslt_passes.ir.traversal import describe_location

_LONGEST_MESSAGE = 600
_DIALECT = re.compile(
    r"Dialect `(\w+)' not found|dialect '(\w+)' is unknown"
    r"|[#!]\"?(\w+)\"?<.* unregistered dialect|^\"(\w+)\.\S* operation .* unregistered dialect"
)
_HINTS = {"torch": 'pass the ExportedProgram, or export it with output_type="linalg-on-tensors"'}


def parse(source: Source, context: ir.Context) -> ir.Operation:
    """TOSA, StableHLO and torch-mlir's `tm_tensor` are lowered on the way."""
    if source.bytecode_dialect:
        source = _LOWERINGS[source.bytecode_dialect](source)
    module = _parse(source, context, _LOWERINGS)
    lower_tosa(module)
    return module


def _lower_stablehlo(source: Source) -> Source:
    require("jax", "jax")
    from mublaslt_mlir.compiler.ingress.stablehlo import lower_stablehlo

    return lower_stablehlo(source)


_LOWERINGS: Mapping[str, Callable[[Source], Source]] = {
    **dict.fromkeys(("stablehlo", "chlo", "vhlo", "sdy"), _lower_stablehlo),
    "tm_tensor": lower_tm_tensor,
}


def _parse(
    source: Source, context: ir.Context, lowerings: Mapping[str, Callable[[Source], Source]]
) -> ir.Operation:
    try:
        if source.is_bytecode:
            return parse_bytecode(source.data, context)
        return _parse_text(source, context)
    except ir.MLIRError as error:
        if lower := lowerings.get(_unknown_dialect(source, error)):
            return _parse(lower(source), context, {})
        raise CompileError(_explain(source, error)) from None
    except (RuntimeError, UnicodeDecodeError):
        # The bindings cannot hand over a complaint that quotes bytes which are not UTF-8.
        raise CompileError(f"{source.name} is damaged: it has a name that is not UTF-8") from None


def _parse_text(source: Source, context: ir.Context) -> ir.Operation:
    text = source.data.decode()
    try:
        top = ir.Operation.parse(text, source_name=source.name, context=context).operation
    except ir.MLIRError as error:
        if "single top-level operation" not in str(error):
            raise
        top = _parse_several(text, source.name, context)
    if top.name == "builtin.module":
        return top
    module = ir.Module.create(top.location)
    module.body.append(top)
    return module.operation


def _parse_several(text: str, name: str, context: ir.Context) -> ir.Operation:
    """The parser that takes several ops takes no file name, so the name is put in afterwards."""
    located = ir.Module.parse(text, context).operation.get_asm(enable_debug_info=True)
    named = str(located).replace('loc("-":', f"loc({ir.StringAttr.get(name, context)}:")
    return ir.Operation.parse(named, context=context).operation


def _explain(source: Source, error: ir.MLIRError) -> str:
    if not error.error_diagnostics:
        return f"{source.name} is not valid MLIR"
    if source.name == UNNAMED and re.fullmatch(rb"[^\n{}]*\.mlir(bc)?", source.data):
        return f"{source.data.decode()!r} was read as MLIR text; pass a file as a pathlib.Path"
    first = error.error_diagnostics[0]
    message = " ".join(first.message.split())
    where = source.name if source.is_bytecode else describe_location(first.location)
    if dialect := _unknown_dialect(source, error):
        hint = _HINTS.get(dialect, "lower its ops to linalg first")
        return f"{where}: the dialect '{dialect}' is not part of MLIR; {hint}"
    if len(message) > _LONGEST_MESSAGE:
        message = message[:_LONGEST_MESSAGE] + "..."
    if source.is_bytecode:
        return (
            f"{where}: cannot read the bytecode: {message}. "
            "It is damaged or comes from another version of MLIR; pass it as text"
        )
    return f"{where}: {message}"


def _unknown_dialect(source: Source, error: ir.MLIRError) -> str:
    """The dialect that the parser did not know. Empty if it stopped for another reason."""
    for first in error.error_diagnostics[:1]:
        message = _generic_op_name(source, first.location) + " ".join(first.message.split())
        if found := _DIALECT.search(message):
            return next(name for name in found.groups() if name)
    return ""


def _generic_op_name(source: Source, location: ir.Location) -> str:
    """The parser's complaint about an op in generic form leaves out its name."""
    if source.is_bytecode or not location.is_a_file():
        return ""
    line = b"".join(source.data.split(b"\n")[location.start_line - 1 :][:1])
    names = re.findall(rb'"\w+\.[\w.]+"', line[: location.start_col])
    return f"{names[-1].decode()} " if names else ""
