"""Random graphs against NumPy. Set MUBLASLT_TEST_GRAPHS for a longer run."""

import os

import pytest
from random_graphs import Graph

COUNTS = {"host": 40, "musa": 6, "cuda": 24}


def test_random_graphs_match_numpy(target):
    for seed in range(int(os.environ.get("MUBLASLT_TEST_GRAPHS", COUNTS[target]))):
        graph = Graph(seed)
        try:
            graph.check(graph.results, target)
        except AssertionError as error:
            pytest.fail(f"seed {seed}: {error}\n{graph.source(graph.results)}")
