"""The device kernel whose threads share the keys of a few queries."""

import ml_dtypes
import numpy as np
import pytest
from attention_programs import DTYPES, Case
from routes import profile_with
from test_kernels import causal, check, exact_arrays, hiding_masks, launches, masked


@pytest.fixture(params=["musa", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request, tmp_path):
    """On cuda it takes a profile without blocks."""
    if request.param == "musa":
        return {"target": request.getfixturevalue("musa")}
    return {"target": "cuda", "profile": profile_with(tmp_path, "cuda", "kernel")}


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_lengths_on_each_side_of_a_team_and_a_tile(device, element):
    function = masked(device, (3, "?", 8, 4), element)
    for keys in (0, 1, 7, 8, 9, 127, 128, 129, 4095, 4300):
        for mask in (causal(3, keys), np.zeros((1, 3, keys))):
            check(function, exact_arrays((3, keys, 8, 4), element), mask, element)
    assert function.counters()["gemm_calls"] == 0


@pytest.mark.parametrize(
    ("queries", "depth", "width", "element"),
    [
        (1, 1, 9, "f16"),
        (5, 32, 36, "f32"),
        (16, 72, 64, "bf16"),
        (4, 256, 128, "f32"),
        (4, 130, 129, "f16"),
        (3, 256, 256, "f32"),
    ],
)
def test_queries_and_widths(device, queries, depth, width, element):
    sizes = queries, 140, depth, width
    function = masked(device, sizes, element)
    check(function, exact_arrays(sizes, element), causal(queries, 140), element)
    assert (launches(function), function.counters()["gemm_calls"]) == (1, 0)


@pytest.mark.parametrize(("keys", "count"), [(511, 1), (512, 2), (513, 3)])
def test_many_keys_are_split_and_their_masks_summarised(device, keys, count):
    function = masked(device, (7, keys, 2, 2))
    check(function, exact_arrays((7, keys, 2, 2)), causal(7, keys))
    assert launches(function) == count


@pytest.mark.parametrize(("heads", "count"), [(64, 2), (65, 1)])
def test_each_tile_of_queries_counts_toward_filling_the_device(device, heads, count):
    assert launches(Case(5, 512, 2, 2, g=heads).check(**device)) == count


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("keys", [40, 700])
def test_wholly_masked_rows_give_what_the_formula_gives(device, keys, element):
    sizes = 5, keys, 4, 3
    function = masked(device, sizes, element)
    for mask in hiding_masks(5, keys, float(ml_dtypes.finfo(DTYPES[element]).min)):
        check(function, exact_arrays(sizes, element), mask, element)


@pytest.mark.parametrize("keys", [40, 700])
def test_rows_of_minus_infinity_give_zeros_on_request(device, keys):
    function = masked(device, (5, keys, 4, 3), "bf16", "attributes {zero_masked_rows}")
    for mask in hiding_masks(5, keys, -1e30):
        check(function, exact_arrays((5, keys, 4, 3), "bf16"), mask, "bf16", np.nan_to_num)


@pytest.mark.parametrize("keys", [300, 700])
def test_nan_infinities_and_huge_scores(device, keys):
    sizes = 2, keys, 4, 3
    function, visible = masked(device, sizes), np.zeros((1, 2, keys))
    for special in (np.nan, np.inf, -np.inf):
        for which, place in ((0, (1, 1, 1)), (1, (0, 170, 0)), (2, (0, keys - 1, 1))):
            operands = exact_arrays(sizes)
            operands[which][place] = special
            check(function, operands, visible)
        mask = visible.copy()
        mask[0, 1, 9] = special
        check(function, exact_arrays(sizes), mask)
    for factor in (2.0**8, -(2.0**100)):
        q, *others = exact_arrays(sizes)
        check(function, [q * np.float32(factor), *others], visible)


@pytest.mark.parametrize(
    "case",
    [
        Case(2, 140, 8, 4, b=2, g=2, h=2, layouts=("bighd", "bdgj", "bgej", "ibehg")),
        Case(1, 600, 8, 8, b=3, g=2, h=2, change="padding", element="bf16"),
        Case(3, 600, 4, 4, b=2, change="additive", dynamic="bj"),
        Case(4, 39, 4, 4, g=2, h=3, change="alibi", element="f16"),
    ],
    ids=lambda case: case.change,
)
def test_from_linalg(device, case):
    for record in case.check(**device).report:
        assert "share the keys" in record.workarounds[0]
