"""The rows of a run: which stored states they are, in what order, and with which columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mpiscar.errors import MpiscarError
from mpiscar.spectrum.levels import level_numbers, selected
from mpiscar.store.encoding import joined
from mpiscar.store.published import Record
from mpiscar.store.records import Batch, SliceKey
from mpiscar.store.store import Store

ROUNDING = 2e-14
"""Rows whose energies differ by less than this times the spectral radius keep the order of their blocks."""

_INTERNAL = ("exact_scar_weight", "reference_weight")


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
        return cls.so_far(store)

    @classmethod
    def so_far(cls, store: Store, keys: list[SliceKey] | None = None) -> "StoredStates":
        """The states of some slices, by default all that are planned."""
        keys = store.slices() if keys is None else keys
        parts = [store.columns(key) for key in keys]
        columns = joined(parts)
        energies = columns["energy"]
        numbers = np.repeat(np.arange(len(keys)), [len(part["energy"]) for part in parts]).astype(int)
        indices = np.arange(len(energies)) - np.searchsorted(numbers, numbers)
        sectors = np.array([key.sector for key in keys])[numbers]

        chosen = np.zeros(len(energies), bool)
        window, count = store.attributes["selection"]["window"], store.attributes["selection"]["count"]
        for plan in store.plans.values():
            inside = sectors == plan.sector
            chosen[inside] = selected(energies[inside], plan.bounds, window=window, targets=plan.targets, count=count)
        radius = max((plan.bounds.radius for plan in store.plans.values()), default=0)
        order = np.argsort(level_numbers(energies, ROUNDING * radius), kind="stable")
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
        """The solver's columns, and those of each stage that has finished."""
        columns = self._solver_columns()
        store, rows = self.store, self.rows
        for stage in dict.fromkeys([*store.stages, *store.published]):
            record = Record.from_json(store.published.get(stage, {}))
            columns |= {name: np.isin(rows, states) for name, states in record.flags.items()}
            columns |= {name: np.full(len(rows), value) for name, value in record.constants.items()}
            for result in record.results:
                columns |= {name: values[rows] for name, values in store.results(result).items()}
        return columns

    def _solver_columns(self) -> dict[str, np.ndarray]:
        rows = self.rows
        # Energies that differ by rounding alone are put in order. What that moves them by counts in the residual.
        energies = np.sort(self.energies[rows])
        columns = {
            "energy": energies,
            "residual": np.hypot(self.column("residual")[rows], energies - self.energies[rows]),
            "sector": np.array([key.sector for key in self.keys], int)[self.slice_numbers[rows]],
            "block": np.array([key.block for key in self.keys], str)[self.slice_numbers[rows]],
        }
        columns |= {name: values[rows] for name, values in self._columns.items() if name not in (*columns, *_INTERNAL)}
        if self.store.has_vectors and not self.has_vector.all():
            columns["has_vector"] = self.has_vector[rows]
        return columns

    @cached_property
    def has_vector(self) -> np.ndarray:
        """For each stored state, whether its vector is."""
        kept = np.zeros(len(self.energies), bool)
        for number, key in enumerate(self.keys):
            kept[np.searchsorted(self.slice_numbers, number) + self.store.kept(key)] = True
        return kept
