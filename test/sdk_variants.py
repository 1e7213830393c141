"""Where the test SDK lies, and the environment that selects one of its variants."""

import os
from pathlib import Path

import pytest


def library_folder(release=""):
    """Skips the test unless MUBLASLT_BACKEND_DIR names the back end on the test SDK."""
    build = Path(os.environ.get("MUBLASLT_BACKEND_DIR", "")).absolute().parent
    folder = build / "test" / "test_sdk" / f"musa{release and '-'}{release}" / "lib"
    if not folder.exists():
        pytest.skip("needs the test SDK")
    return folder


def environment(release="", words=""):
    folders = [str(library_folder(release)), os.environ.get("LD_LIBRARY_PATH", "")]
    path = os.pathsep.join(filter(None, folders))
    return os.environ | {"LD_LIBRARY_PATH": path, "MUSA_TEST_SDK": words}
