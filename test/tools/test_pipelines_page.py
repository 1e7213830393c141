"""The commands of docs/pipelines.md, and the program that they build, on the test SDK."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from test_docs import FENCE, ROOT, blocks

PAGE = ROOT / "docs" / "pipelines.md"


@pytest.fixture(scope="module")
def sdk():
    if "MUBLASLT_BACKEND_DIR" not in os.environ:
        pytest.skip("needs the test SDK, which scripts/test builds")
    return Path(os.environ["MUBLASLT_BACKEND_DIR"]).parent / "test" / "test_sdk" / "musa"


@pytest.fixture(scope="module")
def session(sdk, tmp_path_factory):
    """The folder in which the page's commands have run, and what they printed."""
    folder = tmp_path_factory.mktemp("pipelines")
    (folder / "examples").symlink_to(ROOT / "examples")
    for _, block in FENCE.findall(PAGE.read_text(encoding="utf-8")):
        if named := re.match(r"(?://|#) (\w+\.\w+)\n", block):
            (folder / named[1]).write_text(block)
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-ec", "".join(blocks(PAGE, "sh"))],
        cwd=folder,
        env=os.environ | {"MUSA_HOME": str(sdk), "PATH": path, "CFLAGS": "-Wall -Werror"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    return folder, done.stdout


def run_example(session, *arguments, **variables):
    command = [session[0] / "build" / "pipeline" / "on_stream", *arguments]
    return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)


def test_the_commands_print_what_the_page_shows(session):
    printed = session[1]
    assert [x for x in blocks(PAGE, "output") if x.strip() not in printed] == [], printed


def test_each_module_applies_its_own_epilogue(session):
    def array(*shape, period, first=0):
        return (np.arange(np.prod(shape)).reshape(shape) + first) % period - period // 2

    lines = run_example(session).stdout.splitlines()
    assert len(lines) == 3
    for batch, line in enumerate(lines):
        x = array(4, 8, period=9, first=batch)
        hidden = x @ array(8, 16, period=5) + array(16, period=3)
        expected = hidden @ array(16, 4, period=7) / 2
        assert list(map(float, line.split()[2:])) == expected.ravel().tolist()


def test_nothing_waits_between_the_calls(session, sdk, tmp_path):
    tracer, source = tmp_path / "trace.so", Path(__file__).parent / "Inputs" / "trace.c"
    flags = [f"-I{sdk}/include", f"-L{sdk}/lib", f"-Wl,-rpath,{sdk}/lib,--no-as-needed"]
    libraries = ["-lmusart", "-lmublasLt", "-ldl"]
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", tracer, *flags, *libraries], check=True)
    trace = run_example(session, LD_PRELOAD=str(tracer)).stderr.splitlines()
    stream = trace[-1].split()[1]
    copy, product = f"musaMemcpyAsync {stream}", f"mublasLtMatmul {stream}"
    assert stream != "(nil)"
    assert trace[-10:] == [copy, product, product, copy, f"musaStreamSynchronize {stream}"] * 2


def test_a_failure_is_a_status_and_is_not_printed(session):
    done = run_example(session, "5")
    assert (done.returncode, done.stderr) == (1, "")
    assert re.match(r"status 2: .*there is no device 5", done.stdout)
