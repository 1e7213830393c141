"""Whether the probe measures a target's limits."""

import os

from mublaslt_dialect.errors import Error
from mublaslt_passes.target.targets import capabilities

# The usual limits were tuned on cuda, and measured ones have not been compared with them there.
_MEASURED_BY_DEFAULT = {"musa"}


def measures_limits(target: str) -> bool:
    setting = os.environ.get("MUBLASLT_MEASURE_LIMITS", "")
    if setting not in ("", "0", "1"):
        raise Error(f"MUBLASLT_MEASURE_LIMITS is {setting!r}, but must be 0 or 1")
    is_wanted = setting == "1" if setting else target in _MEASURED_BY_DEFAULT
    return is_wanted and capabilities(target).device_memory
