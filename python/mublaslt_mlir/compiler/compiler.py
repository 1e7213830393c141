"""`compile`: a function from the cache, or else from the worker process."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mublaslt_dialect.attributes import Emulation
from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.cache import DiskCache, installation_key
from mublaslt_mlir.compiler import jobs, worker
from mublaslt_mlir.compiler.options import Options, dump_folder
from mublaslt_mlir.compiler.source import Source, check_text, read_source
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.execution.in_place import InPlaceFunction
from mublaslt_mlir.execution.program import Program

_PROGRAMS = DiskCache("programs")


def compile(
    source: Any,
    target: str = "host",
    entry: str | None = None,
    numerics: str = "default",
    emulation: Emulation | str | None = None,
    *,
    profile: str | os.PathLike[str] | None = None,
    frozen: Iterable[int] = (),
    in_place: Iterable[int] = (),
    require: str | Iterable[str] = (),
    tune: bool = False,
) -> Function:
    """Compiles one function of an MLIR module. No device is needed until it is called.

    Args:
        source: MLIR text, the `pathlib.Path` of text or bytecode, or a module (left as it is).
            An `ExportedProgram`, or the path of a `.pt2` file, gives a function that is called
            as the model is.
        target: "host", "musa", "cuda" or "musa-sim".
        entry: The function's name. By default, the only public one.
        numerics: "strict", "default" or "fast".
        emulation: How to build f32 or f64 products from narrower ones.
        profile: A file from `mublaslt-doctor`. By default the device at hand is probed.
        frozen: The indices of arguments whose data never changes, and so may be packed once.
        in_place: The indices of arguments that are updated where they lie. No other is written.
        require: Fail unless these hold: "lowered", or an absorbed "NAME" or "NAME:COUNT".
        tune: Time each GEMM's algorithms when it first runs, and store the best.
    """
    source = read_source(source)
    options = Options.checked(
        target, entry, numerics, emulation, profile, frozen, require, in_place
    )
    digest = hashlib.sha256(source.data).digest()
    key = (installation_key(), _describe(options), source.name.encode(), digest)
    if stored := _PROGRAMS.read_object(key):
        if dump_folder():
            worker.run(source.name, jobs.dump_stages, source, options)
        return _load(stored, tune)
    check_text(source)
    name, source = source.name, worker.Handover(source)
    program = _build(name, source, options)
    # Loading comes first, so that code which does not link is never cached.
    function = _load(program, tune)
    _PROGRAMS.write_object(key, program)
    return function


def _load(program: Program, tune: bool) -> Function:
    for warning in program.warnings:
        warnings.warn(warning, RuntimeWarning, stacklevel=3)
    return (InPlaceFunction if program.in_place else Function)(program, tune)


def _build(name: str, source: worker.Handover[Source], options: Options) -> Program:
    return worker.run(name, jobs.build_program, source, options)


def _describe(options: Options) -> bytes:
    try:
        profile = Path(options.profile).read_bytes() if options.profile else b""
    except OSError as error:
        raise CompileError(f"cannot read the profile {options.profile}: {error.strerror}") from None
    return json.dumps(dataclasses.asdict(options) | {"profile": profile.hex()}).encode()
