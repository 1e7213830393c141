"""A lit configuration to copy. It needs mublaslt-mlir, lit and filecheck in Python's environment.

`%opt` is a stock mlir-opt with the plugin loaded, and `%runtime` is for mlir-runner's
`--shared-libs`. `--param mlir_opt=PATH` chooses another mlir-opt, and `--param output=FOLDER`
the folder for the tests' files.
"""

# lit provides `config` and `lit_config`.
# ruff: noqa: F821
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

import lit.formats

config.name = "pipeline"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir"]
config.test_source_root = str(Path(__file__).parent)
config.test_exec_root = os.path.abspath(lit_config.params.get("output", "build/lit"))

# The wheels of MLIR and LLVM have their tools in these folders.
scripts, packages = Path(sysconfig.get_path("scripts")), Path(sysconfig.get_path("platlib"))
folders = [scripts, packages / "mlir" / "bin", packages / "llvm" / "bin", os.environ["PATH"]]
config.environment["PATH"] = os.pathsep.join(map(str, folders))
for name, value in os.environ.items():
    if name == "PYTHONPATH" or name.startswith("MUBLASLT_"):
        config.environment[name] = value


def printed_path(tool, flag):
    return Path(subprocess.check_output([scripts / tool, flag], text=True).strip())


plugin = printed_path("mublaslt-opt", "--print-plugin-path")
runtime = printed_path("mublaslt-compile", "--print-cmake-dir").parents[1] / "libmublasltrt.so"
mlir_opt = lit_config.params.get("mlir_opt", "mlir-opt")
opt = [mlir_opt, f"--load-dialect-plugin={plugin}", f"--load-pass-plugin={plugin}"]
config.substitutions += [
    ("%opt", shlex.join(opt)),
    ("%runtime", shlex.quote(str(runtime))),
    (r"\bFileCheck\b", "filecheck"),
]
