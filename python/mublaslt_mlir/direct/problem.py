"""A product's types and settings, and the one-op function that computes it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mlir import ir

from mublaslt_mlir import dialect
from mublaslt_mlir.compiler.compiler import compile
from mublaslt_mlir.dialect import Emulation, Epilogue
from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.probe import device_profile
from mublaslt_mlir.value_types import ElementType, ValueType
from mublaslt_passes.ir.traversal import verify

_KEPT_FUNCTIONS = 256


@dataclass(frozen=True)
class Problem:
    target: str
    device: int
    operands: tuple[tuple[str, ValueType], ...]
    """The function's arguments, under their names in the op."""
    result: ElementType
    epilogue: Epilogue
    amax: bool
    emulation: Emulation | None
    settings: tuple[tuple[str, Any], ...]
    """Further keywords of the op's builder."""


@functools.lru_cache(_KEPT_FUNCTIONS)
def shared_function(problem: Problem) -> Function:
    return new_function(problem)


def new_function(problem: Problem, tune: bool = False) -> Function:
    with dialect.new_context(), ir.Location.name("matmul"):
        return compile_for(_module(problem), problem.target, problem.device, tune)


def compile_for(module: ir.Module, target: str, device: int, tune: bool = False) -> Function:
    # The first device is the default, and `compile` checks the target's name before it probes.
    profile = device_profile(target, device) if device else None
    return compile(module, target, profile=profile, tune=tune)


def _module(problem: Problem) -> ir.Module:
    def product(inputs: dict[str, ir.Value]) -> ir.OpView:
        return dialect.matmul(
            **inputs,
            **_outputs(problem, inputs),
            **dict(problem.settings),
            epilogue=problem.epilogue,
            emulation=problem.emulation,
        )

    return one_op_module("matmul", problem.operands, product)


def one_op_module(
    name: str,
    operands: tuple[tuple[str, ValueType], ...],
    build: Callable[[dict[str, ir.Value]], ir.OpView],
) -> ir.Module:
    """A function that returns the results of the op that `build` makes from its arguments."""
    module = ir.Module.create()
    types = [ir.Type.parse(str(of_type)) for _, of_type in operands]
    function = ir.Operation.create("func.func", regions=1, ip=ir.InsertionPoint(module.body))
    block = function.regions[0].blocks.append(*types)
    with ir.InsertionPoint(block):
        product = build(dict(zip(dict(operands), block.arguments, strict=True)))
        ir.Operation.create("func.return", operands=list(product.results))
    results = [result.type for result in product.results]
    function.attributes["sym_name"] = ir.StringAttr.get(name)
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, results))
    verify(module.operation, "the operands do not fit")
    return module


def empty_like(tensor: ir.Value) -> ir.Value:
    return _empty(_sizes(tensor), str(ir.RankedTensorType(tensor.type).element_type))


def _outputs(problem: Problem, inputs: dict[str, ir.Value]) -> dict[str, Any]:
    settings, epilogue = dict(problem.settings), problem.epilogue
    a, b = (_sizes(inputs[name]) for name in "ab")
    rows = a[-1 if settings["transpose_a"] else -2]
    columns = b[-2 if settings["transpose_b"] else -1]
    batch = a[:-2] or b[:-2]
    if len(a) == len(b):
        batch = [y if isinstance(x, int) and x == 1 else x for x, y in zip(batch, b, strict=False)]

    # Sums and pre-activations would lose too much in 8 bits.
    wide = "bf16" if problem.result.name.startswith("f8") else problem.result.name
    outputs = {"d": _empty([*batch, rows, columns], problem.result.name)}
    if epilogue.aux and epilogue.activation == "relu":
        assert isinstance(columns, int)
        outputs["aux"] = _empty([*batch, rows, 16 * -(-columns // 128)], "i8")
    elif epilogue.aux:
        outputs["aux"] = _empty([*batch, rows, columns], wide)
    if epilogue.bias_grad:
        length = rows if epilogue.bias_grad == "bias_grad_a" else columns
        outputs["bias_grad"] = _empty([*batch, length], wide)
    if problem.amax:
        outputs["amax_d"] = _empty([], "f32")
    return outputs


def _sizes(tensor: ir.Value) -> list[int | ir.Value]:
    index = ir.IndexType.get()

    def dynamic(axis: int) -> ir.Value:
        value = {"value": ir.IntegerAttr.get(index, axis)}
        constant = ir.Operation.create("arith.constant", [index], attributes=value).result
        return ir.Operation.create("tensor.dim", [index], [tensor, constant]).result

    shape = ir.RankedTensorType(tensor.type).shape
    return [dynamic(axis) if size < 0 else size for axis, size in enumerate(shape)]


def _empty(sizes: list[int | ir.Value], element: str) -> ir.Value:
    shape = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in sizes)
    dynamic = [size for size in sizes if isinstance(size, ir.Value)]
    of_type = ir.Type.parse(f"tensor<{shape}{element}>")
    return ir.Operation.create("tensor.empty", [of_type], dynamic).result
