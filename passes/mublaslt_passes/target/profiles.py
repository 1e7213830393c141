"""Profile files: what one device was seen to do, in place of its target's built-in entry."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from mublaslt_dialect.errors import CompileError
from mublaslt_passes.target import targets
from mublaslt_passes.target.limits import Limits
from mublaslt_passes.target.targets import (
    ATTENTION_ROUTES,
    FEATURES,
    PRODUCT_LIMITS,
    Capabilities,
    Signature,
    Support,
)

FORMAT = "mublaslt-profile"
FORMAT_VERSION = 1
_LARGEST_FILE = 1 << 22


_resolver: ContextVar[Callable[[str, str], Capabilities]] = ContextVar("resolver")


@contextlib.contextmanager
def read_once() -> Iterator[None]:
    """Within this, passes share one reading of a profile, which may be a pipe or be replaced."""
    token = _resolver.set(functools.cache(_read))
    try:
        yield
    finally:
        _resolver.reset(token)


def resolve(target: str, profile: str) -> Capabilities:
    """The capabilities in the file `profile`, or without one the target's built-in entry."""
    return _resolver.get(_read)(target, profile)


def _read(target: str, profile: str) -> Capabilities:
    built_in = targets.capabilities(target)
    if not profile:
        return built_in
    try:
        with Path(profile).open("rb") as file:
            text = file.read(_LARGEST_FILE)
    except (OSError, ValueError) as error:
        raise CompileError(f"cannot read the profile {profile}: {error}") from None
    try:
        data = json.loads(text)
        signatures = _signatures(data, target)
        return Capabilities(
            target,
            built_in.device_memory,
            signatures,
            speeds=_speeds(data),
            product_limits=_product_limits(data),
            graphs=_field(data, "graphs", bool, True),
            limits=_limits(data),
            **_attention(data),
        )
    except (ValueError, RecursionError) as error:
        raise CompileError(f"cannot use the profile {profile}: {error}") from None


def to_json(capabilities: Capabilities, notes: Mapping[str, Any] | None = None) -> str:
    """The text of a profile. `notes` say where it came from; no compile depends on them."""
    signatures = [
        signature._asdict()
        | vars(support)
        | {"features": [name for name in FEATURES if name in support.features]}
        for signature, support in capabilities.signatures.items()
    ]
    header = {"format": FORMAT, "version": FORMAT_VERSION, "target": capabilities.target}
    body: dict[str, Any] = {"signatures": signatures, "speeds": dict(capabilities.speeds)}
    body["attention"] = [name for name in ATTENTION_ROUTES if name in capabilities.attention]
    if capabilities.block_scores:
        body["block_scores"] = capabilities.block_scores
    body |= capabilities.product_limits
    body["graphs"] = capabilities.graphs
    usual = vars(Limits())
    body["limits"] = {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in vars(capabilities.limits).items()
        if value != usual[name]
    }
    body["notes"] = notes or {}
    return json.dumps(header | body, indent=1) + "\n"


def _signatures(data: Any, target: str) -> dict[Signature, Support]:
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise ValueError(f'its "format" is not "{FORMAT}"; mublaslt-doctor writes such files')
    if data.get("version") != FORMAT_VERSION:
        raise ValueError(f"its version is {data.get('version')}, but must be {FORMAT_VERSION}")
    if data.get("target") != target:
        raise ValueError(f"it describes the target {data.get('target')!r}, not {target!r}")
    return dict(_entry(entry) for entry in _field(data, "signatures", list))


def _speeds(data: Any) -> dict[str, float]:
    speeds = _field(data, "speeds", dict, {})
    for name, speed in speeds.items():
        if type(speed) not in (int, float) or not 0 < speed < 1e30:
            raise ValueError(f"the speed of {name} is {speed!r}, but must be a positive number")
    return {name: float(speed) for name, speed in speeds.items()}


def _limits(data: Any) -> Limits:
    usual, limits = vars(Limits()), dict(_field(data, "limits", dict, {}))
    for name, value in limits.items():
        if name not in usual:
            raise ValueError(f"{name!r} is not one of the limits {', '.join(usual)}")
        if isinstance(usual[name], frozenset):
            if type(value) is not list or any(type(each) is not str for each in value):
                raise ValueError(f'"{name}" is {value!r}, but must be a list of types')
            limits[name] = frozenset(value)
        elif isinstance(usual[name], int):
            if type(value) is not int or not 0 <= value < 1 << 62:
                raise ValueError(f'"{name}" is {value!r}, but must be an integer from 0 to 2^62')
        elif type(value) not in (int, float) or not 0 < value < 1e30:
            raise ValueError(f'"{name}" is {value!r}, but must be a positive number')
    return Limits(**limits)


def _attention(data: Any) -> dict[str, Any]:
    routes = _field(data, "attention", list, ["blocks"])
    for name in routes:
        if not isinstance(name, str) or name not in ATTENTION_ROUTES:
            raise ValueError(f"{name!r} is not one of the routes {', '.join(ATTENTION_ROUTES)}")
    scores = _field(data, "block_scores", int, 0)
    if not 0 <= scores < 1 << 48:
        raise ValueError(f'"block_scores" is {scores}, but must be from 0 to 2^48')
    return {"attention": frozenset(routes), "block_scores": scores}


def _product_limits(data: Any) -> dict[str, int]:
    limits = {name: _field(data, name, int) for name in PRODUCT_LIMITS if name in data}
    for name, limit in limits.items():
        if not 0 <= limit <= PRODUCT_LIMITS[name]:
            raise ValueError(f'"{name}" is {limit}, but must be from 0 to {PRODUCT_LIMITS[name]}')
    return limits


def _entry(entry: Any) -> tuple[Signature, Support]:
    signature = Signature(*(_field(entry, name, str) for name in Signature._fields))
    features = _field(entry, "features", list)
    unknown = [name for name in features if not isinstance(name, str) or name not in FEATURES]
    if unknown:
        raise ValueError(f"{unknown[0]!r} is not one of the features {', '.join(FEATURES)}")
    multiple, aux_multiple = (_field(entry, name, int, 1) for name in ("multiple", "aux_multiple"))
    if min(multiple, aux_multiple) < 1:
        raise ValueError(f"a multiple is {min(multiple, aux_multiple)}, but must be at least 1")
    k_innermost, early = (_field(entry, x, bool, False) for x in ("k_innermost", "rounds_early"))
    return signature, Support(frozenset(features), multiple, k_innermost, aux_multiple, early)


def _field(entry: Any, name: str, kind: type, default: object = None) -> Any:
    value = entry.get(name, default) if isinstance(entry, dict) else None
    if type(value) is not kind:
        raise ValueError(f'"{name}" is {value!r}, but must be of type {kind.__name__}')
    return value
