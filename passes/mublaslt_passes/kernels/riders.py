"""Lets small kernels share one launch, where one of them updates state or checks its indices.

Their loops may differ. The largest gives the launch its own, and the others run in part of them.
"""

from __future__ import annotations

from collections.abc import Sequence

from mublaslt_passes.kernels.algebra import indices
from mublaslt_passes.kernels.algebra.nodes import Node
from mublaslt_passes.kernels.groups import Group
from mublaslt_passes.kernels.tensors import Tensor

# Above this, the idle steps of the smaller loops cost more than a launch.
_MOST_ELEMENTS = 1 << 16
_MOST_WAITING = 8


def share_launches(groups: Sequence[Group]) -> list[Group]:
    """Makes groups riders of later ones, and returns the others."""
    writers = [(whole, group) for group in groups for whole in _overwritten(group)]
    if not writers:
        return list(groups)
    launched: list[Group] = []
    for group in groups:
        waiting = launched[-_MOST_WAITING:] if _is_small(group) else []
        for earlier in reversed(waiting):
            if earlier.is_early and earlier is not launched[-1]:
                continue
            if _gains(earlier, group) and _may_ride(earlier, group, writers):
                _take(group, earlier)
                launched.remove(earlier)
        launched.append(group)
    return launched


def covers(larger: Node, smaller: Node) -> bool:
    """Whether one size is known to be at least the other."""
    return indices.is_nonnegative(indices.minus(larger, smaller))


def _members(group: Group) -> list[Group]:
    return [group, *group.riders]


def _overwritten(group: Group) -> set[Tensor]:
    outputs = (output.tensor for member in _members(group) for output in member.outputs)
    return {tensor.destination.storage for tensor in outputs if tensor.destination}


def _is_small(group: Group) -> bool:
    """A dynamic size counts as 1, since it is the batch or the tokens of a step."""
    is_plain = not (group.by_rows or group.has_folds or group.outputs[0].tensor.strides is not None)
    return is_plain and 0 < sum(indices.terms(group.size).values()) <= _MOST_ELEMENTS


def _gains(earlier: Group, later: Group) -> bool:
    has_state = bool(earlier.is_early or _overwritten(earlier) or _overwritten(later))
    return has_state and _is_small(earlier)


def _may_ride(earlier: Group, later: Group, writers: Sequence[tuple[Tensor, Group]]) -> bool:
    if earlier.deadline <= later.position:
        return False
    members = _members(earlier) + _members(later)
    if not any(all(covers(a.size, b.size) for b in members) for a in members):
        return False
    # What is read in a launch must not have been overwritten, even by another part of it.
    read = {whole for member in _members(earlier) for whole in member.operands}
    is_stale = any(
        whole in read and earlier.position < writer.position <= later.position
        for whole, writer in writers
    )
    if is_stale or not _overwritten(earlier).isdisjoint(later.operands):
        return False
    return later.has_room(_words(earlier), earlier.node_count)


def _words(group: Group) -> set[Tensor | Node]:
    return group.operands | {output.tensor for output in group.outputs}


def _take(later: Group, earlier: Group) -> None:
    later.riders += _members(earlier)
    later.operands |= _words(earlier)
    later.node_count += earlier.node_count
    later.deadline = min(later.deadline, earlier.deadline)
    if earlier.is_early and not later.is_early:
        later.deadline = later.position
    earlier.riders = []
