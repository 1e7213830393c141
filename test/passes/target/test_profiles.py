import dataclasses
import json

import pytest

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.target import profiles
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.targets import TARGETS

GOOD = json.loads(profiles.to_json(TARGETS["musa"]))
ENTRY = GOOD["signatures"][0]


def test_a_profile_reads_back(tmp_path):
    measured = dataclasses.replace(TARGETS["cuda"], speeds={"f32": 5e13})
    (tmp_path / "p.json").write_text(profiles.to_json(measured))
    assert profiles.resolve("cuda", str(tmp_path / "p.json")) == measured


def test_only_the_limits_that_differ_are_kept(tmp_path):
    limits = Limits(slow_epilogues=frozenset({"f16"}), call_microseconds=23.0, attention_keys=0)
    measured, path = dataclasses.replace(TARGETS["musa"], limits=limits), tmp_path / "p.json"
    path.write_text(profiles.to_json(measured))
    assert profiles.resolve("musa", str(path)) == measured
    assert len(json.loads(path.read_text())["limits"]) == 3


def test_a_profile_that_is_silent_on_graphs_allows_them(tmp_path):
    path = tmp_path / "p.json"
    path.write_text(json.dumps(GOOD))
    assert not profiles.resolve("musa", str(path)).graphs
    path.write_text(json.dumps({key: GOOD[key] for key in GOOD if key != "graphs"}))
    assert profiles.resolve("musa", str(path)).graphs


def test_without_a_file_the_built_in_entry_applies():
    assert profiles.resolve("musa", "") is TARGETS["musa"]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "cannot read the profile"),
        (json.dumps(GOOD)[:100], "cannot use the profile"),
        ("[" * 100000, "cannot use the profile"),
        ([], "mublaslt-doctor writes such files"),
        (GOOD | {"version": 2}, "its version is 2, but must be 1"),
        (GOOD | {"target": "cuda"}, "describes the target 'cuda', not 'musa'"),
        (GOOD | {"signatures": [3]}, '"a" is None, but must be of type str'),
        (GOOD | {"signatures": [ENTRY | {"features": ["silu"]}]}, "'silu' is not one of"),
        (GOOD | {"signatures": [ENTRY | {"multiple": 0}]}, "must be at least 1"),
        (GOOD | {"speeds": {"f32": -1}}, "must be a positive number"),
        (GOOD | {"limits": {"speed": 1}}, "'speed' is not one of the limits"),
        (GOOD | {"limits": {"slow_epilogues": "f16"}}, "must be a list of types"),
        (GOOD | {"limits": {"padded_size": 1.5}}, "must be an integer"),
        (GOOD | {"limits": {"copied_bytes_per_microsecond": 0}}, "must be a positive number"),
    ],
    ids=range(14),
)
def test_a_bad_profile_gets_a_clear_error(tmp_path, contents, message):
    path = tmp_path / "p.json"
    if contents is not None:
        path.write_text(contents if isinstance(contents, str) else json.dumps(contents))
    with pytest.raises(CompileError, match=message):
        profiles.resolve("musa", str(path))
