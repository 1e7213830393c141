"""The whole corpus on the simulated device, with the profile that the probe finds by itself."""

import pytest

import mublaslt_mlir as ml
from corpus_cases import CASES


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].has_reference])
def test_results_match_the_framework(name):
    case = CASES[name]
    function = ml.compile(case.path, target="musa-sim")
    case.check(function(*case.arguments()))
    assert sum(record.lowered for record in function.report) == case.manifest["contractions"]
