"""The programs that are timed."""

from __future__ import annotations

WIDTH = 1024
SIBLINGS = 3
# Enough that the device's time, and not Python's, decides.
LAYERS = 3
HEADS, HEAD_WIDTH = 128, 64

_MATRIX, _ROW = "affine_map<(m, n) -> (m, n)>", "affine_map<(m, n) -> (n)>"
_PARALLEL = 'iterator_types = ["parallel", "parallel"]'
_ACTIVATIONS = {
    "gelu_erf": """
        %root = arith.constant 1.41421356237 : f32
        %half = arith.constant 0.5 : f32
        %one = arith.constant 1.0 : f32
        %scaled = arith.divf %sum, %root : f32
        %erf = math.erf %scaled : f32
        %raised = arith.addf %erf, %one : f32
        %gate = arith.mulf %raised, %half : f32
        %y = arith.mulf %sum, %gate : f32""",
    "relu": "%y = arith.maximumf %sum, %zero : f32",
}
ACTIVATIONS = tuple(_ACTIVATIONS)


def _function(
    element: str, arguments: list[str], layers: list[str], rows: int | None = None
) -> str:
    """The layers lead from %x0 to the result, and may write to %wide and %narrow."""
    size, sizes = (rows, "") if rows else ("?", "%rows")
    return f"""
      !x = tensor<{size}x{WIDTH}x{element}>
      !sums = tensor<{size}x{WIDTH}xf32>
      !weights = tensor<{WIDTH}x{WIDTH}x{element}>
      !bias = tensor<{WIDTH}x{element}>
      func.func @main(%x0: !x, {", ".join(arguments)}) -> !x {{
        %first = arith.constant 0 : index
        %zero = arith.constant 0.0 : f32
        %rows = tensor.dim %x0, %first : !x
        %wide = tensor.empty({sizes}) : !sums
        %narrow = tensor.empty({sizes}) : !x
        {"".join(layers)}
        return %x{len(layers)} : !x
      }}"""


def _product(n: int, weights: str, rows: str = "%x") -> str:
    return f"""
        %zeros{n} = linalg.fill ins(%zero : f32) outs(%wide : !sums) -> !sums
        %p{n} = linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
            affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
            ins({rows}{n}, {weights} : !x, !weights) outs(%zeros{n} : !sums) -> !sums"""


def layers_of_few_rows(rows: int, stored: str) -> str:
    """Its arguments are the rows, and each layer's weights in f16 or i8.

    As in a real layer, a step that no library call can absorb comes before each product.
    """
    given, layers = f"tensor<{WIDTH}x{WIDTH}x{stored}>", []
    for n in range(LAYERS):
        widen = f"%v{n} = arith.sitofp %w{n} : {given} to !weights" if stored == "i8" else ""
        layers.append(f"""{widen}
            %sizes{n} = math.absf %x{n} : !x
            {_product(n, f"%v{n}" if widen else f"%w{n}", "%sizes")}
            %x{n + 1} = arith.truncf %p{n} : !sums to !x
        """)
    return _function("f16", [f"%w{n}: {given}" for n in range(LAYERS)], layers, rows)


def layers_with_epilogues(element: str, activation: str | None) -> str:
    """Its arguments are the rows, the weights and the bias."""
    bias, y = "%bias", "%y" if activation else "%sum"
    widen = narrow = ""
    if element != "f32":
        widen, bias = f"%wide_bias = arith.extf %bias : {element} to f32", "%wide_bias"
        narrow, y = f"%rounded = arith.truncf {y} : f32 to {element}", "%rounded"
    layers = [
        f"""
        {_product(n, "%w")}
        %x{n + 1} = linalg.generic {{indexing_maps = [{_MATRIX}, {_ROW}, {_MATRIX}], {_PARALLEL}}}
            ins(%p{n}, %b : !sums, !bias) outs(%narrow : !x) {{
        ^bb0(%product: f32, %bias: {element}, %old: {element}):
          {widen}
          %sum = arith.addf %product, {bias} : f32
          {_ACTIVATIONS[activation] if activation else ""}
          {narrow}
          linalg.yield {y} : {element}
        }} -> !x"""
        for n in range(LAYERS)
    ]
    return _function(element, ["%w: !weights", "%b: !bias"], layers)


def layers_of_siblings() -> str:
    """Its arguments are the rows, and the weights of each product."""
    layers = []
    for n in range(LAYERS):
        products = (
            f"""
            %p{n}_{each} = mublaslt.matmul ins(%x{n}, %w{SIBLINGS * n + each} : !x, !weights)
                outs(%wide : !sums) {{transpose_b}} -> !sums"""
            for each in range(SIBLINGS)
        )
        layers.append(f"""{"".join(products)}
            %x{n + 1} = linalg.generic {{indexing_maps = [{", ".join([_MATRIX] * 4)}], {_PARALLEL}}}
                ins(%p{n}_0, %p{n}_1, %p{n}_2 : !sums, !sums, !sums) outs(%narrow : !x) {{
            ^bb0(%a: f32, %b: f32, %c: f32, %old: f16):
              %two = arith.addf %a, %b : f32
              %three = arith.subf %two, %c : f32
              %y = arith.truncf %three : f32 to f16
              linalg.yield %y : f16
            }} -> !x""")
    return _function("f16", [f"%w{n}: !weights" for n in range(SIBLINGS * LAYERS)], layers)


SQUARE_PRODUCT = """
  !in = tensor<?x?xf16>
  !out = tensor<?x?xf32>
  func.func @main(%a: !in, %b: !in) -> !out {
    %first = arith.constant 0 : index
    %size = tensor.dim %a, %first : !in
    %empty = tensor.empty(%size, %size) : !out
    %d = mublaslt.matmul ins(%a, %b : !in, !in) outs(%empty : !out) {transpose_b} -> !out
    return %d : !out
  }"""


def attention(element: str, queries: int, keys: int) -> str:
    return f"""
      !q = tensor<{HEADS}x{queries}x{HEAD_WIDTH}x{element}>
      !k = tensor<{HEADS}x{keys}x{HEAD_WIDTH}x{element}>
      func.func @main(%q: !q, %k: !k, %v: !k) -> !q {{
        %empty = tensor.empty() : !q
        %out = mublaslt.attention ins(%q, %k, %v : !q, !k, !k) outs(%empty : !q) {{
        ^bb0(%score: f32, %head: index, %row: index, %column: index):
          %scale = arith.constant 0.125 : f32
          %scaled = arith.mulf %score, %scale : f32
          mublaslt.yield %scaled : f32
        }} -> !q
        return %out : !q
      }}"""
