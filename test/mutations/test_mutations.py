"""A seeded part of the long run."""

from .long_run import TOOLS, outcomes


def test_a_damaged_program_gets_a_result_or_a_clear_error_from_every_tool():
    found = list(outcomes(range(40)))
    assert [each for each in found if each[2].startswith("fault")] == []
    assert {each[1:] for each in found} == {(t, o) for t in TOOLS for o in ("accepted", "refused")}
