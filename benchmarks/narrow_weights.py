"""Times products of few rows with bf16, int8 and 4-bit weights, generated and by the library.

Shapes are MxNxK. Each call goes through enough different weights to overflow the caches.
"""

from __future__ import annotations

import argparse
import dataclasses
import functools
import tempfile
from pathlib import Path
from typing import Any

import timing
import torch
from timing import Shape

from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import TARGETS

SHAPES = "1x4096x4096,4x4096x4096,16x4096x4096"
GROUP = 128


def int8_layer(x: Any, codes: Any, scales: Any) -> Any:
    return x @ codes.to(x.dtype).T * scales


def int4_layer(x: Any, packed: Any, scales: Any, zeros: Any) -> Any:
    codes = torch.stack([packed & 15, packed >> 4], -1).view(len(packed), -1, GROUP)
    return x @ ((codes.to(x.dtype) - zeros) * scales).flatten(1).T


LAYERS = {"bf16": torch.nn.functional.linear, "int8": int8_layer, "int4": int4_layer}


def random_weights(form: str, n: int, k: int) -> list[Any]:
    if form == "bf16":
        return [torch.randn(n, k).bfloat16()]
    if form == "int8":
        return [torch.randint(-128, 128, (n, k), dtype=torch.int8), torch.rand(n).bfloat16()]
    groups = (n, k // GROUP, 1)
    packed = torch.randint(256, (n, k // 2), dtype=torch.uint8)
    return [packed, torch.rand(groups).bfloat16(), torch.randint(16, groups).bfloat16()]


def write_profile(folder: str, target: str, rows: int) -> str:
    limits = {"few_rows": rows, "few_rows_narrow": rows}
    path = Path(folder, f"{rows}.json")
    path.write_text(profiles.to_json(dataclasses.replace(TARGETS[target], product_limits=limits)))
    return str(path)


def contender(form: str, shape: Shape, flags: argparse.Namespace, profile: str) -> timing.Contender:
    m, n, k = shape
    with torch.device(flags.device):
        weights = [random_weights(form, n, k) for _ in range(flags.layers)]
        # Each product has rows of its own, so that none is another's sibling.
        rows = [torch.randn(m, k).bfloat16() for _ in weights]

    def layers(rows: list[Any], weights: list[Any]) -> list[Any]:
        return [LAYERS[form](x, *each) for x, each in zip(rows, weights, strict=True)]

    options = {"profile": profile}
    compiled = torch.compile(layers, backend="mublaslt", dynamic=False, options=options)
    call = functools.partial(compiled, rows, weights)
    timing.check(form, call()[0], LAYERS[form](rows[0], *weights[0]).float(), 2e-2)
    timed = timing.replayed(call) if flags.device == "cuda" else timing.Contender(call)
    if flags.device == "musa":
        timed = dataclasses.replace(timed, wait=lambda _result: torch.musa.synchronize())
    return dataclasses.replace(timed, repeats=timed.repeats * flags.layers)


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda", "musa"], default="cpu")
    parser.add_argument("--shapes", type=timing.parse_shapes, default=SHAPES, metavar="MxNxK,...")
    parser.add_argument("--layers", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=7)
    flags = parser.parse_args()
    target = "host" if flags.device == "cpu" else flags.device
    print("Median microseconds per product")
    with tempfile.TemporaryDirectory() as folder:
        routes = {
            "": write_profile(folder, target, 16),
            "_library": write_profile(folder, target, 0),
        }
        for shape in flags.shapes:
            torch.compiler.reset()
            contenders = {
                form + route: contender(form, shape, flags, profile)
                for form in LAYERS
                for route, profile in routes.items()
            }
            times = timing.compare(contenders, flags.rounds)
            timing.print_row(timing.shape_name(shape), times)
            ratio = min(times["bf16"], times["bf16_library"]) / times["int4"]
            print(f"{'':24}4 bits have {ratio:.2f}x the speed of bf16")


if __name__ == "__main__":
    main()
