"""Times single kernels against PyTorch: f32 on the host, bf16 in a replayed graph on a GPU."""

from __future__ import annotations

import argparse
import functools
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import timing
import torch
from timing import OURS, Contender

import mublaslt_mlir as ml

SHAPES = "128x384,1536x128,4096x384,49152x128,4096x1536,4096x4096,1000x1003"


class Case(NamedTuple):
    """The body takes %x to %y in f32. $ALL, $ROWS, $COLUMNS and $TURNED are its types."""

    reference: Callable[[Any], Any]
    result: str
    body: str


CASES = {
    "gelu": Case(
        torch.nn.functional.gelu,
        "ALL",
        """%root = arith.constant dense<1.41421354> : $ALL
        %one = arith.constant dense<1.0> : $ALL
        %half = arith.constant dense<0.5> : $ALL
        %scaled = arith.divf %x, %root : $ALL
        %erf = math.erf %scaled : $ALL
        %sum = arith.addf %erf, %one : $ALL
        %gate = arith.mulf %sum, %half : $ALL
        %y = arith.mulf %x, %gate : $ALL""",
    ),
    "softmax": Case(
        lambda x: x.softmax(1),
        "ALL",
        "%y = linalg.softmax dimension(1) ins(%x : $ALL) outs(%x : $ALL) -> $ALL",
    ),
    "layer_norm": Case(
        lambda x: torch.nn.functional.layer_norm(x, x.shape[1:], eps=0.0),
        "ALL",
        """%zeros = arith.constant dense<0.0> : $ROWS
        %count = arith.constant dense<$C.0> : $ROWS
        %sum = linalg.reduce { arith.addf } ins(%x : $ALL) outs(%zeros : $ROWS) dimensions = [1]
        %mean = arith.divf %sum, %count : $ROWS
        %means = linalg.broadcast ins(%mean : $ROWS) outs(%x : $ALL) dimensions = [1]
        %d = arith.subf %x, %means : $ALL
        %dd = arith.mulf %d, %d : $ALL
        %all = linalg.reduce { arith.addf } ins(%dd : $ALL) outs(%zeros : $ROWS) dimensions = [1]
        %variance = arith.divf %all, %count : $ROWS
        %scale = math.rsqrt %variance : $ROWS
        %scales = linalg.broadcast ins(%scale : $ROWS) outs(%x : $ALL) dimensions = [1]
        %y = arith.mulf %d, %scales : $ALL""",
    ),
    "column_sum": Case(
        lambda x: x.sum(0),
        "COLUMNS",
        """%zeros = arith.constant dense<0.0> : $COLUMNS
        %y = linalg.reduce { arith.addf } ins(%x : $ALL) outs(%zeros : $COLUMNS)
            dimensions = [0]""",
    ),
    "transpose": Case(
        lambda x: x.T.contiguous(),
        "TURNED",
        """%empty = tensor.empty() : $TURNED
        %y = linalg.transpose ins(%x : $ALL) outs(%empty : $TURNED) permutation = [1, 0]""",
    ),
}


def source(case: Case, rows: int, columns: int, element: str) -> str:
    shapes = {"ALL": f"{rows}x{columns}", "ROWS": rows, "COLUMNS": columns}
    shapes["TURNED"] = f"{columns}x{rows}"
    types = {name: f"tensor<{shape}xf32>" for name, shape in shapes.items()}
    body = string.Template(case.body).substitute(types, C=columns)
    given, result = (f"tensor<{shapes[name]}x{element}>" for name in ("ALL", case.result))
    widen, narrow = ("bitcast", "bitcast") if element == "f32" else ("extf", "truncf")
    return f"""func.func @main(%given: {given}) -> {result} {{
        %x = arith.{widen} %given : {given} to {types["ALL"]}
        {body}
        %result = arith.{narrow} %y : {types[case.result]} to {result}
        return %result : {result}
    }}"""


def measure(case: Case, rows: int, columns: int, flags: Any) -> dict[str, float]:
    on_gpu = flags.target == "cuda"
    x = torch.randn(rows, columns)
    x = x.to("cuda", torch.bfloat16) if on_gpu else x
    calls: dict[str, Callable[[Any], Any]] = {"eager": case.reference}
    calls[OURS] = ml.compile(source(case, rows, columns, "bf16" if on_gpu else "f32"), flags.target)
    if flags.inductor:
        torch.compiler.reset()
        calls["inductor"] = torch.compile(case.reference, dynamic=False)
    for name, call in calls.items():
        timing.check(name, call(x), case.reference(x.double()), 1e-2 if on_gpu else 1e-5)
    contender: Callable[..., Contender] = timing.replayed if on_gpu else Contender
    contenders = {name: contender(functools.partial(call, x)) for name, call in calls.items()}
    return timing.compare(contenders, flags.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", choices=("host", "cuda"), default="host")
    parser.add_argument("--cases", default=",".join(CASES))
    parser.add_argument("--shapes", default=SHAPES, help="ROWSxCOLUMNS,...")
    parser.add_argument("--inductor", action="store_true", help="time Inductor too")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--output", type=Path, help="a JSON file for the results")
    flags = parser.parse_args()
    times = {}
    for name in flags.cases.split(","):
        for shape in flags.shapes.split(","):
            rows, columns = map(int, shape.split("x"))
            times[f"{name} {shape}"] = measure(CASES[name], rows, columns, flags)
            timing.print_row(f"{name} {shape}", times[f"{name} {shape}"])
    timing.save(flags.output, "Kernels", flags.target, times=times)


if __name__ == "__main__":
    main()
