"""Times `compile` on bytecode with large constants, and on models of more and more layers."""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np
import timing

import mublaslt_mlir as ml
from mublaslt_mlir.compiler import worker

WIDTH, ROWS = 1024, 4
SAMPLING_SECONDS = 0.002
MATRIX, ROWS_TYPE = f"tensor<{WIDTH}x{WIDTH}xf32>", f"tensor<{ROWS}x{WIDTH}xf32>"


def weight(layer: int) -> np.ndarray:
    return np.random.default_rng(layer).standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5


def write_model(path: Path, layers: int, form: str) -> None:
    """A chain of linear layers, whose weights are transposed as torch-mlir leaves them."""
    from mlir import ir

    body = "".join(
        f"""%w{n} = arith.constant dense<0.0> : {MATRIX}
        %t{n} = linalg.transpose ins(%w{n} : {MATRIX}) outs(%e : {MATRIX}) permutation = [1, 0]
        %x{n + 1} = linalg.matmul ins(%x{n}, %t{n} : {ROWS_TYPE}, {MATRIX})
                                  outs(%zero : {ROWS_TYPE}) -> {ROWS_TYPE}\n"""
        for n in range(layers)
    )
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.parse(f"""func.func @main(%x0: {ROWS_TYPE}) -> {ROWS_TYPE} {{
            %zero = arith.constant dense<0.0> : {ROWS_TYPE}
            %e = tensor.empty() : {MATRIX}
            {body} return %x{layers} : {ROWS_TYPE} }}""")
        for layer, op in enumerate(list(module.body.operations[0].entry_block)[2:-1:3]):
            op.attributes["value"] = (
                ir.DenseElementsAttr.get(weight(layer))
                if form == "dense"
                else ir.DenseResourceElementsAttr.get_from_buffer(
                    weight(layer), f"w{layer}", op.result.type, 64
                )
            )
        with path.open("wb") as file:
            module.operation.write_bytecode(file)


def held_bytes() -> int:
    """By this process and its workers."""
    return timing.resident_bytes() + sum(x.resident_bytes() for x in list(worker._pool.workers))


def measured_compile(source: Any) -> tuple[ml.Function, float, int]:
    """The function, the seconds, and the most bytes that were held at one time."""
    peak, start = 0, time.perf_counter()
    with ThreadPoolExecutor(1) as thread:
        compiling = thread.submit(ml.compile, source)
        while wait([compiling], SAMPLING_SECONDS).not_done:
            with contextlib.suppress(OSError):  # A worker has just ended.
                peak = max(peak, held_bytes())
    seconds = time.perf_counter() - start
    return compiling.result(), seconds, max(peak, timing.resident_bytes("VmHWM"))


def compile_and_check(path: Path, layers: int) -> tuple[float, int]:
    function, seconds, peak = measured_compile(path)
    expected = x = weight(layers)[:ROWS]
    for layer in range(layers):
        expected = expected @ weight(layer).T
    np.testing.assert_allclose(function(x), expected, atol=1e-4 * abs(expected).max())
    return seconds, peak


def in_new_process(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def time_constants(folder: Path, megabytes: int) -> None:
    layers = round(megabytes * 1e6 / weight(0).nbytes)
    for form in ("dense", "dense_resource"):
        path = folder / "model.mlirbc"
        in_new_process(write_model, path, layers, form)
        print(f"{path.stat().st_size / 1e6:.0f} MB of bytecode, as {form}:")
        for label in ("compiled", "from the cache"):
            seconds, peak = in_new_process(compile_and_check, path, layers)
            print(f"  {label}: {seconds:.2f} s, with a peak of {peak / 1e6:.0f} MB", flush=True)


def time_layers(counts: list[int]) -> None:
    import torch

    def seconds(count: int) -> float:
        layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, 0.0, "gelu", batch_first=True)
        model = torch.nn.TransformerEncoder(layer, count, enable_nested_tensor=False).eval()
        x, start = torch.randn(2, 128, 256), time.perf_counter()
        result = torch.compile(model, backend="mublaslt", dynamic=False)(x)
        elapsed = time.perf_counter() - start
        timing.check(f"{count} layers", result, model(x), 1e-4)
        torch.compiler.reset()
        return elapsed

    os.environ["MUBLASLT_CACHE_MB"] = "0"
    with torch.no_grad():
        seconds(1)
        for count in counts:
            each = seconds(count)
            print(f"{count} layers through torch.compile: {each:.1f} s, {each / count:.2f} a layer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=300, help="of weights; 0 skips them")
    parser.add_argument("--layers", type=int, nargs="*", default=[4, 16, 64])
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MUBLASLT_CACHE_DIR"] = folder
        if flags.megabytes:
            time_constants(Path(folder), flags.megabytes)
        if flags.layers:
            time_layers(flags.layers)


if __name__ == "__main__":
    main()
