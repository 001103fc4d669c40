"""A run's stored states, as the search for scars reads them."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache, partial
from itertools import groupby

import numpy as np

from mpiscar.analysis.observables import Measure, measure_block
from mpiscar.basis.block import Block
from mpiscar.results.states import States
from mpiscar.scars.eigenstates import Eigenstates
from mpiscar.spectrum.plan.slices import covers, everything
from mpiscar.store.records import Batch, SliceKey
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates
from mpiscar.workflow.batches import Columns, map_states
from mpiscar.workflow.context import Context

_SOLVER_COLUMNS = ("energy", "basis_fixed", "exact_scar_weight", "reference_weight", "fragment", "total_spin")
_CHANGED_BY_A_ROTATION = ("basis_fixed", "reference_weight")
_KEPT_BYTES = 2e9  # of blocks, each of which holds a map of about 24 bytes for each of its sector's states


class StoredEigenstates(Eigenstates):
    """States are numbered as `StoredStates` numbers them."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self.stored = stored = StoredStates.read(context.store)
        plans = context.store.plans
        self._keys = list({(key.sector, key.block): key for key in stored.keys}.values())
        numbers = {(key.sector, key.block): number for number, key in enumerate(self._keys)}
        columns = {}
        for name in _SOLVER_COLUMNS:
            with suppress(KeyError):  # only some models have fragments or a total spin
                columns[name] = stored.column(name)
        super().__init__(
            context.model,
            [(context.model.sector(key.sector), plans[key.sector].symmetry(key.block)) for key in self._keys],
            np.array([numbers[key.sector, key.block] for key in stored.keys], int)[stored.slice_numbers],
            columns,
            {label: plan.bounds for label, plan in plans.items()},
            whole=all(covers(plan.slices, *everything(plan.bounds)) for plan in plans.values()),
        )
        follows_gap = [
            plans[key.sector].slices[key.index - 1][1] != plans[key.sector].slices[key.index][0] for key in stored.keys
        ]
        self.stretches = np.cumsum(follows_gap)[stored.slice_numbers]
        self.has_vector = stored.has_vector
        self._measures: dict[str, tuple[Measure, dict[str, np.ndarray]]] = {}
        largest = max(sector.dimension for sector, _ in self.blocks)
        self._block = lru_cache(maxsize=max(int(_KEPT_BYTES / (24 * largest)), 1))(self._read_block)

    def block(self, number: int) -> Block:
        return self._block(number)

    def _read_block(self, number: int) -> Block:
        return self._context.store.block(self._keys[number], self.blocks[number][0])

    def solved_amplitudes(self, states: np.ndarray) -> np.ndarray:
        return np.hstack([self._context.store.amplitudes(self._batch(run)) for run in self._runs(states.tolist())])

    def measure(self, name: str, measure: Measure) -> dict[str, np.ndarray]:
        measure_stored(self._context, name, measure)
        self._measures[name] = measure, self._context.store.results(name)
        return self._measures[name][1]

    def covers(self, sector: int, low: float, high: float) -> bool:
        plan = self._context.store.plans[sector]
        bottom, top = everything(plan.bounds)
        return not self._context.job.spectrum.blocks and covers(plan.slices, max(low, bottom), min(high, top))

    def save(self) -> list[str]:
        """Store the states that were rotated, and bring what was measured up to date. Returns those results' names."""
        runs = self._runs(sorted(self.rotated))
        for run in runs:
            amplitudes = np.column_stack([self.rotated[state] for state in run])
            columns = {name: self.columns[name][run] for name in _CHANGED_BY_A_ROTATION}
            batch = self._batch(run)
            self._context.store.replace_states(batch.slice, batch.start, amplitudes, columns)
            block = self.block(int(self.block_numbers[run[0]]))
            for measure, values in self._measures.values():
                for name, column in measure_block(measure, self.model, block, amplitudes).items():
                    values[name][run] = column
        for name, (_, values) in self._measures.items() if runs else ():
            write_columns(self._context, values, name=name)
        return list(self._measures)

    def _runs(self, states: list[int]) -> list[list[int]]:
        """Ascending states, cut wherever they are not consecutive in one slice."""
        places = groupby(enumerate(states), key=lambda item: (item[1] - item[0], self.stored.slice_numbers[item[1]]))
        return [[state for _, state in run] for _, run in places]

    def _batch(self, run: list[int]) -> Batch:
        first = self.stored.locate(run[0])
        return Batch(first.slice, first.start, first.start + len(run))


def measure_stored(context: Context, name: str, measure: Measure) -> None:
    map_states(context, partial(_measured, measure), result=name, name="search", phase_blind=True)


def slice_column(store: Store, result: str, key: SliceKey, name: str) -> np.ndarray:
    return np.concatenate([np.zeros(0, int), *(store.result(result, batch)[name] for batch in store.batches(key))])


def _measured(measure: Measure, states: States) -> Columns:
    return measure_block(measure, states.model, states.block, states.amplitudes)


def write_columns(context: Context, columns: Mapping[str, np.ndarray], *, name: str | None = None) -> str:
    """Store columns over all the stored states as one result. Returns its name, by default a digest of them."""
    if name is None:
        content = hashlib.sha256(b"".join(key.encode() + values.tobytes() for key, values in columns.items()))
        name = f"evidence-{content.hexdigest()[:16]}"
    first = 0
    for batch in context.store.batches():
        part = slice(first, first + batch.stop - batch.start)
        if not context.store.has_result(name, batch):
            context.store.write_result(name, batch, {key: values[part] for key, values in columns.items()})
        first = part.stop
    return name


def stored_column(context: Context, stage: str, name: str) -> np.ndarray:
    """A column that a finished stage measured, over all the stored states."""
    results = (context.store.results(result) for result in context.store.published[stage]["results"])
    return next(columns[name] for columns in results if name in columns)
