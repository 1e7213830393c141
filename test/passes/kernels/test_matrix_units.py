"""Products of few rows on NVIDIA's matrix units. The test SDK plays their instructions."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest
from kernel_programs import DTYPES
from product_programs import Layers
from test_few_rows import both_layouts, check_all_generated

import mublaslt_mlir as ml
from mublaslt_passes.kernels import library
from mublaslt_passes.kernels.device.products_matrix_units import emit_matrix_products
from mublaslt_passes.target import few_rows, profiles
from mublaslt_passes.target.targets import TARGETS


@pytest.fixture(params=["musa", pytest.param("cuda", marks=pytest.mark.gpu)])
def options(request, tmp_path, monkeypatch, any_layout):
    if request.param == "musa":
        request.getfixturevalue("musa")
        played = Path(__file__).with_name("mma_by_shuffles.cuh").read_text()
        monkeypatch.setattr(library, "MATRIX_UNITS_SOURCE", played + library.MATRIX_UNITS_SOURCE)
        monkeypatch.setattr(few_rows, "has_matrix_units", lambda _: True)
    # The built-in entry for musa has no bf16 product, and would widen the operands.
    capabilities = dataclasses.replace(
        TARGETS[request.param],
        signatures=TARGETS["cuda"].signatures,
        product_limits={"few_rows": 16, "few_rows_narrow": 16},
    )
    (path := tmp_path / "profile.json").write_text(profiles.to_json(capabilities))
    return {"target": request.param, "profile": str(path)}


def on_matrix_units(report):
    return all(record.types[0] in ("f16", "bf16") for record in report)


@both_layouts
def test_sizes_on_each_side_of_tiles_and_runs(options, along_depth):
    program, results = Layers(along_depth), []
    for element, rows, columns, depth in [
        ("bf16", 5, 67, 272),
        ("f16", 8, 130, 128),
        ("bf16", 9, 17, 1056),
        ("f16", 16, 16, 1024),
        ("bf16", 6, 2048, 512),
        ("bf16", 6, 2049, 512),
    ]:
        x = program.whole(element, rows, depth)
        results.append(program.linear(x, program.plain(element, columns, depth)))
    assert on_matrix_units(check_all_generated(program, results, **options))


NARROW = {
    True: [
        ("int8", "bf16", 5, 37, 144, None),
        ("uint8", "f16", 16, 40, 64, 32),
        ("f8E4M3FN", "bf16", 9, 24, 16, 8),
        ("nibbles", "bf16", 16, 72, 640, 128),
        ("nibbles in runs", "f16", 7, 16, 96, 32),
        ("words", "bf16", 12, 16, 144, 24),
        ("nibbles in halves", "bf16", 8, 24, 256, 32),
    ],
    False: [
        ("f8E5M2", "bf16", 5, 24, 48, None),
        ("nibbles of columns", "f16", 16, 70, 32, 16),
        ("words of columns", "bf16", 9, 72, 16, 8),
    ],
}


def with_narrow_weights(along_depth):
    program, results = Layers(along_depth), []
    for form, element, rows, columns, depth, group in NARROW[along_depth]:
        weights = program.quantized(form, element, columns, depth, group)
        results.append(program.linear(program.whole(element, rows, depth), weights))
    return program, results


@both_layouts
def test_narrow_weights_are_decoded_in_registers(options, along_depth):
    report = check_all_generated(*with_narrow_weights(along_depth), **options)
    assert on_matrix_units(report) and all("dequantize_b" in each.absorbed for each in report)


def test_codes_of_few_bits_on_each_side_of_the_wide_blocks(options):
    program, results = Layers(), []
    for rows, columns in [(9, 8191), (9, 8192), (1, 8191), (1, 8193)]:
        weights = program.quantized("nibbles", "bf16", columns, 128, 128)
        results.append(program.linear(program.whole("bf16", rows, 128), weights))
    assert on_matrix_units(check_all_generated(program, results, **options))


def test_wide_blocks_take_several_trips(options):
    program = Layers()
    weights = program.quantized("nibbles", "bf16", 8200, 2048, 128)
    results = [program.linear(program.whole("bf16", 1, 2048, low=-1, high=2), weights)]
    assert re.search(r"ahead\d+;", program.fused(results, **options))
    check_all_generated(program, results, **options)


@pytest.mark.parametrize(
    ("rows", "depth", "siblings", "is_ahead"),
    [
        (1, 2048, 1, False),
        (1, 4096, 1, True),
        (1, 4224, 1, False),
        (8, 6144, 1, True),
        (9, 6144, 1, False),
        (2, 4096, 2, True),
        (2, 4096, 3, False),
    ],
)
def test_codes_of_few_bits_are_loaded_one_trip_ahead(options, rows, depth, siblings, is_ahead):
    """A trip takes 2048 positions."""
    program = Layers()
    x = program.whole("bf16", rows, depth, low=-1, high=2)
    weights = [program.quantized("nibbles", "bf16", 20, depth, 128) for _ in range(siblings)]
    results = [program.linear(x, each) for each in weights]
    assert bool(re.search(r"ahead\d+;", program.fused(results, **options))) == is_ahead
    check_all_generated(program, results, **options)


@pytest.mark.parametrize(("trips", "batch"), [(1, None), (3, 3), (5, None), (8, 4)])
def test_the_next_kernel_starts_before_the_last_whole_batch_of_trips(options, trips, batch):
    program, depth = Layers(), 512 * trips
    results = [program.linear(program.whole("bf16", 9, depth), program.plain("bf16", 40, depth))]
    found = re.findall(r"turn \+ (\d+) == (\d+)\) let_next", program.fused(results, **options))
    assert found == ([(str(batch), str(trips))] if batch else [])
    check_all_generated(program, results, **options)


def signed_nibbles(program, columns, depth, element):
    packed = program.split(program.whole("i8", columns, depth // 2, low=-128, high=128), 1, 1)
    body = "%s = arith.constant {} : i8\n%four = arith.constant 4 : i8\n"
    body += "%t = arith.shli %a, %s : i8\n%r = arith.shrsi %t, %four : i8"
    parts = [program.map(body.format(n), packed.data << n >> 4, packed) for n in (4, 0)]
    return program.convert("sitofp", program.merged(program.joined(parts, 2), 1), element)


@pytest.mark.parametrize("element", ["f16", "bf16"])
def test_weights_that_are_decoded_in_pairs_have_every_rounding_of_the_source(options, element):
    """Rows of the identity give back the weights, whose scales and zero points are not whole."""
    program, results, (columns, depth) = Layers(), [], (64, 32)
    forms = "int8", "uint8", "nibbles", "nibbles in runs", "nibbles in halves", "words"
    all_codes = [program.quantized(form, element, columns, depth) for form in forms]
    for weights in (*all_codes, signed_nibbles(program, columns, depth, element)):
        for op in ("subf", "mulf", "addf"):
            data = program.random.normal(0, 3, (columns, 1)).astype(DTYPES[element])
            weights = program.arithmetic(op, weights, program.argument(data))
        rows = program.argument(np.eye(depth, dtype=DTYPES[element])[1::2])
        results.append(program.linear(rows, weights))
    assert on_matrix_units(check_all_generated(program, results, **options))


@both_layouts
def test_the_loop_for_operands_that_are_not_aligned(options, along_depth, monkeypatch):
    def never_aligned(*arguments):
        code = emit_matrix_products(*arguments)
        assert "% 16 == 0" in code.text
        return code._replace(text=code.text.replace("% 16 == 0", "% 16 == 16"))

    monkeypatch.setattr(library, "emit_matrix_products", never_aligned)
    assert on_matrix_units(check_all_generated(*with_narrow_weights(along_depth), **options))


@both_layouts
def test_siblings_share_a_launch_with_their_prologue_and_epilogue(options, along_depth):
    program = Layers(along_depth)
    x = program.arithmetic("addf", program.whole("f16", 11, 160), program.whole("f16", 160))
    gate, up, third, other = (
        program.linear(x, program.quantized("int8", "f16", columns, 160, 32))
        for columns in (48, 48, 48, 20)
    )
    results = [program.arithmetic("subf", gate, up), third, other]
    assert program.launches(results, **options) == ["product"]
    assert on_matrix_units(check_all_generated(program, results, numerics="strict", **options))


def test_nan_and_infinity_reach_only_their_own_sums(options):
    program = Layers()
    x, weights = program.whole("bf16", 5, 32, low=1), program.quantized("f8E5M2", "bf16", 21, 32)
    x.data[4, 18] = np.nan
    program.arguments[1].data[20, 18] = weights.data[20, 18] = np.inf
    with np.errstate(invalid="ignore"):
        results = [program.linear(x, weights), program.linear(x, program.plain("bf16", 512, 32))]
        assert on_matrix_units(check_all_generated(program, results, **options))


def test_a_norm_before_them(options):
    program = Layers()
    h = program.normalized(program.whole("f32", 13, 144))
    h = program.convert("truncf", h, "f16")
    results = [program.linear(h, program.plain("f16", 120, 144))]
    assert program.launches(results, **options) == ["product"]
    function = ml.compile(program.source(results), **options)
    found = function(*(argument.data for argument in program.arguments))
    assert on_matrix_units(function.report)
    np.testing.assert_allclose(found, results[0].data, atol=2e-3 * abs(results[0].data).max())


@pytest.mark.parametrize(
    ("element", "rows", "depth", "bits", "step"),
    [
        ("bf16", 4, 128, 16, "scalar"),
        ("bf16", 5, 128, 16, "matrix_bf16"),
        ("bf16", 1, 128, 5, "scalar"),
        ("bf16", 1, 128, 4, "matrix_bf16"),
        ("f16", 16, 144, 16, "matrix_f16"),
        ("f16", 16, 136, 16, "scalar"),
        ("f32", 16, 128, 4, "scalar"),
    ],
)
def test_which_products_take_them(element, rows, depth, bits, step):
    sizes = few_rows.Sizes(rows, 128, depth, along_depth=True)
    assert few_rows.product_step(TARGETS["cuda"], 0, sizes, {element}, bits) == step
    assert few_rows.product_step(TARGETS["musa"], 0, sizes, {element}, bits) == "scalar"
    assert few_rows.product_step(TARGETS["cuda"], 0, sizes, {element, "f32"}, bits) == "scalar"
