"""The values that attention's kernels give. docs/attention.md lists the thresholds."""

from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from attention_programs import DTYPES, Case
from routes import profile_with
from written_op import ADD_MASK, arrays, attended, written

import mublaslt_mlir as ml
from mublaslt_passes.kernels.algebra.indices import index
from mublaslt_passes.kernels.algebra.nodes import expression_scope
from mublaslt_passes.kernels.attention import expand
from mublaslt_passes.kernels.device.attention import plan_device

# A weight and the result are each rounded once, and the values are below 4.
ERRORS = {"f32": 1e-5, "f16": 2e-3, "bf16": 1.6e-2}


@pytest.fixture
def kernels(target, tmp_path):
    """The options that leave a target no other route."""
    routes = ["kernel", *["matrix_units"] * (target == "cuda")]
    return {"target": target, "profile": profile_with(tmp_path, target, *routes)}


def masked(kernels, sizes, element="f32", attributes="", **options):
    """The op with an additive mask, which the scores are rounded with as PyTorch's are."""
    body = ADD_MASK
    if element != "f32":
        body = f"""%wide = arith.extf %m : {element} to f32
            %sum = arith.addf %s, %wide : f32
            %narrow = arith.truncf %sum : f32 to {element}
            %t = arith.extf %narrow : {element} to f32"""
    mask = f"tensor<1x{sizes[0]}x{sizes[1]}x{element}>"
    source = written("tensor", sizes, body, mask, attributes, (element,) * 3)
    return ml.compile(source, **kernels, **options)


def exact_arrays(sizes, element="f32"):
    """Their scores are exact in every type, so no rounding of one can go either way."""
    q, k, v, out = arrays(*sizes)
    return [x.astype(DTYPES[element]) for x in (np.sign(q) / 4, np.round(k), v, out)]


def check(function, operands, mask, element="f32", finish=lambda expected: expected):
    q, k, v, _ = operands
    mask = mask.astype(DTYPES[element])
    with np.errstate(all="ignore"):
        products = q.astype(np.float32) @ k.astype(np.float32).swapaxes(1, 2)
        scores = (products + mask.astype(np.float32)).astype(mask.dtype).astype(np.float64)
        expected = finish(attended(np.zeros_like(q), np.zeros_like(k), v, scores))
    found = function(*operands, mask).astype(np.float64)
    np.testing.assert_allclose(found, expected, rtol=0, atol=ERRORS[element])


def causal(m, n, hidden=-np.inf):
    return np.where(np.tri(m, n, max(n - m, 0), bool), 0, hidden)[None]


def launches(function):
    return function.counters()["kernel_launches"]


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_lengths_on_each_side_of_a_tile(kernels, element):
    function = masked(kernels, "??35", element)
    queries = [0, 3, 1, 15, 16, 17, 31, 32, 33, 63, 64, 65, 127, 128, 129, 2, 197]
    keys = [4, 0, 1, 65, 64, 63, 49, 48, 47, 33, 32, 31, 7, 129, 5, 2100, 197]
    for m, n in zip(queries, keys, strict=True):
        for mask in (causal(m, n), np.zeros((1, m, n))):
            check(function, exact_arrays((m, n, 3, 5), element), mask, element)
    assert function.counters()["gemm_calls"] == 0


@pytest.mark.parametrize(("step", "tile"), [("narrow", 48), ("wide", 64)])
def test_both_of_the_hosts_steps_on_any_cpu(step, tile, in_process, monkeypatch):
    monkeypatch.setattr(expand, "product_step", lambda *_: step)
    for queries, keys in ((16, tile), (17, tile + 1), (48, 5), (49, 2 * tile + 7)):
        sizes = queries, keys, 3, 7
        function = masked({}, sizes)
        check(function, exact_arrays(sizes), causal(queries, keys))
        assert launches(function) == 1 + (keys > tile)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("queries", "keys", "count"),
    [(5, 256, 1), (5, 257, 2), (64, 511, 2), (64, 512, 3), (65, 512, 2), (8200, 70, 1)],
)
def test_the_thresholds_of_matrix_units(queries, keys, count, tmp_path):
    options = {"target": "cuda", "profile": profile_with(tmp_path, "cuda", "matrix_units")}
    sizes = queries, keys, 8, 8
    function = masked(options, sizes, "f16")
    check(function, exact_arrays(sizes, "f16"), causal(queries, keys), "f16")
    assert launches(function) == count


@pytest.mark.parametrize(
    ("depth", "width", "element"),
    [
        (1, 1, "f16"),
        (16, 17, "f32"),
        (64, 64, "f16"),
        (70, 70, "f32"),
        (65, 76, "bf16"),
        (128, 128, "bf16"),
        (129, 171, "f16"),
        (171, 130, "f32"),
        (256, 256, "f32"),
    ],
)
def test_widths(kernels, depth, width, element):
    sizes = 17, 70, depth, width
    function = masked(kernels, sizes, element)
    check(function, exact_arrays(sizes, element), causal(17, 70), element)
    assert function.counters()["gemm_calls"] == 0


def test_a_head_wider_than_256_goes_to_the_library(kernels):
    function = masked(kernels, (5, 7, 257, 2))
    check(function, exact_arrays((5, 7, 257, 2)), causal(5, 7))
    assert function.counters()["gemm_calls"] == 2


def test_masks_are_summarised_beyond_some_tiles(kernels):
    # A tile has 48 or 64 keys on the host, by the CPU.
    sides = (48, 65) if kernels["target"] == "host" else (128, 129)
    for keys, count in zip(sides, (1, 2), strict=True):
        function = masked(kernels, (17, keys, 2, 2))
        check(function, exact_arrays((17, keys, 2, 2)), causal(17, keys))
        assert launches(function) == count


@pytest.mark.parametrize(
    ("queries", "keys", "is_split"), [(32, 511, False), (32, 512, True), (33, 512, False)]
)
def test_few_queries_split_many_keys_on_a_device(kernels, queries, keys, is_split):
    sizes = queries, keys, 2, 2
    function = masked(kernels, sizes)
    check(function, exact_arrays(sizes), causal(queries, keys))
    assert launches(function) == 2 + (is_split and kernels["target"] != "host")


def test_splits_take_the_tiles_of_a_long_cache_in_turn(kernels):
    """Each of 32 splits has more tiles than a warp looks at together. A few keys are visible."""
    sizes = 5, 32 * 33 * 64 + 7, 2, 2
    function = masked(kernels, sizes, "f16")
    for visible in (slice(900), slice(65_000, None), slice(63, None, 4099), slice(-1, None)):
        mask = np.full((1, *sizes[:2]), -np.inf)
        mask[..., visible] = 0
        check(function, exact_arrays(sizes, "f16"), mask, "f16")


# Without a summary; with one; and with one and split keys, of which there may be none.
LENGTHS = {"short": (18, 40), "summarised": (130, 300), "split": (18, "?")}


def hiding_masks(m, n, lowest):
    """Rows with no key left, by each means, alone and beside rows that see some keys."""
    mask = np.zeros((1, m, n))
    mask[..., n // 3 :] = lowest
    mask[0, 1], mask[0, 2], mask[0, 3, : n // 2] = -np.inf, lowest, -np.inf
    mask[0, 4, : n - 1], mask[0, 4, n - 1] = lowest, 0
    return mask, causal(m, n, lowest)[..., ::-1], np.full_like(mask, lowest), mask - np.inf


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("lengths", LENGTHS)
def test_wholly_masked_rows_give_what_the_formula_gives(kernels, lengths, element):
    m, n = LENGTHS[lengths]
    function = masked(kernels, (m, n, 4, 3), element)
    n = 700 if n == "?" else n
    for mask in hiding_masks(m, n, float(ml_dtypes.finfo(DTYPES[element]).min)):
        check(function, exact_arrays((m, n, 4, 3), element), mask, element)
    if lengths == "split":
        check(function, exact_arrays((m, 0, 4, 3), element), np.zeros((1, m, 0)), element)


@pytest.mark.parametrize("lengths", ["summarised", "split"])
def test_rows_of_minus_infinity_give_zeros_on_request(kernels, lengths):
    m, n = LENGTHS[lengths]
    function = masked(kernels, (m, n, 4, 3), "bf16", "attributes {zero_masked_rows}")
    n = 700 if n == "?" else n
    for mask in hiding_masks(m, n, -1e30):
        check(function, exact_arrays((m, n, 4, 3), "bf16"), mask, "bf16", np.nan_to_num)


@pytest.mark.parametrize("element", ["f32", "bf16"])
@pytest.mark.parametrize("lengths", ["summarised", "split"])
def test_nan_infinities_and_huge_scores(kernels, lengths, element):
    m, n = LENGTHS[lengths]
    function = masked(kernels, (m, n, 4, 3), element)
    n = 700 if n == "?" else n
    visible = np.zeros((1, m, n))
    visible[..., n - 100 :] = -np.inf
    for special in (np.nan, np.inf, -np.inf):
        for which, place in ((0, (1, 2, 1)), (1, (0, 0, 2)), (1, (0, 170, 0)), (2, (0, 150, 1))):
            operands = exact_arrays((m, n, 4, 3), element)
            operands[which][place] = special
            check(function, operands, visible, element)
        mask = visible.copy()
        mask[0, 3, 9] = mask[0, 5, n - 1] = special
        check(function, exact_arrays((m, n, 4, 3), element), mask, element)
    for factor in (2.0**8, 2.0**40, -(2.0**100)):
        q, *others = exact_arrays((m, n, 4, 3), element)
        check(function, [(q * factor).astype(q.dtype), *others], visible, element)


@pytest.mark.parametrize("routes", ["kernel", "blocks"])
def test_only_strict_numerics_read_hidden_values(target, tmp_path, routes):
    options = {
        "target": target,
        "profile": profile_with(tmp_path, target, routes, block_scores=999),
    }
    q, k, v, out = arrays(17, 400, 2, 2)
    mask = np.zeros((1, 17, 400), np.float32)
    mask[..., 50:] = -np.inf
    expected = attended(q, k, v, mask)
    v[0, -1] = np.nan
    skipping, strict = (masked(options, (17, 400, 2, 2), numerics=x) for x in ("default", "strict"))
    np.testing.assert_allclose(skipping(q, k, v, out, mask), expected, atol=1e-5)
    assert np.isnan(strict(q, k, v, out, mask)).all()


def scattered(array, order, steps):
    """The same values with other strides, and one element off any alignment."""
    sizes = [array.shape[axis] * abs(steps[axis]) + 1 for axis in order]
    whole = np.full(sizes, np.nan, array.dtype).transpose(np.argsort(order))
    view = whole[1:, 1:, 1:][tuple(slice(None, None, step) for step in steps)]
    view[...] = array
    return view


@pytest.mark.parametrize("element", ["f32", "f16"])
@pytest.mark.parametrize("m", [9, 17])
def test_memrefs_of_any_strides(kernels, element, m):
    """Each is a slice that the function takes, since a device gets its arguments packed."""
    sizes = {"q": (2, m, 8), "k": (1, 300, 8), "v": (1, 300, 8), "out": (2, m, 8)}
    steps = {"q": (1, 2, 3), "k": (1, 1, 1), "v": (1, 1, 2), "out": (1, 1, 2)}
    strided = f"memref<?x?x?x{element}, strided<[?, ?, ?], offset: ?>>"
    wholes, lines, types, parameters = {}, [], {}, []
    for name, operand in zip(sizes, exact_arrays((m, 300, 8, 8), element), strict=True):
        shape = [size * step + 1 for size, step in zip(sizes[name], steps[name], strict=True)]
        wholes[name] = np.full(shape, np.nan, operand.dtype)
        wholes[name][tuple(slice(1, None, step) for step in steps[name])] = operand
        types[name] = strided.replace("?x?x?", "x".join(map(str, sizes[name])))
        parameters.append(f"%whole_{name}: {strided}")
        lines.append(
            f"%{name} = memref.subview %whole_{name}[1, 1, 1] {list(sizes[name])} "
            f"{list(steps[name])} : {strided} to {types[name]}"
        )
    source = f"""
    func.func @main({", ".join(parameters)}) -> {strided} {{
      {" ".join(lines)}
      mublaslt.attention ins(%q, %k, %v : {types["q"]}, {types["k"]}, {types["v"]})
          outs(%out : {types["out"]}) {{
      ^bb0(%s: f32, %h: index, %i: index, %j: index):
        mublaslt.yield %s : f32
      }}
      return %whole_out : {strided}
    }}"""
    found = ml.compile(source, **kernels)(*wholes.values()).astype(np.float64)
    expected = np.full(found.shape, np.nan)
    expected[1:, 1:, 1::2] = attended(*exact_arrays((m, 300, 8, 8), element)[:3])
    np.testing.assert_allclose(found, expected, rtol=0, atol=ERRORS[element])


def test_arguments_of_any_strides(kernels):
    function, sizes = masked(kernels, "??88", "f16"), (20, 70, 8, 8)
    for order, steps in (((0, 1, 2), (1, 1, 1)), ((2, 0, 1), (1, -1, 2))):
        operands = [scattered(x, order, steps) for x in exact_arrays(sizes, "f16")]
        check(function, operands, causal(20, 70), "f16")


@pytest.mark.parametrize("kind", ["tensor", "memref"])
def test_dynamic_sizes_that_disagree_are_an_error(kernels, kind):
    function = ml.compile(written(kind, "??34", ADD_MASK, f"{kind}<1x?x?xf32>"), **kernels)
    (q, k, v, out), mask = arrays(5, 7, 3, 4), np.zeros((1, 5, 7), np.float32)
    wrong = {
        "axis 1 of query": (q[:, :4], k, v, out, mask),
        "axis 1 of value": (q, k, v[:, :6], out, mask),
        "axis 1 of with operand 0": (q, k, v, out, mask[:, :1]),
        "axis 2 of with operand 0": (q, k, v, out, mask[..., :6]),
    }
    for words, arguments in wrong.items():
        with pytest.raises(ml.Error, match=f"attention: {words} has the wrong size"):
            function(*arguments)
    np.testing.assert_allclose(function(q, k, v, out, mask), attended(q, k, v), atol=1e-5)


@pytest.mark.parametrize(
    "case",
    [
        Case(
            70, 140, 5, 3, b=2, g=2, h=2, change="alibi", layouts=("bighd", "bdgj", "jbge", "ibehg")
        ),
        Case(140, 140, 8, 8, h=2, change="capped_window", window=40, element="f16", dynamic="ij"),
        Case(3, 600, 8, 8, b=3, h=2, change="padding", element="bf16"),
        Case(140, 140, 4, 4, b=2, change="additive", dynamic="bij"),
    ],
    ids=lambda case: case.change,
)
def test_from_linalg(kernels, case):
    assert case.check(**kernels).counters()["gemm_calls"] == 0


@pytest.mark.parametrize("target", ["host", "musa-sim"])
@pytest.mark.parametrize("change", ["causal", "padding"])
def test_ten_times_the_tokens_take_at_most_twelve_times_the_memory(target, change):
    taken = []
    for tokens in (800, 8000):
        case = Case(tokens, tokens, 2, 2, change=change, dynamic="ij")
        function, inputs = ml.compile(case.source, target), case.inputs()
        result = function(*inputs)
        taken.append(
            function.counters()["scratch_bytes"] + sum(x.nbytes for x in (result, *inputs))
        )
    assert taken[1] <= 12 * taken[0]


@pytest.mark.parametrize(
    ("step", "entries", "splits"),
    [("scalar", 128, 2), ("scalar", 129, 1), ("matrix", 256, 2), ("matrix", 257, 1)],
)
def test_a_large_batch_fills_a_device_without_splits(step, entries, splits):
    with expression_scope():
        sizes = {"entries": index(entries), "queries": index(4), "keys": index(2048)}
        assert plan_device(SimpleNamespace(depth=64, width=64, **sizes), step).splits == splits
