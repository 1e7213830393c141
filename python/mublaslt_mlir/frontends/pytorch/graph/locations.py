"""Where in the user's program a node came from."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from traceback import FrameSummary

import torch
from torch.fx import Node

_FRAME = re.compile(r'File "([^"]+)", line (\d+)')
_LIBRARY_FOLDERS = (
    os.path.dirname(torch.__file__) + os.sep,
    str(Path(__file__).parents[2]) + os.sep,
)


def describe(node: Node) -> str:
    """The location as a report prints it, such as `layers.0 (Linear, model.py:12)`."""
    line = _innermost(_FRAME.findall(node.meta.get("stack_trace") or ""))
    known = [part for part in (*_module(node), line) if part]
    first, *rest = known or [node.name]
    return f"{first} ({', '.join(rest)})" if rest else first


def describe_stack(stack: Iterable[FrameSummary]) -> str:
    """The same for code that is running."""
    return _innermost((frame.filename, frame.lineno) for frame in stack) or "an unknown place"


def as_mlir(node: Node) -> str:
    """The same, as the inside of a `loc(...)`."""
    return quoted(describe(node))


def quoted(text: str) -> str:
    """As a string of MLIR's."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\' else f"\\{byte:02X}"
        for byte in text.encode(errors="replace")
    )
    return f'"{escaped}"'


def _innermost(frames: Iterable[tuple[str, object]]) -> str:
    """The file and line of the innermost frame that is not PyTorch's own."""
    own = [frame for frame in frames if not frame[0].startswith(_LIBRARY_FOLDERS)]
    return f"{os.path.basename(own[-1][0])}:{own[-1][1]}" if own else ""


def _module(node: Node) -> tuple[str, str]:
    """The innermost module's path, as `named_modules` spells it, and the name of its class."""
    stack = node.meta.get("nn_module_stack") or node.meta.get("fwd_nn_module_stack")
    if not stack:
        return "", ""
    path, of_class = list(stack.values())[-1]
    path = re.sub(r"^[LG]\['(self|fn)'\]|\._modules(?=\[)", "", str(path))
    path = re.sub(r"(?:^[LG])?\['?([^]']*)'?\]", r".\1", path).strip(".")
    # Dynamo gives the class, and `torch.export` its qualified name.
    return path, str(getattr(of_class, "__name__", of_class)).rpartition(".")[2]
