"""Configuration for `lit test`, in an environment where the package is installed."""

# lit provides `config` and `lit_config`.
# ruff: noqa: F821
import importlib.util
import os
import shlex
import sys
import sysconfig
from pathlib import Path

import lit.formats


def package_folder(name):
    return Path(next(iter(importlib.util.find_spec(name).submodule_search_locations)))


tests = Path(__file__).parent
config.name = "mublaslt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.excludes = ["corpus", "released", "Inputs"]
config.test_source_root = str(tests)
config.test_exec_root = str(tests.parent / "build" / "lit")

mlir, llvm = package_folder("mlir"), package_folder("llvm")
# The wheels have the stock mlir-opt and mlir-runner, and LLVM's `not`, `count` and `split-file`.
folders = [sysconfig.get_path("scripts"), mlir / "bin", llvm / "bin", os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, folders))
config.environment["MUBLASLT_CACHE_DIR"] = os.path.join(config.test_exec_root, "cache")
config.environment["MUBLASLT_MEASURE_LIMITS"] = "0"
for name in ("PYTHONPATH", "MUBLASLT_BACKEND_DIR", "OMP_WAIT_POLICY", "ONEDNN_MAX_CPU_ISA"):
    if name in os.environ:
        config.environment[name] = os.environ[name]

plugin = package_folder("mublaslt_dialect") / "_native" / "libMublasltPlugin.so"
paths = {
    "%python": sys.executable,
    # Another MLIR's pair is tested with `--param mlir_opt=PATH --param plugin=PATH`.
    "%mlir_opt": lit_config.params.get("mlir_opt", mlir / "bin" / "mlir-opt"),
    "%plugin": lit_config.params.get("plugin", plugin),
    "%runtime": package_folder("mublaslt_mlir") / "_native" / "libmublasltrt.so",
    "%mlir_lib": mlir / "lib",
    "%corpus": tests / "corpus",
}
config.substitutions += [(name, shlex.quote(str(path))) for name, path in paths.items()]
config.substitutions.append((r"\bFileCheck\b", "filecheck"))
