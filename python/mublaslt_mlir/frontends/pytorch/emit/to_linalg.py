"""From the `torch` dialect to linalg, by torch-mlir or from the cache of its results."""

from __future__ import annotations

import re
from collections.abc import Sequence

from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.cache import DiskCache
from mublaslt_mlir.compiler import worker
from mublaslt_mlir.frontends import torch_dialect
from mublaslt_mlir.frontends.pytorch.emit.builder import SITE_PREFIX

# Nothing in a key depends on the machine, so the folder can be copied to one without torch-mlir.
_IMPORTS = DiskCache("imports")

_SITE = re.compile(rf'"{re.escape(SITE_PREFIX)}(\d+)"')


def to_linalg(text: str, locations: Sequence[str]) -> str:
    """Linalg text for a `torch` dialect function, with its numbered locations filled in."""

    def located(text: str) -> str:
        return _SITE.sub(lambda site: locations[int(site[1])], text)

    key = (torch_dialect.PIPELINE.encode(), text.encode())
    linalg = _IMPORTS.read(key)
    if linalg is None:
        try:
            linalg = worker.run("the PyTorch graph", torch_dialect.lower, text).encode()
        except CompileError as error:
            error.args = (located(str(error)),)
            raise
        _IMPORTS.write(key, linalg)
    return located(linalg.decode())
