"""Random graphs against NumPy. Set MUBLASLT_TEST_GRAPHS for a longer run."""

import os

import numpy as np
import pytest
from kernel_programs import Program
from random_graphs import Graph

COUNTS = {"host": 30, "musa": 6, "cuda": 24}


def test_random_graphs_match_numpy(target):
    for seed in range(int(os.environ.get("MUBLASLT_TEST_GRAPHS", COUNTS[target]))):
        graph = Graph(seed)
        try:
            graph.check(graph.results, target)
        except AssertionError as error:
            pytest.fail(f"seed {seed}: {error}\n{graph.source(graph.results)}")


@pytest.mark.parametrize("dynamic", [False, True])
def test_transposes_of_whole_and_partial_tiles(target, dynamic):
    program, results = Program(dynamic), []
    random = np.random.default_rng(0)
    for shape, dtype in [((3, 128, 128), "i4"), ((1, 131, 45), "i2"), ((2, 24, 80), "i8")]:
        x = program.argument(random.integers(-999, 999, shape).astype(dtype))
        results.append(program.transpose(x, [0, 2, 1]))
    program.check(results, target)
