"""The table of element types agrees with the runtime's header and with NumPy."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from mublaslt_mlir.value_types import ELEMENT_TYPES
from mublaslt_passes.ir import elements

HEADER = Path(__file__).parents[3] / "runtime" / "include" / "mublasltrt.h"


def test_each_passed_type_has_the_header_s_number_and_numpy_s_size():
    numbers = dict(re.findall(r"MUBLASLTRT_(\w+) = (\d+)", HEADER.read_text()))
    for element in ELEMENT_TYPES:
        assert element.code == int(numbers[element.abi_name])
        assert element.bits == 8 * element.dtype.itemsize


@pytest.mark.parametrize("name", elements.FORMATS)
def test_each_format_describes_its_float(name):
    element, format = elements.ELEMENTS[name], elements.FORMATS[name]
    dtype = np.dtype(element.dtype_name or f"float8_{name[2:].lower()}")
    info, codes = ml_dtypes.finfo(dtype), [format.largest, format.nan, format.largest + 1]
    largest, nan, beyond = map(float, np.array(codes, f"u{dtype.itemsize}").view(dtype))
    assert (info.nmant, largest) == (format.mantissa, float(info.max))
    assert np.isnan(nan)
    assert np.isinf(beyond) == format.has_infinity
    assert np.array([format.bias << format.mantissa], f"u{dtype.itemsize}").view(dtype)[0] == 1
    assert elements.FP8_LARGEST.get(name, largest) == largest


def test_the_table_imports_neither_numpy_nor_mlir():
    code = f"import sys, {elements.__name__}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert elements.__name__ in loaded
    assert not {"numpy", "mlir"} & set(loaded)
