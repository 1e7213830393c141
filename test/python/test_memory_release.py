"""Scratch memory is given back."""

import contextlib
import threading
from pathlib import Path

import numpy as np

import mublaslt_mlir as ml

X, UP, DOWN, H = (f"tensor<{shape}xf32>" for shape in ("?x4", "4x2048", "2048x4", "?x2048"))
SOURCE = f"""func.func @f(%x: {X}, %up: {UP}, %down: {DOWN}) -> {X} {{
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %rows = tensor.dim %x, %c0 : {X}
  %empty = tensor.empty(%rows) : {H}
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : {H}) -> {H}
  %h = linalg.matmul ins(%x, %up : {X}, {UP}) outs(%zeros : {H}) -> {H}
  %y = linalg.matmul ins(%h, %down : {H}, {DOWN}) outs(%x : {X}) -> {X}
  return %y : {X}
}}"""
ROW_BYTES = 2048 * 4
WEIGHTS = np.ones((4, 2048), np.float32), np.ones((2048, 4), np.float32)


def run(function, rows):
    assert (function(np.ones((rows, 4), np.float32), *WEIGHTS) == 1 + 4 * 2048).all()


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


def test_release_memory_frees_the_scratch_and_calls_go_on(target):
    function = ml.compile(SOURCE, target)
    ml.release_memory()
    for _ in range(2):
        run(function, 256)
        assert ml.release_memory() >= 256 * ROW_BYTES
        assert ml.release_memory() == 0


def test_small_calls_after_a_burst_of_threads_give_its_memory_back():
    function, rows, barrier = ml.compile(SOURCE), 8192, threading.Barrier(6)
    run(function, 1)
    ml.release_memory()
    before = resident_bytes()

    def burst():
        barrier.wait()
        for _ in range(3):
            run(function, rows)

    threads = [threading.Thread(target=burst) for _ in range(barrier.parties)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for _ in range(4200):
        run(function, 1)
    assert resident_bytes() - before < rows * ROW_BYTES
    assert ml.release_memory() < rows * ROW_BYTES / 8


@contextlib.contextmanager
def hole_in_the_heap(size):
    """As in a process that has run for long: malloc fills it, and does not unmap it after."""
    pieces = [bytearray(65536) for _ in range(size // 65536)]
    highest = max(pieces, key=lambda piece: np.frombuffer(piece, np.uint8).ctypes.data)
    pieces.clear()
    yield highest


def test_scratch_that_came_from_the_heap_goes_back_to_the_system():
    function, rows = ml.compile(SOURCE), 8192
    run(function, 1)
    with hole_in_the_heap(3 * rows * ROW_BYTES):
        ml.release_memory()
        before = resident_bytes()
        for _ in range(2):
            run(function, rows)
        for _ in range(4200):
            run(function, 1)
        assert resident_bytes() - before < rows * ROW_BYTES / 2
