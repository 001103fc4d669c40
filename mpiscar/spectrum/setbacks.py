"""The ways in which solving an interval can fall short. Each has its remedy in `solve`, so users seldom see one."""

from collections.abc import Sequence

from mpiscar.errors import MpiscarError


class NotConverged(MpiscarError):
    """This method cannot do it. The remedy is another method."""


class OverBudget(MpiscarError):
    """It has taken so much more work than planned that another method is the better bet."""


class Crowded(MpiscarError):
    """The interval holds more than its Krylov basis can resolve. The remedy is to divide it at `cuts`."""

    def __init__(self, cuts: Sequence[float]) -> None:
        super().__init__("The interval holds too many levels, or they lie too close together.")
        self.cuts = cuts


class LevelOnEdge(MpiscarError):
    """Rounding would decide on which side of `edge` a level lies. The remedy is to move the edge."""

    def __init__(self, edge: float) -> None:
        super().__init__(f"A level lies on the edge of a slice, at {edge!r}.")
        self.edge = edge
