"""mublaslt-opt: MLIR's own opt driver, with our dialect and passes."""

from __future__ import annotations

import ctypes
import os
import signal
import sys
from pathlib import Path
from typing import Any

from mublaslt_dialect import native
from mublaslt_dialect.errors import Error
from mublaslt_mlir.compiler.source import check_nesting, read_source
from mublaslt_mlir.processes import STACK_OVERFLOW_STATUS, describe_exit, prepare_to_run_mlir
from mublaslt_passes import bridge

# These mirror dialect/tools/OptMain.cpp.
_Receiver = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_size_t)
_Server = ctypes.CFUNCTYPE(
    ctypes.c_bool,
    ctypes.POINTER(ctypes.c_char_p),
    ctypes.c_int,
    ctypes.c_void_p,
    ctypes.c_size_t,
    _Receiver,
    ctypes.c_void_p,
)


def main() -> int:
    if {"--print-plugin-path", "-print-plugin-path"} & set(sys.argv[1:]):
        print(native.DIRECTORY.absolute() / "libMublasltPlugin.so")
        return 0
    # Python's handlers cannot run while the driver does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    try:
        lifeline, held = os.pipe()
        if driver := os.fork():
            return _supervise(driver)
        os.close(held)
        prepare_to_run_mlir(lifeline)
        return _run_driver()
    except (Error, OSError) as error:
        print(f"mublaslt-opt: error: {error}", file=sys.stderr)
        return 1


def _supervise(driver: int) -> int:
    """MLIR is built with assertions, and some invalid IR trips one or crashes it."""
    status = os.waitstatus_to_exitcode(os.waitpid(driver, 0)[1])
    if -status in (signal.SIGINT, signal.SIGPIPE, signal.SIGTERM):
        signal.raise_signal(-status)
    if status == -signal.SIGABRT:
        print("mublaslt-opt: MLIR stopped on this input, for the reason above", file=sys.stderr)
        return 1
    if status < 0 or status == STACK_OVERFLOW_STATUS:
        raise Error(f"MLIR stopped on this input: {describe_exit(status)}")
    return status


def _run_driver() -> int:
    words = [b"mublaslt-opt", *map(os.fsencode, sys.argv[1:])]
    argv = (ctypes.c_char_p * (len(words) + 1))(*words, None)
    # Passes on nested modules call back from MLIR's threads.
    driver = native.library("MublasltOpt", holds_gil=False)
    return int(driver.mublasltOptMain(len(words), argv, _Server(_serve)))


def _serve(words: Any, count: int, data: int, size: int, receive: Any, reply: int) -> bool:
    def carry_out() -> bytes:
        command = [os.fsdecode(word) for word in words[:count]]
        if command[0] == "read":
            return _read(command[1])
        return bridge.serve(command, bytes((ctypes.c_char * size).from_address(data)))

    worked, content = bridge.answer(carry_out)
    receive(reply, content, len(content))
    return worked


def _read(name: str) -> bytes:
    source = read_source(sys.stdin.buffer.read() if name == "-" else Path(name))
    if not source.is_bytecode:
        check_nesting(source)
    return source.data


if __name__ == "__main__":
    sys.exit(main())
