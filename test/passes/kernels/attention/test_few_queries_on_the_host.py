"""The host kernel whose vectors run along the rows of K and V."""

import ml_dtypes
import numpy as np
import pytest
from attention_programs import DTYPES, Case
from test_kernels import causal, check, exact_arrays, hiding_masks, launches, masked
from written_op import arrays, attended

from mublaslt_passes.kernels import library
from mublaslt_passes.kernels.attention import expand


@pytest.fixture
def plans(in_process, monkeypatch):
    """Those of the kernels that the test has compiled."""
    found, emit = [], library.emit_host_attention

    def record(attention, plan):
        found.append(plan)
        return emit(attention, plan)

    monkeypatch.setattr(library, "emit_host_attention", record)
    return found


@pytest.fixture(params=["narrow", "wide"])
def each_width(request, plans, monkeypatch):
    """Runs the vectors of AVX2 and of AVX-512, on any CPU."""
    monkeypatch.setattr(expand, "product_step", lambda *_: request.param)
    yield
    assert {plan.step for plan in plans} == {f"few_{request.param}"}


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_lengths_on_each_side_of_a_run_a_vector_and_a_tile(each_width, element):
    function = masked({}, (3, "?", 8, 4), element)
    for keys in (0, 1, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 511, 512, 513, 4300):
        for mask in (causal(3, keys), np.zeros((1, 3, keys))):
            check(function, exact_arrays((3, keys, 8, 4), element), mask, element)


@pytest.mark.parametrize(
    ("queries", "keys", "depth", "width", "element"),
    [
        (1, 1, 1, 1, "f16"),
        (1, 64, 128, 136, "bf16"),
        (2, 70, 7, 9, "f32"),
        (3, 48, 64, 64, "f32"),
        (4, 70, 100, 100, "bf16"),
        (6, 3, 17, 15, "f32"),
        (7, 70, 130, 129, "f16"),
        (11, 40, 16, 80, "f16"),
        (12, 70, 256, 256, "f32"),
    ],
)
def test_queries_and_widths(each_width, queries, keys, depth, width, element):
    sizes = queries, keys, depth, width
    check(masked({}, sizes, element), exact_arrays(sizes, element), causal(queries, keys), element)


@pytest.mark.parametrize(("queries", "is_few"), [(12, True), (13, False), ("?", False)])
def test_more_queries_lie_along_the_vectors(plans, queries, is_few):
    function, count = masked({}, (queries, 40, 8, 8)), 2 if queries == "?" else queries
    check(function, exact_arrays((count, 40, 8, 8)), causal(count, 40))
    assert [plan.step.startswith("few") for plan in plans] == [is_few]


@pytest.mark.parametrize(("queries", "is_few"), [(4, True), (5, False)])
def test_only_the_fewest_queries_gather_transposed_rows(plans, queries, is_few):
    case = Case(queries, 70, 20, 9, layouts=("bghdi", "bgdj", "bgej", "bghei"), change="bool")
    case.check("musa-sim")
    assert [plan.step.startswith("few") for plan in plans] == [is_few]


@pytest.mark.parametrize(
    ("width", "element", "tile"),
    [(64, "f32", 32), (65, "f32", 16), (192, "bf16", 32), (193, "bf16", 16)],
)
def test_masks_are_summarised_beyond_a_tile_whose_length_suits_the_rows(width, element, tile):
    for keys in (tile, tile + 1):
        sizes = 2, keys, 64, width
        function = masked({}, sizes, element)
        check(function, exact_arrays(sizes, element), causal(2, keys), element)
        assert launches(function) == 1 + (keys > tile)


@pytest.mark.parametrize("width", [128, 129])
def test_rows_on_each_side_of_those_that_are_prefetched(width):
    assert launches(Case(2, 50, 128, width).check("host")) == 1


@pytest.mark.parametrize(
    ("heads", "keys", "splits"),
    [(1, 1023, 1), (1, 1024, 2), (16, 2000, 2), (17, 2000, 1), (1, 17000, 32)],
)
def test_the_many_keys_of_few_heads_are_split(plans, heads, keys, splits):
    function = Case(1, keys, 8, 8, g=heads, h=3).check("host")
    assert [plan.splits for plan in plans] == [splits]
    assert launches(function) == 1 + (splits > 1)


# Without a summary; with one; and with one and split keys.
LENGTHS = [30, 300, 1100]


@pytest.mark.parametrize("element", DTYPES)
@pytest.mark.parametrize("keys", LENGTHS)
def test_wholly_masked_rows_give_what_the_formula_gives(each_width, keys, element):
    sizes = 5, keys, 4, 3
    function = masked({}, sizes, element)
    for mask in hiding_masks(5, keys, float(ml_dtypes.finfo(DTYPES[element]).min)):
        check(function, exact_arrays(sizes, element), mask, element)


@pytest.mark.parametrize("keys", LENGTHS)
def test_rows_of_minus_infinity_give_zeros_on_request(keys):
    function = masked({}, (5, keys, 4, 3), "bf16", "attributes {zero_masked_rows}")
    for mask in hiding_masks(5, keys, -1e30):
        check(function, exact_arrays((5, keys, 4, 3), "bf16"), mask, "bf16", np.nan_to_num)


@pytest.mark.parametrize("keys", LENGTHS)
def test_nan_infinities_and_huge_scores(each_width, keys):
    sizes = 2, keys, 4, 3
    function, visible = masked({}, sizes), np.zeros((1, 2, keys))
    for special in (np.nan, np.inf, -np.inf):
        for which, place in ((0, (1, 1, 1)), (1, (0, 0, 2)), (1, (0, -1, 0)), (2, (0, -1, 1))):
            operands = exact_arrays(sizes)
            operands[which][place] = special
            check(function, operands, visible)
        mask = visible.copy()
        mask[0, 1, 9] = special
        check(function, exact_arrays(sizes), mask)
    for factor in (2.0**8, -(2.0**100)):
        q, *others = exact_arrays(sizes)
        check(function, [q * np.float32(factor), *others], visible)


@pytest.mark.parametrize("hidden", [-np.inf, -1e30])
@pytest.mark.parametrize("keys", LENGTHS[1:])
def test_only_strict_numerics_read_hidden_values(keys, hidden):
    sizes = 3, keys, 2, 2
    (q, k, v, out), mask = arrays(*sizes), np.zeros((1, 3, keys), np.float32)
    mask[..., 50:] = hidden
    expected = attended(q, k, v, mask)
    v[0, 64:] = np.nan
    skipping, strict = (masked({}, sizes, numerics=x) for x in ("default", "strict"))
    np.testing.assert_allclose(skipping(q, k, v, out, mask), expected, atol=1e-5)
    assert np.isnan(strict(q, k, v, out, mask)).all()


@pytest.mark.parametrize(
    "case",
    [
        Case(2, 140, 8, 4, b=2, g=2, h=2, layouts=("bighd", "bjgd", "jbge", "ibehg")),
        Case(1, 1100, 8, 8, b=3, g=2, h=2, change="padding", element="bf16"),
        Case(3, 600, 4, 4, b=2, change="additive", dynamic="bj"),
        Case(4, 39, 4, 4, g=2, h=3, change="alibi", element="f16"),
        Case(9, 50, 8, 8, change="capped_window", window=4, dynamic="j"),
    ],
    ids=lambda case: case.change,
)
def test_from_linalg(each_width, case):
    case.check("host")
