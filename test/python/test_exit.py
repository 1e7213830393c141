"""The interpreter's exit, while daemon threads are calling."""

import pytest
from test_load import run_script

SERVE = """
def serve(call, started):
    call()
    started.set()
    while True:
        call()
for call in calls:
    started = threading.Event()
    threading.Thread(target=serve, args=(call, started), daemon=True).start()
    started.wait()
"""


def run_with_cache(script):
    return run_script(script, MUBLASLT_CACHE_MB="64")


def test_exit_during_every_kind_of_call(target):
    script = f"""
import threading, numpy as np, mublaslt_mlir as ml
from small_programs import linear, linear_inputs
x, w, b = linear_inputs(64, 64, 64)
static, dynamic = (ml.compile(linear(rows, 64, 64), {target!r}, profile="") for rows in (64, "?"))
frozen = ml.compile(linear(64, 64, 64), {target!r}, profile="", frozen=[1])
def refused():
    try:
        static(x, w)
    except ml.ArgumentError:
        pass
calls = [
    lambda: static(x, w, b),
    lambda: dynamic(x, w, b),
    lambda: dynamic(x.astype(">f4"), w, b),
    lambda: frozen(x, w.copy(), b),
    refused,
]{SERVE}"""
    assert run_with_cache(script) == ""


def test_exit_during_calls_with_tensors():
    pytest.importorskip("torch")
    script = f"""
import threading, torch, mublaslt_mlir as ml
from small_programs import linear, linear_inputs
x, w, b = map(torch.from_numpy, linear_inputs(64, 64, 64))
function = ml.compile(linear("?", 64, 64))
calls = [lambda: function(x, w, b), lambda: ml.matmul(x[0], w)] * 2{SERVE}"""
    assert run_with_cache(script) == ""


def test_an_exit_function_may_wait_for_a_daemon_threads_call():
    script = """
import atexit, queue, threading
requests, results = queue.Queue(), queue.Queue()
@atexit.register
def finish():
    requests.put(linear_inputs(64, 64, 64))
    print(results.get(timeout=60).shape)
import mublaslt_mlir as ml
from small_programs import linear, linear_inputs
function = ml.compile(linear("?", 64, 64))
threading.Thread(target=lambda: results.put(function(*requests.get())), daemon=True).start()"""
    assert run_with_cache(script) == "(64, 64)\n"
