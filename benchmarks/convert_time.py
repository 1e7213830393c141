"""Times `convert-linalg-to-mublaslt` on MiniLM-L6, and on a function ten times its size."""

from __future__ import annotations

import argparse
import statistics
import time
from pathlib import Path

from mlir import ir

import mublaslt_dialect
from mublaslt_passes.conversion.linalg_to_mublaslt.convert import ConvertLinalgToMublaslt
from mublaslt_passes.ir.traversal import run_passes

SOURCE = Path(__file__).parent.parent / "test" / "corpus" / "minilm_l6.mlir"
CONTRACTIONS = 48


def repeated(copies: int) -> ir.Module:
    """One function that holds the model `copies` times over, each with its own arguments."""
    module = ir.Module.parse(SOURCE.read_text(), mublaslt_dialect.new_context())
    with module.context, module.operation.location:
        model = module.body.operations[0]
        model.attributes["sym_visibility"] = ir.StringAttr.get("private")
        inputs, results = model.type.inputs, model.type.results
        attributes = {
            "sym_name": ir.StringAttr.get("repeated"),
            "function_type": ir.TypeAttr.get(
                ir.FunctionType.get(inputs * copies, results * copies)
            ),
        }
        function = ir.Operation.create("func.func", attributes=attributes, regions=1)
        module.body.append(function)
        block = function.regions[0].blocks.append(*inputs * copies)
        callee = {"callee": ir.FlatSymbolRefAttr.get("main")}
        with ir.InsertionPoint(block):
            arguments = list(block.arguments)
            calls = [
                ir.Operation.create("func.call", results, arguments[at : at + len(inputs)], callee)
                for at in range(0, len(arguments), len(inputs))
            ]
            ir.Operation.create("func.return", [], [x for call in calls for x in call.results])
        run_passes(module.operation, "inline{default-pipeline=}", "symbol-dce")
    return module


def seconds(copies: int) -> float:
    module = repeated(copies)
    start = time.perf_counter()
    report = ConvertLinalgToMublaslt().run(module.operation)
    elapsed = time.perf_counter() - start
    module.operation.verify()
    if sum(record.lowered for record in report) != CONTRACTIONS * copies:
        raise SystemExit(f"not every contraction was lowered:\n{report}")
    return elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="the median of this many is shown")
    repeats = parser.parse_args().repeats
    seconds(1)
    # Turns of equal length: one short run could fall wholly in a quiet moment, and a long one not.
    turns = [(statistics.mean(seconds(1) for _ in range(10)), seconds(10)) for _ in range(repeats)]
    single, tenfold = map(statistics.median, zip(*turns, strict=True))
    print(f"MiniLM-L6: {single:.3f} s")
    print(f"ten times its size: {tenfold:.3f} s, {tenfold / single:.1f} times as long")


if __name__ == "__main__":
    main()
