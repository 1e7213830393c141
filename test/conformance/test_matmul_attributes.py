"""The effect of each attribute of the matmul descriptor, from IR to result."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import mublaslt_mlir as ml
from mublaslt_mlir.probe import device_profile
from mublaslt_mlir.probe.formula import mismatch
from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import Signature

from .cases import BATCH, BF16, C64, EACH, F32, FP8_OUT, INT8, PROBLEMS
from .ir_text import run, source_of, verify


def _has(target, feature, problem):
    capabilities = profiles.resolve(target, device_profile(target))
    return capabilities.unrestricted or capabilities.has(
        feature, Signature(problem.a, problem.b, problem.d)
    )


@pytest.mark.parametrize("problem", [pytest.param(each, id=name) for name, each in PROBLEMS])
def test_the_result_follows_the_formula(library, problem):
    if problem.scale_d_out and not _has(library, "scale_d_out", problem):
        with pytest.raises(ml.CompileError, match=f"{library} lacks .*scale_d_out"):
            run(problem, target=library)
        return
    _, function = verify(problem, target=library)
    counters = function.counters()
    assert counters["gemm_calls"] >= 1 or (library == "musa-sim" and "complex" in problem.a)
    if library == "host":
        assert counters["kernel_launches"] == 0, "the library must have done all of it"


@pytest.mark.parametrize("kind", ["tensor", "memref"])
@pytest.mark.parametrize(
    "problem",
    [
        BF16.but(batch=(2, 3), per_batch=("a", "c"), c="bf16", bias="bf16", activation="gelu_erf"),
        BATCH.but(bias="f32", activation="relu", aux="i8", alpha="vector", per_batch=EACH),
        FP8_OUT.but(scale_a="vector", scale_b="scalar", scale_d="scalar", amax_d=True),
        F32.but(activation="drelu", aux="i8", bias_grad="bias_grad"),
        INT8.but(c="i32", beta="host"),
    ],
    ids=["batched", "mask", "fp8", "backward", "int8"],
)
def test_dynamic_sizes_on_tensors_and_memrefs(library, problem, kind):
    verify(problem, kind=kind, dynamic=True, target=library)


def test_c_is_never_transposed_but_a_view_of_it_may_be(library):
    problem = F32.but(m=24, c="f32")
    inputs = problem.inputs()
    stored = inputs | {"c": np.ascontiguousarray(inputs["c"].T)}
    results, _ = run(problem, stored, extra=["permute_c = array<i64: 1, 0>"], target=library)
    assert mismatch(problem, inputs, results) == ""
    assert mismatch(problem, stored, results) != ""


@pytest.mark.parametrize("target", ["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_the_compute_type_sets_the_precision(target):
    problem = F32.but(m=128, n=128, k=128)
    inputs = {
        "a": np.full((128, 128), 1 + 2.0**-12, np.float32),
        "b": np.eye(128, dtype=np.float32),
    }
    exact, _ = run(problem.but(compute="f32"), inputs, target=target)
    fast, _ = run(problem.but(compute="f32_fast_bf16"), inputs, target=target)
    assert (exact["d"] == 1 + 2.0**-12).all()
    assert (fast["d"] == 1).all()


def test_an_fp8_result_saturates_and_amax_does_not(library):
    problem = FP8_OUT.but(scale_a="scalar", scale_d="scalar", amax_d=True)
    inputs = problem.inputs() | {"scale_a": np.array(1000, np.float32)}
    results, _ = verify(problem, inputs, target=library)
    assert np.abs(results["d"].astype(np.float32)).max() == 448 < results["amax_d"]


def test_int8_sums_are_exact_at_the_ends_of_the_range(library):
    """Without VNNI, the CPU's int8 instructions saturate."""
    for k in (256, 2048):
        inputs = {"a": np.full((8, k), 127, np.int8), "b": np.full((8, k), -128, np.int8)}
        inputs["b"][::2] = 127
        results, _ = run(INT8.but(m=8, n=8, k=k), inputs, target=library)
        np.testing.assert_array_equal(results["d"][0, :2], [127 * 127 * k, -128 * 127 * k])


def test_a_beta_of_zero_hides_what_c_holds(library):
    problem = F32.but(c="f32", beta="host")
    inputs = problem.inputs() | {"beta": np.array(0, np.float32)}
    results, _ = run(problem, inputs | {"c": np.full_like(inputs["c"], np.nan)}, target=library)
    assert mismatch(problem, inputs, results) == ""


def test_complex_batches(library):
    verify(F32.but(a=C64, b=C64, d=C64, c=C64, batch=(3,), alpha="host"), target=library)


@pytest.mark.parametrize("count", [65535, 65536, 70001])
@pytest.mark.parametrize("bias", ["", "f32"])
def test_batches_beyond_65535(library, count, bias):
    verify(F32.but(m=1, n=2, k=2, batch=(count,), bias=bias), dynamic=True, target=library)


@pytest.mark.gpu
def test_two_streams_at_once():
    torch = pytest.importorskip("torch")
    problem = F32.but(m=64, n=64, k=4096, bias="f32")
    function = ml.compile(source_of(problem, problem.inputs()), target="cuda")

    def repeat(factor):
        inputs = {name: x * np.float32(factor) for name, x in problem.inputs().items()}
        with torch.cuda.stream(torch.cuda.Stream()):
            tensors = [torch.from_numpy(x).cuda() for x in (inputs | problem.outputs()).values()]
            results = [function(*tensors) for _ in range(50)]
            assert all(torch.equal(result, results[0]) for result in results)
            return mismatch(problem, inputs, {"d": results[-1].cpu().numpy()})

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(repeat, (1, -3))) == ["", ""]


def test_two_threads_at_once(library):
    problem = F32.but(m=64, n=64, k=1024, bias="f32")
    function = ml.compile(source_of(problem, problem.inputs()), target=library)

    def repeat(factor):
        inputs = {name: x * np.float32(factor) for name, x in problem.inputs().items()}
        results = [function(*(inputs | problem.outputs()).values()) for _ in range(20)]
        return {mismatch(problem, inputs, {"d": result}) for result in results}

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(repeat, (1, -3))) == [{""}, {""}]
