"""Runs problems in a child process, which may crash or hang without harm to the caller."""

from __future__ import annotations

import contextlib
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from mublaslt_dialect.errors import Error, TargetError
from mublaslt_mlir.probe import stopping
from mublaslt_mlir.probe.problem import Problem
from mublaslt_mlir.processes import child_environment, describe_exit
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Capabilities

TIME_LIMIT = 30.0
_START_TIME_LIMIT = 120.0
_COMPILE_SECONDS = 120
# After this many hangs the rest is taken to fail, so that the probe ends.
_MOST_HANGS = 8


def child_command(target: str, device: int) -> list[str]:
    return [sys.executable, "-m", "mublaslt_mlir.probe.child", target, str(device)]


def run_program(module: str, arguments: Sequence[str], time_limit: float) -> str:
    """Runs a module that compiles and checks a program, and says what went wrong, if anything.

    The module must call `stop_when_asked` before it uses the device.
    """
    if obstacle := stopping.obstacle():
        return f"not tried: {obstacle}"
    command, limit = [sys.executable, "-m", module, *arguments], time_limit + _COMPILE_SECONDS
    environment = child_environment() | {"MUBLASLT_AUTOTUNE": "0", "MUBLASLT_CACHE_MB": "0"}
    environment.pop("MUBLASLT_DUMP", None)
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=errors, env=environment, cwd=os.sep
        )
        try:
            status = process.wait(limit)
        except subprocess.TimeoutExpired:
            return f"hung: no answer in {limit:g} s"
        finally:
            stopping.stop(process, time_limit)
        errors.seek(0)
        said = errors.read().decode(errors="replace").strip()
    if status < 0:
        return "\n".join([f"crashed: {describe_exit(status)}", said]).strip()
    return (said or describe_exit(status)) if status else ""


def run_with_profile(
    module: str, arguments: Sequence[str], capabilities: Capabilities, device: int, limit: float
) -> str:
    """As `run_program`, with three more arguments: the target, the device and a profile's path."""
    with tempfile.TemporaryDirectory(prefix="mublaslt-") as folder:
        profile = Path(folder, "profile.json")
        profile.write_text(profiles.to_json(capabilities))
        place = [capabilities.target, str(device), str(profile)]
        return run_program(module, [*arguments, *place], limit)


def run_for_answer(
    module: str, arguments: Sequence[str], capabilities: Capabilities, device: int, limit: float
) -> tuple[str, dict[str, Any]]:
    """What went wrong, or else the answer of a module that calls `answer_with`."""
    with tempfile.TemporaryDirectory(prefix="mublaslt-") as folder:
        answer = Path(folder, "answer.json")
        failure = run_with_profile(module, [str(answer), *arguments], capabilities, device, limit)
        return failure, {} if failure else json.loads(answer.read_text())


def answer_with(function: Callable[..., Mapping[str, Any]]) -> None:
    """For the child. `function` takes the arguments, the target, the device and the profile."""
    _, answer, *arguments, target, device, profile = sys.argv
    stopping.stop_when_asked(target, int(device))
    try:
        Path(answer).write_text(json.dumps(function(*arguments, target, int(device), profile)))
    except Error as error:
        sys.exit(f"refused: {error}")


class Worker:
    """A `Trial`. The child answers each line of JSON with one, and is replaced if it dies."""

    def __init__(self, command: Sequence[str], time_limit: float = TIME_LIMIT) -> None:
        self._command, self._time_limit = command, time_limit
        self._process: subprocess.Popen[bytes] | None = None
        self._outcomes: dict[Problem, str] = {}
        self._hangs = 0

    def __call__(self, problem: Problem) -> str:
        if problem not in self._outcomes:
            answer = self._ask(problem, timed=False)
            if answer.get("busy"):
                raise TargetError(f"the device cannot be probed now: {answer['failure']}")
            self._outcomes[problem] = answer["failure"]
        return self._outcomes[problem]

    def seconds(self, problem: Problem) -> float | None:
        """How long the product takes, if it runs."""
        return self._ask(problem, timed=True).get("seconds")

    def close(self) -> None:
        if self._process is None:
            return
        process, self._process = self._process, None
        stopping.stop(process, self._time_limit)
        for pipe in (process.stdin, process.stdout):
            assert pipe is not None
            pipe.close()

    def _ask(self, problem: Problem, timed: bool) -> dict[str, Any]:
        if self._hangs >= _MOST_HANGS:
            return {"failure": f"not tried, after {_MOST_HANGS} hangs"}
        if obstacle := stopping.obstacle():
            return {"failure": f"not tried: {obstacle}"}
        process = self._process or self._start()
        assert process.stdin is not None
        request = {"problem": vars(problem), "timed": timed}
        try:
            process.stdin.write(json.dumps(request).encode() + b"\n")
            line = _read_line(process, self._time_limit)
        except BrokenPipeError:
            line = b""
        answer: dict[str, Any] = json.loads(line or "{}")
        if line == b"":
            # Let it finish dying, so that the cause is its own and not our request.
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(5)
        if not answer.get("usable"):
            self.close()
        if line is None:
            self._hangs += 1
            return {"failure": f"hung: no answer in {self._time_limit:g} s"}
        return answer or {"failure": f"crashed: {describe_exit(process.returncode)}"}

    def _start(self) -> subprocess.Popen[bytes]:
        environment = child_environment() | {"MUBLASLT_AUTOTUNE": "0", "MUBLASLT_GRAPHS": "0"}
        with tempfile.TemporaryFile() as errors:
            try:
                process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=environment,
                    cwd=os.sep,
                    bufsize=0,
                )
            except OSError as error:
                raise TargetError(f"the probe's process did not start: {error}") from None
            self._process = process
            if _read_line(process, _START_TIME_LIMIT):
                return process
            self.close()
            errors.seek(0)
            lines = errors.read().decode(errors="replace").splitlines()
        reason = lines[-1] if lines else describe_exit(process.returncode)
        raise TargetError(f"the probe's process did not start: {reason}")


def _read_line(process: subprocess.Popen[bytes], seconds: float) -> bytes | None:
    """Empty if the process ended, and None if the time ran out."""
    assert process.stdout is not None
    poller, line, deadline = select.poll(), b"", time.monotonic() + seconds
    poller.register(process.stdout, select.POLLIN)
    while not line.endswith(b"\n"):
        if not poller.poll(max(deadline - time.monotonic(), 0) * 1000):
            return None
        if not (chunk := process.stdout.read(1 << 16)):
            return b""
        line += chunk
    return line
