"""One line on the terminal that says what the probe is doing."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterator

_CLEAR_LINE = "\r\x1b[K"
_WIDTH = 79


@contextlib.contextmanager
def progress_line(target: str) -> Iterator[Callable[[str], None]]:
    """Gives the function that rewrites the line. Nothing is written to a file or a pipe."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda _: None
        return

    def write(line: str) -> None:
        print(_CLEAR_LINE + line[:_WIDTH], end="", file=sys.stderr, flush=True)

    try:
        yield lambda step: write(f"Probing {target}: {step}")
    finally:
        write("")
