"""What each idiom computes, under its file's name.

`xp` is NumPy with f64 arrays when results are checked, and PyTorch in the benchmark.
"""

import itertools

import numpy as np


def narrow_inputs(xp, a, b):
    return _cast(xp, a, "float32") @ _cast(xp, b, "float32")


def narrow_output(xp, a, b):
    return a @ b


def elementwise_prologue(xp, x, b):
    return (xp.tanh(x) * x) @ b


def row_normalised_prologue(xp, x, b):
    return (x / xp.sqrt((x * x).sum(1))[:, None]) @ b


def prologue_with_a_second_tensor(xp, x, b, gate):
    return (x * xp.tanh(gate)) @ b


def prologue_with_a_reduced_tensor(xp, x, b, logits):
    powers = xp.exp(logits - xp.amax(logits, 1)[:, None])
    return (x * powers / powers.sum(1)[:, None]) @ b


def positional_epilogue(xp, a, b, bias):
    return xp.tril(a @ b + bias)


def row_wise_epilogue(xp, a, b):
    scores = a @ b / 32
    powers = xp.exp(scores - xp.amax(scores, 1)[:, None])
    return powers / powers.sum(1)[:, None]


def row_wise_epilogue_with_a_statistic(xp, a, b, earlier):
    d = a @ b
    return d - xp.maximum(xp.amax(d, 1), earlier)[:, None]


def plain_product(xp, a, b):
    return a @ b


def times_its_transpose(xp, a):
    return a @ a.T


def times_itself(xp, a):
    return a @ a


def chained_products(xp, a, b, w):
    return (a @ b).clip(0) @ w


def computed_operand(xp, rates, b):
    return xp.cos(rates[:, None] * _iota(xp, len(b), b)) @ b


def sum_of_products(xp, a, b, a2, b2, a3, b3, bias):
    return (a @ b + a2 @ b2 + a3 @ b3 + bias).clip(0)


def slice_pairs(xp, a, b, sa, sb):
    if xp is np:
        return sum(sa[s] * sb[t] * (a[s] @ b[t]) for s in range(3) for t in range(3))
    # The benchmark's peer gets the same factored form as we do.
    return (a * sa[:, None, None]).sum(0) @ (b * sb[:, None, None]).sum(0)


def leading_dimensions_from_an_array(xp, pool, lds, b):
    problems, steps = _iota(xp, len(b), b)[:, None, None], _iota(xp, 32, b)
    return pool[problems, steps[:, None] * lds[:, None, None] + steps] @ b


_BOUNDS = list(itertools.pairwise([0, 64, 128, 192, 256, 272, 288, 304, 344]))


def different_sizes(xp, a, b):
    return xp.concatenate([a[start:end] @ b[i] for i, (start, end) in enumerate(_BOUNDS)])


def wider_accumulation(xp, a, b):
    return _cast(xp, _cast(xp, a, "float64") @ _cast(xp, b, "float64"), "float32")


def _cast(xp, array, dtype):
    return array if xp is np else array.to(getattr(xp, dtype))


def _iota(xp, length, like):
    return np.arange(length) if xp is np else xp.arange(length, device=like.device)


# Relative to the largest expected value. The others have 1e-5.
TOLERANCES = {narrow_output: 1e-3, wider_accumulation: 6e-8}

# From standard normal arguments to those that the idiom needs.
INPUTS = {
    row_wise_epilogue_with_a_statistic: lambda a, b, earlier: [a, b, 20 * earlier],
    computed_operand: lambda rates, b: [rates / len(b), b],
    leading_dimensions_from_an_array: lambda pool, lds, b: [pool, 32 + np.arange(len(b)) % 17, b],
}
