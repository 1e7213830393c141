"""How a child that uses a device is ended. It is asked to stop, and never killed.

Killing a process while its kernel ran has taken a MUSA card down until it was reset.
"""

from __future__ import annotations

import os
import signal
import subprocess

from mublaslt_mlir.execution import runtime

_LEAST_PATIENCE = 5.0

_still_running: list[subprocess.Popen[bytes]] = []


def stop(process: subprocess.Popen[bytes], seconds: float) -> None:
    """Leaves the process running if it has not stopped after that long."""
    process.terminate()
    try:
        process.wait(max(seconds, _LEAST_PATIENCE))
    except subprocess.TimeoutExpired:
        _still_running.append(process)


def obstacle() -> str:
    """Why the device must be given no more work. Empty if nothing speaks against it."""
    for process in _still_running:
        if process.poll() is None:
            return f"process {process.pid} has not stopped, and may be stuck on the device"
    return ""


def stop_when_asked(target: str, device: int) -> None:
    """For the child. On MUSA it first lets its work finish, and elsewhere it stops at once."""

    # Python runs a handler only between calls of the runtime.
    def finish(number: int, _frame: object) -> None:
        runtime.function("synchronize")(target.encode(), device, None)
        os._exit(128 + number)

    requests = signal.SIGTERM, signal.SIGINT, signal.SIGHUP
    for request in requests:
        signal.signal(request, finish if target == "musa" else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, requests)
