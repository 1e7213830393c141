"""NVRTC compiles the device kernels of real programs. That needs no GPU."""

import contextlib
import ctypes
import ctypes.util
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

import pytest
from mlir import ir

import mublaslt_dialect
from corpus_cases import CASES
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.traversal import walk

PROGRAMS = [
    "bert_layer_eager_dynamic_keeplinear",
    "int8_mm_dequant",
    "jax_attention_grad",
    "linear_gelu_f64",
    "llama_layer_bf16",
    "minilm_l6",
    "train_mlp_relu",
    "vit_layer",
]


@pytest.fixture(scope="module")
def nvrtc():
    in_wheels = [
        path for entry in sys.path for path in Path(entry).glob("nvidia/*/lib/libnvrtc.so.*")
    ]
    for name in filter(None, [*in_wheels, ctypes.util.find_library("nvrtc")]):
        with contextlib.suppress(OSError):
            # NVRTC opens this one by name, which a wheel's folder does not answer to.
            for builtins in Path(name).parent.glob("libnvrtc-builtins.so.*"):
                ctypes.CDLL(str(builtins))
            return ctypes.CDLL(str(name))
    pytest.skip("NVRTC is not installed")


def complaints(nvrtc, source):
    """What NVRTC says, with the runtime's options, if it fails."""
    program, size = c_void_p(), c_size_t()
    assert nvrtc.nvrtcCreateProgram(byref(program), source, b"kernels.cu", 0, None, None) == 0
    options = (c_char_p * 2)(b"--gpu-architecture=sm_90", b"--std=c++17")
    status = nvrtc.nvrtcCompileProgram(program, len(options), options)
    assert nvrtc.nvrtcGetProgramLogSize(program, byref(size)) == 0
    log = ctypes.create_string_buffer(size.value)
    assert nvrtc.nvrtcGetProgramLog(program, log) == 0
    assert nvrtc.nvrtcDestroyProgram(byref(program)) == 0
    return f"status {status}: {log.value.decode()}" if status else ""


def embedded_source(name, numerics):
    module = ir.Module.parse(CASES[name].path.read_text(), mublaslt_dialect.new_context())
    Pipeline(target="cuda", numerics=numerics).run(module.operation)
    globals_ = [
        op for op in walk(module.operation, {"llvm.mlir.global"}) if "value" in op.attributes
    ]
    texts = [getattr(op.attributes["value"], "value_bytes", b"") for op in globals_]
    [source] = [text for text in texts if b"__global__" in text]
    return source


@pytest.mark.parametrize(
    ("name", "numerics"),
    [*((name, "default") for name in PROGRAMS), ("linear_gelu_bf16", "strict")],
)
def test_the_kernels_compile(nvrtc, name, numerics):
    assert complaints(nvrtc, embedded_source(name, numerics)) == ""


def test_a_fault_would_be_seen(nvrtc):
    assert "undeclared" in complaints(nvrtc, b"__global__ void kernel() { undeclared(); }")
