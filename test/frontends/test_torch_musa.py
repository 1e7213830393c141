"""Runs tests in a process of their own, since the device `musa` cannot be taken away."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import sdk_variants

HERE = Path(__file__).parent


@pytest.mark.skipif(torch.__version__ < "2.13", reason="needs a back end written in Python")
@pytest.mark.parametrize("tests", ["stand_in/cases.py", "test_torch_replay.py"])
def test_the_pytorch_route_on_a_stand_in_for_torch_musa(tests):
    environment = sdk_variants.environment()
    paths = [str(HERE / "stand_in"), str(HERE), environment.get("PYTHONPATH", "")]
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    # Without a conftest it shares this process's cache, and so its profile.
    flags = ["-q", "--noconftest", "--tb=short", "--show-capture=no"]
    # PyTorch imports the real torch_musa as early.
    command = [sys.executable, "-m", "pytest", *flags, "-p", "torch_musa", HERE / tests]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
