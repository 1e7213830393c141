"""Each pass has a lit file of its name, in the folder that mirrors its source."""

import re
from pathlib import Path

import pytest

from mublaslt_passes.registry import PASSES

FOLDER = Path(__file__).parent


@pytest.mark.parametrize("name", PASSES)
def test_a_lit_file_runs_the_pass_and_checks_its_output(name):
    source = PASSES[name].__module__.split(".")[1:]
    # The last levels of a source's path may be left out, so that few folders hold one file.
    depths = range(min(2, len(source) - 1), len(source) + 1)
    places = [
        FOLDER.joinpath(*source[:n], f"{name.removeprefix('mublaslt-')}.mlir") for n in depths
    ]
    found = [path for path in places if path.exists()]
    assert found, f"write {places[0]}"
    commands = "\n".join(re.findall(r"RUN:(.*)", found[0].read_text())).replace("\\\n", "")
    assert re.search(rf"--{name}\b(?!-).*\| FileCheck", commands)
