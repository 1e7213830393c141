"""mublaslt-compile, and a C program that runs what it makes."""

import ctypes
import io
import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import update_programs
from small_programs import linear, linear_inputs

import mublaslt_mlir as ml
from corpus_cases import CASES
from mublaslt_mlir.aot import artefact
from mublaslt_mlir.execution import runtime
from mublaslt_mlir.tools import compile as tool
from mublaslt_mlir.value_types import ELEMENT_TYPES
from mublaslt_passes.target import abi, profiles, targets
from test_corpus import minilm  # noqa: F401

PROJECT = Path(__file__).parents[2] / "examples" / "embedding"
needs_tools = pytest.mark.skipif(
    not (shutil.which("cmake") and shutil.which("cc")), reason="needs CMake and a C compiler"
)


def main(*arguments):
    return tool.main(list(map(str, arguments)))


@pytest.fixture
def source(tmp_path):
    path = tmp_path / "linear.mlir"
    path.write_text(linear("?"))
    return path


def build_program(model, capsys):
    capsys.readouterr()
    with pytest.raises(SystemExit):
        main("--print-cmake-dir")
    package, build = capsys.readouterr().out.strip(), model.parent / "build"
    settings = [f"-DMODEL={model}", f"-Dmublasltrt_DIR={package}", "-DCMAKE_C_FLAGS=-Wall -Werror"]
    generator = ["-GNinja"] if shutil.which("ninja") else []
    subprocess.run(["cmake", "-S", PROJECT, "-B", build, *generator, *settings], check=True)
    subprocess.run(["cmake", "--build", build], check=True)
    return build / "run_model"


def run_program(program, arrays):
    codes = {element.dtype: element.code for element in ELEMENT_TYPES}
    parts = [
        part.tobytes()
        for array in arrays
        for part in (np.int32([codes[array.dtype], array.ndim]), np.int64(array.shape), array)
    ]
    return subprocess.run([program], input=b"".join(parts), capture_output=True)


def all_results(done):
    assert done.returncode == 0, done.stderr
    stream, arrays = io.BytesIO(done.stdout), []
    while head := stream.read(8):
        code, rank = np.frombuffer(head, np.int32)
        shape, dtype = np.frombuffer(stream.read(8 * rank), np.int64), ELEMENT_TYPES[code].dtype
        data = stream.read(shape.prod() * dtype.itemsize)
        arrays.append(np.frombuffer(data, dtype).reshape(shape))
    return arrays


def only_result(done):
    [result] = all_results(done)
    return result


@needs_tools
def test_a_c_program_runs_minilm(tmp_path, capsys, minilm):  # noqa: F811
    case, (arrays, expected) = CASES["minilm_l6"], minilm
    assert main(case.path, "-o", tmp_path / "model.o") == 0
    program = build_program(tmp_path / "model.o", capsys)
    needed = subprocess.check_output(["ldd", program], text=True).splitlines()
    names = " ".join(line.split()[0] for line in needed).lower()
    assert "mublasltrt" in names
    assert not any(word in names for word in ("python", "mlir", "llvm"))
    arguments = [arrays[argument["name"]] for argument in case.manifest["arguments"]]
    found = only_result(run_program(program, arguments))
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@needs_tools
def test_a_c_program_runs_a_shared_library(target, source, tmp_path, capsys):
    source.write_text(linear("?").replace("@linear", '@"*/ #error \\\\\\0A ??/"'))
    flags = "--target", target, "--cpu", next(iter(artefact.CPUS))
    assert main(source, "-o", tmp_path / "libmodel.so", *flags) == 0
    program = build_program(tmp_path / "libmodel.so", capsys)
    x, w, b = linear_inputs(9)
    np.testing.assert_array_equal(only_result(run_program(program, (x, w, b))), x @ w + b)
    refused = run_program(program, (x, w.T, b))
    assert (refused.returncode, b"argument 1" in refused.stderr) == (1, True)


@needs_tools
def test_a_c_program_updates_an_argument_in_place(source, tmp_path, capsys):
    update = update_programs.UPDATES["new_row_read_later"]
    source.write_text(update_programs.source(update))
    assert main(source, "-o", tmp_path / "model.o", "--in-place", "0") == 0
    program, given = build_program(tmp_path / "model.o", capsys), update_programs.inputs()
    found = only_result(run_program(program, list(map(np.asarray, given))))
    np.testing.assert_array_equal(found, update.apply(*given))


def load(source, *flags):
    library = source.with_name("libmodel.so")
    assert main(source, "-o", library, *flags) == 0
    runtime.library()
    loaded = ctypes.CDLL(str(library))
    return runtime.Instance(
        ctypes.addressof(ctypes.c_int.in_dll(loaded, "model_module")), 0, loaded
    )


@needs_tools
def test_another_abi_version_is_refused(source, monkeypatch, in_process):
    monkeypatch.setattr(abi, "ABI_VERSION", 99)
    with pytest.raises(ml.Error, match="ABI version 99"):
        load(source)


@needs_tools
@pytest.mark.parametrize(
    ("requirement", "message"),
    [({"cpu": "x86-64-v9"}, "compiled for x86-64-v9"), ({"novelty": "1"}, "a newer runtime")],
)
def test_what_this_machine_lacks_is_refused(source, monkeypatch, in_process, requirement, message):
    monkeypatch.setattr(artefact, "_probed_on", lambda _: requirement)
    with pytest.raises(ml.TargetError, match=message):
        load(source)


@needs_tools
@pytest.mark.parametrize("differing", [None, "device", "library_version"])
def test_probed_capabilities_hold_only_where_they_were_probed(source, differing):
    notes = runtime.query("target_info", b"musa-sim", 0) | {differing or "other": "another"}
    profile = source.with_name("profile.json")
    profile.write_text(profiles.to_json(targets.capabilities("musa-sim"), notes))
    flags = "--target", "musa-sim", "--device-profile", profile
    if differing:
        with pytest.raises(ml.TargetError, match=r"probed with the .* 'another'"):
            load(source, *flags)
    else:
        assert load(source, *flags).counters()["calls"] == 0
    header = source.with_name("model.h").read_text()
    assert "f32 x f32 -> f32: bias" in header
    assert json.loads(profile.read_text())["notes"]["device"] in header


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("model.a", "must end in .o or .so"),
        ("1st.o", "choose another with --name"),
        ("absent/model.o", "cannot write"),
        ("libmodel.so", "needs a C compiler"),
    ],
)
def test_a_failure_is_one_line_and_writes_nothing(source, capsys, monkeypatch, output, message):
    monkeypatch.setenv("CC", "no-such-compiler")
    assert main(source, "-o", source.parent / output) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line
    assert list(source.parent.iterdir()) == [source]


def test_an_unclosed_quote_in_cc_is_an_error(source, capsys, monkeypatch):
    monkeypatch.setenv("CC", '"cc')
    assert main(source, "-o", source.with_name("libmodel.so")) == 1
    assert "CC is '\"cc'" in capsys.readouterr().err


def test_a_name_from_the_source_cannot_end_the_headers_comment(source):
    source.write_text(r'func.func @"*/\0A#error \22??/"() { return }')
    assert main(source, "-o", source.with_name("model.o")) == 0
    comment = source.with_name("model.h").read_text().partition("*/")[0]
    assert ' * Function @___#error "??_:' in comment.splitlines()
