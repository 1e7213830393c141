"""mublaslt-opt on files and outputs that lit cannot spell, and the bridge's failures."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import pytest
from mlir import ir

from mublaslt_dialect import new_context
from mublaslt_dialect.errors import CompileError, Error
from mublaslt_passes import bridge
from mublaslt_passes.module_pass import ModulePass

SOURCE = '// é\nfunc.func @"模型"() {\n  return\n}\n'


def opt(*arguments, **keywords):
    command = [sys.executable, "-m", "mublaslt_mlir.tools.opt", *arguments]
    return subprocess.run(command, capture_output=True, **keywords)


def test_windows_file_with_any_name_reads_as_a_clean_one(tmp_path):
    path = tmp_path / "模型 1.mlir"
    path.write_bytes(SOURCE.replace("\n", "\r\n").encode("utf-16"))
    result = opt(path)
    assert result.stdout.decode().strip() == str(ir.Module.parse(SOURCE, new_context())).strip()


@pytest.mark.parametrize(
    ("arguments", "text", "message"),
    [
        (["absent.mlir"], "", "cannot read absent.mlir"),
        ([], "#deep = " + "[" * 100_000, "brackets deep"),
        ([], SOURCE[:-3], "expected"),
        (["-o", "absent/out.mlir"], SOURCE, "cannot open output file"),
    ],
    ids=["no file", "too deep", "cut off", "no folder"],
)
def test_bad_input_is_one_error(tmp_path, arguments, text, message):
    result = opt(*arguments, input=text, encoding="utf-8", cwd=tmp_path)
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("error:") == 1


def test_a_failure_keeps_the_old_output(tmp_path):
    output = tmp_path / "out.mlir"
    output.write_text("earlier work")
    assert opt("-o", output, input=b"nonsense").returncode == 1
    assert output.read_text() == "earlier work"


def test_input_that_trips_an_assertion_of_mlirs_is_a_plain_failure(tmp_path):
    output = tmp_path / "out.mlir"
    output.write_text("earlier work")
    text = b"""func.func @f(%b: tensor<3xf32>, %e: tensor<2x3xf32>) {
      %r = linalg.broadcast ins(%b : tensor<3xf32>) outs(%e : tensor<2x3xf32>) dimensions = [x]
      return
    }"""
    result = opt("-o", output, input=text)
    assert result.returncode == 1
    assert b"expected integer value" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier work"]


def test_plugin_path():
    assert Path(os.fsdecode(opt("--print-plugin-path").stdout).strip()).is_file()


@pytest.mark.parametrize(
    ("error", "location", "message"),
    [
        (CompileError("my model.py:3:4: too big"), '"my model.py":3:4', "too big"),
        (CompileError("invalid: a.py:3:4: x"), '"whole":1:1', "invalid: a.py:3:4: x"),
        (KeyError("k"), '"whole":1:1', "internal error, which is a bug in mublaslt-mlir: KeyError"),
    ],
)
def test_an_exception_becomes_a_diagnostic(monkeypatch, error, location, message):
    @dataclasses.dataclass(frozen=True)
    class Failing(ModulePass):
        name = "failing"

        def run(self, module):
            raise error

    monkeypatch.setitem(bridge.PASSES, "failing", Failing)
    reply = bridge.serve(["run", "failing"], b'module {} loc("whole":1:1)')
    module = ir.Module.parse(reply, new_context())
    (record,) = module.operation.attributes["mublaslt.diagnostics"]
    assert record["severity"].value == "error"
    assert str(record["location"]) == f"loc({location})"
    assert record["message"].value.startswith(message)


def test_a_plugin_of_another_release_is_refused():
    with pytest.raises(Error, match="one release"):
        bridge.serve(["list", "0"], b"")
