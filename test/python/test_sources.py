"""Sources as other systems save them, and broken ones."""

import codecs
import io

import numpy as np
import pytest
from mlir import ir
from small_programs import linear, linear_inputs

import mublaslt_mlir as ml
from corpus_cases import FOLDER
from mublaslt_mlir.compiler import source

TEXT = "// Größe\n" + linear()
SAVED = {
    "bom": TEXT.encode("utf-8-sig"),
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "cr": TEXT.replace("\n", "\r").encode(),
    "utf16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf16_big_endian": codecs.BOM_UTF16_BE + TEXT.encode("utf-16-be"),
    "utf16_without_bom": TEXT.encode("utf-16-le"),
    "utf32": TEXT.encode("utf-32"),
    "code_page": TEXT.encode("cp1252"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_as_the_clean_one_does(tmp_path, form):
    path = tmp_path / "模型.mlir"
    path.write_bytes(SAVED[form])
    assert source.read_source(path).data == TEXT.encode()


@pytest.mark.parametrize("comment", ["=*" * 900, "\x1b[0m"], ids=["banner", "colour code"])
def test_disorderly_ascii_is_not_taken_for_utf16(comment):
    for ending in ("", " "):
        data = f"// {comment}\nfunc.func @main() {{ return }}{ending}".encode()
        assert source.read_source(data).data == data


def test_such_a_file_runs(tmp_path):
    path = tmp_path / "模型.mlir"
    path.write_bytes(SAVED["utf16"])
    x, w, b = linear_inputs()
    function = ml.compile(path)
    np.testing.assert_array_equal(function(x, w, b), x @ w + b)
    assert function.report[0].location == f"{path}:7:8"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("", "no func.func"),
        ("model.mlir", "pass a file as a pathlib.Path"),
        (None, "type NoneType"),
        (FOLDER / "absent.mlir", "absent.mlir: No such file"),
        (FOLDER, "Is a directory"),
        (FOLDER / "linear.npz", "neither MLIR text nor bytecode"),
        (FOLDER / "broken" / "sdpa_causal_nodecomp.mlir", r"mlir:22:10: the dialect 'tm_tensor'"),
        ("func.func @f(%x: !torch.vtensor<[2],f32>) { return }", "linalg-on-tensors"),
        ('func.func @f() { "onnx.nop"() : () -> () return }', "dialect 'onnx'"),
        (linear().replace("[0]", "[1]"), r"<source>:5:\d+: 'linalg.broadcast' op"),
        (linear()[:-100], "<source>:6:25: this '.' is never closed"),
        (linear().replace("[0]", "[0"), "<source>:5:.*this '.' is never closed"),
        (linear().replace("[0]", "[x]"), "fails an assertion"),
        (linear() + linear(), "redefinition of symbol"),
        (r'func.func @"\FF"() { return }', r'<source>:1:1: the name @"\\FF" is not UTF-8'),
        (r'module attributes {"a.\FF"} { func.func @f() { return } }', "that is not UTF-8"),
        ("func.func @f(%x: tensor<*xf32>) { return }", "argument 0 of @f"),
        ("module attributes {a.b = " + "[" * 100_000, "100001 brackets deep; the limit is"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_source_gets_one_line(given, message):
    with pytest.raises(ml.CompileError, match=message) as raised:
        ml.compile(given)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        (r'"caf\E9.py":1:2', "caf\ufffd.py:1:2"),
        (r'"caf\E9"', "caf\ufffd"),
        (r'"C:\\22\\模型 \22a\22\0A.py":1:2', 'C:\\22\\模型 "a"\n.py:1:2'),
    ],
)
def test_a_location_may_hold_any_bytes(written, shown):
    function = ml.compile(linear().replace("\n  return", f" loc({written})\n  return"))
    assert function.report[0].location == shown


def test_an_assertions_message_may_hold_any_bytes():
    function = ml.compile(r'func.func @f(%c: i1) { cf.assert %c, "%s \22caf\E9\22" return }')
    with pytest.raises(ml.ExecutionError, match='%s "caf\ufffd"'):
        function(False)


def test_brackets_in_strings_and_comments_are_not_nesting():
    many = "(" * (2 * source.MAX_NESTING)
    text = f'// {many}\nfunc.func @f() attributes {{a.b = "\\"{many}"}} {{ return }}'
    assert ml.compile(text)() is None


def test_the_deepest_nesting_allowed_compiles():
    depth = source.MAX_NESTING - 2
    text = f"func.func @f(%c: i1) {{ {'scf.if %c { ' * depth} {'}' * depth} return }}"
    assert ml.compile(text)(True) is None


def test_too_large_a_file_is_refused_unread(tmp_path):
    with (tmp_path / "large.mlir").open("wb") as file:
        file.truncate(source.MAX_BYTES + 1)
    with pytest.raises(ml.CompileError, match="the limit is 2 GiB"):
        ml.compile(tmp_path / "large.mlir")


def test_text_cut_off_anywhere_is_an_error():
    text = linear().rstrip()
    for length in range(0, len(text), 7):
        with pytest.raises(ml.CompileError):
            ml.compile(text[:length])


def bytecode():
    stored = io.BytesIO()
    ir.Module.parse(linear(), ir.Context()).operation.write_bytecode(stored)
    return stored.getvalue()


def test_cut_off_bytecode_is_an_error():
    with pytest.raises(ml.CompileError, match="cannot read the bytecode"):
        ml.compile(bytecode()[:200])


def test_newer_bytecode_is_an_error():
    newer = bytearray(bytecode())
    newer[4] = 2 * 60 + 1  # The version, as a one-byte varint.
    with pytest.raises(ml.CompileError, match=r"version 60 is newer.*pass it as text"):
        ml.compile(bytes(newer))
    with pytest.raises(ml.CompileError, match=r"bytecode of MLIR 24.*pass it as text"):
        ml.compile(bytecode().replace(b"MLIR22.", b"MLIR24."))


def test_a_cast_that_does_not_hold_is_an_error():
    function = ml.compile(FOLDER / "broken" / "linear_dynamic_gelu.mlir")
    w, b = np.ones((11, 7), np.float32), np.ones(11, np.float32)
    with pytest.raises(ml.Error, match=r"linear_dynamic_gelu.mlir:\d+"):
        function(np.ones((2, 3, 7), np.float32), w, b)
    np.testing.assert_allclose(function(np.ones((2, 1, 7), np.float32), w, b), 8, rtol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"#m = affine_map<(i) -> ({'- ' * 200_000}i)>", "too many operators"),
        (f"#m = affine_map<(i) -> (i{' floordiv 2' * 201})>", "too many operators"),
        ("#a0 = [] " + " ".join(f"#a{i + 1} = [#a{i}]" for i in range(20_000)), "20001 brackets"),
    ],
    ids=["minuses", "divisions", "aliases"],
)
def test_nesting_without_brackets_has_a_limit_too(text, message):
    with pytest.raises(ml.CompileError, match=message):
        ml.compile(text)
