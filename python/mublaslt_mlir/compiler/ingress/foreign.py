"""What lowering takes in another project's copy of MLIR, whose text ours can read."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Container, Iterator
from types import ModuleType
from typing import Any

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.compiler.source import Source

_LONGEST_MESSAGE = 600
_FILE = re.compile(r'"([^"]*)":(\d+:\d+)')


def parse_with(ir: ModuleType, source: Source) -> Any:
    """A module in the current context of `ir`. The locations that it makes name the file."""
    if source.is_bytecode:
        return ir.Module.parse(source.data)
    text = ir.Module.parse(source.data.decode()).operation.get_asm(enable_debug_info=True)
    return ir.Module.parse(text.replace('loc("-":', f"loc({ir.StringAttr.get(source.name)}:"))


@contextlib.contextmanager
def plain_errors(ir: ModuleType, source: Source) -> Iterator[None]:
    try:
        yield
    except ir.MLIRError as error:
        first = next(iter(error.error_diagnostics), None)
        where = place_of(first.location, source) if first else source.name
        message = " ".join((first.message if first else str(error)).split())
        raise CompileError(f"{where}: {message[:_LONGEST_MESSAGE]}") from None


def ops_in(ir: ModuleType, module: Any) -> list[Any]:
    found = []

    def visit(op: Any) -> Any:
        found.append(op)
        return ir.WalkResult.ADVANCE

    module.operation.walk(visit, ir.WalkOrder.PRE_ORDER)
    return found


def lowered_source(
    ir: ModuleType, module: Any, source: Source, dialects: Container[str], lowerer: str
) -> Source:
    """The module as text, once no op of `dialects` is left in it."""
    for op in ops_in(ir, module):
        if op.name.partition(".")[0] in dialects:
            where = place_of(op.location, source)
            raise CompileError(f"{where}: {lowerer} cannot lower this {op.name} to linalg")
    return Source(source.name, module.operation.get_asm(enable_debug_info=True).encode())


def place_of(location: Any, source: Source) -> str:
    found = _FILE.search(str(location))
    if found is None:
        return source.name
    return f"{source.name if found[1] == '-' else found[1]}:{found[2]}"
