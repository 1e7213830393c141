"""A late child is asked to stop and given time. It is never killed."""

import contextlib
import signal
import sys

import pytest

from mublaslt_mlir.probe import stopping, worker
from mublaslt_mlir.probe.problem import Problem
from mublaslt_mlir.probe.worker import Worker, run_program

# When m is 2 it is late. It then stays in C for that many seconds, as it would inside a driver.
LATE_CHILD = """
import ctypes, json, signal, sys
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.probe.stopping import stop_when_asked

log, target, seconds = sys.argv[1:]
def note(text):
    with open(log, "a") as file:
        print(text, file=file)
runtime.function = lambda name: lambda *_: note(name)
stop_when_asked(target, 0)
print("ready", flush=True)
for line in sys.stdin:
    if json.loads(line)["problem"]["m"] == 2:
        ctypes.CDLL(None).system(f"sleep {seconds}; echo finished >> {log}".encode())
    print(json.dumps({"failure": "", "usable": True}), flush=True)
"""


@pytest.fixture
def late_worker(tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "_still_running", [])
    log = tmp_path / "log"

    def make(seconds):
        command = [sys.executable, "-c", LATE_CHILD, str(log), "musa", str(seconds)]
        return contextlib.closing(Worker(command, time_limit=0.5)), log

    return make


def test_late_work_is_allowed_to_finish(late_worker):
    closing, log = late_worker(seconds=1.5)
    with closing as trial:
        assert trial(Problem(m=2)) == "hung: no answer in 0.5 s"
        assert log.read_text().split() == ["finished", "synchronize"]
        assert not stopping.obstacle()


def test_a_child_that_does_not_stop_is_left_alone_and_ends_the_probe(late_worker, monkeypatch):
    monkeypatch.setattr(stopping, "_LEAST_PATIENCE", 0)
    closing, log = late_worker(seconds=4)
    with closing as trial:
        assert trial(Problem(m=2)).startswith("hung")
        (child,) = stopping._still_running
        assert trial(Problem(m=3)).startswith(f"not tried: process {child.pid} has not stopped")
        assert run_program("this", [], 1).startswith("not tried")
    assert child.wait() == 128 + signal.SIGTERM
    assert log.read_text().split() == ["finished", "synchronize"]
    assert not stopping.obstacle()


def test_a_late_program_is_asked_to_stop_too(tmp_path, monkeypatch):
    (tmp_path / "late.py").write_text(
        "import pathlib, signal, sys, time\n"
        "signal.signal(signal.SIGTERM, lambda *_: sys.exit(pathlib.Path(sys.argv[1]).touch()))\n"
        "time.sleep(60)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(worker, "_COMPILE_SECONDS", 0)
    assert run_program("late", [str(tmp_path / "asked")], 2) == "hung: no answer in 2 s"
    assert (tmp_path / "asked").exists()
