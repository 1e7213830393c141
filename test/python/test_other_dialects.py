"""Sources that are not linalg yet: TOSA, StableHLO, and torch-mlir's `tm_tensor`."""

import numpy as np
import pytest
from small_programs import linear_inputs

import mublaslt_mlir as ml
from mublaslt_mlir.tools import compile as compile_tool
from mublaslt_mlir.tools import run as run_tool


def tosa_layer(highest="0x7F800000"):
    return f"""func.func @f(%x: tensor<1x5x7xf32>, %w: tensor<1x7x11xf32>, %b: tensor<1x1x11xf32>)
        -> tensor<1x5x11xf32> {{
      %z = "tosa.const"() <{{values = dense<0.0> : tensor<1xf32>}}> : () -> tensor<1xf32>
      %0 = tosa.matmul %x, %w, %z, %z
        : (tensor<1x5x7xf32>, tensor<1x7x11xf32>, tensor<1xf32>, tensor<1xf32>)
        -> tensor<1x5x11xf32>
      %1 = tosa.add %0, %b : (tensor<1x5x11xf32>, tensor<1x1x11xf32>) -> tensor<1x5x11xf32>
      %2 = tosa.clamp %1 {{min_val = 0.0 : f32, max_val = {highest} : f32}}
        : (tensor<1x5x11xf32>) -> tensor<1x5x11xf32>
      return %2 : tensor<1x5x11xf32>
    }}"""


STABLEHLO_LAYER = """func.func @f(%x: tensor<5x7xf32>, %w: tensor<7x11xf32>, %b: tensor<11xf32>)
    -> tensor<5x11xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
    : (tensor<5x7xf32>, tensor<7x11xf32>) -> tensor<5x11xf32>
  %1 = stablehlo.broadcast_in_dim %b, dims = [1] : (tensor<11xf32>) -> tensor<5x11xf32>
  %2 = stablehlo.add %0, %1 : tensor<5x11xf32>
  %z = stablehlo.constant dense<0.0> : tensor<5x11xf32>
  %3 = stablehlo.maximum %2, %z : tensor<5x11xf32>
  return %3 : tensor<5x11xf32>
}"""


@pytest.mark.parametrize(
    ("highest", "limit"),
    [("0x7F800000", np.inf), ("6.0", 6), ("3.40282347E+38", np.finfo(np.float32).max)],
)
def test_tosas_clamp_is_a_relu_only_without_an_upper_limit(highest, limit):
    x, w, b = linear_inputs()
    b[:2] = np.nan, np.inf
    function = ml.compile(tosa_layer(highest))
    found = function(x[None], w[None], b[None, None])
    np.testing.assert_array_equal(found[0], np.clip(x @ w + b, 0, limit))
    [record] = function.report
    assert record.lowered and record.location.startswith("<source>:4:")
    if limit == np.inf:
        assert {"bias", "relu"} <= record.absorbed and record.stopped_at is None


def test_a_tosa_op_with_no_lowering_is_named():
    source = """func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
      %0 = tosa.custom %x {operator_name = "a", domain_name = "b", implementation_attrs = ""}
        : (tensor<4xf32>) -> tensor<4xf32>
      return %0 : tensor<4xf32>
    }"""
    with pytest.raises(ml.CompileError, match=r"<source>:2:.*tosa\.custom"):
        ml.compile(source)


@pytest.mark.parametrize("dialect", ["tosa", "stablehlo"])
def test_the_tools_take_them(dialect, tmp_path, capsys):
    if dialect == "stablehlo":
        pytest.importorskip("jax")
    source = tmp_path / "layer.mlir"
    source.write_text(tosa_layer() if dialect == "tosa" else STABLEHLO_LAYER)
    flags = [str(source), "--require", "lowered,bias,relu"]
    assert run_tool.main(flags) == 0
    assert f"{source}:{4 if dialect == 'tosa' else 3}:" in capsys.readouterr().out
    assert compile_tool.main([*flags, "-o", str(tmp_path / "layer.o")]) == 0
    assert (tmp_path / "layer.o").stat().st_size


def test_stablehlo_in_each_form_that_jax_gives():
    jax = pytest.importorskip("jax")
    x, w, b = linear_inputs()
    layer = jax.jit(lambda x, w, b: jax.nn.relu(x @ w + b))
    lowered = layer.lower(x, w, b)
    portable = jax.export.export(layer)(x, w, b).mlir_module_serialized
    for source in (lowered.as_text(), lowered.compiler_ir(), portable):
        function = ml.compile(source, require="lowered,bias,relu")
        np.testing.assert_array_equal(function(x, w, b), np.maximum(x @ w + b, 0))


def test_stablehlo_that_jaxlib_cannot_lower_is_named():
    jax = pytest.importorskip("jax")
    source = jax.jit(jax.numpy.sort).lower(np.ones(4, np.float32)).as_text()
    with pytest.raises(ml.CompileError, match=r"<source>:\d+:.*stablehlo\.sort"):
        ml.compile(source)
    with pytest.raises(ml.CompileError, match=r"<source>:1:.*stablehlo\.nop"):
        ml.compile('func.func @f() { "stablehlo.nop"() : () -> () return }')


def test_constant_globals_are_weights():
    source = """ml_program.global private @w(dense<2.0> : tensor<7x11xf32>) : tensor<7x11xf32>
    func.func @f(%x: tensor<5x7xf32>, %c: tensor<5x11xf32>) -> tensor<5x11xf32> {
      %w = ml_program.global_load_const @w : tensor<7x11xf32>
      %0 = linalg.matmul ins(%x, %w : tensor<5x7xf32>, tensor<7x11xf32>)
        outs(%c : tensor<5x11xf32>) -> tensor<5x11xf32>
      return %0 : tensor<5x11xf32>
    }"""
    x, c = linear_inputs()[0], np.ones((5, 11), np.float32)
    found = ml.compile(source, require="lowered")(x, c)
    np.testing.assert_array_equal(found, x @ np.full((7, 11), 2) + c)


def through_torch_mlir(function, *inputs, **options):
    torch, fx = pytest.importorskip("torch"), pytest.importorskip("torch_mlir.fx")
    model = type("Model", (torch.nn.Module,), {"forward": lambda _, *x: function(*x)})()
    return fx.export_and_import(model, *inputs, output_type="linalg-on-tensors", **options)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_scatters_scans_and_sorts_from_torch_mlir(target):
    torch = pytest.importorskip("torch")

    def ops(cache, rows, x):
        return cache.index_put((rows,), x @ x), cache.cumsum(0), *cache.sort(0)

    inputs = torch.randn(5, 2), torch.tensor([1, 3]), torch.randn(2, 2)
    module = through_torch_mlir(ops, *inputs)
    assert all(f"tm_tensor.{name}" in str(module) for name in ("scatter", "scan", "sort"))
    function, expected = ml.compile(module, target, require="lowered"), ops(*inputs)
    cache, rows, x = (each.numpy() for each in inputs)
    for _ in range(2):
        torch.testing.assert_close(tuple(map(torch.tensor, function(cache, rows, x))), expected)
    with pytest.raises(ml.ExecutionError, match="out of range"):
        function(cache, rows * 10**8, x)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_transposed_convolution_with_every_size_dynamic():
    torch = pytest.importorskip("torch")

    def convolve(x, w):
        return torch.nn.functional.conv_transpose3d(x, w, stride=2, padding=1, output_padding=1)

    shapes = (((torch.export.Dim.DYNAMIC,) * 5,) * 2,)
    examples = torch.ones(2, 3, 4, 5, 6), torch.ones(3, 7, 3, 4, 5)
    function = ml.compile(through_torch_mlir(convolve, *examples, dynamic_shapes=shapes))
    x, w = torch.randn(3, 2, 5, 3, 4), torch.randn(2, 4, 4, 3, 3)
    torch.testing.assert_close(function(x, w), convolve(x, w))
