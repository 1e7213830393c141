"""PyTorch's int8 and FP8 products reach the library, and a quantised model is one region."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch._higher_order_ops.out_dtype import out_dtype
from torch_checks import Compiled, assert_same, check

E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2
M, N, K = 32, 48, 64


def fp8(*shape, dtype=E4M3):
    """Small integers, whose sums are exact in any order."""
    return torch.randint(-4, 5, shape).to(dtype)


def int8(*shape):
    return torch.randint(-128, 128, shape, dtype=torch.int8)


def only_record(compiled):
    report = compiled.report
    assert (report.regions, len(report), report.uncompiled) == (1, 1, ()), report
    compiled.assert_matmuls_lowered()
    return report[0]


def scaled_linear(a, w, scale_a, scale_w, bias):
    return torch._scaled_mm(a, w.t(), scale_a, scale_w, bias, out_dtype=bias.dtype).relu()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("shapes", [((), ()), ((M, 1), (1, N))], ids=["by tensor", "by row"])
def test_a_scaled_product_with_bias_and_relu_is_one_call(shapes, device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("this build of PyTorch has no CUDA")
    inputs = fp8(M, K), fp8(N, K), *map(torch.rand, shapes), torch.randn(N).bfloat16()
    record = only_record(check(scaled_linear, *(x.to(device) for x in inputs), tolerance=2**-7))
    assert record.absorbed >= {"scale_a", "scale_b", "bias", "relu", "cast_a", "cast_b", "cast_d"}
    assert (record.reason, record.workarounds) == (None, ())


def test_a_scaled_product_of_dynamic_size():
    compiled = Compiled(scaled_linear, dynamic=True)
    for m, n, k in ((M, N, K), (5, 16, 32)):
        inputs = (
            fp8(m, k, dtype=E5M2),
            fp8(n, k),
            torch.rand(m, 1),
            torch.rand(1, n),
            torch.randn(n),
        )
        assert_same(compiled(*inputs), scaled_linear(*inputs))
    assert only_record(compiled).absorbed >= {"scale_a", "scale_b", "bias", "relu"}


def test_a_scaled_product_with_an_fp8_result():
    def function(a, w, scale, divisor):
        return torch._scaled_mm(a, w.t(), scale, scale, None, divisor, out_dtype=E4M3)

    compiled = Compiled(function)
    inputs = fp8(M, K), fp8(N, K), torch.tensor(0.5), torch.tensor(2.0**-4)
    assert_same(compiled(*inputs).float(), function(*inputs).float(), 0)
    assert only_record(compiled).absorbed >= {"scale_a", "scale_b"}


@pytest.mark.skipif(torch.__version__ < "2.13", reason="it may have no CPU kernel")
def test_the_public_scaled_product():
    def function(a, w, scale_a, scale_w):
        by_row = F.ScalingType.RowWise
        return F.scaled_mm(a, w.t(), scale_a, by_row, scale_w, by_row, output_dtype=torch.float32)

    compiled = check(function, fp8(M, K), fp8(N, K), torch.rand(M, 1), torch.rand(1, N))
    assert only_record(compiled).absorbed >= {"scale_a", "scale_b"}


def test_operands_that_eager_refuses_are_refused():
    def function(x, w, scales):
        return torch._weight_int8pack_mm(x, w.t(), scales) * 2

    with pytest.raises(RuntimeError, match="contiguous"):
        Compiled(function)(torch.randn(M, K), int8(K, N), torch.rand(N))


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2**-7)])
def test_int8_weights(dtype, tolerance):
    inputs = torch.randn(M, K).to(dtype), int8(N, K), (torch.rand(N) / 500).to(dtype)
    only_record(check(torch._weight_int8pack_mm, *inputs, tolerance=tolerance))


def test_few_rows_read_int8_weights_as_they_are_stored():
    inputs = torch.randn(2, 256).bfloat16(), int8(128, 256), (torch.rand(128) / 2000).bfloat16()
    record = only_record(check(torch._weight_int8pack_mm, *inputs, tolerance=2**-7))
    assert ("dequantize_b" in record.absorbed, record.types) == (True, ("f32", "f32", "f32"))


def test_int8_products():
    def function(a, b):
        return torch._int_mm(a, b), out_dtype(torch.ops.aten.mm.default, torch.int32, -a, b)

    check(function, int8(17, 24), int8(24, 8), tolerance=0).assert_matmuls_lowered()


@pytest.mark.skipif(torch.__version__ < "2.12", reason="it takes only signed bytes")
def test_a_product_of_unsigned_and_signed_bytes():
    only_record(check(torch._int_mm, int8(17, 24).byte(), int8(24, 8), tolerance=0))


def test_rounding_and_unpacking_cut_no_region():
    def function(x, w, packed):
        return (x @ w).round() @ ((packed >> 4) & 15).float()

    x, w = torch.randint(-9, 9, (8, 16)) / 4, torch.randint(-9, 9, (16, 16)).float()
    report = check(function, x, w, int8(16, 16), tolerance=0).report
    assert (report.regions, report.uncompiled) == (1, ())


def test_requantising_by_a_constant_cuts_no_region():
    def function(x, first, second):
        hidden = (torch._int_mm(x, first) * 0.002).round().clamp(-128, 127).to(torch.int8)
        return torch._int_mm(hidden, second)

    report = check(function, int8(M, K), int8(K, N), int8(N, 8), tolerance=0).report
    assert (report.regions, report.uncompiled) == (1, ())


class DynamicLinear(nn.Module):
    """Quantises each row of its input as it arrives."""

    def __init__(self, width, features):
        super().__init__()
        self.weight = nn.Buffer(int8(features, width))
        self.scales = nn.Buffer(torch.rand(features) / 500)

    def forward(self, x):
        scale = (x.abs().amax(-1, keepdim=True) / 127).clamp(min=1e-7)
        codes = (x * (1 / scale)).round().clamp(-128, 127).to(torch.int8)
        return torch._int_mm(codes, self.weight.t()) * scale * self.scales


@pytest.mark.parametrize("target", ["host", "musa-sim"])
def test_a_dynamically_quantised_model_is_one_region(target):
    model = nn.Sequential(DynamicLinear(K, 1536), nn.ReLU(), DynamicLinear(1536, N))
    compiled = check(model, torch.randn(M, K), target=target, profile="")
    compiled.assert_matmuls_lowered()
    assert (compiled.report.regions, compiled.uncompiled) == (1, set())
    assert {record.types[0] for record in compiled.report} == {"i8" if target == "host" else "f16"}


@pytest.mark.parametrize("name", ["Int8WeightOnlyConfig", "Int8DynamicActivationInt8WeightConfig"])
@torch.no_grad()
def test_torchaos_models_are_one_region(name):
    torchao = pytest.importorskip("torchao.quantization")
    model = nn.Sequential(nn.Linear(K, 128), nn.ReLU(), nn.Linear(128, N)).eval()
    torchao.quantize_(model, getattr(torchao, name)())
    compiled = check(model, torch.randn(2, 20, K))
    compiled.assert_matmuls_lowered()
    assert (compiled.report.regions, compiled.uncompiled) == (1, set())
