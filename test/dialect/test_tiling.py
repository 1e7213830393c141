"""Tiled by the transform dialect, mublaslt.matmul gives the same values, or says why it cannot."""

import numpy as np
import pytest
from mlir import ir
from mlir.passmanager import PassManager

import mublaslt_mlir as ml
from mublaslt_dialect import new_context

OUTPUTS = ("outs", "aux", "bias_grad", "amax_d", "scale_d_out")
DYNAMIC_SIZE = 7


def program(operands, attributes, kind="tensor"):
    """`operands` maps `a`, `b` and the op's keywords to shapes such as `5x7xf32`."""
    types = {name: f"{kind}<{shape}>" for name, shape in operands.items()}
    arguments = ", ".join(f"%{name}: {of_type}" for name, of_type in types.items())
    rest = " ".join(f"{name}(%{name} : {types[name]})" for name in list(types)[2:])
    op = f"mublaslt.matmul ins(%a, %b : {types['a']}, {types['b']}) {rest} {{{attributes}}}"
    if kind == "memref":
        return f"func.func @main({arguments}) {{\n{op}\nreturn\n}}"
    results = [types[name] for name in OUTPUTS if name in types]
    names, listed = ", ".join(f"%r{n}" for n in range(len(results))), ", ".join(results)
    return f"""func.func @main({arguments}) -> ({listed}) {{
      {names} = {op} -> {listed}
      return {names} : {listed}
    }}"""


def tiled(source, sizes, loop="for"):
    handles = 1 + (np.count_nonzero(sizes) if loop == "for" else 1)
    any_op = "!transform.any_op"
    script = f"""module attributes {{transform.with_named_sequence}} {{
      transform.named_sequence @__transform_main(%root: {any_op}) {{
        %op = transform.structured.match ops{{["mublaslt.matmul"]}} in %root
            : ({any_op}) -> {any_op}
        %tiled:{handles} = transform.structured.tile_using_{loop} %op tile_sizes {sizes}
            : ({any_op}) -> ({", ".join([any_op] * handles)})
        transform.yield
      }}
    }}"""
    with new_context():
        module = ir.Module.parse(source + script)
        PassManager.parse("builtin.module(transform-interpreter)").run(module.operation)
        module.body.operations[-1].erase()
        return str(module)


def results_of(source, operands):
    random = np.random.default_rng(0)
    shapes = [shape.replace("?", str(DYNAMIC_SIZE)).split("x") for shape in operands.values()]
    dtypes = {"f32": np.float32, "i8": np.int8}
    arguments = [
        random.integers(-3, 4, list(map(int, sizes))).astype(dtypes[element])
        for *sizes, element in shapes
    ]
    results = ml.compile(source)(*arguments)
    return results if isinstance(results, tuple) else (results,)


PLAIN = {"a": "5x7xf32", "b": "7x11xf32", "outs": "5x11xf32"}
BATCH = {"a": "3x5x7xf32", "b": "3x7x11xf32", "outs": "3x5x11xf32"}
LAYER = {"a": "?x6xf32", "b": "?x6xf32", "c": "1x?xf32", "bias": "?xf32", "outs": "?x?xf32"}
BIAS_RELU = "transpose_b, beta = 2.0, epilogue = #mublaslt.epilogue<bias, relu>"
MASK = PLAIN | {"aux": "5x16xi8"}, "epilogue = #mublaslt.epilogue<relu, aux>"
GRADIENT = PLAIN | {"bias_grad": "5xf32"}, "epilogue = #mublaslt.epilogue<bias_grad_a>"
SHARED = {"a": "7x3x5xf32", "b": "1x7x11xf32", "alpha": "3x11xf32", "outs": "5x3x11xf32"}
PERMUTED = (
    "transpose_a, alpha_vector, permute_a = array<i64: 1, 0, 2>, permute_d = array<i64: 1, 0, 2>"
)


@pytest.mark.parametrize(
    ("operands", "attributes", "sizes", "loop", "kind"),
    [
        (LAYER, BIAS_RELU, [3, 4], "for", "tensor"),
        (LAYER, BIAS_RELU, [3, 4], "forall", "tensor"),
        (LAYER, BIAS_RELU, [3, 4], "for", "memref"),
        (SHARED, PERMUTED, [2, 2, 4], "for", "tensor"),
        (*MASK, [2], "for", "tensor"),
        (BATCH | {"bias_grad": "3x5xf32"}, GRADIENT[1], [2, 2], "for", "tensor"),
    ],
    ids=["dynamic", "forall", "memrefs", "permuted", "mask by rows", "gradient by rows"],
)
def test_tiles_give_the_same_values(operands, attributes, sizes, loop, kind, in_process):
    source = program(operands, attributes, kind)
    in_tiles = tiled(source, sizes, loop)
    assert f"scf.{loop} " in in_tiles
    pairs = zip(results_of(in_tiles, operands), results_of(source, operands), strict=True)
    for found, expected in pairs:
        if found.dtype == np.int8:  # The rest of a mask's row is padding.
            found, expected = (
                np.unpackbits(x.view(np.uint8), 1, 11, "little") for x in (found, expected)
            )
        np.testing.assert_array_equal(found, expected)


BLOCKS = {
    "a": "8x64xf8E4M3FN",
    "b": "64x64xf8E4M3FN",
    "scale_a": "8x2xf8E8M0FNU",
    "scale_b": "64x2xf8E8M0FNU",
    "outs": "8x64xf8E4M3FN",
    "scale_d_out": "8x2xf8E8M0FNU",
}
BLOCK_MODES = ", ".join(
    f"scale_{name}_mode = #mublaslt.scale_mode<block32>" for name in ("a", "b", "d_out")
)
SQUARE = {"a": "8x7xf32", "b": "7x8xf32", "outs": "8x8xf32"}


@pytest.mark.parametrize(
    ("operands", "attributes", "sizes", "message"),
    [
        (PLAIN, "", [0, 0, 2], "K: the epilogue needs the whole sum"),
        (BATCH | {"amax_d": "f32"}, "", [1], "batch axis 0: the output amax_d spans tiles"),
        (*GRADIENT, [0, 4], "N: the output bias_grad spans tiles"),
        (*MASK, [0, 8], "N: the blocks of the ReLU mask span tiles"),
        (BLOCKS, BLOCK_MODES, [0, 16], "N: the blocks of scale_d_out span tiles"),
        (SQUARE, "fill_mode = #mublaslt.fill_mode<lower>", [4], "M: the triangle of fill_mode"),
    ],
    ids=["K", "amax", "bias gradient", "mask", "block scales", "fill mode"],
)
def test_what_spans_tiles_is_refused(operands, attributes, sizes, message):
    with pytest.raises(ir.MLIRError, match=f"cannot be tiled along {message}"):
        tiled(program(operands, attributes), sizes)
