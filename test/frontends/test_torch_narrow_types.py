"""FP8 and unsigned tensors have eager's values, bit for bit."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch_checks import Compiled, check

FP8 = torch.float8_e4m3fn, torch.float8_e5m2
EVERY_BYTE = torch.arange(256).to(torch.uint8)


def test_casts_of_fp8():
    """Every code, every tie between two codes, and what lies beyond the largest."""

    def casts(codes, x):
        results = []
        for dtype in FP8:
            stored = codes.view(dtype)
            results += [
                stored.to(each) for each in (torch.bfloat16, torch.float64, torch.bool, *FP8)
            ]
            results += [y.to(dtype) for y in (x, x.half(), x.double() * (1 + 2**-40), codes)]
        return results

    values = torch.cat([EVERY_BYTE.view(dtype).float().sort().values for dtype in FP8])
    extremes = torch.tensor([463.0, 464.0, 465.0, -480.0, 61439.0, 61440.0, 1e30, -math.inf])
    x = torch.cat([values, (values[1:] + values[:-1]) / 2, extremes])
    compiled = Compiled(casts)
    for ours, eagers in zip(compiled(EVERY_BYTE, x), casts(EVERY_BYTE, x), strict=True):
        assert ours.dtype == eagers.dtype
        torch.testing.assert_close(ours.double(), eagers.double(), rtol=0, atol=0, equal_nan=True)
    assert not compiled.uncompiled


@pytest.mark.parametrize("dynamic", [False, True])
def test_unsigned_bytes(dynamic):
    def function(u, x):
        v = u.flip(0)
        return {
            "arithmetic": [u + v, u - 200, u * v, -u, u.abs(), u.relu(), u.sign(), u / v, u * 0.5],
            "order": [u > v, u <= 200, u == 255, u.maximum(v), u.clamp(100, 200), u < u.char()],
            "reduced": [u.sum(), u.amax(0), u.amin(), u.argmax(), u.any(), u.sum(dtype=u.dtype)],
            "bits": [u & 0xF0, ~u, u >> 4, u << 3, u >> (v & 15)],
            "casts": [u.bfloat16(), u.long(), u.char(), u.bool(), x.byte(), u.char().byte()],
            "moves": [torch.cat([u, v]), F.pad(u, (1, 0), value=250), u[u[0].long() >> 4]],
        }

    inputs = EVERY_BYTE[torch.randperm(256)].view(32, 8), torch.linspace(-300, 300, 41)
    assert not check(function, *inputs, tolerance=0, dynamic=dynamic).uncompiled


def test_wider_unsigned_integers():
    def function(u16, u32, u64, x):
        types = (torch.float32, torch.int64, torch.uint8, torch.uint16, torch.uint32, torch.uint64)
        casts = [u.to(dtype) for u in (u16, u32, u64, x) for dtype in types]
        return casts, u32 * u32, u16 == 65535

    bits = torch.tensor([0, 1, 200, 2**15, 2**31, 2**40 + 1, -1, -(2**63)])
    inputs = [bits.to(dtype) for dtype in (torch.uint16, torch.uint32, torch.uint64)]
    assert not check(function, *inputs, torch.linspace(0, 255, 8), tolerance=0).uncompiled


def test_an_op_that_eager_lacks_for_a_type_raises_eagers_error():
    compiled = Compiled(lambda x: (x.exp().float() * 2).sum())
    with pytest.raises(NotImplementedError, match="not implemented for 'Float8_e5m2'"):
        compiled(torch.ones(4).to(torch.float8_e5m2))
