"""Times a stock mlir-opt with the plugin: its start, and three passes on 64 MB of weights."""

from __future__ import annotations

import argparse
import resource
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from mlir import ir

from mublaslt_dialect import native

MLIR_OPT = Path(ir.__file__).parent / "bin" / "mlir-opt"
PLUGIN = [f"--load-{x}-plugin={native.DIRECTORY}/libMublasltPlugin.so" for x in ("dialect", "pass")]
PASSES = "convert-linalg-to-mublaslt,mublaslt-legalize,convert-mublaslt-to-runtime"
LAYERS, WIDTH = 16, 1024


def model() -> str:
    x, w = f"tensor<8x{WIDTH}xf32>", f"tensor<{WIDTH}x{WIDTH}xf32>"
    random = np.random.default_rng(0)
    layers = "".join(
        f'%w{n} = arith.constant dense<"0x{random.random(WIDTH**2, "f").tobytes().hex()}"> : {w}\n'
        f"%x{n + 1} = linalg.matmul ins(%x{n}, %w{n} : {x}, {w}) outs(%c : {x}) -> {x}\n"
        for n in range(LAYERS)
    )
    return f"func.func @main(%x0: {x}, %c: {x}) -> {x} {{\n{layers}return %x{LAYERS} : {x}\n}}"


def seconds(*arguments: str | Path) -> tuple[float, float]:
    """On the clock, and of CPU."""

    def now() -> tuple[float, float]:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter(), usage.ru_utime + usage.ru_stime

    start = now()
    subprocess.run([MLIR_OPT, *arguments], stdout=subprocess.DEVNULL, check=True)
    end = now()
    return end[0] - start[0], end[1] - start[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="the median of this many is shown")
    repeats = parser.parse_args().repeats
    with tempfile.TemporaryDirectory() as folder:
        empty, weights = Path(folder, "empty.mlir"), Path(folder, "weights.mlir")
        empty.touch()
        weights.write_text(model())
        commands = {
            "an empty file": [empty],
            "an empty file, with the plugin": [empty, *PLUGIN],
            "the weights": [weights],
            "the weights, with three passes": [
                weights,
                *PLUGIN,
                f"--pass-pipeline=builtin.module({PASSES})",
            ],
        }
        turns = [[seconds(*command) for command in commands.values()] for _ in range(repeats)]
    for name, times in zip(commands, zip(*turns, strict=True), strict=True):
        clock, cpu = map(statistics.median, zip(*times, strict=True))
        print(f"{name}: {clock:.3f} s, {cpu:.3f} s of CPU")


if __name__ == "__main__":
    main()
