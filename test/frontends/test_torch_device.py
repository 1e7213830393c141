"""The backend on a GPU: streams, allocation, forward and backward.

A GPU machine without torch-mlir takes the imported graphs from the folder that
MUBLASLT_TEST_IMPORTS names. Running this file with that variable on any machine fills it.
"""

import gc
import importlib.util
import os
import shutil
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from op_groups import GROUPS, STRIDED, named
from torch import nn
from torch.nn.attention import SDPBackend
from torch_checks import Compiled, assert_same, check, check_gradients, kept_bytes

from mublaslt_mlir.cache import cache_directory

IMPORTS = os.environ.get("MUBLASLT_TEST_IMPORTS")


@pytest.fixture(params=[pytest.param("cuda", marks=pytest.mark.gpu), *["cpu"] * bool(IMPORTS)])
def device(request):
    if not IMPORTS and not importlib.util.find_spec("torch_mlir"):
        pytest.skip("needs torch-mlir or MUBLASLT_TEST_IMPORTS")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    cached = cache_directory() / "imports"
    if IMPORTS and Path(IMPORTS).exists():
        shutil.copytree(IMPORTS, cached, dirs_exist_ok=True)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield request.param
    if request.param == "cpu":
        shutil.copytree(cached, IMPORTS, dirs_exist_ok=True)


def mlp(device):
    layers = nn.Linear(64, 128), nn.GELU("tanh"), nn.Linear(128, 48)
    return nn.Sequential(*layers).to(device)


@pytest.mark.parametrize("group", GROUPS, ids=named)
def test_every_op(device, group):
    assert check(group, *(x.to(device) for x in GROUPS[group](3))).report.regions


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 5e-2)])
def test_forward_and_backward(device, dtype, tolerance):
    x = torch.randn(2, 16, 64, device=device, dtype=dtype, requires_grad=True)
    compiled = check_gradients(mlp(device).to(dtype), x, tolerance=tolerance)
    compiled.assert_matmuls_lowered()
    assert [graph.regions for graph in compiled.graphs] == [1, 1]


@pytest.mark.parametrize("view", STRIDED.values(), ids=STRIDED)
def test_dropout_on_a_view_draws_eagers_mask(device, view):
    x = torch.randn(3, 7, 12, device=device, requires_grad=True)
    check_gradients(lambda x: F.dropout(view(x * 2), 0.3) * 2, x)


def test_a_transformer_block_with_dropout(device):
    norm, qkv = nn.LayerNorm(64, device=device), nn.Linear(64, 192, device=device)

    def block(x):
        q, k, v = (
            part.unflatten(-1, (4, 16)).transpose(1, 2) for part in qkv(norm(x)).chunk(3, -1)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        return x + F.dropout(mixed.transpose(1, 2).reshape(x.shape), 0.25)

    x = torch.randn(2, 24, 64, device=device, requires_grad=True)
    check_gradients(block, x, tolerance=1e-4).assert_matmuls_lowered()


@pytest.mark.parametrize("dropout", [0.0, 0.2])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 5e-2)])
def test_training_long_attention_uses_pytorchs_kernels(device, dtype, tolerance, dropout):
    def attend(q, k, v):
        return F.scaled_dot_product_attention(q * 2 - 1, k, v, None, dropout, is_causal=True)

    inputs = [torch.randn(2, 2, 256, 16, device=device).to(dtype).requires_grad_() for _ in "qkv"]
    compiled = check_gradients(attend, *inputs, tolerance=tolerance)
    assert len(compiled.pytorch_attentions) == (device == "cuda" or not dropout)
    assert kept_bytes(compiled, *inputs) <= 2 * kept_bytes(attend, *inputs)


def test_hand_written_attention_draws_its_mask_again(device):
    def attend(q, k, v):
        return F.dropout((q @ k.mT).softmax(-1), 0.2) @ v

    inputs = [torch.randn(2, 100, 8, device=device, requires_grad=True) for _ in "qkv"]
    compiled = check_gradients(attend, *inputs, tolerance=1e-4)
    assert kept_bytes(compiled, *inputs) < 2 * sum(x.nbytes for x in inputs)


@pytest.mark.gpu
@pytest.mark.parametrize("is_constant", [True, False])
@torch.no_grad()
def test_a_long_causal_mask_goes_to_cudnn_only_if_it_is_constant(is_constant):
    if not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")

    def attend(q, k, v, places):
        places = torch.arange(2048, device="cuda") if is_constant else places
        k, v = (x.repeat_interleave(4, 1) for x in (k, v))
        return F.scaled_dot_product_attention(q, k, v, places <= places[:, None])

    q, k, v = (torch.randn(1, n, 2048, 64, device="cuda").bfloat16() for n in (32, 8, 8))
    if torch._fused_sdp_choice(q, q, q) != SDPBackend.CUDNN_ATTENTION.value:
        pytest.skip("PyTorch does not use cuDNN on this device")
    compiled = check(attend, q, k, v, torch.arange(2048, device="cuda"), tolerance=2e-2)
    assert compiled.fused_attentions == (not is_constant)
    # Neither the mask nor the repeated heads are made.
    cudnn = {"aten._scaled_dot_product_cudnn_attention"}
    assert compiled.uncompiled == (cudnn if is_constant else set())
    assert compiled.report.regions == (not is_constant)


@torch.no_grad()
def test_dynamic_shapes(device):
    model = mlp(device)
    compiled = Compiled(model, dynamic=True)
    for shape in [(2, 3, 64), (5, 40, 64), (3, 7, 64)]:
        x = torch.randn(shape, device=device)
        assert_same(compiled(x), model(x), 1e-4)
    assert len(compiled.graphs) == 1


def test_a_scalar_on_the_cpu_splits_no_region(device):
    x, w = torch.randn(2, 16, 16, device=device)
    compiled = check(lambda x, w, s: (x @ w * s).sin() @ w, x, w, torch.tensor(0.5), tolerance=1e-4)
    assert compiled.report.regions == 1


@pytest.fixture
def on_gpu(device):
    """A compiled MLP that has run once, its eager twin, and an input."""
    with torch.no_grad():
        model, x = mlp(device), torch.randn(32, 64, device=device)
        compiled = check(model, x, tolerance=1e-4)
        compiled.assert_matmuls_lowered()
        if device == "cpu":
            pytest.skip("the CPU only imports the graph")
        torch.cuda.synchronize()
        yield compiled, model, x


def test_it_runs_on_the_current_stream(on_gpu):
    compiled, model, x = on_gpu
    late, expected = torch.zeros_like(x), model(x)
    torch.cuda.synchronize()
    for stream in (torch.cuda.Stream(), torch.cuda.Stream()):
        with torch.cuda.stream(stream):
            late.zero_()
            # On any other stream the call would overtake this wait, and read the zeros.
            torch.cuda._sleep(200_000_000)
            late.copy_(x)
            actual = compiled(late)
        stream.synchronize()
        assert_same(actual, expected, 1e-4)


def test_results_come_from_pytorchs_allocator(on_gpu):
    compiled, _, x = on_gpu
    before = torch.cuda.memory_allocated()
    result = compiled(x)
    assert torch.cuda.memory_allocated() - before == result.nbytes
    del result
    assert torch.cuda.memory_allocated() == before


def test_a_call_can_be_captured_in_a_cuda_graph(on_gpu):
    compiled, model, x = on_gpu
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    with torch.cuda.stream(stream):
        compiled(x)
    with torch.cuda.graph(graph, stream=stream):
        result = compiled(x)
    x.normal_()
    graph.replay()
    assert_same(result, model(x), 1e-4)


@torch.no_grad()
def test_frozen_weights_may_change_while_they_are_offloaded(device):
    # The odd K makes a device keep a padded copy of the weight.
    model, x = nn.Linear(517, 1003, device=device), torch.randn(1000, 517, device=device)
    compiled = check(model, x, frozen=True, tolerance=1e-4)
    for _ in range(4):
        model.to("cpu", torch.float64).weight.data.neg_()
        model.to(device, torch.float32)
        assert_same(compiled(x), model(x), 1e-4)


@torch.no_grad()
def test_a_cuda_graph_survives_the_repacking_of_frozen_weights(device):
    model, x = mlp(device), torch.randn(32, 64, device=device)
    compiled = check(model, x, frozen=True, tolerance=1e-4)
    if device == "cpu":
        pytest.skip("the CPU only imports the graph")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = compiled(x)
    model.load_state_dict({name: value.clone() for name, value in model.state_dict().items()})
    compiled(x)
    gc.collect()
    x.normal_()
    graph.replay()
    assert_same(result, model(x), 1e-4)
