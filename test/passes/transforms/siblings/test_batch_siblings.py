"""Equal products on evenly spaced slices share one call, and no others do."""

import numpy as np
import pytest

import mublaslt_mlir as ml

SHAPES = {
    "x": (26, 24),
    "w": (4, 7, 5),
    "wide": (7, 24),
    "bias": (4, 5),
    "flat": (20,),
    "c": (3, 4, 5),
}
# The offsets of each operand of problem i, by the tensor that it is cut from; then the GEMM calls.
CASES = {
    "row blocks": (lambda i: {"x": (3 * i, 0), "w": (i, 0, 0)}, 1),
    "gaps": (lambda i: {"x": (1 + 6 * i, 2), "wide": (0, 6 * i)}, 1),
    "shared weights": (lambda i: {"x": (3 * i, 0), "w": (2, 0, 0)}, 1),
    "bias and C": (lambda i: {"x": (3 * i, 0), "w": (i, 0, 0), "bias": (i, 0), "c": (0, i, 0)}, 1),
    "flat bias": (lambda i: {"x": (0, 0), "wide": (0, 5 * i), "flat": (5 * i,)}, 1),
    "uneven": (lambda i: {"x": (i * i * 2, 0), "w": (i, 0, 0)}, 4),
    "overlapping": (lambda i: {"x": (2 * i, 0), "w": (i, 0, 0)}, 4),
    "diagonal": (lambda i: {"x": (3 * i, 4 * i), "w": (i, 0, 0)}, 4),
    "descending": (lambda i: {"x": (9 - 3 * i, 0), "w": (i, 0, 0)}, 4),
    "last gap past the end": (lambda i: {"x": (7 * i, 0), "w": (i, 0, 0)}, 4),
}
SLICES = {"x": (3, 7), "w": (1, 7, 5), "wide": (7, 5), "bias": (1, 5), "flat": (5,), "c": (3, 1, 5)}


def tensor(shape):
    return f"tensor<{'x'.join(map(str, shape))}xf32>"


def problem(i, offsets, arrays):
    lines, parts, values = [], {}, {}
    for name, at in offsets.items():
        sizes = SLICES[name]
        window = tuple(slice(start, start + size) for start, size in zip(at, sizes, strict=True))
        values[name] = arrays[name][window].squeeze()
        parts[name] = f"%{name}{i}", tensor(values[name].shape)
        ranges = f"{list(at)} {list(sizes)} {[1] * len(at)}"
        types = f"{tensor(SHAPES[name])} to {parts[name][1]}"
        lines.append(f"%{name}{i} = tensor.extract_slice %{name}{ranges} : {types}")
    (a, a_type), (b, b_type), *addends = parts.values()
    extras = [f"{'c' if name.startswith('%c') else 'bias'}({name} : {t})" for name, t in addends]
    epilogue = "{epilogue = #mublaslt.epilogue<bias>}" if addends else ""
    lines.append(
        f"%d{i} = mublaslt.matmul ins({a}, {b} : {a_type}, {b_type}) {' '.join(extras)} "
        f"outs(%e : !d) {epilogue} -> !d"
    )
    left, right, *added = values.values()
    return "\n".join(lines), left @ right + sum(added)


@pytest.mark.parametrize("name", CASES)
def test_siblings(name):
    offsets, calls = CASES[name]
    rng = np.random.default_rng(0)
    arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in SHAPES.items()}
    texts, expected = zip(*(problem(i, offsets(i), arrays) for i in range(4)), strict=True)
    parameters = ", ".join(f"%{name}: {tensor(shape)}" for name, shape in SHAPES.items())
    compiled = ml.compile(f"""
        !d = tensor<3x5xf32>
        func.func @main({parameters}) -> tensor<12x5xf32> {{
          %e = tensor.empty() : !d
          {" ".join(texts)}
          %r = tensor.concat dim(0) %d0, %d1, %d2, %d3 : (!d, !d, !d, !d) -> tensor<12x5xf32>
          return %r : tensor<12x5xf32>
        }}""")
    np.testing.assert_allclose(compiled(*arrays.values()), np.concatenate(expected), atol=1e-5)
    assert compiled.counters()["gemm_calls"] == calls
