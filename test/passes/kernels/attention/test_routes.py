"""The route that a profile picks, on each side of each limit."""

import json
import re

import numpy as np
import pytest
from attention_programs import Case
from mlir import ir
from routes import profile_with
from written_op import arrays, attended, written

import mublaslt_dialect
import mublaslt_mlir as ml
from mublaslt_passes.kernels.attention.expand import ExpandAttention
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import TARGETS


def expanded(target, queries, keys, width=64, element="f32", heads=2, profile="", **options):
    q, k = (f"tensor<{heads}x{length}x{width}x{element}>" for length in (queries, keys))
    source = f"""
    func.func @main(%q: {q}, %k: {k}) -> {q} {{
      %o = mublaslt.attention ins(%q, %k, %k : {q}, {k}, {k}) outs(%q : {q}) {{
      ^bb0(%score: f32, %head: index, %row: index, %column: index):
        mublaslt.yield %score : f32
      }} -> {q}
      return %o : {q}
    }}"""
    with ir.Context() as context:
        mublaslt_dialect.register(context)
        module = ir.Module.parse(source)
        ExpandAttention(target, str(profile), 256, **options)(module.operation)
        module.operation.verify()
        return str(module)


def route(*problem, **keywords):
    text = expanded(*problem, **keywords)
    if found := re.search(r'product_step = "(\w+)"', text):
        return found[1]
    assert text.count("mublaslt.matmul") == 2
    return "blocks"


@pytest.mark.parametrize(
    ("problem", "expected"),
    [
        (("host", 4, 16), "narrow"),
        (("host", 1, "?"), "narrow"),
        (("host", 1, 2048, 257), "blocks"),
        (("host", "?", "?"), "narrow"),
        (("host", 64, 64, 256), "narrow"),
        (("host", 64, 64, 257), "blocks"),
        (("host", 64, 64, "?"), "blocks"),
        (("host", 64, 0), "blocks"),
        (("cuda", 32, 16, 64, "f32", 128), "scalar"),
        (("cuda", 32, 16, 64, "f32", 129), "blocks"),
        (("cuda", 33, 16), "blocks"),
        (("cuda", 128, 128, 32, "f32", 12), "blocks"),
        (("cuda", 1, 2048, 64, "bf16"), "matrix"),
        (("cuda", 16, 17), "blocks"),
        (("cuda", 16, 16, 65), "blocks"),
        (("cuda", "?", "?"), "blocks"),
        (("cuda", "?", "?", 128, "bf16"), "matrix"),
        (("cuda", 512, 512, 129, "f16"), "blocks"),
        (("cuda", 16, 2048), "few_queries"),
        (("cuda", 17, 2048), "blocks"),
        (("cuda", 1, 16), "scalar"),
        (("musa", 16, 16), "scalar"),
        (("musa", 16, "?", 256, "f16", 4096), "few_queries"),
        (("musa", 1, 32), "few_queries"),
        (("musa", 1, 31), "blocks"),
        (("musa", 17, 2048), "blocks"),
        (("musa", "?", 2048), "blocks"),
        (("musa", 1, 2048, 257), "blocks"),
        (("musa-sim", 16, 2048), "narrow"),
        (("musa-sim", 17, 2048), "blocks"),
    ],
    ids=str,
)
def test_the_built_in_entries(problem, expected):
    assert route(*problem) == expected


@pytest.mark.parametrize(("target", "kernel"), [("musa", "scalar"), ("musa-sim", "narrow")])
def test_the_simulator_takes_the_routes_of_the_device(target, kernel, tmp_path):
    profile = profile_with(tmp_path, target, "kernel", "blocks")
    assert [route(target, 9, keys, profile=profile) for keys in (16, 17)] == [kernel, "blocks"]


@pytest.mark.parametrize(
    ("routes", "expected"),
    [(["kernel", "blocks"], "blocks"), (["kernel"], "scalar"), (["matrix_units"], "matrix")],
    ids=str,
)
def test_only_the_routes_of_the_profile_are_taken(routes, expected, tmp_path):
    profile = profile_with(tmp_path, "cuda", *routes)
    assert route("cuda", 512, 512, element="bf16", profile=profile) == expected


@pytest.mark.parametrize(
    ("target", "only", "expected"),
    [("cuda", "kernel", "few_queries"), ("musa", "blocks", "blocks")],
)
def test_a_profile_moves_few_queries_to_its_only_route(target, only, expected, tmp_path):
    assert route(target, 1, 2048, profile=profile_with(tmp_path, target, only)) == expected


def test_a_profile_that_says_nothing_of_attention_has_only_blocks(tmp_path):
    data, path = json.loads(profiles.to_json(TARGETS["cuda"])), tmp_path / "old.json"
    del data["attention"]
    path.write_text(json.dumps(data))
    assert route("cuda", 16, 16, element="bf16", profile=path) == "blocks"


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ({"attention": ["flash"]}, "'flash' is not one of the routes"),
        ({"attention": "kernel"}, "must be of type list"),
        ({"block_scores": -1}, "must be from 0"),
    ],
)
def test_a_malformed_profile_is_refused(field, message, tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(json.dumps(json.loads(profiles.to_json(TARGETS["cuda"])) | field))
    with pytest.raises(ml.CompileError, match=message):
        profiles.resolve("cuda", str(path))


@pytest.mark.parametrize(("target", "keys"), [("musa-sim", 2**10), ("musa", 2**14)])
def test_only_more_than_one_block_has_a_loop(target, keys):
    assert "scf.for" not in expanded(target, 1024, keys)
    assert "scf.for" in expanded(target, 1024, keys + 1)


def test_fast_numerics_allow_tf32():
    assert "tf32" not in expanded("cuda", 64, 64)
    assert expanded("cuda", 64, 64, numerics="fast").count("f32_fast_tf32") == 2


@pytest.mark.parametrize("layouts", [("bgdj", "bgje"), ("bgjd", "bgej")], ids=["keys", "values"])
@pytest.mark.parametrize(
    ("queries", "keys", "words"),
    [(4, 16, "in blocks of queries"), (5, 16, "as one kernel"), (4, 15, "as one kernel")],
)
def test_the_report_names_the_route_of_a_transposed_operand(queries, keys, words, layouts):
    for record in Case(queries, keys, layouts=("bghid", *layouts, "bghie")).check("host").report:
        assert record.lowered and words in record.workarounds[0]


@pytest.mark.parametrize(
    ("layout", "calls"),
    [
        ("strided<[?, ?, 1], offset: ?>", 0),
        ("strided<[?, ?, ?], offset: ?>", 2),
        ("affine_map<(h, j, d) -> (h * 168 + j * 8 + d)>", 2),
    ],
    ids=["packed rows", "any strides", "a map"],
)
def test_few_queries_on_memrefs_take_a_kernel_if_the_rows_are_known_to_be_packed(layout, calls):
    source = written("memref", (2, 21, 8, 4), "%t = arith.addf %s, %s : f32")
    function = ml.compile(source.replace("<1x21x8xf32>", f"<1x21x8xf32, {layout}>"))
    q, k, v, out = arrays(2, 21, 8, 4)
    np.testing.assert_allclose(function(q, k, v, out), attended(2 * q, k, v), atol=1e-5)
    assert function.counters()["gemm_calls"] == calls


@pytest.mark.parametrize("queries", [2, 20])
@pytest.mark.parametrize(("integer", "calls"), [("i64", 0), ("i128", 2)])
def test_a_region_that_no_kernel_can_compute_runs_in_blocks(integer, calls, queries):
    body = f"""%whole = arith.index_cast %j : index to {integer}
        %bias = arith.sitofp %whole : {integer} to f32
        %t = arith.addf %s, %bias : f32"""
    function = ml.compile(written("tensor", (queries, 21, 8, 4), body))
    q, k, v, out = arrays(queries, 21, 8, 4)
    np.testing.assert_allclose(function(q, k, v, out), attended(q, k, v, np.arange(21)), atol=1e-5)
    assert function.counters()["gemm_calls"] == calls


def test_measured_limits_move_the_kernel_of_a_device(tmp_path):
    profile, path = json.loads(profiles.to_json(TARGETS["musa"])), tmp_path / "profile.json"
    limits = {"attention_queries": 128, "attention_keys": 64}
    path.write_text(json.dumps(profile | {"attention": ["kernel", "blocks"], "limits": limits}))
    found = [route("musa", *sizes, profile=path) for sizes in ((128, 64), (129, 64), (128, 65))]
    assert found == ["scalar", "blocks", "blocks"]
