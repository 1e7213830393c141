"""The process that runs MLIR and LLVM: its crashes, and its life beside the caller's."""

import dataclasses
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import worker_jobs
from child_scripts import run_script, script_environment
from small_programs import linear, linear_inputs

import mublaslt_mlir as ml
from mublaslt_mlir.compiler import compiler, worker


@pytest.fixture(autouse=True)
def one_worker_and_no_cache(monkeypatch):
    monkeypatch.setenv("MUBLASLT_CACHE_MB", "0")
    if len(worker._pool.workers) > 1:
        worker._pool.stop_idle()


@pytest.fixture
def cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MUBLASLT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("MUBLASLT_CACHE_MB", "64")


def worker_id():
    return worker.run("the test", os.getpid)


def check_a_compile():
    x, w, b = linear_inputs()
    np.testing.assert_array_equal(ml.compile(linear())(x, w, b), x @ w + b)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def has_ended(process):
    try:
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2].startswith("Z")
    except (FileNotFoundError, ProcessLookupError):
        return True


def test_one_worker_serves_compile_after_compile():
    first = worker_id()
    check_a_compile()
    with pytest.raises(ml.CompileError):
        ml.compile("nonsense")
    assert worker_id() == first != os.getpid()


@pytest.mark.parametrize(
    ("job", "message"),
    [
        (worker_jobs.overflow_the_stack, "cannot compile x.mlir: .* overflows MLIR's stack$"),
        (worker_jobs.touch_null, r"cannot compile x.mlir: .*\(Segmentation fault\)$"),
        (worker_jobs.allocate_in_cpp, "cannot compile x.mlir: the compiler ran out of memory$"),
        (worker_jobs.allocate_in_python, "^the compiler ran out of memory$"),
        (worker_jobs.be_killed, "cannot compile x.mlir: the compiler was killed"),
        (worker_jobs.recurse, "overflows the compiler's stack$"),
    ],
)
def test_a_failure_is_one_error_that_names_its_cause(capfd, job, message):
    with pytest.raises(ml.CompileError, match=message):
        worker.run("x.mlir", job)
    assert capfd.readouterr() == ("", "")


def test_an_assertion_is_quoted_and_the_next_compile_works(capfd):
    with pytest.raises(ml.CompileError, match=r"<source>: it fails an assertion in MLIR.*: \S"):
        ml.compile(linear().replace("[0]", "[x]"))
    assert capfd.readouterr() == ("", "")
    check_a_compile()


def test_a_bug_of_ours_comes_with_the_workers_traceback():
    with pytest.raises(ml.CompileError, match=r"internal error.*ZeroDivisionError") as raised:
        worker.run("x.mlir", worker_jobs.divide_by_zero)
    assert "in divide_by_zero" in str(raised.value.__cause__)


def test_each_request_brings_the_folder_and_the_settings(monkeypatch, tmp_path):
    worker_id()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MUBLASLT_TEST_SETTING", "on")
    assert worker.run("x", worker_jobs.surroundings) == worker_jobs.surroundings()
    monkeypatch.delenv("MUBLASLT_TEST_SETTING")
    tmp_path.rmdir()
    assert worker.run("x", worker_jobs.surroundings)[:2] == (os.sep, None)


def test_a_worker_that_died_while_idle_is_replaced():
    first = worker_id()
    os.kill(first, signal.SIGKILL)
    wait_for(lambda: has_ended(first))
    assert worker_id() != first


def test_a_worker_is_kept_only_while_it_is_small(monkeypatch):
    first = worker_id()
    [process] = worker._pool.workers
    monkeypatch.setattr(worker, "_MOST_IDLE_BYTES", process.resident_bytes() + (64 << 20))
    worker.run("x", worker_jobs.keep, 16 << 20)
    assert not has_ended(first)
    worker.run("x", worker_jobs.keep, 256 << 20)
    assert has_ended(first)


def test_a_missing_interpreter_is_an_error(monkeypatch):
    worker._pool.stop_idle()
    monkeypatch.setattr(sys, "executable", "/absent/python")
    with pytest.raises(ml.CompileError, match=r"cannot start the compiler's process.*absent"):
        ml.compile(linear())


def test_ctrl_c_ends_the_job_and_the_next_compile_works(tmp_path):
    marker = tmp_path / "id"

    def interrupt():
        wait_for(lambda: marker.exists() and marker.read_text())
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Thread(target=interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            worker.run("x", worker_jobs.hang_with_the_gil, marker)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert has_ended(marker.read_text())
    check_a_compile()


def test_a_busy_worker_ends_with_its_caller_though_a_forked_child_lives(tmp_path):
    marker = tmp_path / "id"
    script = f"""
import os, sys, worker_jobs
from mublaslt_mlir.compiler import worker
worker.run("x", os.getpid)
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
worker.run("x", worker_jobs.hang_with_the_gil, {str(marker)!r})"""
    command = [sys.executable, "-c", script]
    with subprocess.Popen(command, env=script_environment(), stdin=subprocess.PIPE) as caller:
        wait_for(lambda: marker.exists() and marker.read_text())
        caller.kill()
        wait_for(lambda: has_ended(marker.read_text()))


def test_an_unusual_caller_compiles_and_exits_quietly():
    """It has no standard input, reaps no children, dies of SIGPIPE, and compiles as it exits."""
    script = """
import os, signal, socket, threading, mublaslt_mlir as ml
from small_programs import linear
os.close(0)
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
socket.setdefaulttimeout(0.001)
try:
    ml.compile(linear().replace("[0]", "[x]"))
except ml.CompileError as error:
    print("assertion" in str(error), ml.compile(linear()).report[0].lowered)
def keep_compiling():
    while True:
        ml.compile(linear())
threading.Thread(target=keep_compiling, daemon=True).start()"""
    assert run_script(script) == "True True\n"


def test_a_cached_compile_or_a_quick_refusal_starts_no_worker(cache):
    check_a_compile()
    worker._pool.stop_idle()
    check_a_compile()
    with pytest.raises(ml.CompileError, match="brackets deep"):
        ml.compile("[" * 1000)
    assert not worker._pool.workers


def test_code_that_does_not_load_is_not_cached(monkeypatch, cache):
    build = compiler._build

    def with_a_garbled_name(*given):
        program = build(*given)
        code = program.code.replace(b"mublasltrt_matmul\0", b"mublasltrt_mat???\0")
        return dataclasses.replace(program, code=code)

    with monkeypatch.context() as patch:
        patch.setattr(compiler, "_build", with_a_garbled_name)
        with pytest.raises(ml.CompileError, match="cannot link"):
            ml.compile(linear())
    check_a_compile()


def test_torch_mlir_may_be_imported_first():
    pytest.importorskip("torch_mlir")
    script = """
import torch_mlir.ir
import numpy as np, mublaslt_mlir as ml
f = ml.compile('''func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %r = math.asinh %x : tensor<3xf32>
  return %r : tensor<3xf32>
}''')
x = np.float32([-1, 0.5, 7])
print(np.allclose(f(x), np.arcsinh(x)))"""
    assert run_script(script) == "True\n"


def test_closed_standard_streams_may_be_opened_again():
    script = """
import os
from mublaslt_mlir.compiler import worker
saved = {stream: os.dup(stream) for stream in range(3)}
os.closerange(0, 3)
first = worker.run("the test", os.getpid)
for stream, copy in saved.items():
    os.dup2(copy, stream)
print(worker.run("the test", os.getpid) == first)"""
    assert run_script(script) == "True\n"


def test_odd_settings_of_an_embedded_interpreter(monkeypatch):
    worker._pool.stop_idle()
    monkeypatch.setattr(sys, "path", [*sys.path, None])
    with monkeypatch.context() as patch:
        patch.setattr(sys, "executable", None)
        with pytest.raises(ml.CompileError, match=r"sys\.executable is not set"):
            worker_id()
    check_a_compile()
