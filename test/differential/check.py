"""Compiles and runs a program, and says what is wrong with the outcome."""

import numpy as np

import mublaslt_mlir as ml


def check(program, target):
    """Returns the report, or raises an AssertionError."""
    function = ml.compile(program.source, target=target, numerics=program.numerics)
    kept = [x for index, x in enumerate(program.arguments) if index not in program.in_place]
    before = [argument.tobytes() for argument in kept]
    results = function(*program.arguments)
    results = results if isinstance(results, tuple) else (results,)
    assert before == [x.tobytes() for x in kept], "wrote to an argument"
    for argument, result in program.in_place.items():
        assert results[result] is program.arguments[argument], "not in place"
    for index, (actual, expected) in enumerate(zip(results, program.results, strict=True)):
        check_result(index, np.asarray(actual), *expected)
    if target == "host":
        _check_fusion(program, function.report)
    return function.report


def check_result(index, actual, dtype, expected):
    found, wanted = (actual.dtype, actual.shape), (dtype, expected.centre.shape)
    assert found == wanted, f"wrong type: result {index} is {found}, not {wanted}"
    with np.errstate(all="ignore"):
        wrong = expected.violations(actual)
    if wrong.any():
        at = tuple(int(i) for i in np.argwhere(wrong)[0])
        raise AssertionError(
            f"wrong value: result {index} at {at} is {actual[at]}, not {expected.centre[at]}"
            f" +- {expected.radius[at]:.2g}; {wrong.sum()} of {wrong.size} differ"
        )


def _check_fusion(program, report):
    lowered = sum(record.lowered for record in report)
    assert lowered >= program.contractions, f"not lowered: {[r.reason for r in report]}\n{report}"
    lost = program.absorbs - {name for record in report for name in record.absorbed}
    assert not lost, f"not absorbed: {sorted(lost)}\n{report}"
