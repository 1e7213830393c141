"""Times one subject. Each rival is the same program, under limits that force its route."""

from __future__ import annotations

import dataclasses
import functools
import math
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mublaslt_mlir.execution.function import Function
from mublaslt_mlir.probe.problem import DTYPES, Array
from mublaslt_mlir.probe.timing import programs, verdicts
from mublaslt_mlir.probe.timing.programs import LAYERS, SIBLINGS, WIDTH
from mublaslt_mlir.probe.timing.race import DisagreementError, Race, rising, rival
from mublaslt_mlir.probe.worker import answer_with
from mublaslt_passes.target import few_rows, profiles
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.targets import Capabilities, Signature

_ROWS = 16, 128, 1024, 4096
_ODD_SIZES = 255, 511, 1023, 2047
_KEYS = Limits.attention_keys, 64, 128, 256, 512
_FEW_ROWS = 1, 4, 16
_HALF = Signature("f16", "f16", "f32")
# The type that is timed, and those that it stands for.
_EPILOGUE_TYPES = {"f16": ["f16", "bf16"], "f32": ["f32"]}
_PERIOD = 100_003

RaceOf = Callable[[Iterable[Function]], Race]
_random = np.random.default_rng(0)


def _data(element: str, *shape: int, spread: float = 1) -> Array:
    values = _random.uniform(-spread, spread, _PERIOD).astype(DTYPES[element])
    return np.resize(values, shape)


def _weights(element: str) -> Array:
    return _data(element, WIDTH, WIDTH, spread=math.sqrt(3 / WIDTH))


def _under(found: Capabilities, **limits: Any) -> Capabilities:
    return dataclasses.replace(found, limits=Limits(**limits))


def _has_slow_epilogues(found: Capabilities, race_of: RaceOf, element: str) -> bool:
    signature = Signature(element, element, "f32")
    if not found.has("bias", signature):
        return False
    activation = next((x for x in programs.ACTIVATIONS if found.has(x, signature)), None)
    source = programs.layers_with_epilogues(element, activation)
    apart = _under(found, slow_epilogues=frozenset({element}))
    race = race_of((rival(source, found), rival(source, apart)))
    fixed = _weights(element), _data(element, WIDTH)
    times = rising(_ROWS[:-1], lambda rows: race.seconds([_data(element, rows, WIDTH), *fixed]))
    return verdicts.has_slow_epilogues(times)


def _epilogues(found: Capabilities, race_of: RaceOf) -> Mapping[str, Any]:
    slow = [x for x in _EPILOGUE_TYPES if _has_slow_epilogues(found, race_of, x)]
    return {"slow_epilogues": [each for x in slow for each in _EPILOGUE_TYPES[x]]}


def _joining(found: Capabilities, race_of: RaceOf) -> Mapping[str, Any]:
    if _HALF not in found.signatures:
        return {}
    source, weights = programs.layers_of_siblings(), SIBLINGS * LAYERS
    frozen = range(1, weights + 1)
    rivals = (
        rival(source, _under(found, joined_terms=0), frozen),
        rival(source, found, frozen),
        rival(source, _under(found, call_microseconds=1e9)),
    )
    race, fixed = race_of(rivals), [_weights("f16") for _ in frozen]
    times = rising(_ROWS, lambda rows: race.seconds([_data("f16", rows, WIDTH), *fixed]))
    by_terms = ((rows * SIBLINGS * WIDTH**2, seconds) for rows, seconds in times)
    return verdicts.joining(by_terms, weights - LAYERS, LAYERS, SIBLINGS * fixed[0].nbytes)


def _padding(found: Capabilities, race_of: RaceOf) -> Mapping[str, Any]:
    if _HALF not in found.signatures or found.signatures[_HALF].multiple > 1:
        return {}
    forced = (_under(found, padded_size=size) for size in (verdicts.NEVER_PADDED, 1))
    race = race_of(rival(programs.SQUARE_PRODUCT, each) for each in forced)
    return verdicts.padding(
        rising(_ODD_SIZES, lambda size: race.seconds([_data("f16", size, size) for _ in "ab"]))
    )


def _attention(found: Capabilities, race_of: RaceOf) -> Mapping[str, Any]:
    routes = "kernel", "blocks"
    if not found.attention.issuperset(routes):
        return {}
    # Matrix units leave the portable kernel only f32.
    element = "f32" if "matrix_units" in found.attention else "f16"

    def seconds(keys: int) -> list[float]:
        queries = max(keys, Limits.attention_queries)
        source = programs.attention(element, queries, keys)
        forced = (dataclasses.replace(found, attention=frozenset({x})) for x in routes)
        shapes = ((programs.HEADS, n, programs.HEAD_WIDTH) for n in (queries, keys, keys))
        race = race_of(rival(source, each) for each in forced)
        return race.seconds([_data(element, *shape) for shape in shapes])

    return verdicts.attention(rising(_KEYS, seconds))


def _few_rows(limit: str, stored: str, found: Capabilities, race_of: RaceOf) -> Mapping[str, Any]:
    if _HALF not in found.signatures:
        return {}
    # Bytes of -1, 0 and 1 keep every layer within the range of f16.
    weights = _data("i8", WIDTH, WIDTH, spread=1.5) if stored == "i8" else _weights("f16")

    def seconds(rows: int) -> list[float]:
        source = programs.layers_of_few_rows(rows, stored)
        others = {"few_rows": 0, "few_rows_narrow": 0}
        forced = (dataclasses.replace(found, product_limits=others | {limit: x}) for x in (rows, 0))
        race = race_of(rival(source, each) for each in forced)
        return race.seconds([_data("f16", rows, WIDTH, spread=0.1), *[weights] * LAYERS])

    usual = getattr(few_rows.limits(found), limit)
    measured = verdicts.few_rows(rising(_FEW_ROWS, seconds), usual)
    return {} if measured == usual else {limit: measured}


_SUBJECTS: dict[str, Callable[[Capabilities, RaceOf], Mapping[str, Any]]] = {
    "epilogues": _epilogues,
    "joining": _joining,
    "padding": _padding,
    "attention": _attention,
    "few rows": functools.partial(_few_rows, "few_rows", "f16"),
    "narrow weights": functools.partial(_few_rows, "few_rows_narrow", "i8"),
}


def _time(subject: str, turns: str, target: str, device: int, profile: str) -> Mapping[str, Any]:
    race_of = functools.partial(Race, device=device, turns=Path(turns))
    try:
        return _SUBJECTS[subject](profiles.resolve(target, profile), race_of)
    except DisagreementError as error:
        sys.exit(f"WRONG: {error}")


if __name__ == "__main__":
    answer_with(_time)
