"""Convolutional networks: the order of their images in memory, and max pooling."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch_checks import Compiled, assert_same, check, check_gradients


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
        )
        self.block = nn.Sequential(
            *(nn.Conv2d(8, 5, 1), nn.BatchNorm2d(5), nn.ReLU()),
            *(nn.Conv2d(5, 5, 3, padding=1, groups=5), nn.SiLU()),
            *(nn.Conv2d(5, 6, 3, padding=1), nn.ReLU()),
            nn.Conv2d(6, 8, (2, 1), (2, 3), (1, 0), bias=False),
        )
        self.skip = nn.Conv2d(8, 8, 1, (2, 3))
        self.gain = nn.Parameter(torch.randn(8, 1, 1))
        for norm in (self.stem[1], self.block[1]):
            norm.running_mean.normal_()

    def forward(self, x):
        x = self.stem(x)
        y = (self.block(x) * self.gain + self.skip(x)).relu()
        return y, y.flatten(1) + 1


class Orders(TorchDispatchMode):
    """Notes whether each convolution that PyTorch runs has its channels last."""

    def __init__(self):
        super().__init__()
        self.found = []

    @classmethod
    def ignore_compile_internals(cls):
        return True

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op is torch.ops.aten.convolution.default:
            self.found.append(args[0].stride(1) == 1)
        return op(*args, **(kwargs or {}))


@torch.no_grad()
def orders_of(model, x, tolerance=1e-5, **options):
    compiled = Compiled(model, **options)
    compiled(x)
    with Orders() as orders:
        found = compiled(x)
    expected = model(x)
    assert_same(found, expected, tolerance)
    assert [y.stride() for y in found] == [y.stride() for y in expected]
    assert all(record.lowered for record in compiled.report.convolutions)
    return orders.found, compiled


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize(
    ("target", "dtype", "converts"),
    [
        ("musa-sim", torch.bfloat16, True),
        ("musa-sim", torch.float32, False),
        ("host", torch.bfloat16, False),
    ],
)
def test_a_device_gets_narrow_images_with_their_channels_last(target, dtype, converts, batch):
    model, x = Network().eval().to(dtype), torch.randn(batch, 3, 13, 18).to(dtype)
    orders, _ = orders_of(model, x, 1e-5 if dtype == torch.float32 else 2**-5, target=target)
    assert orders == [converts] * 3


@pytest.mark.parametrize(("convolutions", "converts"), [(1, False), (2, True)])
def test_images_are_converted_only_if_that_saves_conversions(convolutions, converts):
    layers = [nn.Sequential(nn.Conv2d(4, 4, 3), nn.ReLU()) for _ in range(convolutions)]
    model, x = nn.Sequential(*layers).bfloat16(), torch.randn(2, 4, 9, 8).bfloat16()
    assert orders_of(model, x, 2**-5, target="musa-sim")[0] == [converts] * convolutions


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_model_with_its_channels_last_keeps_them_there(dynamic):
    model, x = Network().eval(), torch.randn(3, 3, 13, 18).to(memory_format=torch.channels_last)
    if dynamic:
        torch._dynamo.mark_dynamic(x, 0)
    orders, compiled = orders_of(model, x)
    assert orders == [True] * 3
    first, *_ = compiled.report.convolutions
    assert {"bias", "relu"} <= first.absorbed
    assert compiled.uncompiled == {"aten.convolution", "aten.silu"}


def test_training_with_the_channels_last():
    x = torch.randn(2, 3, 13, 18).to(memory_format=torch.channels_last).requires_grad_()
    check_gradients(Network().eval(), x, tolerance=1e-4)


@pytest.mark.parametrize(("window", "is_compiled"), [(16, True), (17, False)])
def test_max_pooling_is_compiled_up_to_a_window(window, is_compiled):
    x = -torch.rand(2, 3, 40, 21)
    x[0, 1, 7, 7], x[1, 0] = torch.nan, -torch.inf
    compiled = check(lambda x: F.max_pool2d(x * 2, (window, 3), (5, 2), 1, ceil_mode=True) + 1, x)
    assert ("aten.max_pool2d_with_indices" not in compiled.uncompiled) == is_compiled
