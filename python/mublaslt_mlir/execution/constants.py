"""A program's large constants, which stay outside its object file."""

from __future__ import annotations

import ctypes

ALIGNMENT = 64


class Constants:
    """They lie in one buffer, which is pickled and unpickled without a copy."""

    def __init__(self) -> None:
        self._offsets: dict[str, int] = {}
        self._start = 0
        # It always ends in this much room, so that the data can move to an aligned address.
        self._buffer = bytearray(ALIGNMENT)

    def __bool__(self) -> bool:
        return bool(self._offsets)

    def add(self, data: bytes) -> str:
        """Returns the symbol that stands for `data`. Not to be called after `addresses`."""
        symbol = f"mublaslt_constant.{len(self._offsets)}"
        del self._buffer[-ALIGNMENT:]
        self._offsets[symbol] = len(self._buffer)
        self._buffer += data
        self._buffer += bytes(-len(data) % ALIGNMENT + ALIGNMENT)
        return symbol

    def addresses(self) -> dict[str, int]:
        """They are valid as long as this object lives. The first call aligns the data."""
        base = ctypes.addressof(ctypes.c_char.from_buffer(self._buffer))
        start = -base % ALIGNMENT
        if start != self._start:
            ctypes.memmove(base + start, base + self._start, len(self._buffer) - ALIGNMENT)
            self._start = start
        return {symbol: base + start + offset for symbol, offset in self._offsets.items()}
