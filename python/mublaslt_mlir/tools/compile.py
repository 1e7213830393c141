"""Compiles an MLIR file to an object file or a shared library, with a C header beside it."""

from __future__ import annotations

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.aot.artefact import CPUS, build_artefact, native_cpu
from mublaslt_mlir.aot.header import header
from mublaslt_mlir.aot.linker import link_shared
from mublaslt_mlir.compiler import worker
from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.compiler.source import check_text, read_source
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.files import replacing
from mublaslt_mlir.tools import command_line

_NAME = "mublaslt-compile"


def main(arguments: Sequence[str] | None = None) -> int:
    flags = _parser().parse_args(arguments)
    return command_line.run_tool(_NAME, lambda: _compile(flags))


class _PrintCMakeDir(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(runtime.LIBRARY.parent / "cmake" / "mublasltrt")
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=_NAME, description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, help="NAME.o or libNAME.so")
    add("--name", help="the prefix of the C names, and the header's name (default: NAME)")
    add("--cpu", choices=CPUS, default=native_cpu(), help="default: %(default)s, as this one is")
    add("--print-cmake-dir", action=_PrintCMakeDir, nargs=0, help="the runtime's CMake package")
    command_line.add_compiler_flags(parser)
    return parser


def _compile(flags: argparse.Namespace) -> None:
    output: Path = flags.output
    if output.suffix not in (".o", ".so"):
        raise CompileError(f"the output is {output}, but must end in .o or .so")
    is_shared = output.suffix == ".so"
    name = flags.name or output.stem.removeprefix("lib" * is_shared).replace("-", "_")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name == "mublasltrt":
        raise CompileError(f"{name!r} cannot start the C names; choose another with --name")

    source = read_source(command_line.source_of(flags))
    options = Options.checked(**command_line.compiler_options(flags))
    check_text(source)
    artefact = worker.run(source.name, build_artefact, source, options, flags.cpu, name)
    for warning in artefact.program.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=1)
    code = artefact.program.code
    header_path = output.with_name(f"{name}.h")
    with replacing(header_path) as new_header, replacing(output) as new_output:
        new_output.write_bytes(link_shared(code, output.name) if is_shared else code)
        new_header.write_text(header(artefact))
    print(f"{artefact.program.report}\n\nwrote {output} and {header_path}")


if __name__ == "__main__":
    sys.exit(main())
