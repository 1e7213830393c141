"""Profiles that steer attention onto one route."""

import dataclasses

from mublaslt_passes.target import profiles
from mublaslt_passes.target.targets import TARGETS


def profile_with(folder, target, *routes, **changes):
    """The path of the built-in entry with only these routes."""
    path = folder / f"{'-'.join((target, *routes))}.json"
    changed = dataclasses.replace(TARGETS[target], attention=frozenset(routes), **changes)
    path.write_text(profiles.to_json(changed))
    return path
