"""Products of dynamic sizes that are sums, as a transposed convolution has them."""

import math

import pytest

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import expression_scope, node, ordered
from mublaslt_passes.kernels.lowering import MOST_PLAIN_TERMS, Lowering


@pytest.mark.parametrize("extra", [0, 1])
@expression_scope()
def test_a_long_one_is_factored_and_keeps_its_value(extra):
    sizes = {node("size", "i64", (), (name, None)): 3 + name for name in range(6)}
    *factors, last = sizes
    product = indices.product(indices.minus(indices.times(size, 2), 1) for size in factors)
    polynomial = indices.plus(product, indices.times(last, extra))
    assert len(indices.terms(polynomial)) == MOST_PLAIN_TERMS + extra

    values, lowered = dict(sizes), Lowering()(polynomial)
    for each in ordered([lowered]):
        if each not in values:
            combine = {"addi": sum, "muli": math.prod}.get(each.op)
            values[each] = combine(values[arg] for arg in each.args) if combine else each.attr
    assert values[lowered] == 5 * 7 * 9 * 11 * 13 + 8 * extra
    assert (sum(each.op == "muli" for each in values) < MOST_PLAIN_TERMS) == bool(extra)
