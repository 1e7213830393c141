"""Jobs that make the worker process fail in each of the ways that MLIR can."""

import ctypes
import os
import signal
import sys
from pathlib import Path

from mlir import ir

kept = []


def overflow_the_stack():
    ir.Attribute.parse("[" * 10_000_000, ir.Context())


def touch_null():
    ctypes.string_at(0)


def allocate_in_cpp():
    ctypes.CDLL("libstdc++.so.6")._Znwm(ctypes.c_size_t(1 << 60))  # operator new


def allocate_in_python():
    bytearray(1 << 60)


def be_killed():
    os.kill(os.getpid(), signal.SIGKILL)


def recurse():
    recurse()


def divide_by_zero():
    return 1 / 0


def hang_with_the_gil(marker):
    Path(marker).write_text(str(os.getpid()))
    ctypes.PyDLL(None).sleep(600)


def keep(size):
    kept.append(b"x" * size)


def surroundings():
    return os.getcwd(), os.getenv("MUBLASLT_TEST_SETTING"), sys.getrecursionlimit()
