"""Data tiling and gathers, which upstream does not bufferize."""

import numpy as np
import pytest

import mublaslt_mlir as ml

PLAIN = np.arange(1, 36, dtype=np.float32).reshape(5, 7)
# Axis 1 in tiles of 3 and axis 0 in tiles of 2, the outer axes swapped.
TILING = "outer_dims_perm = [1, 0] inner_dims_pos = [1, 0] inner_tiles = [3, 2]"
PADDED = np.pad(PLAIN, ((0, 1), (0, 2)), constant_values=-1)
PACKED = PADDED.reshape(3, 2, 3, 3).transpose(2, 0, 3, 1)


@pytest.mark.parametrize(("plain", "packed"), [("5x7", "3x3x3x2"), ("?x?", "?x?x3x2")])
def test_pack_and_unpack(plain, packed):
    plain, packed = f"tensor<{plain}xf32>", f"tensor<{packed}xf32>"
    compiled = ml.compile(
        f"""func.func @main(%x: {plain}, %y: {packed}) -> ({packed}, {plain}) {{
          %pad = arith.constant -1.0 : f32
          %p = linalg.pack %x padding_value(%pad : f32) {TILING} into %y : {plain} -> {packed}
          %u = linalg.unpack %y {TILING} into %x : {packed} -> {plain}
          return %p, %u : {packed}, {plain}
        }}""",
    )
    tiles, rows = compiled(PLAIN, 2 * PACKED)
    np.testing.assert_array_equal(tiles, PACKED)
    np.testing.assert_array_equal(rows, 2 * PLAIN)


@pytest.mark.parametrize("result", ["tensor<2x5xf32>", "tensor<2x5x1xf32>"])
def test_gather(result):
    types = "tensor<5x7xf32>", "tensor<2x1xi32>"
    compiled = ml.compile(f"""func.func @main(%x: {types[0]}, %i: {types[1]}) -> {result} {{
          %r = tensor.gather %x[%i] gather_dims([1]) : ({", ".join(types)}) -> {result}
          return %r : {result}
        }}""")
    with pytest.raises(ml.Error, match="range"):
        compiled(PLAIN, np.array([[7], [0]], np.int32))
    columns = compiled(PLAIN, np.array([[6], [1]], np.int32))
    np.testing.assert_array_equal(columns.reshape(2, 5), PLAIN[:, [6, 1]].T)


def test_unsigned_tensors_as_stablehlo_leaves_them():
    compiled = ml.compile("""func.func @main(%x: tensor<?xui8>) -> tensor<?xui8> {
          %bits = builtin.unrealized_conversion_cast %x : tensor<?xui8> to tensor<?xi8>
          %sum = arith.addi %bits, %bits : tensor<?xi8>
          %r = builtin.unrealized_conversion_cast %sum : tensor<?xi8> to tensor<?xui8>
          return %r : tensor<?xui8>
        }""")
    doubled = compiled(np.array([1, 100, 200], np.uint8))
    np.testing.assert_array_equal(doubled, np.array([2, 200, 144], np.uint8), strict=True)


@pytest.mark.parametrize("target", ["host", "musa-sim"])
@pytest.mark.parametrize(
    ("element", "padding"), [("ui8", np.uint8(200)), ("ui64", np.uint64(2**63 + 1))]
)
def test_an_unsigned_scalar_reaches_a_kernel(target, element, padding):
    plain, packed = f"tensor<7x{element}>", f"tensor<2x4x{element}>"
    source = f"""func.func @main(%x: {plain}, %padding: {element}) -> {packed} {{
          %out = tensor.empty() : {packed}
          %y = linalg.pack %x padding_value(%padding : {element}) inner_dims_pos = [0]
            inner_tiles = [4] into %out : {plain} -> {packed}
          return %y : {packed}
        }}"""
    x = np.arange(7, dtype=padding.dtype)
    found = ml.compile(source, target)(x, padding)
    np.testing.assert_array_equal(found, np.append(x, padding).reshape(2, 4), strict=True)


def test_an_op_that_nothing_bufferizes_is_named():
    with pytest.raises(ml.Error, match=r"<source>:2:\d+: cannot compile builtin.unrealized"):
        ml.compile("""func.func @main(%x: tensor<2xf32>) -> tensor<3xi8> {
          %r = builtin.unrealized_conversion_cast %x : tensor<2xf32> to tensor<3xi8>
          return %r : tensor<3xi8>
        }""")
