"""Runs Python text in a process of its own."""

import os
import subprocess
import sys


def script_environment(**variables):
    paths = {"PYTHONPATH": os.pathsep.join(sys.path), "MUBLASLT_CACHE_MB": "0"}
    return os.environ | paths | variables


def run_script(script, **variables):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    environment = script_environment(**variables)
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
