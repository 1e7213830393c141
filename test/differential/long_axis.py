"""One long axis: its length, the room that it leaves the others, and data to sum along it."""

import numpy as np

SHORTEST_POWER, LONGEST_POWER = 8, 20
ROLE_WEIGHTS = {"k": 3, "m": 2, "n": 2, "b": 3}
# No step that is optional makes a larger array.
MOST_ELEMENTS = 1 << 21
# None is 0, so every term of a product counts.
SMALL_INTEGERS = np.array([1, -1, 2, -2])
# These keep an operand's values exact in every type.
EXACT_FACTORS = (2, -1, 0.5, 1)


def draws_long_axis(choose):
    """A program's first choice, so every fifth seed has one."""
    return choose.one_in(5)


def draw_length(choose):
    """Log-uniform, and half of the time next to a power of two."""
    if choose.one_in(2):
        power = SHORTEST_POWER + choose.below(LONGEST_POWER - SHORTEST_POWER + 1)
        return min(2**power + choose.pick((0, 1, -1, 1, 8)), 2**LONGEST_POWER)
    start = 2 ** (SHORTEST_POWER + choose.below(LONGEST_POWER - SHORTEST_POWER))
    return round(start * 2 ** (choose.below(1024) / 1024))


def room_beside(role, length):
    """The most that the other axes' sizes may multiply to.

    A long K gets more, since the result is small and the steps after the product cost nothing.
    """
    return max(6, (1 << 21) // length) if role == "k" else max(3, (1 << 17) // length)


def landmarks(random, length, count):
    """`count` positions: both ends, and either side of powers of two or anywhere."""
    powers = [2**power for power in range(SHORTEST_POWER, length.bit_length()) if 2**power < length]
    edges = [position for power in reversed(powers) for position in (power, power - 1)]
    fixed = [length - 1, 0, *edges][: max(2, count // 2)]
    return [*fixed, *random.integers(length, size=max(0, count - len(fixed)))]
