"""torch.compile on the stand-in device, against the CPU. test_torch_musa.py runs this file."""

import copy
import dataclasses
import re

import pytest
import torch
from decoding_step import launches_of_a_layer
from torch import nn
from torch.nn import functional
from torch_checks import Compiled, assert_same, results_and_gradients
from torch_musa._MUSAC import calls, memory

import mublaslt_mlir as ml
from mublaslt_mlir import probe
from mublaslt_mlir.execution.arguments import read_array
from mublaslt_passes.target import profiles
from mublaslt_passes.target.limits import Limits

pytestmark = pytest.mark.filterwarnings("error:mublaslt leaves")


@pytest.fixture(autouse=True)
def side_stream():
    """Its work runs only when it is waited for, so a call on another stream reads NaNs."""
    torch.manual_seed(0)
    calls.clear()
    with torch.musa.stream(torch.musa.Stream()):
        yield


def on_the_cpu(values):
    return torch.utils._pytree.tree_map_only(torch.Tensor, lambda x: x.detach().cpu(), values)


def compare_training(model, x, tolerance, steps=1, **options):
    moved = copy.deepcopy(model).to("musa")
    compiled = Compiled(moved, **options)
    for step in range(steps):
        given = (x + step).requires_grad_()
        expected = results_and_gradients(model, [given], model.parameters())
        found = results_and_gradients(
            compiled, [given.detach().to("musa").requires_grad_()], moved.parameters()
        )
        assert found[0].device == torch.device("musa", 0)
        assert_same(on_the_cpu(found), on_the_cpu(expected), tolerance)
    return compiled


def test_a_tensor_has_the_dlpack_code_of_torch_musa():
    x = torch.ones(2, device="musa")
    assert read_array(x, "musa", "x").device_type == 12


def test_a_forward_and_a_backward_pass():
    model = nn.Sequential(nn.Linear(24, 40), nn.GELU(), nn.LayerNorm(40), nn.Linear(40, 8))
    # The later steps replay graphs.
    compiled = compare_training(model, torch.randn(5, 24), 1e-4, steps=4)
    compiled.assert_matmuls_lowered()
    assert calls["raw stream"] >= 8 and calls["quick allocation"]


def test_a_direct_call_runs_on_the_stream_that_it_is_given():
    a, b = torch.randn(5, 7), torch.randn(7, 3)
    other = torch.musa.Stream()
    for stream in (other, other.musa_stream):
        with torch.musa.stream(other):
            operands = a.to("musa"), b.to("musa")
        product = ml.matmul(*operands, stream=stream)
        torch.musa.current_stream().wait_stream(other)
        assert_same(product.cpu(), a @ b)


class SelfAttention(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = nn.MultiheadAttention(32, 2, batch_first=True)

    def forward(self, x):
        return self.inner(x, x, x, need_weights=False)[0]


def test_flash_attention_is_kept_in_both_passes():
    compiled = compare_training(SelfAttention().half(), torch.randn(2, 9, 32).half(), 2e-2)
    assert compiled.pytorch_attentions == ["aten._scaled_dot_product_attention_flash_musa"]
    assert calls["flash"] and calls["flash backward"] and not calls["math backward"]


@pytest.mark.parametrize(
    ("batch", "dtype", "tolerance"), [(1, torch.float32, 1e-5), (4, torch.float16, 2e-2)]
)
def test_a_llama_layer_is_seven_launches(monkeypatch, batch, dtype, tolerance):
    assert launches_of_a_layer(monkeypatch, "musa", batch, dtype, tolerance) == 7
    assert not calls["flash"]


def test_attention_without_flash_is_compiled_at_any_size():
    def attend(x):
        return functional.scaled_dot_product_attention(x, x, x, is_causal=True)

    compiled = Compiled(attend, dynamic=True)
    for tokens in (9, 21):
        x = torch.randn(2, 3, tokens, 8)
        assert_same(compiled(x.to("musa")).cpu(), attend(x))
    assert len(compiled.graphs) == compiled.fused_attentions == 1
    assert not calls["math"] and not compiled.pytorch_attentions


def test_without_flash_the_attention_of_a_module_is_compiled():
    compiled = compare_training(SelfAttention(), torch.randn(2, 9, 32), 1e-4)
    compiled.assert_matmuls_lowered()
    assert not calls["math"] and not compiled.pytorch_attentions


@pytest.fixture
def bottleneck():
    """A model whose intermediate array has 4 KiB for each row, and the model on the CPU."""
    model = nn.Sequential(nn.Linear(4, 1024), nn.ReLU(), nn.Linear(1024, 4)).requires_grad_(False)
    return Compiled(copy.deepcopy(model).to("musa"), dynamic=True), model


def test_scratch_memory_comes_from_the_allocator_of_pytorch(bottleneck):
    compiled, model = bottleneck
    ml.release_memory()
    for _ in range(5):
        x = torch.randn(2048, 4)
        moved = x.to("musa")
        before = memory.peak = memory.allocated
        result = compiled(moved)
        assert memory.peak - before >= 2048 * 4096
        assert memory.allocated - before == result.nbytes
        assert_same(result.cpu(), model(x), 1e-4)
        del result
    assert ml.release_memory() == 0


@pytest.mark.parametrize(("room", "what"), [(2**20, "scratch memory"), (64, "")])
def test_running_out_of_memory_is_the_error_of_pytorch_too(bottleneck, monkeypatch, room, what):
    compiled, model = bottleneck
    small, large = torch.randn(3, 4), torch.randn(2048, 4).to("musa")
    compiled(small.to("musa"))
    ml.release_memory()
    with monkeypatch.context() as patch:
        patch.setattr(memory, "limit", memory.allocated + room)
        with pytest.raises(torch.OutOfMemoryError, match=f"{what}: MUSA out of memory") as raised:
            compiled(large)
    assert isinstance(raised.value, ml.ExecutionError)
    assert_same(compiled(large).cpu(), model(large.cpu()), 1e-4)


class Head(nn.Module):
    """Its rows of logits are odd, and too long for registers."""

    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(512, 4099, bias=False)
        self.register_buffer("labels", torch.randint(4099, (640,)))

    def forward(self, x):
        return functional.cross_entropy(self.linear(x).float(), self.labels, reduction="none")


def test_a_loss_over_an_odd_vocabulary(tmp_path, monkeypatch):
    # The probe finds that padding never pays on the test SDK.
    probed, profile = profiles.resolve("musa", probe.device_profile("musa")), tmp_path / "p.json"
    profile.write_text(profiles.to_json(dataclasses.replace(probed, limits=Limits())))
    monkeypatch.setenv("MUBLASLT_DUMP", str(tmp_path))
    x = torch.randn(640, 512).bfloat16()
    assert not compare_training(Head().bfloat16(), x, 2e-2, profile=profile).uncompiled
    kernels = "".join(path.read_text() for path in tmp_path.glob("*.kernels.mlir"))
    assert len(re.findall(r"mublaslt.matmul ins\([^)]*640x4104xbf16", kernels)) == 2
