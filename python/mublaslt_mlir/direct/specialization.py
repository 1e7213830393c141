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
from mublaslt_mlir.execution.runtime import Option
from mublaslt_mlir.probe import device_profile
from mublaslt_mlir.value_types import ElementType, ValueType
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.traversal import verify

KEPT_FUNCTIONS = 256

Parameters = tuple[tuple[str, ValueType], ...]
"""A function's arguments, under their names in the op."""
Build = Callable[[dict[str, ir.Value]], ir.OpView]


@dataclass(frozen=True)
class Specialization:
    target: str
    device: int
    operands: Parameters
    result: ElementType
    epilogue: Epilogue
    amax: bool
    emulation: Emulation | None
    settings: tuple[tuple[str, Any], ...]
    """Further keywords of the op's builder."""
    aux_type: ElementType | None = None
    preferences: tuple[tuple[Option, int], ...] = ()


@functools.lru_cache(KEPT_FUNCTIONS)
def shared_function(wanted: Specialization) -> Function:
    return new_function(wanted)


def new_function(wanted: Specialization, tune: bool = False) -> Function:
    def product(inputs: dict[str, ir.Value]) -> ir.OpView:
        keywords = {**inputs, **_outputs(wanted, inputs), **dict(wanted.settings)}
        return dialect.matmul(**keywords, epilogue=wanted.epilogue, emulation=wanted.emulation)

    function = compile_op("matmul", wanted.operands, product, wanted.target, wanted.device, tune)
    for option, value in wanted.preferences:
        function._set_option(option, value)
    return function


def compile_op(
    name: str, operands: Parameters, build: Build, target: str, device: int, tune: bool = False
) -> Function:
    """A function that returns the results of the op that `build` makes from its arguments."""
    with dialect.new_context(), ir.Location.name(name):
        module = _module(name, operands, build)
        # The first device is the default, and `compile` checks the target's name before it probes.
        profile = device_profile(target, device) if device else None
        return compile(module, target, profile=profile, tune=tune)


def _module(name: str, operands: Parameters, build: Build) -> ir.Module:
    module = ir.Module.create()
    types = [ir.Type.parse(str(of_type)) for _, of_type in operands]
    with ir.InsertionPoint(module.body):
        function = builder.function(name, types, [])
    block = function.regions[0].blocks[0]
    with ir.InsertionPoint(block):
        product = build(dict(zip(dict(operands), block.arguments, strict=True)))
        builder.do("func.return", *product.results)
    results = list(product.results.types)
    function.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(types, results))
    verify(module.operation, "the operands do not fit")
    return module


def _outputs(wanted: Specialization, inputs: dict[str, ir.Value]) -> dict[str, Any]:
    settings, epilogue = dict(wanted.settings), wanted.epilogue
    a, b = (builder.sizes_of(inputs[name]) for name in "ab")
    rows = a[-1 if settings["transpose_a"] else -2]
    columns = b[-2 if settings["transpose_b"] else -1]
    batch = a[:-2] or b[:-2]
    if len(a) == len(b):
        batch = [y if isinstance(x, int) and x == 1 else x for x, y in zip(batch, b, strict=False)]

    # Sums and pre-activations would lose too much in 8 bits.
    wide = "bf16" if wanted.result.name.startswith("f8") else wanted.result.name
    outputs = {"d": _empty([*batch, rows, columns], wanted.result.name)}
    if epilogue.aux and epilogue.activation == "relu":
        assert isinstance(columns, int)
        outputs["aux"] = _empty([*batch, rows, 16 * -(-columns // 128)], "i8")
    elif epilogue.aux:
        element = wanted.aux_type.name if wanted.aux_type else wide
        outputs["aux"] = _empty([*batch, rows, columns], element)
    if epilogue.bias_grad:
        length = rows if epilogue.bias_grad == "bias_grad_a" else columns
        outputs["bias_grad"] = _empty([*batch, length], wide)
    if wanted.amax:
        outputs["amax_d"] = _empty([], "f32")
    return outputs


def _empty(sizes: list[builder.Size], element: str) -> ir.Value:
    return shaped.empty(sizes, ir.Type.parse(element))
