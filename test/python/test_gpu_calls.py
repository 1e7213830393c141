"""Calls with each framework's arrays on an NVIDIA GPU."""

import numpy as np
import pytest
from small_programs import copy_of, linear, linear_inputs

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
