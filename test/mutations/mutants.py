"""Makes a damaged program from a seed."""

import contextlib
import functools
import io
import random
import re
from pathlib import Path

from mlir import ir

from mublaslt_dialect import new_context
from mublaslt_dialect.errors import CompileError
from mublaslt_mlir.compiler import worker

ROOT = Path(__file__).parents[2]
LONGEST = 6000

NUMBERS = [0, 1, 2, 3, 7, 64, -1, 2**31, 2**62, 2**63 - 1, 2**64]
ELEMENTS = "f16 bf16 f32 f64 f80 f128 tf32 f8E4M3FN f4E2M1FN i1 i4 i8 ui8 si32 i32 i64 i128 index"
ELEMENTS = [*ELEMENTS.split(), "complex<f32>", "complex<i8>", "vector<2xf32>"]
NUMBER = re.compile(r"(?:(?<![\w%#.^])|(?<=[\d?]x))\d+(?![\d.])")
ELEMENT = re.compile(r"(?:(?<=x)|\b)(?:bf16|f8E\w+|[fi]\d+)\b")
FUNCTION = re.compile(r"(?ms)^func\.func @.*?^}\n")
KINDS_OF_WORD = [
    re.compile(pattern)
    for pattern in (
        r"%\w+",
        r"\b(?:arith|math)\.\w+",
        r"\b(?:linalg|tensor|memref|mublaslt)\.\w+",
        r"\bd\d\b",
        r"#\w+",
        r'"\w+"',
        r"\b[a-z_]+\b",
        r"[][(){}<>,:=]",
    )
]


@functools.cache
def examples():
    """Each function of a test file that parses alone, and each small file as a whole."""
    found = []
    for path in sorted([*ROOT.glob("examples/**/*.mlir"), *ROOT.glob("test/**/*.mlir")]):
        for part in path.read_text().split("// -----"):
            text = re.sub(r"(?m)^\s*//.*\n", "", part)
            functions = FUNCTION.findall(text)
            aliases = FUNCTION.sub("", text)
            found += [aliases + each for each in functions] if len(functions) > 1 else [text]
    return [
        text for text in found if "func.func" in text and len(text) <= LONGEST and _is_valid(text)
    ]


def _is_valid(text):
    try:
        ir.Module.parse(text, new_context())
    except ir.MLIRError:
        return False
    return True


def _gets_past_the_parser(text):
    try:
        return worker.run("a mutant", _is_valid, text)
    except CompileError:  # It crashes the parser, which is worth a try too.
        return True


def _replace(text, word, new):
    return text[: word.start()] + new + text[word.end() :]


def _one_number(rng, text):
    return _replace(text, rng.choice(list(NUMBER.finditer(text))), str(rng.choice(NUMBERS)))


def _everywhere(pattern, choices, rng, text):
    """Such a change is consistent, so it often gets past the verifier."""
    old, new = rng.choice(pattern.findall(text)), str(rng.choice(choices))
    return pattern.sub(lambda word: new if word[0] == old else word[0], text)


def _one_word(rng, text):
    words = list(rng.choice(KINDS_OF_WORD).finditer(text))
    return _replace(text, rng.choice(words), rng.choice(words)[0])


def _lines(rng, text):
    lines = text.splitlines(keepends=True)
    line = lines[at := rng.randrange(len(lines))]
    if rng.random() < 0.7:
        del lines[at]
    if rng.random() < 0.6:
        lines.insert(rng.randrange(len(lines) + 1), line)
    return "".join(lines)


def _layout(rng, text):
    old, new = rng.choice([("tensor<", "tensor<1x"), ("tensor", "memref"), ("x", "x?x")])
    return text.replace(old, new, rng.choice([1, -1]))


def _bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data))
        data[at : at + rng.choice([0, 1, 1, 1, 8])] = rng.randbytes(rng.choice([0, 1, 1, 1]))
    return bytes(data)


def _bytecode(text):
    stored = io.BytesIO()
    ir.Module.parse(text, new_context()).operation.write_bytecode(stored)
    return stored.getvalue()


CHANGES = [
    _one_number,
    _one_word,
    _one_word,
    _lines,
    _layout,
    *[functools.partial(_everywhere, NUMBER, [*NUMBERS, "?"])] * 2,
    *[functools.partial(_everywhere, ELEMENT, ELEMENTS)] * 2,
]


def _changed(rng, original):
    text = original
    while text == original or rng.random() < 0.2:
        # The text may have nothing of the kind that is chosen.
        with contextlib.suppress(IndexError, ValueError):
            text = rng.choice(CHANGES)(rng, text)
    return text


@functools.lru_cache(1)
def mutant(seed):
    """A fifth are bytecode. Two fifths are redrawn until they are valid, to reach the passes."""
    rng = random.Random(seed)
    original, kind = rng.choice(examples()), rng.random()
    if kind < 0.25:
        return _bytes(rng, _bytecode(original) if kind < 0.2 else original.encode())
    for _ in range(20 if kind > 0.6 else 1):
        text = _changed(rng, original)
        if _gets_past_the_parser(text):
            break
    return text.encode()
