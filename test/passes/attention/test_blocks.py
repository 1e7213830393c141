"""Attention as blocks of library calls, which is the route of `musa-sim`."""

import pytest
from attention_programs import Case

from mublaslt_passes.kernels.attention import expand

BLOCKS = "attention runs in blocks of queries, each two products and a softmax"
PERMUTED = ("bighd", "bdgj", "jbge", "ibehg")


@pytest.fixture
def small_blocks(monkeypatch, tmp_path):
    """Thin problems then have many blocks. Such a build must not reach the shared cache."""
    monkeypatch.setattr(expand, "most_scores", lambda _: 6000)
    monkeypatch.setenv("MUBLASLT_CACHE_DIR", str(tmp_path))


@pytest.mark.parametrize(
    "case",
    [
        Case(5, 9, 3, 7, b=2, g=3, h=2, change="alibi"),
        Case(1, 70, 300, 270, g=2, h=4, element="bf16", change="padding"),
    ],
    ids=lambda case: case.change,
)
def test_one_block(case):
    for record in case.check("musa-sim").report:
        assert record.lowered and record.workarounds[0] == BLOCKS


@pytest.mark.parametrize(
    "case",
    [
        Case(7, 200, 3, 5, b=5, g=3, h=2, layouts=PERMUTED),
        Case(301, 301, 4, 4, g=2, h=2, change="causal"),
        Case(301, 301, 4, 4, h=2, change="capped_window", element="f16", dynamic="ij"),
        Case(9, 333, 4, 4, b=3, g=2, change="padding", dynamic="bgijde"),
        Case(290, 290, 4, 4, b=2, change="additive"),
        Case(150, 280, 4, 4, g=2, change="bool", element="bf16", layouts=PERMUTED),
    ],
    ids=lambda case: case.change,
)
def test_many_blocks(small_blocks, case):
    case.check("musa-sim")
