"""The source that all device kernels share."""

from pathlib import Path

from mublaslt_passes.target.runtime_sources import read_runtime_source

PRELUDE = read_runtime_source("device/kernels/conversions.cuh")
PRELUDE += Path(__file__).with_name("prelude.cuh").read_text(encoding="utf-8")
