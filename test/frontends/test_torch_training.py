"""Fifty steps follow eager's loss curve, alone and as two processes."""

import os
import subprocess
import sys

import small_transformer


def test_alone():
    _, compiled = small_transformer.check_training()
    assert [graph.regions for graph in compiled.graphs] == [1, 1]


def test_data_and_tensor_parallel(tmp_path):
    # Both ranks compile the same graphs at once, into one empty cache.
    settings = {"MUBLASLT_CACHE_DIR": str(tmp_path), "GLOO_SOCKET_IFNAME": "lo"}
    environment = os.environ | settings | {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-W", "error:mublaslt leaves", small_transformer.__file__]
    ranks = [
        subprocess.Popen([*command, rank, tmp_path / "rendezvous"], env=environment)
        for rank in "01"
    ]
    try:
        assert [rank.wait(timeout=900) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
