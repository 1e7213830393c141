"""Calls with each framework's arrays on an NVIDIA GPU."""

import functools
import gc
import weakref

import numpy as np
import pytest
import test_memory_release
from small_programs import copy_of, linear, linear_inputs
from test_load import run_script

import mublaslt_mlir as ml
from corpus_cases import CASES

pytestmark = pytest.mark.gpu


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def on_gpu(torch, arrays):
    return [torch.from_numpy(array).cuda() for array in arrays]


@pytest.mark.parametrize(
    ("name", "approximate", "kernels"),
    [("linear_gelu_bf16", "tanh", 0), ("linear_gelu_erf_bf16", "none", 1)],
)
def test_linear_gelu_is_one_library_call(torch, name, approximate, kernels):
    case = CASES[name]
    x, w, b = (t.bfloat16() for t in on_gpu(torch, [a.astype("f4") for a in case.arguments()]))
    function = ml.compile(case.path, "cuda")
    result = function(x, w, b)
    functional = torch.nn.functional
    expected = functional.gelu(functional.linear(x, w, b), approximate=approximate)
    limit = case.manifest["tolerance"] * expected.abs().max().item()
    torch.testing.assert_close(result, expected, rtol=0, atol=limit)
    counters = function.counters()
    assert (counters["gemm_calls"], counters["kernel_launches"]) == (1, kernels)


@pytest.mark.parametrize("rows", [64, "?"])
def test_a_call_joins_the_current_stream_and_allocator(torch, rows):
    function = ml.compile(linear(rows, 32, 16), "cuda")
    x, w, b = on_gpu(torch, linear_inputs(64, 32, 16))
    late = torch.zeros_like(x)
    function(late, w, b)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        late.copy_(x)
        before = torch.cuda.memory_allocated()
        result = function(late, w, b)
        assert torch.cuda.memory_allocated() - before == result.nbytes
        assert torch.equal(result, x @ w + b)


def test_a_call_can_be_captured_in_the_users_graph(torch):
    function = ml.compile(linear(64, 32, 16), "cuda")
    x, w, b = on_gpu(torch, linear_inputs(64, 32, 16))
    function(x, w, b)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function(x, w, b)
    x += 1
    graph.replay()
    assert torch.equal(result, x @ w + b)


def test_devices_are_checked(torch):
    x, w, b = on_gpu(torch, linear_inputs())
    with pytest.raises(ml.ArgumentError, match=r"argument 0 .* on cuda:0.*'host'"):
        ml.compile(linear())(x, w, b)
    function = ml.compile(linear(), "cuda")
    with pytest.raises(ml.ArgumentError, match=r"argument 1 .* on the CPU"):
        function(x, w.cpu(), b)
    assert torch.equal(function(x, w.cpu().numpy(), b), x @ w + b)
    assert ml.compile(copy_of("f32"), "cuda")(x[0, 0]).item() == x[0, 0].item()


def test_cupy_arrays():
    cupy = pytest.importorskip("cupy")
    x, w, b = linear_inputs()
    with cupy.cuda.Stream(non_blocking=True):
        result = ml.compile(linear(), "cuda")(*map(cupy.asarray, (x, np.asfortranarray(w), b)))
        assert isinstance(result, cupy.ndarray)
        np.testing.assert_array_equal(result.get(), x @ w + b)


def test_jax_arrays(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    function, gpu = ml.compile(linear(), "cuda"), jax.devices("cuda")[0]
    inputs = [linear_inputs(seed=seed) for seed in range(3)]
    results = [function(*jax.device_put(arrays, gpu)) for arrays in inputs]
    for result, (x, w, b) in zip(results, inputs, strict=True):
        assert result.devices() == {gpu}
        np.testing.assert_array_equal(result, x @ w + b)


@pytest.mark.parametrize("as_handle", [False, True])
def test_the_direct_api_runs_on_a_given_stream(torch, as_handle):
    x, w, b = on_gpu(torch, linear_inputs(64, 32, 16))
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    product = ml.Matmul(late, w, bias=b, epilogue="relu")
    product.select(len(product.plan()) - 1)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(50_000_000)
        late.copy_(x)
    result = product.execute(stream=stream.cuda_stream if as_handle else stream, blocking=True)
    assert stream.query()
    assert torch.equal(result, (x @ w + b).relu())


# K is odd, so the weights are padded and kept. `abs` is a kernel, which writes scratch memory.
PADDED = """!x = tensor<1000x517xf16>
!w = tensor<517x1003xf16>
!y = tensor<1000x1003xf16>
func.func @f(%x: !x, %w: !w) -> !y {
  %a = linalg.abs ins(%x : !x) outs(%x : !x) -> !x
  %e = tensor.empty() : !y
  %y = mublaslt.matmul ins(%a, %w : !x, !w) outs(%e : !y) -> !y
  return %y : !y
}"""


def padded_inputs(torch):
    return [torch.randint(-1, 2, shape).half().cuda() for shape in ((1000, 517), (517, 1003))]


@pytest.mark.parametrize("event", ["other_weights", "function_dropped"])
@pytest.mark.parametrize("weights", ["tensor", "negated", "numpy"])
def test_the_users_graph_keeps_all_that_it_recorded(torch, weights, event):
    x, w = padded_inputs(torch)
    given = {"tensor": w.clone(), "negated": torch._neg_view(-w), "numpy": w.cpu().numpy()}[weights]
    function = ml.compile(PADDED, "cuda", frozen=[1])
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        function(x, given)
    with torch.cuda.graph(graph, stream=stream):
        result = function(x, given)
    del given
    if event == "other_weights":
        function(x, torch.zeros_like(w))
    else:
        del function
    ml.clear_plan_cache()
    gc.collect()
    torch.cuda.empty_cache()
    bystanders = [torch.full_like(result, 7) for _ in range(16)]
    x.copy_(padded_inputs(torch)[0])
    graph.replay()
    assert torch.equal(result, x.abs() @ w)
    assert all((each == 7).all() for each in bystanders)


def test_what_a_destroyed_graph_kept_is_freed(torch):
    x, w = padded_inputs(torch)
    function, graph = ml.compile(PADDED, "cuda", frozen=[1]), torch.cuda.CUDAGraph()
    function(x, w)
    with torch.cuda.graph(graph):
        function(x, w)
    first = weakref.ref(w)
    w = w.clone()
    function(x, w)
    assert first() is not None
    del graph
    # The driver reports a destroyed graph from a thread of its own.
    for _ in range(1000):
        function(x, w.clone())
        if first() is None:
            break
    assert first() is None


def test_a_frozen_copy_made_in_a_capture_is_not_used_outside_it(torch):
    x, w = padded_inputs(torch)
    function, negated = ml.compile(PADDED, "cuda", frozen=[1]), torch._neg_view(-w)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        captured = function(x, negated)
    with torch.cuda.stream(stream):
        assert torch.equal(function(x, negated), x.abs() @ w)
    del function, negated
    gc.collect()
    torch.cuda.empty_cache()
    bystanders = [torch.full_like(w, 7) for _ in range(16)]
    graph.replay()
    assert torch.equal(captured, x.abs() @ w)
    assert all((each == 7).all() for each in bystanders)


def test_an_upload_is_refused_in_a_capture(torch):
    function = ml.compile(linear(), "cuda")
    x, w, b = linear_inputs()
    [on_device] = on_gpu(torch, [x])
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        on_device += 1
        with pytest.raises(ml.ArgumentError, match=r"argument 1 .* cannot be captured"):
            function(on_device, w, b)


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("busy", ["current", "given"])
def test_operands_are_copied_on_the_given_stream(torch, busy, planned):
    x, w = on_gpu(torch, linear_inputs(64, 32, 16)[:2])
    late, stream = torch.zeros_like(x), torch.cuda.Stream()
    negated = torch._neg_view(late)
    run = ml.Matmul(negated, w).execute if planned else functools.partial(ml.matmul, negated, w)
    run(stream=stream, blocking=True)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000 * (busy == "given"))
        late.copy_(x)
    torch.cuda._sleep(200_000_000 * (busy == "current"))
    assert torch.equal(run(stream=stream, blocking=True), -x @ w)


@pytest.mark.parametrize("kind", ["own", "handle", "pytorchs"])
def test_cupy_arrays_are_read_on_the_given_stream(torch, kind):
    cupy = pytest.importorskip("cupy")
    x, w, _ = linear_inputs(64, 32, 16)
    own = cupy.cuda.Stream(non_blocking=True)
    pytorchs = torch.cuda.ExternalStream(own.ptr)
    stream = {"own": own, "handle": own.ptr, "pytorchs": pytorchs}[kind]
    late, on_x, on_w = cupy.zeros(x.shape, "f4"), cupy.asarray(x), cupy.asarray(w)
    ml.matmul(late, on_w, stream=stream)
    torch.cuda.synchronize()
    with torch.cuda.stream(pytorchs), own:
        torch.cuda._sleep(200_000_000)
        late[...] = on_x
    result = ml.matmul(late, on_w, stream=stream, blocking=True)
    np.testing.assert_array_equal(result.get(), x @ w)
    with pytest.raises(ml.ArgumentError, match="must be a stream or its handle"):
        ml.matmul(late, on_w, stream="fast")


@pytest.mark.parametrize("dtype", ["f2", "f4"])
def test_flipped_cupy_arrays(dtype):
    cupy = pytest.importorskip("cupy")
    x, w, _ = (array.astype(dtype) for array in linear_inputs(64, 32, 16))
    x = x.reshape(4, 16, 16)
    for axis in range(3):
        result = ml.matmul(cupy.flip(cupy.asarray(x), axis), cupy.asarray(w)[::-1])
        np.testing.assert_array_equal(result.get(), np.flip(x, axis) @ w[::-1])


def test_only_a_call_opens_a_context():
    script = """
import ctypes, mublaslt_mlir as ml
from small_programs import linear, linear_inputs
driver, flags, is_open = ctypes.CDLL("libcuda.so.1"), ctypes.c_uint(), ctypes.c_int()
def show():
    assert not driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(is_open))
    print(is_open.value)
function = ml.compile(linear(), "cuda")
show()
x, w, b = linear_inputs()
assert (function(x, w, b) == x @ w + b).all()
show()"""
    assert run_script(script) == "0\n1\n"


def test_kernels_run_from_ptx(tmp_path):
    script = """
import numpy as np, mublaslt_mlir as ml
source = '''!x = tensor<99xf16>
func.func @f(%x: !x) -> !x {
  %y = linalg.abs ins(%x : !x) outs(%x : !x) -> !x
  return %y : !x
}'''
print(ml.compile(source, "cuda", profile="")(np.full(99, -2, "f2")).sum())"""
    variables = {"CUDA_FORCE_PTX_JIT": "1", "MUBLASLT_CACHE_DIR": str(tmp_path)}
    assert run_script(script, **variables) == "198.0\n"
    compiled = [file.read_bytes() for file in (tmp_path / "kernels").iterdir()]
    assert {b".target sm_" in code for code in compiled} == {True}


def test_a_call_on_another_gpu_leaves_the_first_unopened(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    script = """
import threading, torch, mublaslt_mlir as ml
a = torch.ones(8, 8, device="cuda:1")
thread = threading.Thread(target=lambda: print(ml.matmul(a, a).sum().item()))
thread.start()
thread.join()
print(torch._C._cuda_hasPrimaryContext(0))"""
    assert run_script(script) == "512.0\nFalse\n"


def test_scratch_memory_obeys_the_allocator_of_pytorch(torch):
    function = ml.compile(test_memory_release.SOURCE, "cuda")
    weights = on_gpu(torch, test_memory_release.WEIGHTS)
    x = torch.ones(2**16, 4, device="cuda")
    scratch = len(x) * test_memory_release.ROW_BYTES
    ml.release_memory()
    for _ in range(5):
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        assert (function(x, *weights) == 1 + 4 * 2048).all()
        assert torch.cuda.max_memory_allocated() - before >= scratch
        assert torch.cuda.memory_allocated() == before
    assert function.counters()["graph_replays"] > 0
    assert ml.release_memory() < scratch / 8
    with pytest.raises(torch.OutOfMemoryError) as raised:
        function(torch.ones(2**25, 4, device="cuda"), *weights)
    assert isinstance(raised.value, ml.ExecutionError)
