"""Which integers are known to be bits of one load."""

import pytest

from mublaslt_passes.kernels.algebra import scalars
from mublaslt_passes.kernels.algebra.nodes import TRUE, ZERO, expression_scope, node
from mublaslt_passes.kernels.products.codes import field_of


def field_after(type, steps, has_sign=True):
    """Without its load. A step is an operation with a constant, or a cast with a type."""
    with expression_scope():
        value = node("load", type, (node("word", "ptr", (), (0, False)), ZERO, TRUE))
        for op, operand in steps:
            value = (scalars.cast if isinstance(operand, str) else scalars.binary)(
                op, value, operand
            )
        field = field_of(value, has_sign)
    return field and field[1:]


@pytest.mark.parametrize(
    ("type", "steps", "shift_mask_flipped_lowest"),
    [
        ("i8", [], (0, 255, 128, -128)),
        ("i8", [("andi", 15)], (0, 15, 0, 0)),
        ("i8", [("shrsi", 4)], (4, 15, 8, -8)),
        ("i8", [("extui", "i32"), ("divsi", 16), ("subi", 8)], (4, 15, 0, -8)),
        ("i32", [("shrsi", 12), ("andi", 7)], (12, 7, 0, 0)),
        ("i32", [("shrui", 28)], (28, 15, 0, 0)),
        ("i32", [("shrui", 8), ("trunci", "i8"), ("andi", 3)], (8, 3, 0, 0)),
        # The sign's copies, a gap in the mask, other arithmetic and too many bits.
        ("i32", [("shrsi", 30), ("andi", 15)], None),
        ("i32", [("andi", 11)], None),
        ("i32", [("addi", 1), ("andi", 15)], None),
        ("i8", [("andi", 15), ("muli", 3)], None),
        ("i32", [("shrui", 4)], None),
    ],
)
def test_fields(type, steps, shift_mask_flipped_lowest):
    assert field_after(type, steps) == shift_mask_flipped_lowest


def test_a_byte_without_a_sign():
    assert field_after("i8", [], has_sign=False) == (0, 255, 0, 0)
