"""Links an object file into a shared library, with the system's compiler."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.execution import runtime


def link_shared(code: bytes, file_name: str) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        given, linked = Path(folder, "program.o"), Path(folder, "program.so")
        given.write_bytes(code)
        command = [*_compiler(), "-shared", str(given), "-o", str(linked), "-Wl,--no-undefined"]
        command += ["-Xlinker", f"-soname={file_name}"]
        command += [f"-L{runtime.LIBRARY.parent}", "-lmublasltrt", "-lm"]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise CompileError(f"cannot link {file_name}: {' '.join(done.stderr.split())}")
        return linked.read_bytes()


def _compiler() -> list[str]:
    try:
        chosen = shlex.split(os.environ.get("CC", ""))
    except ValueError as error:
        raise CompileError(f"CC is {os.environ['CC']!r}, which is no command: {error}") from None
    for command in [chosen] if chosen else [["cc"], ["c++"], ["clang"]]:
        if shutil.which(command[0]):
            return command
    raise CompileError("a shared library needs a C compiler to link it: set CC, or write a .o file")
