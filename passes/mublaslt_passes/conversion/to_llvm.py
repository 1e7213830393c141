"""The last step: upstream's conversions to the LLVM dialect."""

from __future__ import annotations

import math

from mlir import ir

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.ir import builder
from mublaslt_passes.ir.builder import shaped
from mublaslt_passes.ir.builder.scalars import Scalar
from mublaslt_passes.ir.elements import COMMON_FLOATS
from mublaslt_passes.ir.functions import Entry, drop_temporary_attributes, entry_functions
from mublaslt_passes.ir.traversal import (
    children,
    describe_location,
    run_passes,
    symbol_name,
    verify,
    walk,
)
from mublaslt_passes.module_pass import ModulePass
from mublaslt_passes.target.runtime_calls.support import INTERNAL_LINKAGE

_PASSES = (
    "convert-complex-to-standard",
    "convert-vector-to-scf",
    "memref-expand",
    "expand-strided-metadata",
    "lower-affine",
    "convert-scf-to-cf",
    "arith-expand{include-bf16 include-f8e8m0}",
    "convert-math-to-funcs{convert-ctlz=false min-width-of-fpowi-exponent=65}",
    "convert-scf-to-cf",
    "convert-vector-to-llvm",
    # Left to libm, since log(1 + x) loses a small x.
    "convert-math-to-llvm{approximate-log1p=false}",
    # After the LLVM conversion, for what it has no intrinsic for.
    "convert-math-to-libm",
    "convert-to-llvm",
    "reconcile-unrealized-casts",
)


class ConvertToLlvm(ModulePass):
    """Runs upstream's conversions to the LLVM dialect, and names any op that they leave.

    If the module has a sole entry, its other functions become internal.
    """

    name = "mublaslt-convert-to-llvm"

    def run(self, module: ir.Operation) -> None:
        exported = {symbol_name(each) for each in entry_functions(module) if Entry.of(each).sole}
        drop_temporary_attributes(module)
        rewrites = {"memref.expand_shape": _spell_out_strides, "math.expm1": _accurate_expm1}
        rewrites |= dict.fromkeys(("arith.maximumf", "arith.minimumf"), _extreme_with_signed_zeros)
        for op in walk(module, rewrites):
            with ir.InsertionPoint(op), op.location:
                replacement = rewrites[op.name](op)
            if replacement is not None:
                builder.replace(op, replacement)
        run_passes(module, *_PASSES)
        _check_all_converted(module)
        if exported:
            _hide_all_but(module, exported)
        verify(module, "the lowered module is invalid")


def _accurate_expm1(op: ir.Operation) -> ir.Value:
    """As tanh(x / 2) * (exp(x) + 1). Upstream's exp(x) - 1 loses a small x."""
    x = Scalar(op.operands[0])
    return ((x * 0.5).apply("math.tanh") * (x.apply("math.exp") + 1)).value


def _extreme_with_signed_zeros(op: ir.Operation) -> ir.Value | None:
    """As LLVM's intrinsic. Upstream's expansion takes -0 and +0 for equal."""
    name, of_type = f"llvm.intr.{op.name.removeprefix('arith.')[:-1]}", op.result.type
    element = str(getattr(of_type, "element_type", of_type))
    if element not in COMMON_FLOATS or getattr(of_type, "scalable", False):
        return None  # LLVM may lack the type, or the instruction for it.
    if not isinstance(of_type, ir.VectorType) or of_type.rank == 1:
        return builder.build(name, of_type, *op.operands)
    flat = ir.VectorType.get([math.prod(of_type.shape)], of_type.element_type)
    operands = (builder.build("vector.shape_cast", flat, operand) for operand in op.operands)
    return builder.build("vector.shape_cast", of_type, builder.build(name, flat, *operands))


def _spell_out_strides(expand: ir.Operation) -> ir.Value | None:
    """Upstream's lowering aborts on an axis that expands into several dynamic ones."""
    source, *dynamic = expand.operands
    if len(dynamic) < 2:
        return None
    base, offset, outer = shaped.strided_metadata(source)
    sizes = builder.expanded_sizes(expand)
    strides = [
        builder.product([stride, *(sizes[inner] for inner in group if inner > axis)])
        for group, stride in zip(builder.reassociation(expand), outer, strict=True)
        for axis in group
    ]
    return shaped.cast(shaped.reinterpret(base, offset, sizes, strides), expand.result.type)


def _check_all_converted(module: ir.Operation) -> None:
    left = [op for op in walk(module)[1:] if not op.name.startswith("llvm.")]
    if not left:
        return
    # A cast is only a symptom, so the op beside it is the one to name.
    op = min(left, key=lambda op: op.name == "builtin.unrealized_conversion_cast")
    types = ", ".join(str(value.type) for value in (*op.operands, *op.results))
    raise CompileError(f"{describe_location(op.location)}: cannot compile {op.name} on {types}")


def _hide_all_but(module: ir.Operation, exported: set[str]) -> None:
    """Keeps the program's own names, such as `main`, from meeting those of what it is linked to."""
    for op in children(module):
        is_defined = op.name == "llvm.func" and len(op.regions[0].blocks) > 0
        if is_defined and symbol_name(op) not in exported:
            op.attributes["linkage"] = ir.Attribute.parse(INTERNAL_LINKAGE)
