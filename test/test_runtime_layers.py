"""The runtime's folders are layers: a file includes only its own folder and those below it."""

import re
from pathlib import Path

import pytest

RUNTIME = Path(__file__).parents[1] / "runtime"
# From the top down.
LAYERS = [
    "api",
    "instance",
    "matmul",
    "matmul/tuning",
    "matmul/planner",
    "matmul/kernels",
    "matmul/plan",
    "device",
    "device/kernels",
    "backends",
    "driver",
    "support",
]
# The public header, the build, and what is built apart from the layers.
OUTSIDE = {"include", "cmake", "CMakeLists.txt", "host", "test", "test_sdk"}


def test_every_folder_is_a_layer():
    sources = [path.relative_to(RUNTIME) for path in RUNTIME.rglob("*.*")]
    assert {str(path.parent) for path in sources if path.parts[0] not in OUTSIDE} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_those_below_it(layer):
    allowed = LAYERS[LAYERS.index(layer) :]
    upward = [
        f"{path.name} includes {folder}/{name}"
        for path in (RUNTIME / layer).glob("*.*")
        for folder, name in re.findall(r'^#include "(.+)/(.+)"', path.read_text("utf-8"), re.M)
        if folder not in allowed
    ]
    assert not upward
