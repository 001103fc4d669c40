"""Analyses and plots over a run's model and rows. Each imports what it needs, so opening a run stays quick."""

from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from mpiscar.errors import InputError, suggestion
from mpiscar.settings import validated
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from mpiscar.models.table import ModelTable
    from mpiscar.report.findings import Findings


class RunAnalysis:
    """`rows` are row numbers, a mask over the table, or a part of the table itself. By default they are all rows."""

    store: Store

    @cached_property
    def model(self) -> "ModelTable":
        from mpiscar.models.table import model_table

        return model_table(self.store.job["model"], source=str(self.store.folder))

    @cached_property
    def stored(self) -> StoredStates:
        return StoredStates.read(self.store)

    @cached_property
    def findings(self) -> "Findings":
        from mpiscar.report.findings import Findings

        return Findings(self.model, self.stored)

    def candidates(self) -> "pd.DataFrame":
        """Marked states that are not known scars, by descending q, with the report's evidence."""
        return self.findings.candidates.copy()

    def level_statistics(self, *, edge: float = 0.15) -> "pd.DataFrame":
        """Each block's mean spacing ratio, without zero modes and the share `edge` of the range at each end."""
        return self.findings.level_statistics(edge)

    def entropy(self, cut: int, rows: Any = None, *, client: Any = None) -> np.ndarray:
        """The entropy of sites 1..cut, in nats. A Dask `client` spreads the work."""
        return self._measure({"cuts": cut}, rows, client)

    def expectation(
        self, operators: str, coupling: Any = 1.0, *, sites: Any = None, rows: Any = None, client: Any = None
    ) -> np.ndarray:
        """Re <psi|O|psi>, where O is an operator string summed along the chain, or over its first `sites`."""
        term = {"operators": operators, "coupling": coupling, "sites": sites}
        return self._measure({"operators": {"value": term}}, rows, client)

    def fidelity(self, times: ArrayLike, rows: Any = None) -> np.ndarray:
        """F(t) of the equal superposition of these eigenstates."""
        from mpiscar.dynamics.fidelity import fidelity

        return fidelity(self._energies(rows), _times(times))

    def quench(self, times: ArrayLike, state: str | None = None) -> np.ndarray:
        """F(t) of a product state such as "10", by default the reference state, by Krylov evolution."""
        from mpiscar.dynamics.fidelity import quench

        model = self.model.build()
        configuration = model.reference if state is None else self.model.configuration(state, "The state")
        if configuration is None:
            raise InputError('This model has no reference state. Name a product state, as in state="10".')
        return quench(model, configuration, _times(times))

    def density(self, width: float, rows: Any = None, *, differences: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """A grid, and the Gaussian-broadened density of these states' energies, or of their differences."""
        from mpiscar.analysis.densities import difference_density, energy_density

        if not 0 < width < np.inf:
            raise InputError(f"The width of the broadening must be positive, not {width}.")
        return (difference_density if differences else energy_density)(self._energies(rows), width)

    def plot(self, y: Any = "entropy", x: str = "energy", *, sector: int | None = None, ax: Any = None) -> "Axes":
        """A column, or a value for each row, against another column. States with an arbitrary basis are left out."""
        from mpiscar.report.style import scatter

        states = self.findings.states
        if not isinstance(y, str):
            if np.shape(y) != (len(self.stored.rows),):
                raise InputError(f"Give a column's name, or one value for each of the {len(self.stored.rows)} rows.")
            states, y = states.assign(value=np.asarray(y)[states.index]), "value"
        for column in {x, y} - set(states.columns):
            raise InputError(f"The table has no column {column!r}. {suggestion(column, list(self.findings.table))}")
        if sector is not None:
            states = states[states["sector"] == self.model.build().sector(sector).label]
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.subplots(layout="constrained")[1]
        if len(scatter(ax, states, self.model, y, x).get_legend_handles_labels()[0]) > 1:
            ax.legend()
        return ax

    def _states(self, rows: Any) -> np.ndarray:
        """The positions of these rows among the stored states."""
        if rows is None:
            return self.stored.rows
        picked = np.atleast_1d(rows.index if hasattr(rows, "columns") else rows)
        try:
            return self.stored.rows[picked if picked.size else picked.astype(int)]
        except IndexError:
            count = len(self.stored.rows)
            raise InputError(
                f"Give row numbers below {count}, a mask of that length, or a part of the table."
            ) from None

    def _energies(self, rows: Any) -> np.ndarray:
        if not len(states := self._states(rows)):
            raise InputError("No state was chosen. Give at least one row.")
        return self.stored.energies[states]

    def _measure(self, settings: dict[str, Any], rows: Any, client: Any) -> np.ndarray:
        from mpiscar.analysis.observables import column_values
        from mpiscar.analysis.settings import AnalysisTable
        from mpiscar.results.states import measure_states

        table, lattice = validated(AnalysisTable, settings, source="analysis"), self.model.build().lattice
        measure = partial(column_values, table.columns(lattice))
        return measure_states(self.stored, self._states(rows), measure, client)


def _times(times: ArrayLike) -> np.ndarray:
    values = np.ravel(times).astype(float)
    if not np.isfinite(values).all():
        raise InputError("The times must all be finite.")
    return values
