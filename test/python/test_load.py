"""Threads, fork, and memory over many calls."""

import os
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from child_scripts import run_script
from small_programs import linear, linear_inputs

import mublaslt_mlir as ml


def test_eight_threads_compile_and_call_at_once(target):
    shared, start = ml.compile(linear("?", 48, 40), target), threading.Barrier(8)

    def work(number):
        start.wait()
        own = ml.compile(linear(30 + number % 4, 48, 40), target, frozen=[1])
        x, w, b = linear_inputs(30 + number % 4, 48, 40, seed=number)
        for rows in range(1, 30):
            np.testing.assert_array_equal(own(x, w, b), x @ w + b)
            np.testing.assert_array_equal(shared(x[:rows], w, b), x[:rows] @ w + b)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))


def test_python_runs_during_a_call():
    function, inputs = ml.compile(linear(256, 256, 256)), linear_inputs(256, 256, 256)
    function(*inputs)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    other.start()
    sys.setswitchinterval(1000)  # Now the other thread runs only if the call lets go of the GIL.
    try:
        go.set()
        assert any(function(*inputs) is None or ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_a_forked_child_calls_and_compiles():
    script = """
import os, signal, numpy as np, mublaslt_mlir as ml
from small_programs import linear, linear_inputs
x, w, b = linear_inputs(256, 256, 256)
expected, function = x @ w + b, ml.compile(linear(256, 256, 256))
function(x, w, b)
if os.fork() == 0:
    signal.alarm(120)
    results = function(x, w, b), ml.compile(linear("?", 256, 256))(x, w, b)
    os._exit(0 if (np.array(results) == expected).all() else 1)
print(os.wait()[1], (function(x, w, b) == expected).all())"""
    assert run_script(script) == "0 True\n"


def test_no_more_threads_start_than_there_are_cores(tmp_path):
    script = """
import os, mublaslt_mlir as ml
from small_programs import linear, linear_inputs
x, w, b = linear_inputs(512, 512, 512)
expected, function = x @ w + b, ml.compile(linear(512, 512, 512))
before = len(os.listdir("/proc/self/task"))
assert (function(x, w, b) == expected).all()
print(len(os.listdir("/proc/self/task")) - before)"""
    cores = len(os.sched_getaffinity(0))
    # OpenBLAS starts a pool of its own when it is loaded.
    alone = {"MUBLASLT_OPENBLAS_LIBRARY": "", "MUBLASLT_CACHE_DIR": str(tmp_path)}
    started = run_script(script, OMP_NUM_THREADS=str(16 * cores), **alone)
    assert int(started) < cores


def resident_kib():
    return int(re.search(r"VmRSS:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def growth_kib(step, warm_up, count):
    marks = []
    for steps in (warm_up, count):
        for number in range(steps):
            step(number)
        marks.append(resident_kib())
    return marks[1] - marks[0]


def test_memory_stays_flat_over_many_calls():
    function, (x, w, b) = ml.compile(linear("?")), linear_inputs(1000)
    views = [x[:rows] for rows in range(1, 1001)]
    assert growth_kib(lambda number: function(views[number % 1000], w, b), 3000, 100_000) < 1024


def test_dropped_functions_give_their_memory_back():
    inputs = linear_inputs()
    assert growth_kib(lambda _: ml.compile(linear())(*inputs), 50, 300) < 2048
