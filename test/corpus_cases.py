"""Loads the programs in `corpus/`, with the exporting framework's own results."""

import json
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

FOLDER = Path(__file__).parent / "corpus"
DTYPES = {
    "f64": np.float64,
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "i8": np.int8,
    "i32": np.int32,
    "i64": np.int64,
}


@dataclass(frozen=True)
class Case:
    name: str
    manifest: dict

    @property
    def path(self):
        return FOLDER / f"{self.name}.mlir"

    @property
    def has_reference(self):
        return self.path.with_suffix(".npz").exists()

    def arguments(self):
        return self._load("arg", self.manifest["arguments"])

    def expected(self):
        return self._load("out", self.manifest["results"])

    def _load(self, prefix, entries):
        """bf16 and FP8 are stored as raw bits."""
        with np.load(self.path.with_suffix(".npz")) as stored:
            return [stored[f"{prefix}{i}"].view(DTYPES[e["dtype"]]) for i, e in enumerate(entries)]

    def check(self, results):
        """The tolerance is relative to the largest reference value."""
        results = results if isinstance(results, tuple) else (results,)
        for found, wanted in zip(results, self.expected(), strict=True):
            assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape)
            found, wanted = found.astype(np.float64), wanted.astype(np.float64)
            limit = self.manifest["tolerance"] * np.abs(wanted).max()
            np.testing.assert_allclose(found, wanted, rtol=0, atol=limit, equal_nan=False)


CASES = {
    name: Case(name, manifest)
    for name, manifest in json.loads((FOLDER / "manifest.json").read_text()).items()
}
