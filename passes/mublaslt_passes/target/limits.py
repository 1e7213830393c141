"""Where one route becomes faster than another on a device. They decide only speed."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """The defaults come from an H100. A profile holds those that the probe found to differ."""

    slow_epilogues: frozenset[str] = frozenset()
    """The types of A with which a bias and an activation are faster in a kernel after the call."""
    joined_terms: int = 1 << 34
    """The largest M N K of joined 16-bit products. A larger one fills the device alone."""
    call_microseconds: float = 3.0
    """What one library call fewer saves. A kernel's launch counts as half of it."""
    copied_bytes_per_microsecond: float = 2e6
    """How fast a kernel concatenates weights."""
    padded_size: int = 0
    """Padding pays from this M, N and K on, if all are odd. 0 leaves it to the runtime."""
    attention_queries: int = 32
    attention_keys: int = 16
    """With the above, the most for which attention's portable kernel beats the library."""
