"""Measure the states that a page shows in detail. Nothing is stored, since the page itself keeps the results."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from mpiscar.analysis.observables import measure_block
from mpiscar.analysis.portraits import entropy_by_cut, outline
from mpiscar.parallel.dask.workers import Workers
from mpiscar.results.states import Part, StoreAddress, parts_of
from mpiscar.store.encoding import Columns
from mpiscar.store.table import StoredStates

_WORTH_WORKERS = 2e6  # amplitudes. Fewer take less time than Dask does to start


@dataclass(frozen=True, eq=False)
class _Task:
    part: Part
    with_cuts: np.ndarray


def portray(stored: StoredStates, workers: Workers | None, outlined: np.ndarray, cut: np.ndarray) -> Columns:
    """`outline` of the rows `outlined`, and `entropy_by_cut` of those among them that are in `cut`. Both ascend."""
    with_cuts = np.isin(outlined, cut)
    tasks = [_Task(part, with_cuts[part.positions]) for part in parts_of(stored, stored.rows[outlined])]
    if not tasks:
        return {}
    measure = partial(_measure, StoreAddress.of(stored.store))
    amplitudes = sum(
        len(task.with_cuts) * sum(stored.store.plans[task.part.key.sector].blocks.values()) for task in tasks
    )
    if workers and amplitudes > _WORTH_WORKERS:
        done = list(workers.map(measure, tasks, name="report"))
    else:
        done = [(task, measure(task)) for task in tasks]

    positions = np.concatenate([task.part.positions for task, _ in done])
    portraits = _in_order([outlines for _, (outlines, _) in done], positions)
    if len(cut):
        portraits |= _in_order([cuts for _, (_, cuts) in done if cuts], positions[with_cuts[positions]])
    return portraits


def _measure(address: StoreAddress, task: _Task) -> tuple[Columns, Columns]:
    states = address.read_some(task.part.key, task.part.numbers)
    outlines = outline(states.block, states.amplitudes)
    if not task.with_cuts.any():
        return outlines, {}
    return outlines, measure_block(entropy_by_cut, states.model, states.block, states.amplitudes[:, task.with_cuts])


def _in_order(parts: list[Columns], positions: np.ndarray) -> dict[str, np.ndarray]:
    order = np.argsort(positions)
    return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
