"""The source of a program's random choices. A choice of 0 always gives the simplest program."""

import random


class Choices:
    def __init__(self, below):
        """`below(n)` returns an integer in [0, n)."""
        self._below = below
        self.made = []

    @staticmethod
    def from_seed(seed):
        """The first choice is the seed's remainder, so consecutive seeds take it in turn."""
        first, draw = [seed], random.Random(seed).randrange
        return Choices(lambda n: first.pop() % n if first else draw(n))

    @staticmethod
    def replaying(made):
        rest = iter(made)
        return Choices(lambda n: next(rest, 0) % n)

    def below(self, n):
        self.made.append(self._below(n))
        return self.made[-1]

    def one_in(self, n):
        return self.below(n) == n - 1

    def pick(self, options):
        return options[self.below(len(options))]

    def weighted(self, weights):
        return self.pick([option for option, weight in weights.items() for _ in range(weight)])

    def shuffled(self, items):
        rest = list(items)
        return tuple(rest.pop(self.below(len(rest))) for _ in range(len(rest)))
