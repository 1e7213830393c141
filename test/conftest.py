"""The targets that tests run on, and a cache folder of their own."""

import os
import shutil
import tempfile

import pytest

import mublaslt_mlir as ml
from mublaslt_mlir.compiler import worker
from mublaslt_mlir.execution.runtime import require_target


def pytest_configure(config):
    folder = tempfile.mkdtemp(prefix="mublaslt-tests-")
    config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ["MUBLASLT_CACHE_DIR"] = folder
    # Which routes a test sees must not depend on timings.
    os.environ["MUBLASLT_MEASURE_LIMITS"] = "0"
    # JAX would take most of a GPU for itself, in each worker that imports it.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


def skip_without(target):
    try:
        require_target(target)
    except ml.TargetError as error:
        pytest.skip(str(error))


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        skip_without("cuda")


@pytest.fixture
def musa():
    """The musa back end: on the test SDK, if MUBLASLT_BACKEND_DIR names its build."""
    if "MUBLASLT_BACKEND_DIR" not in os.environ:
        skip_without("musa")
    return "musa"


@pytest.fixture(params=["host", "musa", pytest.param("cuda", marks=pytest.mark.gpu)])
def target(request):
    return request.getfixturevalue("musa") if request.param == "musa" else request.param


@pytest.fixture
def in_process(monkeypatch):
    """Compiles here and afresh, so that what a test has patched takes effect."""
    monkeypatch.setenv("MUBLASLT_CACHE_MB", "0")
    monkeypatch.setattr(worker, "run", lambda _subject, job, *arguments: job(*arguments))
