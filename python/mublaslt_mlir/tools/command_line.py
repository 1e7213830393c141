"""What mublaslt-run and mublaslt-compile share: the compiler's flags, and plain errors."""

from __future__ import annotations

import argparse
import io
import os
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mublaslt_dialect.errors import Error
from mublaslt_mlir.frontends.sources import import_exported, is_exported

if TYPE_CHECKING:
    from mublaslt_mlir.frontends.pytorch.exported.model import Model

_INTERRUPTED = 130


def add_compiler_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="MLIR, or a .pt2 file; - is standard input")
    group = parser.add_argument_group("compiler options")
    group.add_argument("--target", default="host", help="host (default), musa, cuda or musa-sim")
    group.add_argument("--entry", help="the function (default: the only public one)")
    group.add_argument("--numerics", default="default", help="strict, default, tf32 or fast")
    group.add_argument("--emulation", help="bf16x9, or for example fixed_point,strategy=eager")
    group.add_argument("--device-profile", metavar="FILE", help="a profile from mublaslt-doctor")
    group.add_argument(
        "--frozen", type=_indices, default=(), metavar="I,J", help="arguments that never change"
    )
    group.add_argument(
        "--in-place", type=_indices, default=(), metavar="I,J", help="arguments that are updated"
    )
    group.add_argument(
        "--require", default="", metavar="LIST", help="fail unless fused, as in lowered,bias:2"
    )


def source_of(flags: argparse.Namespace) -> tuple[Path | bytes | str, Model | None]:
    """The MLIR to compile, and for a `.pt2` file the model that it was written for."""
    if is_exported(flags.file):
        model = import_exported(flags.file, compiler_options(flags))
        return model.source, model
    return sys.stdin.buffer.read() if flags.file == "-" else Path(flags.file), None


def compiler_options(flags: argparse.Namespace) -> dict[str, Any]:
    names = ("target", "entry", "numerics", "emulation", "frozen", "in_place", "require")
    return {name: getattr(flags, name) for name in names} | {"profile": flags.device_profile}


def whole_number(text: str) -> int:
    if not text.strip().isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _indices(text: str) -> tuple[int, ...]:
    return tuple(map(whole_number, text.split(",")))


def run_tool(name: str, work: Callable[[], None]) -> int:
    """The exit status of `work`. A failure or a warning is one line on standard error."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say(name, "warning", message)
            work()
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (Error, OSError, MemoryError) as error:
        _say(name, "error", str(error) or "out of memory")
        return 1
    return 0


def _say(name: str, kind: str, message: object) -> None:
    lines = str(message).replace(":\n", ": ").splitlines()
    print(
        f"{name}: {kind}: {'; '.join(line.strip() for line in lines if line.strip())}",
        file=sys.stderr,
    )
