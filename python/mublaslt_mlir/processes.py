"""What our child processes share: their environment, and the account of how one ended."""

from __future__ import annotations

import ctypes
import fcntl
import os
import resource
import signal
import sys

from mublaslt_dialect import native

STACK_OVERFLOW_STATUS = 86


def child_environment() -> dict[str, str]:
    """The child imports what this process does, and nothing from the working directory."""
    here = working_folder()
    # Imports skip an entry that is no string.
    entries = (os.path.join(here, entry) for entry in sys.path if isinstance(entry, str))
    paths = {"PYTHONPATH": os.pathsep.join(entries)}
    folders = (name for name in ("MUBLASLT_CACHE_DIR", "MUBLASLT_BACKEND_DIR") if os.getenv(name))
    return os.environ | paths | {name: os.path.join(here, os.environ[name]) for name in folders}


def working_folder() -> str:
    """The root, if the folder has been deleted."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.sep


def prepare_to_run_mlir(lifeline: int) -> None:
    """For a child that may crash or hang. It ends when the other end of `lifeline` closes."""
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    native.library("MublasltPython").mublasltExitOnStackOverflow(
        ctypes.c_int(STACK_OVERFLOW_STATUS)
    )
    # The kernel's SIGIO ends the process even while C++ holds the GIL.
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGIO})
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def describe_exit(code: int | None) -> str:
    if code == STACK_OVERFLOW_STATUS:
        return "stack overflow"
    return f"{signal.strsignal(-code)}" if code and code < 0 else f"exit status {code}"
