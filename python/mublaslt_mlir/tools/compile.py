"""Compiles an MLIR or .pt2 file to an object file or a shared library, with a C header beside it.

The weights of a .pt2 file go beside it too, as safetensors.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.aot.artefact import CPUS, build_artefact, native_cpu
from mublaslt_mlir.aot.header import header
from mublaslt_mlir.aot.linker import link_shared
from mublaslt_mlir.compiler import jobs, worker
from mublaslt_mlir.compiler.options import Options
from mublaslt_mlir.compiler.source import Source, check_text, read_source
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.files import replacing
from mublaslt_mlir.tools import command_line

if TYPE_CHECKING:
    from mublaslt_mlir.frontends.pytorch.exported.model import Model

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
    add(
        "-o",
        "--output",
        type=Path,
        required=True,
        help="NAME.o or libNAME.so; NAME.mlir for linalg",
    )
    add("--name", help="the prefix of the C names, and the header's name (default: NAME)")
    add("--cpu", choices=CPUS, default=native_cpu(), help="default: %(default)s, as this one is")
    add("--print-cmake-dir", action=_PrintCMakeDir, nargs=0, help="the runtime's CMake package")
    command_line.add_compiler_flags(parser)
    return parser


def _compile(flags: argparse.Namespace) -> None:
    output: Path = flags.output
    if output.suffix not in (".o", ".so", ".mlir"):
        raise CompileError(f"the output is {output}, but must end in .o or .so, or else in .mlir")
    is_shared = output.suffix == ".so"
    name = flags.name or output.stem.removeprefix("lib" * is_shared).replace("-", "_")
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) or name == "mublasltrt":
        raise CompileError(f"{name!r} cannot start the C names; choose another with --name")

    given, model = command_line.source_of(flags)
    source = read_source(given)
    check_text(source)
    if output.suffix == ".mlir":
        contents = {output: worker.run(source.name, jobs.read_as_linalg, source)}
    else:
        contents = _artefact_files(source, flags, name, model)

    weights = [output.with_name(f"{name}.safetensors")] if model else []
    with contextlib.ExitStack() as written:
        for path, data in contents.items():
            written.enter_context(replacing(path)).write_bytes(data)
        if model:
            model.save_weights(written.enter_context(replacing(weights[0])))
    print(f"wrote {' and '.join(map(str, [*contents, *weights]))}")


def _artefact_files(
    source: Source, flags: argparse.Namespace, name: str, model: Model | None
) -> dict[Path, bytes]:
    output: Path = flags.output
    options = Options.checked(**command_line.compiler_options(flags))
    artefact = worker.run(source.name, build_artefact, source, options, flags.cpu, name)
    for warning in artefact.program.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=1)
    code = artefact.program.code
    if output.suffix == ".so":
        code = link_shared(code, output.name)
    inputs = [leaf.name for leaf in model.inputs if leaf.index is not None] if model else []
    text = header(artefact, inputs, list(model.weights) if model else [])
    print(artefact.program.report, end="\n\n")
    return {output: code, output.with_name(f"{name}.h"): text.encode()}


if __name__ == "__main__":
    sys.exit(main())
