"""Products of few rows as generated kernels, and narrow weights."""

import dataclasses
import json

import numpy as np
import pytest
from product_programs import Layers

import mublaslt_mlir as ml
from mublaslt_passes.target import few_rows, profiles
from mublaslt_passes.target.targets import TARGETS

both_layouts = pytest.mark.parametrize("along_depth", [True, False], ids=["NxK", "KxN"])


def profile_with(folder, target, **limits):
    path = folder / "profile.json"
    path.write_text(profiles.to_json(dataclasses.replace(TARGETS[target], product_limits=limits)))
    return str(path)


@pytest.fixture
def profile(target, tmp_path):
    """One under which every target generates products with narrow weights."""
    return profile_with(tmp_path, target, few_rows_narrow=16)


def check_all_generated(program, results, target, **options):
    function = ml.compile(program.source(results), target=target, **options)
    assert all(
        record.lowered and "generated kernel" in record.workarounds[-1]
        for record in function.report
    )
    found = function(*(argument.data for argument in program.arguments))
    found = found if len(results) > 1 else [found]
    for number, (got, wanted) in enumerate(zip(found, results, strict=True)):
        np.testing.assert_array_equal(got, wanted.data, err_msg=f"result {number}")
    return function.report


@both_layouts
def test_sizes_on_each_side_of_tiles_panels_and_slabs(target, along_depth, tmp_path, any_layout):
    program, results = Layers(along_depth), []
    for element, rows, columns, depth in [
        ("f32", 1, 4099, 67),
        ("bf16", 1, 3, 16400),
        ("f16", 3, 130, 192),
        ("f32", 5, 64, 3301),
        ("bf16", 16, 300, 1040),
        ("f32", 2, 8200, 2),
    ]:
        x = program.whole(element, rows, depth)
        results.append(program.linear(x, program.plain(element, columns, depth)))
    check_all_generated(
        program, results, target, profile=profile_with(tmp_path, target, few_rows=16)
    )


# The form, the type, the rows, columns and depth, and the group; by `along_depth`.
NARROW = {
    True: [
        ("int8", "bf16", 1, 37, 131, None),
        ("uint8", "f16", 2, 40, 24, 24),
        ("f8E4M3FN", "bf16", 1, 24, 8, 8),
        ("nibbles", "bf16", 1, 72, 96, 32),
        ("nibbles", "f32", 7, 9, 50, 10),
        ("nibbles in runs", "f32", 1, 16, 96, 32),
        ("words", "f32", 1, 16, 72, 24),
        ("nibbles in halves", "bf16", 1, 8, 192, 32),
        ("nibbles in halves", "f32", 2, 8, 96, 48),
    ],
    False: [
        ("f8E5M2", "f32", 3, 24, 6, None),
        ("nibbles of columns", "f32", 2, 70, 6, 6),
        ("nibbles in halves", "f32", 1, 16, 12, 6),
        ("words of columns", "f16", 2, 72, 6, 3),
    ],
}


def check_narrow_weights(target, along_depth, cases, **options):
    program, results = Layers(along_depth), []
    for form, element, rows, columns, depth, group in cases:
        weights = program.quantized(form, element, columns, depth, group)
        results.append(program.linear(program.whole(element, rows, depth), weights))
    report = check_all_generated(program, results, target, **options)
    assert all("dequantize_b" in record.absorbed for record in report)


@both_layouts
def test_narrow_weights_are_read_as_they_are_stored(target, along_depth, profile):
    check_narrow_weights(target, along_depth, NARROW[along_depth], profile=profile)


@both_layouts
def test_the_vectors_of_avx_512(along_depth, in_process, monkeypatch):
    monkeypatch.setattr(few_rows, "product_step", lambda *_: "wide")
    check_narrow_weights("host", along_depth, NARROW[along_depth][::3])


def decoder_layer(program, rows, weights):
    x = program.whole("f32", rows, 160)
    h = program.normalized(x, centred=True)
    q, k, v = (program.linear(h, weights(columns, 160)) for columns in (160, 112, 112))
    k = program.arithmetic("addf", k, program.whole("f32", 112))
    x = program.arithmetic("addf", x, program.linear(q, weights(160, 160)))
    h = program.normalized(x)
    gate, up = (program.linear(h, weights(200, 160)) for _ in range(2))
    hidden = program.arithmetic("mulf", program.silu(gate), up)
    return [k, v, program.arithmetic("addf", x, program.linear(hidden, weights(160, 200)))]


@pytest.mark.parametrize(
    ("rows", "form", "along_depth"), [(1, None, True), (3, None, False), (4, "int8", True)]
)
def test_a_layer_is_one_launch_for_each_family(
    target, rows, form, along_depth, tmp_path, any_layout
):
    program = Layers(along_depth)

    def weights(*sizes):
        return program.quantized(form, "f32", *sizes, 8) if form else program.plain("f32", *sizes)

    results = decoder_layer(program, rows, weights)
    options = {"profile": profile_with(tmp_path, target, few_rows=4, few_rows_narrow=4)}
    assert program.launches(results, target=target, **options) == ["product"] * 4
    for got, wanted in zip(program.run(results, target, **options), results, strict=True):
        np.testing.assert_allclose(got, wanted.data, rtol=0, atol=1e-5 * abs(wanted.data).max())


@pytest.mark.gpu
@pytest.mark.parametrize(("element", "rows"), [("f32", 1), ("bf16", 16)])
def test_kernels_that_overlap_see_what_the_earlier_ones_wrote(element, rows):
    """Each layer permutes its rows' elements, and later layers take over earlier ones' memory."""
    torch = pytest.importorskip("torch")
    program, width = Layers(), 2048
    x = result = program.whole(element, rows, width, low=-100, high=100)
    for _ in range(12):
        order = program.random.permutation(width)
        result = program.linear(result, program.argument(np.eye(width, dtype=x.data.dtype)[order]))
        result = result if element == "f32" else program.convert("truncf", result, element)
    assert program.launches([result], target="cuda") == ["product"] * 12
    function = ml.compile(program.source([result]), "cuda")
    dtype = torch.float32 if element == "f32" else torch.bfloat16
    first, *weights, wanted = (
        torch.tensor(each.data.astype("f"), dtype=dtype, device="cuda")
        for each in (*program.arguments, result)
    )
    for _ in range(200):
        assert torch.equal(function(first.neg_(), *weights), wanted.neg_())
    assert function.counters()["graph_replays"] > 0


def test_values_that_others_need_are_still_stored(target):
    program = Layers()
    h = program.normalized(program.whole("f32", 2, 64))
    gate, up = (program.linear(h, program.quantized("int8", "f32", 48, 64)) for _ in range(2))
    late = program.reduce("arith.addf", "0.0", up.data.sum(1, keepdims=True), up, [1])
    results = [h, gate, program.arithmetic("mulf", gate, up), program.arithmetic("subf", up, late)]
    for got, wanted in zip(program.run(results, target), results, strict=True):
        np.testing.assert_allclose(got, wanted.data, rtol=0, atol=1e-5 * abs(wanted.data).max())


def test_a_transposed_result_and_weights_on_the_left(target, profile):
    program = Layers()
    x, weights = program.whole("f32", 3, 40), program.quantized("int8", "f32", 50, 40, 8)
    results = [program.transpose(program.linear(x, weights), [1, 0]), program.linear(weights, x)]
    check_all_generated(program, results, target, profile=profile)


def test_nan_and_infinity_reach_only_their_own_sums(target):
    program = Layers()
    x, weights = program.whole("f32", 2, 19, low=1), program.quantized("f8E5M2", "f32", 21, 19)
    x.data[1, 18] = np.nan
    program.arguments[1].data[20, 18] = weights.data[20, 18] = np.inf
    with np.errstate(invalid="ignore"):
        program.check([program.linear(x, weights)], target)


def test_the_rounding_of_dequantized_weights_stays(target):
    program = Layers()
    codes = program.quantized("int8", "bf16", 16, 32)
    weights = program.arithmetic("mulf", codes, program.whole("bf16", 16, 32 // 32, low=3, high=4))
    weights = program.arithmetic("addf", weights, program.whole("bf16", 32, low=0, high=1))
    assert (weights.data.astype("f") != 3 * codes.data.astype("f")).any()
    program.check(
        [program.linear(program.whole("bf16", 2, 32), weights)], target, numerics="strict"
    )


@pytest.mark.parametrize("rows", [2, 17])
@pytest.mark.parametrize("hidden", ["rows", "weights", "result"])
def test_a_cast_may_hide_static_sizes(hidden, rows, target, tmp_path):
    program = Layers()

    def hide(name, value):
        if name != hidden:
            return value
        loose = f"tensor<?x?x{value.element}>"
        cast = program.emit(f"tensor.cast {value.name} : {value.type} to {loose}")
        return dataclasses.replace(value, name=cast, type=loose)

    x, weights = program.whole("f32", rows, 40), program.quantized("int8", "f32", 200, 40)
    result = hide("result", program.linear(hide("rows", x), hide("weights", weights)))
    profile = profile_with(tmp_path, target, few_rows_narrow=16, widened_bytes=20000)
    program.check([result], target, profile=profile)


def test_operands_that_are_not_aligned(musa):
    program = Layers()
    x = program.whole("bf16", 1, 65)
    part = program.op(
        x.data[:, 1:], f"tensor.extract_slice {x.name}[0, 1] [1, 64] [1, 1] : {x.type} to TYPE"
    )
    program.check([program.linear(part, program.quantized("int8", "bf16", 8, 64))], musa)


@pytest.mark.parametrize(
    ("target", "narrow", "rows", "columns", "is_generated"),
    [
        ("host", False, 1, 128, True),
        ("host", False, 1, 127, False),
        ("host", False, 8, 128, True),
        ("host", False, 9, 128, False),
        ("host", True, 16, 128, True),
        ("host", True, 17, 128, False),
        ("musa", False, 4, 128, True),
        ("musa", False, 5, 128, False),
        ("musa-sim", False, 4, 128, True),
        ("musa-sim", False, 5, 128, False),
        ("musa", True, 16, 16, True),
        ("cuda", False, 16, 128, True),
        ("cuda", False, 17, 128, False),
        ("cuda", True, 16, 128, True),
        ("cuda", True, 17, 128, False),
    ],
)
def test_the_limits_of_each_target(target, narrow, rows, columns, is_generated):
    program = Layers()
    weights = (
        program.quantized("int8", "f32", columns, 128)
        if narrow
        else program.plain("f32", columns, 128)
    )
    launches = program.launches(
        [program.linear(program.whole("f32", rows, 128), weights)], target=target
    )
    assert launches[-1] == ("product" if is_generated else "matmul")


@pytest.mark.parametrize(
    ("target", "route"), [("host", "matmul"), ("cuda", "matmul"), ("musa", "product")]
)
def test_plain_weights_that_lie_along_the_columns(target, route):
    program = Layers(along_depth=False)
    results = [program.linear(program.whole("f32", 1, 128), program.plain("f32", 128, 128))]
    assert program.launches(results, target=target) == [route]


@pytest.mark.parametrize(
    ("form", "along_depth", "columns", "dynamic"),
    [("nibbles", True, 200, False), ("nibbles of columns", False, 330, True)],
)
def test_many_rows_take_narrow_weights_in_blocks(
    target, form, along_depth, columns, dynamic, tmp_path
):
    program = Layers(along_depth)
    weights = program.quantized(form, "f32", columns, 32, 16)
    scales, bias = program.whole("f32", columns, low=1), program.whole("f32", columns)
    x, addend = program.whole("f32", 17, 32), program.whole("f32", 17, columns)
    y = program.arithmetic("mulf", program.linear(x, weights), scales)
    results = [program.arithmetic("addf", program.arithmetic("addf", y, bias), addend)]
    source = program.source(results)
    if dynamic:
        rows = "%zero = arith.constant 0 : index\n%rows = tensor.dim {0.name}, %zero : {0.type}\n"
        source = source.replace("{\n", "{\n" + rows.format(x), 1).replace("<17x", "<?x")
        source = source.replace("empty() : tensor<?", "empty(%rows) : tensor<?")
    whole = columns * 32 * 4
    for limit, notes in [(whole - 1, 1), (whole, 0)]:
        profile = profile_with(tmp_path, target, widened_bytes=limit)
        function = ml.compile(source, target=target, profile=profile)
        (record,) = function.report
        assert record.lowered
        assert sum("columns at a time" in note for note in record.workarounds) == notes
        found = function(*(argument.data for argument in program.arguments))
        np.testing.assert_array_equal(found, results[0].data)


def test_no_wide_copy_of_large_weights_is_made():
    program = Layers()
    weights = program.quantized("int8", "f32", 4100, 1024)
    fused = program.fused([program.linear(program.whole("f32", 17, 1024), weights)])
    assert "4100x1024xf32" not in fused
    assert "2112x1024xf32" in fused


def test_a_profile_sets_the_limits(tmp_path):
    program = Layers()
    results = [program.linear(program.whole("f32", 2, 128), program.plain("f32", 128, 128))]
    for target, rows, launch in [("cuda", 2, "product"), ("host", 1, "matmul")]:
        profile = profile_with(tmp_path, target, few_rows=rows)
        assert program.launches(results, target=target, profile=profile) == [launch]
    path = tmp_path / "profile.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"few_rows": 17}))
    with pytest.raises(ml.CompileError, match='"few_rows" is 17, but must be from 0 to 16'):
        program.launches(results, profile=str(path))
