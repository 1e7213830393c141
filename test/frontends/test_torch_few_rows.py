"""The layers of a decoding step, as PyTorch spells them."""

import pytest
import torch
from decoding_step import launches_of_a_layer
from torch.nn.functional import gelu, linear, rms_norm, silu
from torch_checks import check


@pytest.mark.parametrize("target", ["host", "musa-sim"])
def test_a_gated_block_keeps_its_records(target):
    def block(x, gate, up, down):
        h = rms_norm(x, [128])
        return x + linear(silu(linear(h, gate)) * linear(h, up), down)

    weights = [torch.randn(shape) / 12 for shape in [(160, 128), (160, 128), (128, 160)]]
    report = check(block, torch.randn(3, 1, 128), *weights, target=target).report
    assert [record.lowered for record in report] == [True] * 3
    assert all("generated kernel" in record.workarounds[-1] for record in report)
    assert "c" in report[2].absorbed


@pytest.mark.parametrize(
    ("target", "batch", "dtype", "tolerance"),
    [
        ("host", 1, torch.float32, 1e-5),
        ("host", 4, torch.float16, 2e-2),
        ("musa-sim", 1, torch.float32, 1e-5),
        ("musa-sim", 4, torch.float32, 1e-5),
        pytest.param("cuda", 1, torch.float32, 1e-5, marks=pytest.mark.gpu),
        pytest.param("cuda", 1, torch.float16, 2e-2, marks=pytest.mark.gpu),
        pytest.param("cuda", 16, torch.float16, 2e-2, marks=pytest.mark.gpu),
    ],
)
def test_a_llama_layer_is_seven_launches(monkeypatch, target, batch, dtype, tolerance):
    """One of them joins the splits of attention's keys."""
    device = "cuda" if target == "cuda" else "cpu"
    assert launches_of_a_layer(monkeypatch, device, batch, dtype, tolerance, target=target) == 7


def test_four_bit_weights_with_a_bias_and_an_activation():
    def layer(x, packed, scales, zeros, bias):
        codes = torch.stack([packed & 15, packed >> 4], -1).view(40, 3, 32)
        return gelu(linear(x, ((codes.float() - zeros) * scales).flatten(1), bias))

    packed = torch.randint(256, (40, 48), dtype=torch.uint8)
    groups = torch.rand(40, 3, 1) / 50, torch.randint(16, (40, 3, 1)).float()
    (record,) = check(layer, torch.randn(2, 96), packed, *groups, torch.randn(40)).report
    assert {"dequantize_b", "bias", "gelu_erf"} <= record.absorbed
