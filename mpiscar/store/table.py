"""The rows of a run: which stored states they are, in what order, and with which columns."""

from dataclasses import dataclass

import numpy as np

from mpiscar.errors import MpiscarError
from mpiscar.spectrum.levels import level_numbers, selected
from mpiscar.store.records import Batch, SliceKey
from mpiscar.store.store import Store


@dataclass(frozen=True, eq=False)
class StoredStates:
    """Every stored state, in the order of the slices. `rows` picks those of the table, in the table's order.

    Slices hold a few more states than the job asked for.
    """

    store: Store
    keys: list[SliceKey]
    slice_numbers: np.ndarray
    indices: np.ndarray
    _columns: dict[str, np.ndarray]
    rows: np.ndarray

    @classmethod
    def read(cls, store: Store) -> "StoredStates":
        if not store.diagonalized:
            raise MpiscarError(
                f"The eigenstates in {store.folder} are not all there yet. "
                "`mpiscar status` shows the progress, and running the job again resumes it."
            )
        keys, spectrum = store.slices(), store.attributes["selection"]
        parts = [store.columns(key) for key in keys]
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        energies = columns["energy"]
        numbers = np.repeat(np.arange(len(keys)), [len(part["energy"]) for part in parts]).astype(int)
        sectors, chosen = np.array([key.sector for key in keys])[numbers], np.zeros(len(energies), bool)
        for plan in store.plans.values():
            chosen[sectors == plan.sector] = selected(
                energies[sectors == plan.sector],
                plan.bounds,
                window=spectrum["window"],
                targets=plan.targets,
                count=spectrum["count"],
            )
        tolerance = max((plan.bounds.tolerance for plan in store.plans.values()), default=0)
        order = np.argsort(level_numbers(energies, tolerance), kind="stable")
        indices = np.arange(len(energies)) - np.searchsorted(numbers, numbers)
        return cls(store, keys, numbers, indices, columns, order[chosen[order]])

    def column(self, name: str) -> np.ndarray:
        """A solver's column, over all stored states."""
        return self._columns[name]

    @property
    def energies(self) -> np.ndarray:
        return self._columns["energy"]

    def locate(self, state: int) -> Batch:
        """One stored state, as a batch of one."""
        index = int(self.indices[state])
        return Batch(self.keys[self.slice_numbers[state]], index, index + 1)

    def table(self) -> dict[str, np.ndarray]:
        store, rows = self.store, self.rows
        of_row = self.slice_numbers[rows]
        columns = {
            "energy": np.sort(self.energies[rows]),  # within a level, the order of rounding means nothing
            "residual": self.column("residual")[rows],
            "sector": np.array([key.sector for key in self.keys], int)[of_row],
            "block": np.array([key.block for key in self.keys], str)[of_row],
            "degeneracy": self.column("degeneracy")[rows],
            "basis_fixed": self.column("basis_fixed")[rows],
        }
        for stage in (stage for stage in dict.fromkeys([*store.stages, *store.published]) if stage in store.published):
            record = store.published[stage]
            for name, states in record.get("flags", {}).items():
                columns[name] = np.isin(rows, states)
            columns |= {name: np.full(len(rows), value) for name, value in record.get("constants", {}).items()}
            for result in record.get("results", ()):
                columns |= {name: values[rows] for name, values in store.results(result).items()}
        return columns
