"""A piecewise-constant Hamiltonian, and the legs into which it cuts the way through a list of times."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mpiscar.basis.operator import Operator

_SAME_TIME = 1e-13  # relative. It lets 0.1 + 0.2 count as the end of a period of 0.3


@dataclass(frozen=True, eq=False)
class Step:
    """H for a while. A step of no duration is a kick, exp(-i H)."""

    hamiltonian: Operator
    duration: float

    @property
    def length(self) -> float:
        """The t of its exp(-i H t)."""
        return self.duration or 1.0


class Position(NamedTuple):
    """`offset` into a step, which is counted on through all periods."""

    step: int
    offset: float


START = Position(0, 0.0)


@dataclass(frozen=True, eq=False)
class Leg:
    """Evolve under one step's Hamiltonian, and stop after each of `offsets`. The first `samples` stops are measured."""

    step: int
    offsets: np.ndarray
    samples: int


@dataclass(frozen=True, eq=False)
class Drive:
    """Steps that follow each other, and start again after the last. An infinite last step ends the repetition."""

    steps: tuple[Step, ...]

    @classmethod
    def constant(cls, hamiltonian: Operator) -> "Drive":
        return cls((Step(hamiltonian, math.inf),))

    @property
    def is_constant(self) -> bool:
        return len(self.steps) == 1

    @property
    def hamiltonians(self) -> list[Operator]:
        return [step.hamiltonian for step in self.steps]

    @property
    def period(self) -> float:
        return math.fsum(step.duration for step in self.steps)

    def position(self, time: float) -> Position:
        """A time sees the kicks that fall on it, but for those that open a period, which belong to that period."""
        if self.is_constant or time == 0:
            return Position(0, time)
        slack = _SAME_TIME * time
        periods = math.floor((time + slack) / self.period)
        if periods:
            time -= periods * self.period
        first = periods * len(self.steps)
        if time <= slack:
            return Position(first, 0.0)
        for number, step in enumerate(self.steps):
            if time < step.duration - slack:
                return Position(first + number, max(time, 0.0))
            time -= step.duration
        return Position(first + len(self.steps), 0.0)

    def legs(self, start: Position, times: Sequence[float]) -> Iterator[Leg]:
        """The way from `start` through `times`, which lead away from 0."""
        positions = [self.position(time) for time in times]
        following = 0
        for count in range(start.step, positions[-1].step + 1):
            number = count % len(self.steps)
            offsets = []
            while following < len(positions) and positions[following].step == count:
                offsets.append(positions[following].offset)
                following += 1
            samples = len(offsets)
            if following < len(positions):
                offsets.append(self.steps[number].length)
            yield Leg(number, np.array(offsets) - (start.offset if count == start.step else 0), samples)

    def lengths(self, time: float) -> tuple[np.ndarray, int]:
        """For how long each step acts until `time`, and how many steps are begun."""
        end = self.position(time)
        periods, last = divmod(end.step, len(self.steps))
        repeats = periods + (np.arange(len(self.steps)) < last)
        lengths = np.array(
            [step.length * count if count else 0.0 for step, count in zip(self.steps, repeats, strict=True)]
        )
        lengths[last] += abs(end.offset)
        return lengths, end.step + 1
