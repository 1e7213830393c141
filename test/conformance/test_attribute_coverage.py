"""Every attribute that the library's header declares has a row, and a test that sees its effect."""

import re

import numpy as np
import pytest

from mublaslt_mlir.probe.formula import mismatch

from . import doc_tables, ignoring, ir_text
from .cases import CASES

HEADER = doc_tables.DOCS.parent / "runtime" / "host" / "include" / "mublasLt.h"


def _declared(descriptor):
    return set(re.findall(rf"MUBLASLT_{descriptor}_DESC_(?!EXT_)(\w+)", HEADER.read_text()))


def test_each_attribute_is_checked_below_and_has_a_row():
    matmul, emulation = _declared("MATMUL"), _declared("EMULATION")
    assert (len(matmul), len(emulation)) == (35, 6)
    tested = {name for name, *_ in ignoring.TESTS}
    assert {*ignoring.ARRAYS, *ignoring.FIELDS, *ignoring.HINTS, *tested} == matmul | emulation
    page = (doc_tables.DOCS / "attributes.md").read_text()
    assert [name for name in matmul | emulation if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize("name", ignoring.ARRAYS)
def test_a_case_fails_if_the_library_misreads_the_array(name):
    operand, misread = ignoring.ARRAYS[name]

    def fails(problem):
        def spoiled(arrays):
            with np.errstate(all="ignore"):
                return {x: misread(problem, y) if x == operand else y for x, y in arrays.items()}

        results, _ = ir_text.run(problem, spoiled(problem.inputs()))
        return mismatch(problem, problem.inputs(), spoiled(results))

    assert any(map(fails, CASES[name]))


@pytest.mark.parametrize("name", ignoring.FIELDS)
def test_a_case_fails_if_the_library_ignores_the_setting(name):
    def fails(problem):
        results, _ = ir_text.run(problem.but(**ignoring.FIELDS[name]), problem.inputs())
        return mismatch(problem, problem.inputs(), results)

    assert any(map(fails, CASES[name]))


@pytest.mark.parametrize("name", ignoring.HINTS)
def test_a_case_gives_the_hint(name):
    assert any(ignoring.HINTS[name] in ir_text.source_of(x, x.inputs()) for x in CASES[name])


@pytest.mark.parametrize("row", ignoring.TESTS, ids=lambda row: row[0])
def test_the_attributes_own_test_fails_without_it(row, monkeypatch):
    _, test, pattern, replacement = row
    source_of = ir_text.source_of
    monkeypatch.setattr(
        ir_text, "source_of", lambda *x: re.sub(pattern, replacement, source_of(*x))
    )
    with pytest.raises(AssertionError):
        test("host")


@pytest.mark.parametrize("page", ["attributes.md", "targets.md"])
def test_the_tables_in_the_docs_are_current(page):
    text = (doc_tables.DOCS / page).read_text()
    assert "<!-- table: " in text
    assert text == doc_tables.current(page), doc_tables.__doc__
