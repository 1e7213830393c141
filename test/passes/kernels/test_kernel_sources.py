"""NVRTC compiles the device kernels of real programs. That needs no GPU."""

import contextlib
import ctypes
import ctypes.util
import dataclasses
import math
import re
import sys
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from kernel_programs import Program, chain_of_reductions
from mlir import ir
from product_programs import Layers
from test_few_rows import NARROW, decoder_layer, profile_with
from test_matrix_units import with_narrow_weights

import mublaslt_dialect
from corpus_cases import CASES
from differential.choices import Choices
from differential.programs import generate
from mublaslt_passes.ir.traversal import walk
from mublaslt_passes.pipeline import Pipeline
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import TARGETS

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


def compiled(nvrtc, source):
    """NVRTC's status and log, with the runtime's options, and the PTX if it succeeds."""
    program = c_void_p()

    def text_of(part):
        size = c_size_t()
        assert getattr(nvrtc, f"nvrtcGet{part}Size")(program, byref(size)) == 0
        text = ctypes.create_string_buffer(size.value)
        assert getattr(nvrtc, f"nvrtcGet{part}")(program, text) == 0
        return text.value.decode()

    assert nvrtc.nvrtcCreateProgram(byref(program), source, b"kernels.cu", 0, None, None) == 0
    options = (c_char_p * 2)(b"--gpu-architecture=sm_90", b"--std=c++17")
    status = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log, ptx = text_of("ProgramLog"), "" if status else text_of("PTX")
    assert nvrtc.nvrtcDestroyProgram(byref(program)) == 0
    return status, log, ptx


def complaints(nvrtc, source):
    status, log, _ = compiled(nvrtc, source)
    return f"status {status}: {log}" if status else ""


def embedded_source(program, numerics="default", **options):
    module = ir.Module.parse(program, mublaslt_dialect.new_context())
    Pipeline(target="cuda", numerics=numerics, **options).run(module.operation)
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
    assert complaints(nvrtc, embedded_source(CASES[name].path.read_text(), numerics)) == ""


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_running_sums_compile(nvrtc, dtype):
    program = Program(dynamic=True)
    x = program.argument(np.zeros((2, 3), dtype))
    out = program.empty(program.sizes(x), x.data)
    text = f"linalg.softmax dimension(1) ins({x.name} : TYPE) outs({out.name} : TYPE) -> TYPE"
    source = embedded_source(program.source([program.op(out.data, text)]))
    assert b"scores[trip]" in source and complaints(nvrtc, source) == ""


def test_updates_in_place_compile(nvrtc):
    drawn = (generate(Choices.from_seed(number)) for number in range(100))
    scatters = (each for each in drawn if "tensor.scatter" in each.source)
    assert complaints(nvrtc, embedded_source(next(scatters).source)) == ""


@pytest.mark.parametrize("along_depth", [True, False])
def test_products_of_few_rows_compile(nvrtc, along_depth, tmp_path, any_layout):
    program = Layers(along_depth)
    results = decoder_layer(program, 3, lambda *sizes: program.plain("f32", *sizes))
    for form, element, rows, columns, depth, group in NARROW[along_depth]:
        weights = program.quantized(form, element, columns, depth, group)
        results.append(program.linear(program.whole(element, rows, depth), weights))
    profile = profile_with(tmp_path, "cuda", few_rows=4, few_rows_narrow=16)
    assert "matmul" not in program.launches(results, target="cuda", profile=profile)
    assert complaints(nvrtc, embedded_source(program.source(results), profile=profile)) == ""


@pytest.mark.parametrize("along_depth", [True, False])
def test_products_on_matrix_units_compile(nvrtc, along_depth, tmp_path):
    program, results = with_narrow_weights(along_depth)
    profile = profile_with(tmp_path, "cuda", few_rows_narrow=16)
    status, log, ptx = compiled(nvrtc, embedded_source(program.source(results), profile=profile))
    assert status == 0, log
    assert "m16n8k16.row.col.f32.f16" in ptx and "m16n8k16.row.col.f32.bf16" in ptx
    assert ".local" not in ptx


@pytest.mark.parametrize("form", ["nibbles", "nibbles in halves", "nibbles in runs", "words"])
def test_packed_codes_are_loaded_sixteen_bytes_at_a_time(nvrtc, form, tmp_path):
    program = Layers()
    weights = program.quantized(form, "bf16", 64, 4096, 128)
    source = program.source([program.linear(program.whole("bf16", 1, 4096), weights)])
    profile = profile_with(tmp_path, "cuda", few_rows_narrow=1)
    _, _, ptx = compiled(nvrtc, embedded_source(source, profile=profile))
    # The loop for operands that are not aligned has a load for each of 2 columns, 8 positions and
    # the concatenated parts.
    assert len(re.findall(r"ld\.global\.u(8|32)", ptx)) <= 2 * 8 * 2
    assert re.search(r"ld\.global(\.cs)?\.v4", ptx) and ".local" not in ptx and ".f64" not in ptx


@pytest.mark.parametrize("form", ["nibbles", "nibbles in runs", "words"])
@pytest.mark.parametrize("numerics", ["default", "strict"])
def test_codes_of_four_bits_are_decoded_in_pairs(nvrtc, form, numerics):
    program = Layers()
    weights = program.quantized(form, "bf16", 64, 4096, 128)
    source = program.source([program.linear(program.whole("bf16", 1, 4096), weights)])
    source = embedded_source(source, numerics)
    trip = source.split(b"OVERLAPPING(kernel")[1].split(b"keep_loads_above")[0]
    # A thread takes 32 codes of each of two columns.
    assert trip.count(b"and_xor") == 32 and b"<< 16" not in trip
    assert trip.count(b"fma_pairs") == 3 * 32 and complaints(nvrtc, source) == ""


@pytest.mark.parametrize(
    ("form", "columns", "bytes"),
    [
        ("int8", 3 << 10, 3 << 20),
        ("int8", 16 << 10, 12 << 20),
        ("nibbles", 4 << 10, 2 << 20),
        ("nibbles", 8 << 10, 3 << 20),
    ],
)
def test_a_product_prefetches_a_part_of_its_weights(form, columns, bytes):
    program = Layers()
    weights = program.quantized(form, "bf16", columns, 4096)
    source = embedded_source(
        program.source([program.linear(program.whole("bf16", 1, 4096), weights)])
    )
    shares = re.findall(rb"prefetch_share<(\d+), (\d+),", source)
    stored = columns * (2048 if form == "nibbles" else 4096)
    found = sum(stored * int(wanted) / int(share) for share, wanted in shares)
    assert found == pytest.approx(bytes, rel=1e-3)


@pytest.mark.parametrize(("rows", "overlaps"), [(512, True), (513, False)])
def test_a_short_kernel_waits_for_the_earlier_ones_before_it_loads(nvrtc, rows, overlaps):
    program = Program()
    x = program.argument(np.ones((rows, 512), np.float32))
    source = embedded_source(program.source([program.apply("math.absf", x.data, x)]))
    _, _, ptx = compiled(nvrtc, source)
    assert ("_overlaps" in ptx) == ("griddepcontrol.wait" in ptx) == overlaps
    assert (0 <= ptx.find("launch_dependents") < ptx.find("griddepcontrol.wait")) == overlaps
    # Such a load may be moved anywhere.
    assert ("ld.global.nc" in ptx) != overlaps
    assert ptx.find("griddepcontrol.wait") < ptx.index("ld.global")


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_attention_of_few_queries_compiles(nvrtc, element, tmp_path):
    path = tmp_path / "profile.json"
    only_kernels = dataclasses.replace(TARGETS["cuda"], attention=frozenset({"kernel"}))
    path.write_text(profiles.to_json(only_kernels))
    q, k = (f"tensor<8x{length}x64x{element}>" for length in (4, 2048))
    program = f"""
    func.func @main(%q: {q}, %k: {k}) -> {q} {{
      %o = mublaslt.attention ins(%q, %k, %k : {q}, {k}, {k}) outs(%q : {q}) {{
      ^bb0(%score: f32, %head: index, %row: index, %column: index):
        mublaslt.yield %score : f32
      }} -> {q}
      return %o : {q}
    }}"""
    source = embedded_source(program, profile=str(path))
    assert b"attend_few_queries(attention" in source and complaints(nvrtc, source) == ""


def test_a_fault_would_be_seen(nvrtc):
    assert "undeclared" in complaints(nvrtc, b"__global__ void kernel() { undeclared(); }")


def test_many_reductions_fit_the_shared_memory_of_the_smallest_device():
    program, result = chain_of_reductions(rows=3, count=17)
    source = embedded_source(program.source([result])).decode()
    assert source.count("__global__ void __launch_bounds__") == 1
    arrays = re.findall(r"__shared__ [uf](\d+) \w+([^;]*);", source)
    sizes = [int(bits) * math.prod(map(int, re.findall(r"\d+", shape))) for bits, shape in arrays]
    assert 0 < sum(sizes) // 8 <= 28 << 10


@pytest.mark.parametrize(("last", "is_fused"), [("math.absf", True), ("math.floor", False)])
def test_a_product_is_fused_into_a_sum_unless_a_decision_rests_on_it(nvrtc, last, is_fused):
    program = Program()
    a, b = (program.argument(np.ones(64, np.float32)) for _ in range(2))
    total = program.apply("arith.addf", a.data, program.apply("arith.mulf", a.data, a, b), b)
    _, _, ptx = compiled(
        nvrtc, embedded_source(program.source([program.apply(last, a.data, total)]))
    )
    assert ("fma.rn.f32" in ptx, "mul.rn.f32" in ptx) == (is_fused, not is_fused)
