"""The compile cache on disk."""

import errno
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from small_programs import linear, linear_inputs

import mublaslt_mlir as ml
from mublaslt_mlir import cache
from mublaslt_mlir.compiler import compiler
from mublaslt_mlir.execution import llvm


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("MUBLASLT_CACHE_DIR", str(tmp_path))
    monkeypatch.delenv("MUBLASLT_CACHE_MB", raising=False)
    return tmp_path / "programs"


@pytest.fixture
def builds(monkeypatch):
    """The compiles that did not come from the cache."""
    seen, build = [], compiler._build
    monkeypatch.setattr(compiler, "_build", lambda *given: seen.append(given) or build(*given))
    return seen


def check_linear(function):
    x, w, b = linear_inputs()
    np.testing.assert_array_equal(function(x, w, b), x @ w + b)


def test_a_second_compile_comes_from_the_cache(builds):
    first, second = ml.compile(linear()), ml.compile(linear())
    assert len(builds) == 1
    assert (second.report, second.signature) == (first.report, first.signature)
    check_linear(second)


@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_another_process_imports_only_what_loading_needs(element):
    source = linear(element=element)
    ml.compile(source)
    script = f"""
import sys, mublaslt_mlir as ml
assert ml.compile({source!r}).report[0].lowered
print(*sys.modules)"""
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    passes = "pipeline", "matching", "legalize", "kernels", "lowering.program"
    slow = "ml_dtypes", "mlir.dialects.linalg", "mublaslt_mlir.probe.explore"
    assert "mublaslt_mlir.execution.loader" in imported
    assert not {*slow, *(f"mublaslt_passes.{name}" for name in passes)} & set(imported)


def test_whatever_affects_the_code_is_in_the_key(builds, monkeypatch, tmp_path):
    path = tmp_path / "linear.mlir"
    path.write_text(linear())
    variations = [
        lambda: ml.compile(linear()),
        lambda: ml.compile(linear(m=6)),
        lambda: ml.compile(path),
        lambda: ml.compile(linear(), "cuda", profile=""),
        lambda: ml.compile(linear(), numerics="fast"),
        lambda: ml.compile(linear(), emulation=ml.Emulation("bf16x9")),
        lambda: ml.compile(linear(), frozen=[1]),
        lambda: ml.compile(linear(), require="bias"),
    ]
    for variation in variations:
        variation()
    monkeypatch.setattr(compiler, "installation_key", lambda: b"another version")
    ml.compile(linear())
    monkeypatch.setattr(llvm, "host_cpu", lambda: ("", ""))
    ml.compile(linear())
    assert len(builds) == len(variations) + 2


def test_the_key_holds_what_is_in_the_profile(builds, tmp_path):
    profile = tmp_path / "profile.json"
    keys = []
    for contents in ("one", "two"):
        profile.write_text(contents)
        keys.append(compiler._describe(compiler.Options.checked(profile=profile)))
    assert keys[0] != keys[1]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-100], lambda data: data[:-1] + b"?", lambda _: b""]
)
def test_a_damaged_entry_is_replaced(folder, builds, damage):
    ml.compile(linear())
    [entry] = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    with pytest.warns(UserWarning, match="damaged cache entry"):
        check_linear(ml.compile(linear()))
    ml.compile(linear())
    assert len(builds) == 2


def test_a_folder_that_cannot_be_made_is_a_warning(folder):
    folder.write_text("in the way")
    with pytest.warns(UserWarning, match="cannot write to the cache"):
        check_linear(ml.compile(linear()))


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_full_or_read_only_disk_is_a_warning(folder, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "replace", refuse)
    with pytest.warns(UserWarning, match=os.strerror(code)):
        check_linear(ml.compile(linear()))
    assert not list(folder.iterdir())


def test_the_entries_used_longest_ago_make_room(monkeypatch):
    monkeypatch.setenv("MUBLASLT_CACHE_MB", "1")
    store, keys = cache.DiskCache("programs"), [[name] for name in (b"a", b"b", b"c", b"d")]
    for number, key in enumerate(keys[:3]):
        store.write(key, bytes(300_000))
        os.utime(store._path(key), (number, number))
    store.read(keys[0])
    store.write(keys[3], bytes(300_000))
    assert [store.read(key) is not None for key in keys] == [True, False, True, True]


def test_a_size_of_zero_turns_it_off(folder, monkeypatch):
    monkeypatch.setenv("MUBLASLT_CACHE_MB", "0")
    check_linear(ml.compile(linear()))
    assert not folder.exists()


@pytest.mark.filterwarnings("error")
def test_writers_that_race_and_are_killed_leave_whole_entries(folder):
    script = """
import sys
from mublaslt_mlir.cache import DiskCache
while True:
    DiskCache("programs").write([b"key"], sys.argv[1].encode() * 1_000_000)"""
    store, seen = cache.DiskCache("programs"), set()
    writers = [subprocess.Popen([sys.executable, "-c", script, letter]) for letter in "ab"]
    try:
        while len(seen - {None}) < 2 and all(writer.poll() is None for writer in writers):
            seen.add(store.read([b"key"]))
            time.sleep(0.002)
    finally:
        for writer in writers:
            writer.kill()
    assert [writer.wait() for writer in writers] == [-signal.SIGKILL] * 2
    assert (seen | {store.read([b"key"])}) - {None} == {b"a" * 1_000_000, b"b" * 1_000_000}

    (folder / "abandoned.partial").touch()
    for path in folder.iterdir():
        os.utime(path, (0, 0))
    store.write([b"other"], b"contents")
    assert [path.suffix for path in folder.iterdir()] == [".entry"] * 2
