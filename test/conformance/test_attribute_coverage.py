"""Every attribute that the library's header declares has a test of its effect, and a row."""

import re

import pytest

from . import doc_tables, test_matmul_attributes
from .cases import CASES
from .test_emulation_attributes import ATTRIBUTE_TESTS

HEADER = doc_tables.DOCS.parent / "runtime" / "host" / "include" / "mublasLt.h"
TESTS = CASES | ATTRIBUTE_TESTS
TESTS["TRANSC"] = test_matmul_attributes.test_c_is_never_transposed_but_a_view_of_it_may_be


@pytest.mark.parametrize(("descriptor", "count"), [("MATMUL", 35), ("EMULATION", 6)])
def test_each_attribute_has_a_test_and_a_row(descriptor, count):
    names = set(re.findall(rf"MUBLASLT_{descriptor}_DESC_(?!EXT_)(\w+)", HEADER.read_text()))
    page = (doc_tables.DOCS / "attributes.md").read_text()
    assert len(names) == count
    assert [name for name in names if not TESTS.get(name)] == []
    assert [name for name in names if f"| `{name}` |" not in page] == []


@pytest.mark.parametrize("page", ["attributes.md", "targets.md"])
def test_the_tables_in_the_docs_are_current(page):
    text = (doc_tables.DOCS / page).read_text()
    assert "<!-- table: " in text
    assert text == doc_tables.current(page), doc_tables.__doc__
