"""Reads a program as people and tools hand it over, and refuses what would crash the parser."""

from __future__ import annotations

import itertools
import os
import re
from dataclasses import dataclass
from typing import Any

import charset_normalizer

from mublaslt_dialect.errors import CompileError

MAX_BYTES = 2 << 30
MAX_NESTING = 200
UNNAMED = "<source>"

_MLIR_VERSION = 22
_BYTECODE_MAGIC = b"ML\xefR"
_ENCODINGS = ["utf_8", "latin_1"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_NOT_BRACKETS = re.compile(rb'"[^"\\\n]*(?:\\.[^"\\\n]*)*"|//[^\n]*|->| [<>]=')
_STEPS = bytes(1 if byte in b"([{<" else 255 for byte in range(256))
_OTHER_BYTES = bytes(byte for byte in range(256) if byte not in b"([{<>}])")
_WORD_OPERATOR = re.compile(rb"(?:floordiv|ceildiv|mod)\b")
_AS_STARS = bytes.maketrans(b"+-", b"**")
_NOT_OPERATORS = bytes(byte for byte in range(256) if byte not in b"+-*,:=")
_ALIAS = re.compile(rb"[#!][\w$-]+")
_ALIAS_DEFINITION = re.compile(rb"(" + _ALIAS.pattern + rb")\s*=")
_FIRST_OP = re.compile(rb"\bmodule\b|\bfunc\.func\b|\s%")


@dataclass(frozen=True)
class Source:
    name: str
    """What locations call the file."""
    data: bytes
    """MLIR bytecode, or text in UTF-8 with plain newlines."""

    @property
    def is_bytecode(self) -> bool:
        return self.data.startswith(_BYTECODE_MAGIC)

    @property
    def bytecode_dialect(self) -> str | None:
        """For bytecode that another project's MLIR has to read, the dialect that says which."""
        names = ("vhlo", "stablehlo", "tm_tensor") if self.is_bytecode else ()
        # A whole string of its table, and not the end of a file's name.
        patterns = {name: rf"{name}(?<![\w./-]{name})\0".encode() for name in names}
        return next((name for name in names if re.search(patterns[name], self.data)), None)


def read_source(source: Any) -> Source:
    """Takes text, a file's bytes, a path, or a module of any copy of MLIR's bindings."""
    if isinstance(source, str):
        return _from_text(UNNAMED, source)
    if isinstance(source, bytes):
        return _from_bytes(UNNAMED, source)
    if isinstance(source, os.PathLike):
        return _from_file(source)
    if hasattr(getattr(source, "operation", None), "get_asm"):
        return _from_text(UNNAMED, source.operation.get_asm(enable_debug_info=True))
    raise CompileError(
        f"the source has type {type(source).__name__}, "
        "but must be MLIR text, a pathlib.Path or an MLIR module"
    )


def check_text(source: Source) -> None:
    """The refusals that need no parser."""
    if not source.is_bytecode:
        check_nesting(source)
        _check_complete(source)


def check_nesting(source: Source) -> None:
    """MLIR's parser recurses, and would overflow the stack."""
    code = _NOT_BRACKETS.sub(b"", source.data)
    depth = max(_depth(code), _depth_through_aliases(code))
    if depth > MAX_NESTING:
        raise CompileError(f"{source.name} nests {depth} brackets deep; the limit is {MAX_NESTING}")
    operators = _WORD_OPERATOR.sub(b"*", code).translate(_AS_STARS, _NOT_OPERATORS)
    if b"*" * (MAX_NESTING + 1) in operators:
        raise CompileError(
            f"{source.name} has an expression with too many operators; the limit is {MAX_NESTING}"
        )


def _depth(code: bytes) -> int:
    steps = memoryview(code.translate(_STEPS, _OTHER_BYTES)).cast("b")
    return max(itertools.accumulate(steps, lambda depth, step: max(depth + step, 0), initial=0))


def _depth_through_aliases(code: bytes) -> int:
    """An alias stands for its definition, brackets and all."""
    depths: dict[bytes, int] = {}
    _, *parts = _ALIAS_DEFINITION.split(code)
    for name, text in zip(parts[::2], parts[1::2], strict=True):
        definition = _FIRST_OP.split(text, maxsplit=1)[0]
        inner = max((depths.get(used, 0) for used in _ALIAS.findall(definition)), default=0)
        depths[name] = _depth(definition) + inner
    return max(depths.values(), default=0)


def _check_complete(source: Source) -> None:
    """Names the innermost bracket that is left open, if the text leaves any."""
    code = _NOT_BRACKETS.sub(b"", source.data)
    if sum(map(code.count, b"([{")) <= sum(map(code.count, b")]}")):
        return
    opened: list[re.Match[bytes]] = []
    for token in re.finditer(_NOT_BRACKETS.pattern + rb"|([(\[{])|([)\]}])", source.data):
        if token[1]:
            opened.append(token)
        elif token[2] and opened:
            if opened[-1][0] + token[2] not in (b"()", b"[]", b"{}"):
                break
            opened.pop()
    start = opened[-1].start()
    line = source.data.count(b"\n", 0, start) + 1
    column = start - source.data.rfind(b"\n", 0, start)
    raise CompileError(
        f"{source.name}:{line}:{column}: this '{opened[-1][0].decode()}' is never closed; "
        "the text is cut off, or lacks a bracket"
    )


def _from_file(path: os.PathLike[str]) -> Source:
    name = os.fsencode(path).decode(errors="replace")
    try:
        with open(path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            _check_size(name, size)
            data = file.read()
    except (OSError, ValueError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CompileError(f"cannot read {name}: {reason}") from None
    return _from_bytes(name, data)


def _from_bytes(name: str, data: bytes) -> Source:
    _check_size(name, len(data))
    if data.startswith(_BYTECODE_MAGIC):
        source = Source(name, data)
        if not source.bytecode_dialect:
            _check_producer(name, data)
        return source
    # Any ASCII is also valid UTF-16, but a program in a wide encoding holds zero bytes.
    encodings = _ENCODINGS + (_WIDE_ENCODINGS if b"\0" in data.rstrip(b"\0") else [])
    # Code is less orderly than the prose that the default threshold expects.
    text = str(charset_normalizer.from_bytes(data, cp_isolation=encodings, threshold=100).best())
    if "\0" in text.rstrip("\0"):
        raise CompileError(f"{name} is neither MLIR text nor bytecode")
    return _from_text(name, text)


def _check_producer(name: str, data: bytes) -> None:
    """Ops change their encoding between releases, so newer bytecode might be misread."""
    producer = re.match(rb"MLIR(\d{1,4})\.", data[:32][len(_BYTECODE_MAGIC) + 1 :])
    if producer and int(producer[1]) > _MLIR_VERSION:
        raise CompileError(
            f"{name} is bytecode of MLIR {int(producer[1])}, "
            f"which is newer than our MLIR {_MLIR_VERSION}; pass it as text"
        )


def _from_text(name: str, text: str) -> Source:
    _check_size(name, len(text))
    text = text.lstrip("\ufeff").rstrip("\x1a").replace("\r\n", "\n").replace("\r", "\n")
    return Source(name, text.encode(errors="replace"))


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise CompileError(
            f"{name} has {size} bytes; the limit is {MAX_BYTES >> 30} GiB. "
            "Pass the weights as arguments instead of constants"
        )
