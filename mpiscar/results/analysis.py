"""Analyses and plots over a run's model and rows. Each imports what it needs, so opening a run stays quick."""

from functools import cached_property
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mpiscar.errors import InputError, suggestion
from mpiscar.results.arguments import number_within, real_numbers
from mpiscar.results.measuring import RunMeasures

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from mpiscar.report.findings import Findings


class RunAnalysis(RunMeasures):
    """What follows from the table and the model, without the stored vectors."""

    @cached_property
    def findings(self) -> "Findings":
        from mpiscar.report.findings import Findings

        return Findings(self.model, self.stored)

    @property
    def verdict(self) -> str:
        """Whether the model has scars: "scars", "none", or "undecided" where its levels cannot tell."""
        return self.findings.scars.verdict

    @property
    def reason(self) -> str:
        """Why the verdict is what it is, in a sentence."""
        return self.findings.scars.reason

    def scars(self) -> "pd.DataFrame":
        """The eigenstates that are scars, by ascending energy. Any method that takes `rows` takes this table.

        Returns:
            For each, its `energy`, `sector` and `row`; its `kind`, exact or approximate; its `source`, given or
            found; and its `tower`, `entropy` and `significance`. Empty where there are none.
        """
        return self.findings.scars.scars()

    def towers(self) -> "pd.DataFrame":
        """The families of scars.

        Returns:
            For each, how many `scars` it has and their `spacing` in energy. An exact tower has the local `rule` that
            it obeys, and an approximate one the `reference` state that revives, with its `fidelity` and `period`.
        """
        return self.findings.scars.towers()

    def candidates(self) -> "pd.DataFrame":
        """The states that are in no tower, but stand out from their neighbours in energy by more than chance allows.

        Returns:
            Their rows of the table, best first, with their neighbours' values and the `reason` for each.
        """
        return self.findings.candidates.copy()

    def level_statistics(self, *, edge: float = 0.15) -> "pd.DataFrame":
        """The mean of r = min(s_i, s_i+1) / max(s_i, s_i+1) over the level spacings s of each block.

        Fragments and total spins are kept apart, and blocks with the same spacings, such as k and -k, count once.

        Args:
            edge: The share of the sector's energy range that is left out at each end.

        Returns:
            A row for each block: the number of `ratios`, their `mean_ratio` and its `error`, and the `ensemble` with
            the mean that is `expected` if the block is chaotic. Integrable levels give 0.386.

        >>> run = mpiscar.run({"model": {"name": "pxp", "n": 14}}, until="diagonalize")
        >>> run.level_statistics()["ensemble"].tolist()
        ['GOE', 'GOE']
        """
        return self.findings.level_statistics(number_within(edge, "edge", 0, 0.5))

    def fidelity(self, times: ArrayLike, rows: Any = None) -> np.ndarray:
        """F(t) = |sum_a exp(-i E_a t)|^2 / N^2: the revivals of the equal superposition of N eigenstates.

        Args:
            times: Any real numbers.
            rows: The eigenstates, by default all.

        Returns:
            F at each time.
        """
        from mpiscar.dynamics.fidelity import fidelity

        return fidelity(self._energies(rows), real_numbers(times, "times"))

    def quench(self, times: ArrayLike, state: Any = None) -> np.ndarray:
        """F(t) = |<psi|exp(-i H t)|psi>|^2 under this run's model. `mpiscar.quench` measures more.

        Args:
            times: Any real numbers.
            state: Any state that `mpiscar.quench` takes, such as "10". By default the reference state.

        Returns:
            F at each time.
        """
        from mpiscar.results.quench import run_quench

        times = real_numbers(times, "times")
        return run_quench(self.model, state, {"times": times})["fidelity"].to_numpy() if len(times) else times

    def quench_table(self) -> "pd.DataFrame":
        """The job's quench, as `mpiscar.quench` gives it and as quench.csv has it."""
        from mpiscar.dynamics.records import QuenchRecord
        from mpiscar.results.quench import frame

        record = self.store.record(QuenchRecord)
        if record is None:
            raise InputError(f"{self.store.folder} has no quench. Run `mpiscar quench` on its job.")
        return frame(self.store.frame(record.data[0]), record.found)

    def density(self, width: float, rows: Any = None, *, differences: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """The density of some states' energies, as a sum of Gaussians.

        Args:
            width: The Gaussians' standard deviation.
            rows: The states, by default all.
            differences: Whether to take E_a - E_b for all a != b in place of the energies.

        Returns:
            A grid of energies, and the states or pairs per unit energy on it.
        """
        from mpiscar.analysis.densities import difference_density, energy_density

        if not isinstance(width, Real) or not 0 < float(width) < np.inf:
            raise InputError(f"The width of the broadening must be a positive number, not {width!r}.")
        density = difference_density if differences else energy_density
        return density(self._energies(rows), float(width))

    def plot(self, y: Any = "entropy", x: str = "energy", *, sector: int | None = None, ax: Any = None) -> "Axes":
        """Draw each state as a point, with the scars picked out. States with an arbitrary basis are left out.

        Args:
            y: A column's name, or one value for each row of the table.
            x: A column's name.
            sector: The only sector to draw, by default all.
            ax: The Matplotlib axes to draw in, by default new ones.

        Returns:
            The axes.
        """
        from matplotlib.axes import Axes

        from mpiscar.report.style import scatter

        states = self.findings.states
        if not isinstance(y, str):
            values = np.asarray(y, dtype=object)
            if values.shape != (len(self.stored.rows),) or not all(isinstance(v, Real | np.bool_) for v in values):
                raise InputError(f"Give a column's name, or one number for each of the {len(self.stored.rows)} rows.")
            states = states.assign(value=values.astype(float)[states.index])
            y = "value"
        for column in (x, y):
            if not isinstance(column, str) or column not in states:
                raise InputError(f"The table has no column {column!r}. {suggestion(str(column), list(states))}")
        if sector is not None:
            label = self.model.build().sector(number_within(sector, "sector", -np.inf)).label  # type: ignore[arg-type]
            states = states[states["sector"] == label]
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        if not isinstance(ax, Axes):
            raise InputError(f"ax must be Matplotlib axes, not {type(ax).__name__}.")
        scatter(ax, states, self.model, y, x)
        if len(ax.get_legend_handles_labels()[0]) > 1:
            ax.legend()
        return ax

    def _energies(self, rows: Any) -> np.ndarray:
        states = self._states(rows)
        if not len(states):
            raise InputError("No state was chosen. Give at least one row.")
        return self.stored.energies[states]
