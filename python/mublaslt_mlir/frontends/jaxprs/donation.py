"""Gives the memory of donated arguments to results."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import jax

from .equations import is_ref, variables
from .updates import is_update


def donors_of(equations: Sequence[Any], donated: Iterable[Any]) -> dict[Any, Any]:
    """For each donated argument, and each update of one, that argument."""
    donors = {name: name for name in donated}
    for each in filter(is_update, equations):
        for name in variables(each.invars[:1]):
            donors |= {each.outvars[0]: donors[name]} if name in donors else {}
    return donors


def pair_up(
    spare: Mapping[int, Any], outputs: Sequence[Any], donors: Mapping[Any, Any]
) -> dict[int, int]:
    """For the inputs that nothing needs afterwards, by number, the output that takes their place.

    That is the input's last update, or else the first output of its type, as under `jax.jit`.
    """
    free, pairs = dict(enumerate(outputs)), {}
    for index, name in spare.items():
        updates = [n for n, output in free.items() if donors.get(output) is donors[name]]
        if updates and free[updates[-1]].aval == name.aval:
            pairs[index] = updates[-1]
            del free[updates[-1]]
    for index, name in spare.items():
        alike = [n for n, output in free.items() if output.aval == name.aval]
        if alike and index not in pairs:
            pairs[index] = alike[0]
            del free[alike[0]]
    return pairs


def kept_apart(constant: Any, donated: Iterable[Any]) -> Any:
    """A copy of a closed-over array that is also donated, as `jax.jit` has one of its own."""
    if is_ref(constant):
        return constant
    alike = (each for each in donated if each.shape == constant.shape)
    is_donated = any(x.unsafe_buffer_pointer() == constant.unsafe_buffer_pointer() for x in alike)
    return constant.copy() if is_donated else constant


def take(arrays: Sequence[Any], donated: Sequence[int]) -> Sequence[Any]:
    """Deletes the donated arrays, and puts in their place ones whose memory nothing else sees.

    XLA moves the memory if it can, and copies an array that NumPy, for one, also holds.
    """
    moved = _pass_through([arrays[index] for index in donated])
    jax.block_until_ready(moved)  # type: ignore[no-untyped-call]
    taken = dict(zip(donated, moved, strict=True))
    return [taken.get(index, array) for index, array in enumerate(arrays)]


_pass_through = jax.jit(jax.lax.optimization_barrier, donate_argnums=0)
