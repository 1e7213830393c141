"""The device on which a call runs, and its target."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax

from mublaslt_dialect.errors import ArgumentError, TargetError
from mublaslt_mlir import probe

_TARGETS = {"cpu": "host", "gpu": "cuda", "cuda": "cuda", "musa": "musa"}


def default_device() -> Any:
    chosen = jax.config.jax_default_device  # type: ignore[attr-defined]
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def first_of_its_kind(device: Any) -> Any:
    return jax.local_devices(backend=device.platform)[0]


def device_of(arrays: Sequence[Any]) -> Any:
    """As in JAX, an array that is committed to a device decides, and the others follow it."""
    if any(len(array.sharding.device_set) > 1 for array in arrays):
        raise ArgumentError("an array is spread over several devices; jit takes one device's")
    devices = [device for array in arrays for device in array.sharding.device_set]
    committed = {device for array, device in zip(arrays, devices, strict=True) if array.committed}
    if len(committed) > 1:
        names = " and ".join(sorted(map(str, committed)))
        raise ArgumentError(f"the arrays are committed to incompatible devices: {names}")
    accelerators = [device for device in devices if device.platform != "cpu"]
    return [*committed, *accelerators, *devices, default_device()][0]


def target_of(device: Any) -> str:
    if device.platform not in _TARGETS:
        raise TargetError(f"there is no target for JAX's {device.platform} devices")
    return _TARGETS[device.platform]


def profile_of(device: Any, target: str) -> str:
    """The devices of one machine may differ in what their library gets right."""
    is_own = _TARGETS.get(device.platform) == target
    return probe.device_profile(target, device.local_hardware_id if is_own else 0)


def moved(value: Any, device: Any) -> Any:
    """`value` on `device`. A Ref stays where it is."""
    is_elsewhere = (
        isinstance(value, jax.Array)
        and not isinstance(value, jax.core.Tracer)
        and value.sharding.device_set != {device}
    )
    return jax.device_put(value, device) if is_elsewhere else value
