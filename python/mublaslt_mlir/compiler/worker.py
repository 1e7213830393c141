"""Runs MLIR and LLVM in worker processes, where a crash does the caller no harm.

A job is a function, which travels by name, and its arguments. worker_main.py is the other end.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import io
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, ParamSpec, TypeVar

from mublaslt_dialect.errors import CompileError, Error
from mublaslt_mlir.files import pickled_pieces
from mublaslt_mlir.processes import (
    STACK_OVERFLOW_STATUS,
    child_environment,
    describe_exit,
    working_folder,
)

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Value = TypeVar("_Value")

_MOST_WORKERS = 4
# A worker that a large program has left with more than this is not kept.
_MOST_IDLE_BYTES = 1 << 30
_LEAST_ATTACHED_BYTES = 1 << 20
_OUT_OF_MEMORY = re.compile(r"out of memory|bad_alloc|MemoryError|[Cc]annot allocate memory")
_ASSERTION = re.compile(r"Assertion [`'](.*)' failed|(.*)\nUNREACHABLE executed|LLVM ERROR: (.*)")


class Handover(Generic[_Value]):
    """A large argument that is taken once, so that no caller's frame keeps it alive."""

    def __init__(self, value: _Value) -> None:
        self._held = [value]

    def take(self) -> _Value:
        return self._held.pop()

    def __reduce__(self) -> tuple[Any, ...]:
        return Handover, (self.take(),)


@dataclass(frozen=True)
class Request:
    job: bytes
    """A pickled call, which is read once the rest is in force."""
    attachments: list[bytes]
    """The call's large strings of bytes, which pickling it would have copied."""
    folder: str
    environment: dict[str, str]
    import_path: list[str]
    recursion_limit: int

    @staticmethod
    def of(call: Callable[[], object]) -> Request:
        job, attachments = io.BytesIO(), []

        class Pickler(pickle.Pickler):
            def persistent_id(self, value: object) -> int | None:
                if not isinstance(value, bytes) or len(value) < _LEAST_ATTACHED_BYTES:
                    return None
                attachments.append(value)
                return len(attachments) - 1

        Pickler(job).dump(call)
        surroundings = working_folder(), dict(os.environ), sys.path, sys.getrecursionlimit()
        return Request(job.getvalue(), attachments, *surroundings)

    def take_call(self) -> Callable[[], object]:
        attachments = self.attachments

        class Unpickler(pickle.Unpickler):
            def persistent_load(self, index: int) -> bytes:
                return attachments[index]

        call: Callable[[], object] = Unpickler(io.BytesIO(self.job)).load()
        attachments.clear()
        return call


@dataclass(frozen=True)
class Reply:
    result: Any = None
    error: Error | None = None
    traceback: str = ""
    """Given if the error is a bug of ours."""


class WorkerTraceback(Exception):
    """The cause of an internal error, as the worker saw it."""


class _Worker:
    def __init__(self) -> None:
        with contextlib.ExitStack() as ours, contextlib.ExitStack() as theirs:
            # A closed standard stream would lend its number to the channel, and then write to it.
            for _ in range(3):
                theirs.callback(os.close, os.open(os.devnull, os.O_RDONLY))
            self._channel, channel = socket.socketpair()
            ours.enter_context(self._channel).setblocking(True)
            theirs.enter_context(channel).setblocking(True)
            self._log = os.memfd_create("mublaslt-worker-log")
            ours.callback(os.close, self._log)
            lifeline, held = os.pipe()
            theirs.callback(os.close, lifeline)
            ours.callback(os.close, held)
            self._process = subprocess.Popen(
                [sys.executable, "-m", f"{__package__}.worker_main", str(lifeline)],
                stdin=channel.fileno(),
                stdout=self._log,
                stderr=self._log,
                pass_fds=[lifeline],
                # NumPy's BLAS would start a thread for each core.
                env=child_environment() | {"OPENBLAS_NUM_THREADS": "1"},
                cwd=os.sep,
                # Ctrl-C is the caller's to handle.
                start_new_session=True,
            )
            self._descriptors = ours.pop_all()

    def ask(self, subject: str, request: Request) -> Reply:
        try:
            self._send(request)
            with open(self._channel.fileno(), "rb", closefd=False) as replies:
                reply: Reply = pickle.load(replies)
        except (ConnectionError, EOFError, pickle.UnpicklingError):
            cause = _explain_crash(self._process.wait(), self._take_log())
            raise CompileError(f"cannot compile {subject}: {cause}") from None
        if (said := self._take_log()) and not reply.error:
            print(said, end="", file=sys.stderr)
        return reply

    def _send(self, request: Request) -> None:
        for piece in pickled_pieces(request):
            self._channel.sendall(piece, socket.MSG_NOSIGNAL)
        request.attachments.clear()

    def is_alive(self) -> bool:
        return self._process.poll() is None

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self._process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGE_SIZE")

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """Lets go of the process without a word to it, as a forked child must."""
        self._process.returncode = self._process.returncode or 0
        self._descriptors.close()

    def _take_log(self) -> str:
        log = os.pread(self._log, os.fstat(self._log).st_size, 0)
        os.ftruncate(self._log, 0)
        os.lseek(self._log, 0, os.SEEK_SET)
        return log.decode(errors="replace")


class _Pool:
    """It starts another worker only while threads compile at the same time."""

    def __init__(self) -> None:
        self.workers: set[_Worker] = set()
        self._idle: list[_Worker] = []
        self._places = threading.Semaphore(min(_MOST_WORKERS, len(os.sched_getaffinity(0))))

    def ask(self, subject: str, request: Request) -> Reply:
        with self._places:
            worker, is_reusable = self._take(), False
            try:
                reply = worker.ask(subject, request)
                with contextlib.suppress(OSError):
                    is_reusable = worker.resident_bytes() <= _MOST_IDLE_BYTES
                return reply
            finally:
                if is_reusable:
                    self._idle.append(worker)
                else:
                    self._discard(worker)

    def _take(self) -> _Worker:
        with contextlib.suppress(IndexError):
            while not (worker := self._idle.pop()).is_alive():
                self._discard(worker)
            return worker
        if not sys.executable:
            raise CompileError("cannot start the compiler's process: sys.executable is not set")
        try:
            worker = _Worker()
        except OSError as error:
            raise CompileError(f"cannot start the compiler's process: {error}") from None
        self.workers.add(worker)
        return worker

    def _discard(self, worker: _Worker) -> None:
        self.workers.discard(worker)
        worker.stop()
        worker.close()

    def stop_idle(self) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._discard(self._idle.pop())


_pool = _Pool()


def run(
    subject: str,
    job: Callable[_Parameters, _Result],
    *arguments: _Parameters.args,
    **keywords: _Parameters.kwargs,
) -> _Result:
    """The result of `job`, or its `Error`. A crash is a `CompileError` that names `subject`."""
    reply = _pool.ask(subject, Request.of(functools.partial(job, *arguments, **keywords)))
    if reply.error:
        raise reply.error from (WorkerTraceback(reply.traceback) if reply.traceback else None)
    result: _Result = reply.result
    return result


def _explain_crash(status: int, log: str) -> str:
    if status == STACK_OVERFLOW_STATUS:
        return "it nests too deeply, and overflows MLIR's stack"
    if _OUT_OF_MEMORY.search(log):
        return "the compiler ran out of memory"
    if status == -signal.SIGKILL:
        return "the compiler was killed, as happens when the machine runs out of memory"
    if found := _ASSERTION.search(log):
        return f"it fails an assertion in MLIR or LLVM: {found[found.lastindex or 0]}"
    last_words = "".join(f": {line}" for line in log.strip().splitlines()[-1:])
    return f"the compiler's process ended ({describe_exit(status)}){last_words}"


def _leave_to_parent() -> None:
    global _pool
    for worker in _pool.workers:
        worker.close()
    _pool = _Pool()


os.register_at_fork(after_in_child=_leave_to_parent)
# A worker that is busy for a daemon thread ends with this process, through its lifeline.
atexit.register(lambda: _pool.stop_idle())
