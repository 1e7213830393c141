"""Functions that between them use every op on the allow-list. Each is one graph."""

import functools
import math

import torch
import torch.nn.functional as F

aten = torch.ops.aten
SPECIAL = [0.0, -0.0, 1.0, -1.5, 0.1, 30.0, -100.0, math.inf, -math.inf, math.nan]
DIVISIONS = [
    *(torch.floor_divide, torch.remainder, torch.fmod, aten.floor_divide.Scalar),
    *(functools.partial(torch.div, rounding_mode=mode) for mode in ("floor", "trunc")),
    functools.partial(aten.div.Scalar_mode, rounding_mode="floor"),
]
STRIDED = {
    "transposed": lambda x: x.transpose(0, 1),
    "sliced": lambda x: x.permute(2, 0, 1)[::2],
    "expanded": lambda x: x[:, :1].expand(-1, 5, -1),
}


def arithmetic(x, y):
    positive = x.abs() + 0.5
    return {
        "unary": [f(x) for f in (torch.neg, torch.exp, torch.tanh, torch.erf, torch.sigmoid)],
        "waves": [x.sin(), x.cos()],
        "positive": [f(positive) for f in (torch.log, torch.sqrt, torch.rsqrt, torch.reciprocal)],
        "tensors": [x + y, x - y, x * y, x / positive, x.add(y, alpha=3), x.sub(y, alpha=0.5)],
        "numbers": [x + 0.1, 2 - x, x * 3, x / 7, torch.rsub(x, y, alpha=2)],
        "overloads": [op.Scalar(x, 3) for op in (aten.add, aten.sub, aten.mul, aten.div)],
        "powers": [positive**n for n in (1, 2, 3, 0.5, -0.5, -1, -2, 1.7)] + [2**x, positive**y],
        "activations": [F.relu(x), F.silu(x), F.leaky_relu(x, 0.2), F.relu6(x * 4)],
        "gelu": [F.gelu(x), F.gelu(x, approximate="tanh")],
        "decomposed": [F.hardswish(x), torch.addcmul(x, x, y, value=2)],
    }


def activations(x, slope):
    return {
        "elu": [F.elu(x), F.elu(x * 2, 0.5, inplace=True), F.selu(x), F.celu(x, 0.7)],
        "soft": [F.softplus(x), F.softplus(x, 3, 1), F.mish(x), F.logsigmoid(x), x.expm1()],
        "others": [F.prelu(x, slope), x.abs().log1p(), x.sign(), F.glu(x[:, 1:7])],
    }


def losses(x, y):
    weights = {"weight": y[0].detach().abs(), "pos_weight": y[1].detach().abs()}
    functions = [
        F.l1_loss,
        functools.partial(F.huber_loss, delta=0.7),
        functools.partial(F.smooth_l1_loss, beta=0.7),
        F.binary_cross_entropy_with_logits,
        functools.partial(F.binary_cross_entropy_with_logits, **weights),
    ]
    return [f(x, y.sigmoid(), reduction=r) for f in functions for r in ("none", "mean", "sum")]


def selection(x, y):
    above = x > y
    predicates = (torch.eq, torch.ne, torch.lt, torch.le, torch.gt, torch.ge)
    return {
        "compare": [f(x, other) for f in predicates for other in (y, 0.1, 1)],
        "extremes": [torch.maximum(x, y), torch.minimum(x, y), x.clamp(-1, 1), x.clamp(y, y + 1)],
        "one side": [f(x, b) for f in (torch.clamp_min, torch.clamp_max) for b in (y, 0.5)],
        "where": [torch.where(above, x, y), torch.where(above, x, 0.25)],
        "fill": [x.masked_fill(above, -math.inf), x.masked_fill(above, y[0, 0])],
        "classes": [x.isnan(), x.isinf(), x.bool(), F.relu(x), torch.sigmoid(x), x.tanh()],
        "logic": [f(x, y) for f in (torch.logical_and, torch.logical_or, torch.logical_xor)],
        "masks": [~above, above & (x > 0), above | (x > 0), above ^ (x > 0), x.logical_not()],
        "ordered masks": [above > (x > 0), above * (x > 0), above * x],
        "reduced": [x.amax(1), x.amin(0), y.amax(0), x.max(), x.min()],
        "located": [*x.max(0), *y.min(1), x.argmax(1), y.argmin(), y[:, :8].argmax(1, True)],
        "finite": [x.nan_to_num(), x.nan_to_num(1, 2, -3), x.sign()],
        "limits": [F.elu(x), F.softplus(x), F.logsigmoid(x), x.logsumexp(0), x.logsumexp(1)],
    }


def integers(i, x):
    small = i.to(torch.int8)
    return {
        "arithmetic": [i + 1, i - small, i * i, -i, i.abs(), i**2, i.clamp(-2, 3), F.relu(i)],
        "quotients": [f(i, n) for f in DIVISIONS for n in (3, -4, i.shape[0])] + [small // 2],
        "unsigned quotients": [i.byte() // 130, i.byte() % 7],
        "scans": [i.cumsum(0), (i > 0).cumsum(1), (small * 25).cumsum(-1, dtype=torch.int8)],
        "bits": [i & 6, i | 9, i ^ 3, ~i, i & small],
        "promoted": [i + x, i / 2, i * 0.5, i > x, i < 0.5, small.float(), small.long(), i.exp()],
        "casts": [(x * 9).long(), (i > 0).int(), (i > 0).double(), x.half().bfloat16(), i.bool()],
        "sums": [i.sum(), small.sum(1), (i > 0).sum(0), i.amax(1), i.amin(1), i.isinf()],
        "votes": [(i > 3).any(), (i > 3).any(1), (i > -4).all(), (i > -4).all(0, keepdim=True)],
        "sizes": [x / x.shape[0], i + x.shape[0] * x.shape[1]],
    }


def bits(i, x):
    amounts, x = i.flip(1) * 13, x * 3
    return {
        "whole": [
            f(y) for f in (torch.round, torch.floor, torch.ceil, torch.trunc) for y in (x, i)
        ],
        "ties": [(i / 2).round(), x.round(decimals=2), (x * 99).round(decimals=-1)],
        "operators": [i << 3, i >> 1, i << amounts, i >> amounts, i.char() >> 9, i.byte() >> 4],
        "left": [torch.bitwise_left_shift(*pair) for pair in ((i, amounts), (i, 70), (3, i))],
        "right": [
            torch.bitwise_right_shift(*pair) for pair in ((i.byte(), i[0].byte()), (i, -1), (99, i))
        ],
        "bit casts": [x.view(torch.int32) & 0xFFFF, i.char().view(torch.uint8) / 2],
    }


def views(x):
    b, s, d = x.shape
    viewed = [
        *(x.reshape(b * s, d), x.reshape(-1), x.reshape(s, b, d), x.reshape(b, s, 2, d // 2)),
        *(x.reshape(b * s, d).view(b, s, d), x.transpose(0, 1).reshape(s * b, d), x.detach()),
        *(x[None, :, None], x[:1].squeeze(0), x[:1, :1].squeeze((0, 1)), x[:, :1].squeeze()),
        *(x.permute(2, 0, 1), x[0].t(), x[:, :1].expand(2, b, s, d), aten.alias(x)),
        *(x[1:], x[:, -2:], x[:, :-1], x[..., 1::2], x[..., -99:], x[:, -1], x[1], x[0, 0, 0]),
        *(*x.split(d // 2, -1), *x.split([1, s - 1], 1), *x[:, :2].unbind(1)),
        *(*x.unsafe_split(d // 2, -1), *x.unsafe_split_with_sizes([1, s - 1], 1)),
    ]
    return [each * 2 for each in viewed]


def copies(x):
    written = x * 1
    written[:, 1:3] = 7.0
    written[0] = x[1]
    written[:, :, 1::3] = -x[:, :, 1::3]
    return [
        *(torch.cat([x, x * 2], 1), torch.cat([x, x.new_empty(0), x.double()], -1), written),
        *(torch.stack([x, -x], 1), F.pad(x, (1, 2, 0, 1), value=3.0), x[0].repeat(2, 1, 3)),
        *(x.tril(), x.triu(1), x.transpose(0, 2).contiguous(), x + x.new_tensor([2.0])),
        *(x.flip(0, 2), x[:2, :3].roll((1, -4), (0, 1)), x[:2, :3, :4].roll(5)),
        *(F.pad(x, (-1, -2, 0, -1)), F.pad(x[..., :4], (2, -1))),
    ]


def constants(x):
    size, on = x.shape[-1], {"device": x.device}
    made = [
        *(torch.zeros(size, **on), torch.ones(size, **on), torch.full((size,), 2.5, **on)),
        *(torch.zeros_like(x), torch.ones_like(x), torch.full_like(x, -3), torch.tensor(0.5)),
        *(x.new_zeros(size), x.new_ones(size), x.new_full((size,), 4), torch.arange(size, **on)),
        *(torch.arange(2, size + 2, **on), torch.arange(size * 3, 0, -3, **on)),
        *(aten.fill(x, 2.0), aten.fill(x, x[0, 0, 0])),
    ]
    # torch-mlir folds ops on constants itself.
    large, nan, byte = (
        torch.full((), fill, dtype=dtype, **on)
        for fill, dtype in [(2**60 + 1, torch.int64), (math.nan, x.dtype), (100, torch.int8)]
    )
    folded = [large + 2, large * 3 - 1, large == 2**60, byte + byte, (byte * -1).float(), large / 2]
    folded += [nan != nan, nan >= 0, nan * 0, nan.bool(), (byte > 0).int(), byte / -7]
    return [x + each for each in made], [x * 0 + 1, *folded]


def reductions(x, target):
    rows, weight = x.flatten(0, 1), x[0, 0]
    return {
        "sums": [x.sum(), x.sum(1), x.sum((0, 2), keepdim=True), x.mean(), x.mean(-1)],
        "spread": [x.var(-1), x.var((0, 1), correction=0), torch.linalg.vector_norm(x, dim=1)],
        "more spread": [x.std(1), x.logsumexp((0, 2))],
        "groups": [F.group_norm(x[:, :4], 2, weight[:4], -weight[4:8]), F.group_norm(x[:, :4], 1)],
        "softmax": [x.softmax(-1), x.softmax(0), x.log_softmax(1), aten._safe_softmax(x, -1)],
        "norms": [F.layer_norm(x, x.shape[-1:], weight, -weight), F.layer_norm(x, x.shape[1:])],
        "rms": F.rms_norm(x, x.shape[-1:], weight),
        "mse": [F.mse_loss(x, x * x, reduction=r) for r in ("none", "mean", "sum")],
        "nll": [F.nll_loss(rows, target, reduction=r, ignore_index=2) for r in ("none", "mean")],
        "nll of images": F.nll_loss(x.mT, target.view(x.shape[:2]), weight.detach().abs()),
        "parts": [x[:, 1:3] * 2, x[:, -1] * 2, x[:, 1::2] * 2, x[..., ::3] * 2],
    }


def gathers(x, i):
    return [
        *(F.embedding(i, x[0]), x.index_select(1, i[0]), x[0].gather(0, i[:2, :2])),
        *(x[:, i], x[:, -i], x[i[0, :2] * 0, i[:, :1]], x[i[:1] * 0, :, i[:1]], (x > 0)[0, i]),
    ]


def products(a, b, c):
    vector = b[0, :, 0]
    return [
        *(a[0] @ b[0], a @ b, a[0] @ vector, vector @ vector, torch.vdot(vector, vector * 2)),
        torch.addmm(c[0, 0], a[0], b[0], beta=0.5, alpha=-2),
        torch.baddbmm(c, a, b, beta=2),
        torch.addbmm(c[0], a, b),
        torch.addmv(c[0, :, 0], a[0], vector, alpha=3),
    ]


def vision(x, weight, bias):
    statistics = bias[:3], bias[:3].abs() + 1
    return [
        F.conv2d(x, weight, bias, stride=(2, 3), padding=1),
        F.conv2d(x, weight, stride=3, dilation=(1, 2)),
        F.conv1d(x[:, :, 0], weight[:, :, 0], bias, padding=2),
        F.batch_norm(x, *statistics, bias[1:], -bias[1:]),
        F.max_pool2d(x, (3, 2), (2, 1), 1, (1, 2), ceil_mode=True),
    ]


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=torch.float64).to(dtype)


def targets(count):
    return torch.arange(count) % 4


# For each group, its inputs at a given `n`, which only dynamic axes depend on.
GROUPS = {
    arithmetic: lambda n: (random(n, 7), random(7)),
    activations: lambda n: (random(n, 7) * 3, random(7)),
    losses: lambda n: (random(n, 7), random(n, 7)),
    selection: lambda n: torch.meshgrid(*[torch.tensor(SPECIAL + [2.0] * n)] * 2, indexing="ij"),
    integers: lambda n: (torch.randint(-5, 6, (n, 7)), random(n, 7)),
    bits: lambda n: (torch.randint(-5, 6, (n, 7)), random(n, 7)),
    views: lambda n: (random(n, n + 2, 8),),
    copies: lambda n: (random(n, n + 2, 8),),
    constants: lambda n: (random(n, 2, n + 4),),
    reductions: lambda n: (random(n, n + 2, 8), targets(n * (n + 2))),
    gathers: lambda n: (random(n, n + 2, 8), torch.randint(0, 5, (n + 1, n + 7))),
    products: lambda n: (random(n, n + 2, 8), random(n, 8, n + 7), random(n, n + 2, n + 7)),
    vision: lambda n: (random(2, 3, 9, 8), random(4, 3, 2, 3), random(4)),
}


def named(function):
    return function.__name__
