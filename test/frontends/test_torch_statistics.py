"""Norms and variances are as accurate as eager's on equal, offset, huge and tiny numbers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch_checks import Compiled, check

import mublaslt_mlir as ml

sizes = pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])


@sizes
def test_rows_of_equal_numbers_have_no_spread(dynamic):
    def function(x):
        centre = x[:, 0]
        return [
            F.layer_norm(x, x.shape[1:]),
            F.group_norm(x[:, None], 1),
            F.batch_norm(x[None], centre, torch.zeros_like(centre)),
            *(x.var(1), x.std(1), x.t().std(0, correction=0), x[3].std()),
        ]

    compiled = Compiled(function, dynamic=dynamic)
    for length in (771, 100_003):
        x = torch.tensor([0.1, -777.77, 54321.9, 3.3e9, 1.7e17])[:, None].repeat(1, length)
        assert [y.abs().max().item() for y in compiled(x)] == [0] * 7
    assert not compiled.uncompiled


@sizes
def test_a_small_spread_around_a_large_mean(dynamic):
    def function(x):
        return F.layer_norm(x, x.shape[1:]), x.var(1), x.std(1)

    x = torch.randn(3, 5000) * 0.02 + torch.tensor([[0], [1e3], [-1e5]])
    x[0, 0] = 1e4
    outcomes = Compiled(function, dynamic=dynamic)(x), function(x), function(x.double())
    for ours, eagers, exact in zip(*outcomes, strict=True):
        for row in range(3):
            allowed = (eagers - exact)[row].abs().max() + 1e-6 * exact[row].abs().max()
            assert (ours - exact)[row].abs().max() <= allowed


@sizes
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_spreads_near_the_limits_of_the_type(dtype, dynamic):
    def function(x):
        return x.var(1), x.std(1), x.std(1, correction=0), x[:, :1].norm(dim=1)

    # Beside the limits, these lie on each side of the sizes at which rows are scaled.
    powers = torch.tensor([-125, -100, -65, -63, -33, -31, 0, 31, 33, 63, 65, 100, 127.9])
    x = ((torch.rand(len(powers), 300) * 2 - 1) * 2 ** powers[:, None]).to(dtype)
    x = torch.cat([x, x[-1:].abs(), x[:1] * 0, x[:1] / 0, x[:1] * torch.nan])
    compiled = Compiled(function, dynamic=dynamic)
    exact = [y.to(dtype) for y in function(x.double())]
    limits = torch.finfo(dtype)
    torch.testing.assert_close(
        compiled(x), exact, rtol=4 * limits.eps, atol=limits.tiny * limits.eps, equal_nan=True
    )
    assert not compiled.uncompiled


@torch.no_grad()
def test_a_batch_norm_fuses_with_its_convolution():
    model = nn.Sequential(nn.Conv2d(3, 5, 1, bias=False), nn.BatchNorm2d(5), nn.ReLU()).eval()
    model[1].running_mean.normal_()
    [record] = check(model, torch.randn(2, 3, 4, 4)).report.convolutions
    assert "relu" in record.absorbed


def test_layer_norm_is_one_kernel(monkeypatch):
    functions, real = [], ml.compile

    def spy(source, **options):
        functions.append(real(source, **options))
        return functions[-1]

    monkeypatch.setattr(ml, "compile", spy)
    check(lambda x, w: F.layer_norm(x + w, (768,), w, w), torch.randn(5, 768), torch.randn(768))
    assert [function.counters()["kernel_launches"] for function in functions] == [1]
