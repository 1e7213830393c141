"""Finds the products that cannot be read as contractions, so that the report still counts them."""

from __future__ import annotations

import re
from typing import NamedTuple, TypeAlias

from mlir import ir

from mublaslt_passes.ir.builder import shape_of, static_product
from mublaslt_passes.ir.linalg_view import Structured, indexing_maps, loops_in

Shape: TypeAlias = "tuple[int | None, ...]"

# Dialects are many and open, but they name their products alike.
_CONVOLUTION = re.compile(r"(?<![a-z])conv(\dd|olution|transpose|integer)?(?![a-z])", re.I)
_MATMUL = re.compile(
    r"matmul|gemm|matrix[._]multiply|tile_mul|(?<![a-z])((add|badd|sp|sdd)?b?mm|mmt4d|mv|matvec"
    r"|vecmat|v?dot|contract|outerproduct|einsum|linear|attention|w?mma|mfma|dpas)(?![a-z])",
    re.I,
)
_MOVES_DATA = re.compile(r"load|store|constant|elementwise|init|extract|insert|descriptor")
_MULTIPLICATIONS = ("arith.mulf", "arith.muli", "complex.mul", "math.fma")
_ADDITIONS = ("arith.addf", "arith.addi", "arith.subf", "arith.subi", "complex.add", "math.fma")
_UNKNOWN: Shape = (None,) * 4
_MOST_SLICES = 8


class Product(NamedTuple):
    shape: Shape
    """Batch, M, N and K."""
    is_convolution: bool


def read_product(op: ir.Operation) -> Product | None:
    """What can be told of `op`, if it is a matrix product or a convolution of any dialect."""
    name = op.name
    if name == "linalg.generic":
        return _generic(Structured(op, indexing_maps(op)))
    if name.startswith(("arith.", "math.", "mublaslt.", "tensor.", "transform.")):
        return None
    is_convolution = bool(_CONVOLUTION.search(name))
    if not (is_convolution or _MATMUL.search(name)) or _MOVES_DATA.search(name):
        return None
    if not (maps := indexing_maps(op)):
        return Product(_tosa_shape(op) if name.startswith("tosa.") else _UNKNOWN, is_convolution)
    a, b, result = (set(loops_in(maps[number])) for number in (0, 1, -1))
    return Product(_shape(Structured(op, maps), a, b, result), is_convolution)


def _generic(op: Structured) -> Product | None:
    """A sum of products of two arrays, which uses an element of one for several results."""
    if not op.outputs or len(kept := set(loops_in(op.maps[-1]))) == op.maps[-1].n_dims:
        return None
    if not any(inner.name in _ADDITIONS for inner in op.body):
        return None
    varies = {op.arguments[n]: set(loops_in(op.maps[n])) for n in range(op.input_count)}
    # A product of several factors may start with any two of them.
    factors: dict[ir.Value, list[set[int]]] = {}
    for inner in op.body:
        loops: set[int] = set().union(*(varies.get(value, ()) for value in inner.operands))
        if inner.name == "linalg.index":
            loops = {inner.attributes["dim"].value}
        varies.update(dict.fromkeys(inner.results, loops))
        if inner.name not in _MULTIPLICATIONS or isinstance(inner.result.type, ir.IndexType):
            continue
        left, right = (factors.get(v, [varies.get(v, set())]) for v in list(inner.operands)[:2])
        for a, b in ((a, b) for a in left for b in right):
            if (a & b) - kept and (a ^ b) & kept:
                return Product(_shape(op, a, b, kept), op.has_window)
        factors[inner.result] = [*left, *(each for each in right if each not in left)]
    return None


def _shape(op: Structured, a: set[int], b: set[int], kept: set[int]) -> Shape:
    groups = (a & b & kept, (a - b) & kept, (b - a) & kept, (a | b) - kept)
    return tuple(static_product(op.loop_sizes[loop] for loop in group) for group in groups)


def _tosa_shape(op: ir.Operation) -> Shape:
    values = [*list(op.operands)[:2], *op.results]
    if len(values) != 3 or not all(isinstance(v.type, ir.RankedTensorType) for v in values):
        return _UNKNOWN
    a, b, result = map(shape_of, values)
    match op.name.removeprefix("tosa."):
        case "matmul":
            return (*result, a[-1])
        case "conv2d" | "conv3d":
            return 1, static_product(result[:-1]), b[0], static_product(b[1:])
        case "transpose_conv2d":
            return 1, static_product(a[:-1]), static_product(b[:-1]), b[-1]
        case "depthwise_conv2d":
            return b[2], static_product(result[:-1]), b[3], static_product(b[:2])
    return _UNKNOWN


def may_contract(op: ir.Operation) -> bool:
    """A quick test that fails for nearly every op that is not a contraction."""
    if not op.name.startswith("linalg.") or len(op.operands) < 3 or len(op.results) > 1:
        return False
    maps = indexing_maps(op)
    return bool(maps) and not maps[-1].is_permutation


def stages_an_operand(op: ir.Operation) -> bool:
    """Whether `op` is a weighted sum of a few matrices that only products read.

    That is their prologue, and a kernel's work: as a call it would have one column and a tiny K.
    """
    if op.name != "linalg.generic" or len(op.operands) != 3 or len(op.results) != 1:
        return False
    *inputs, kept = map(loops_in, indexing_maps(op))
    weights, slices = sorted(inputs, key=len)
    if len(weights) != 1 or len(kept) < 2 or slices != [*weights, *kept]:
        return False
    count, uses = static_product(shape_of(op.operands[inputs.index(weights)])), list(op.result.uses)
    is_few = count is not None and count <= _MOST_SLICES
    is_operand = (use.operand_number < 2 and may_contract(use.owner.operation) for use in uses)
    return is_few and bool(uses) and all(is_operand)
