"""The report, and the options of the pass."""

import json
import re
import sys
from pathlib import Path

import pytest
from mlir import ir

import mublaslt_dialect
import mublaslt_mlir as ml
from corpus_cases import CASES
from mublaslt_dialect.errors import CompileError, Error
from mublaslt_dialect.ops import MatmulOp
from mublaslt_passes.conversion.linalg_to_mublaslt import converter
from mublaslt_passes.conversion.linalg_to_mublaslt.convert import ConvertLinalgToMublaslt
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.kernels.attention.finding import match as attention_match
from mublaslt_passes.report.records import ABSORBABLE, REMEDIES, Report
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Capabilities, Signature, Support

FOLDER = Path(__file__).parent
PAGE = FOLDER.parents[3] / "docs" / "report.md"
EXPECTED = [
    line
    for path in [*FOLDER.glob("*.mlir"), FOLDER.parents[1] / "kernels/attention/remarks.mlir"]
    for line in path.read_text().splitlines()
    if "expected-remark" in line
]


def convert(source, **options):
    source = CASES[source].path.read_text() if source in CASES else source
    module = ir.Module.parse(source, mublaslt_dialect.new_context())
    return module, ConvertLinalgToMublaslt(**options).run(module.operation)


# Only later passes give these; see test_amendments.py and test_few_rows.py.
MATCHER_REASONS = set(REMEDIES) - {"emulated"}
MATCHER_NAMES = set(ABSORBABLE) - {"dequantize_b"}


@pytest.mark.parametrize(
    "name", sorted([*MATCHER_REASONS, *(MATCHER_NAMES - {"scale_b", "conjugate_b"})])
)
def test_a_lit_test_expects_each_name(name):
    assert any(re.search(rf"\b{name}\b", line) for line in EXPECTED)


def test_every_reason_in_the_source_has_a_remedy():
    paths = [*Path(converter.__file__).parent.rglob("*.py"), Path(attention_match.__file__)]
    source = "".join(path.read_text() for path in paths)
    raised = set(re.findall(r'(?:RefusalError|self\._refusal)\(\s*"(\w+)"', source))
    assert raised == MATCHER_REASONS


def test_the_manual_has_every_name():
    page = PAGE.read_text()
    assert not [name for name in (*REMEDIES, *ABSORBABLE) if f"`{name}`" not in page]


def test_a_record_locates_the_contraction_and_the_op_in_the_way():
    lines = CASES["linear_relu_residual"].path.read_text().splitlines()
    _, (record,) = convert("linear_relu_residual")
    matmul = 1 + next(n for n, line in enumerate(lines) if "linalg.matmul" in line)
    last = 1 + max(n for n, line in enumerate(lines) if "linalg.generic" in line)
    assert f":{matmul}:" in record.location
    assert re.fullmatch(rf"linalg\.generic at .*:{last}:\d+", record.stopped_at)
    assert (record.reason, record.remedy) == ("after_activation", REMEDIES["after_activation"])
    assert (record.shape, record.flops) == ((1, 5, 11, 7), 2 * 5 * 11 * 7)


def test_the_table_has_a_row_for_each_record_and_each_remedy_once():
    _, report = convert("vit_layer")
    table, notes = str(report).split("\n\n")
    assert len(table.splitlines()) == 1 + 9 + 1
    assert table.splitlines()[-1].startswith("conv 0")
    assert notes.count(REMEDIES["feeds_reduction"]) == 1


def test_json_round_trips_through_a_file(tmp_path):
    path = tmp_path / "report.json"
    _, report = convert("vit_layer", report=str(path))
    assert Report.from_json(path.read_text()) == report
    data = json.loads(path.read_text())
    assert data["version"] == 1
    assert data["records"][0]["absorbed"] == ["bias", "transpose_b"]


@pytest.mark.parametrize("text", ["", "[]", '{"version": 2}', '{"version": 1, "records": [{}]}'])
def test_other_json_is_refused(text):
    with pytest.raises(Error, match=r"not a report|version 2"):
        Report.from_json(text)


def test_a_product_that_cannot_be_read_has_its_sizes():
    context = mublaslt_dialect.new_context()
    context.allow_unregistered_dialects = True
    module = ir.Module.parse((FOLDER / "unread-products.mlir").read_text(), context)
    report = ConvertLinalgToMublaslt().run(module.operation)
    known, unknown = (1, 5, 11, 7), (None,) * 4
    assert [record.shape for record in report] == [*[known] * 3, unknown, *[known] * 4]
    assert [record.flops for record in report.convolutions] == [2 * 3 * 11 * 49]


@pytest.mark.parametrize(
    ("op", "weights", "reason"),
    [
        ("conv_1d_nwc_wcf", 'tensor<3x2x2xf32, "packed">', "encoded_tensor"),
        ("depthwise_conv_1d_nwc_wc", "tensor<3x2xf32>", "unsupported_layout"),
    ],
)
def test_a_convolution_that_stays_fails_the_requirement(op, weights, reason):
    x, y = "tensor<1x6x2xf32>", "tensor<1x4x2xf32>"
    source = f"""func.func @main(%x: {x}, %w: {weights}, %y: {y}) -> {y} {{
      %r = linalg.{op} ins(%x, %w : {x}, {weights}) outs(%y : {y}) -> {y}
      return %r : {y}
    }}"""
    with pytest.raises(CompileError, match=f":2:.*require=lowered.*{reason}"):
        convert(source, require="lowered")


def test_requirements_that_hold_pass():
    assert len(convert("bert_layer", require="lowered, bias:6, gelu_erf")[1]) == 8


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("linear_gelu_erf", {"target": "cuda", "require": "gelu_erf"}, "(?s)is in 0.*gelu_form"),
        ("bert_layer", {"require": "bias:7"}, "at least 7 of the calls, but it is in 6"),
        ("linear_relu_f64", {"target": "musa", "require": "lowered"}, r":\d+:.*unsupported_types"),
        ("linear", {"require": "silu"}, "require names 'silu'"),
        ("linear", {"require": "bias:all"}, "a count is a number"),
        ("linear", {"numerics": "exact"}, "strict, default, fast"),
        ("linear", {"emulation": "kind=none"}, "bf16x9, fixed_point"),
        ("linear", {"report": "/no/such/folder/r.json"}, "cannot write the report"),
    ],
)
def test_errors_name_their_cause(name, options, message):
    with pytest.raises(CompileError, match=message):
        convert(name, **options)


@pytest.mark.parametrize("text", ["fixed_point", "#mublaslt.emulation<kind = fixed_point>"])
def test_emulation_goes_on_the_ops_whose_types_it_fits(text):
    def emulation_in(name):
        module, _ = convert(name, emulation=text)
        return MatmulOp(walk(module.operation, {"mublaslt.matmul"})[0]).emulation

    assert emulation_in("linear_relu_f64").kind == "fixed_point"
    assert emulation_in("linear_relu") is None


@pytest.mark.parametrize("op", ["math.sin %v{n}", "arith.mulf %v{n}, %k"])
def test_long_chains_need_no_recursion(op):
    length, of_type = 2 * sys.getrecursionlimit(), "tensor<4x4xf32>"
    chain = "\n".join(f"%v{n + 1} = {op.format(n=n)} : {of_type}" for n in range(length))
    matmul = (
        f"linalg.matmul ins(%{{0}}, %k : {of_type}, {of_type}) outs(%a : {of_type}) -> {of_type}"
    )
    module, report = convert(f"""func.func @main(%a: {of_type}) -> {of_type} {{
        %k = arith.constant dense<1.001> : {of_type}
        %v0 = {matmul.format("a")}
        {chain}
        %r = {matmul.format(f"v{length}")}
        return %r : {of_type}
    }}""")
    module.operation.verify()
    assert [record.lowered for record in report] == [True, True]


@pytest.mark.parametrize(
    ("k", "b_type", "widened"),
    [(32, "tensor<48x32xf8E4M3FN>", False), (7, "tensor<7x48xf32>", True)],
)
def test_a_profile_with_limits_gets_a_copy_or_wider_operands(k, b_type, widened, monkeypatch):
    signatures = {
        Signature("f8E4M3FN", "f8E4M3FN", "f32"): Support(frozenset(), 16, k_innermost=True),
        Signature("f32", "f32", "f32"): Support(frozenset()),
    }
    monkeypatch.setattr(profiles, "resolve", lambda *_: Capabilities("musa", True, signatures))
    a, b, d = f"tensor<5x{k}xf8E4M3FN>", f"tensor<{k}x48xf8E4M3FN>", "tensor<5x48xf32>"
    module, (record,) = convert(f"""func.func @main(%a: {a}, %b: {b}) -> {d} {{
        %zero = arith.constant dense<0.0> : {d}
        %0 = linalg.matmul ins(%a, %b : {a}, {b}) outs(%zero : {d}) -> {d}
        return %0 : {d}
    }}""")
    assert str(MatmulOp(walk(module.operation, {"mublaslt.matmul"})[0]).b.type) == b_type
    assert any("widened to f32" in note for note in record.workarounds) == widened


def test_a_bias_and_one_residual_are_never_too_many_addends():
    maps = [f"affine_map<(b, s, n) -> ({axes})>" for axes in ("s, b, n", "n", *["b, s, n"] * 2)]
    out, flat = "tensor<2x5x8xf32>", "tensor<10x8xf32>"
    [record] = ml.compile(f"""
        func.func @main(%x: {flat}, %w: tensor<8x8xf32>, %b: tensor<8xf32>, %c: {out}) -> {out} {{
          %zeros = arith.constant dense<0.0> : {flat}
          %m = linalg.matmul ins(%x, %w : {flat}, tensor<8x8xf32>) outs(%zeros : {flat}) -> {flat}
          %e = tensor.expand_shape %m [[0, 1], [2]] output_shape [5, 2, 8]
              : {flat} into tensor<5x2x8xf32>
          %r = linalg.generic {{indexing_maps = [{", ".join(maps)}],
                               iterator_types = ["parallel", "parallel", "parallel"]}}
              ins(%e, %b, %c : tensor<5x2x8xf32>, tensor<8xf32>, {out}) outs(%c : {out}) {{
            ^bb0(%product: f32, %bias: f32, %residual: f32, %old: f32):
              %biased = arith.addf %product, %bias : f32
              %sum = arith.addf %biased, %residual : f32
              linalg.yield %sum : f32
          }} -> {out}
          return %r : {out}
        }}""").report
    assert (record.absorbed, record.reason) == ({"bias"}, "addend_layout")
