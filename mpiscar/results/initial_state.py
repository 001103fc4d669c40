"""The forms in which users give the state of a quench."""

from typing import Any

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.dynamics.settings import QuenchTable, RowsTable
from mpiscar.dynamics.states import SparseState, product_state
from mpiscar.errors import InputError


def from_settings(model: Model, settings: QuenchTable) -> SparseState:
    lattice = model.lattice
    state = settings.state
    if state is None:
        if model.reference is None:
            raise InputError('This model has no reference state. Name the state of the quench, as in state = "10".')
        return SparseState.pattern(model.reference)
    if isinstance(state, str):
        return SparseState.pattern(lattice.parse(state, "The state"))
    if isinstance(state, RowsTable):
        from mpiscar.results.run import Run

        return superposition(model, Run(state.run), list(state.rows))
    if isinstance(state, dict):
        configurations = [lattice.parse(pattern, "The state's pattern") for pattern in state]
        return SparseState.of(np.array(configurations, np.int64), np.array([complex(a) for a in state.values()]))
    if lattice.n % len(state) or any(len(site) != lattice.levels for site in state):
        raise InputError(
            f"A product state lists {lattice.levels} amplitudes for each of the {lattice.n} sites, or for a few sites "
            "that repeat to fill them."
        )
    unit_cell = np.array([[complex(amplitude) for amplitude in site] for site in state])
    return product_state(model, np.tile(unit_cell, (lattice.n // len(state), 1)), project=settings.project)


def superposition(model: Model, run: Any, rows: Any) -> SparseState:
    """The equal superposition of rows of a run, which may be of another model on the same sites."""
    theirs = run.model.build().lattice
    if (theirs.n, theirs.levels) != (model.n, model.lattice.levels):
        raise InputError(
            f"The states of {run.folder} have {theirs.n} sites of {theirs.levels} levels, unlike the model."
        )
    parts = [run.state(row) for row in run.row_numbers(rows)]
    if not parts:
        raise InputError("No state was chosen. Give at least one row.")
    return SparseState.of(*map(np.concatenate, zip(*parts, strict=True)))


def from_python(model: Model, state: Any) -> SparseState | None:
    """A vector, (configurations, amplitudes) or (run, rows). None for the forms that a job file has too."""
    if isinstance(state, tuple) and len(state) == 2 and hasattr(state[0], "row_numbers"):
        return superposition(model, *state)
    if isinstance(state, tuple) and len(state) == 2 and _is_configurations(state[0]):
        amplitudes = _numbers(state[1])
        if amplitudes is None or amplitudes.ndim not in (1, 2) or len(amplitudes) != len(state[0]):
            raise InputError("A state (configurations, amplitudes) needs one amplitude for each configuration.")
        if not np.all((state[0] >= 0) & (state[0] < model.lattice.levels**model.n)):
            raise InputError(f"Some of the state's configurations are none of {model.n} sites.")
        return SparseState.of(state[0], amplitudes.reshape(len(amplitudes), -1).sum(axis=1))
    vector = _numbers(state)
    if vector is None or vector.ndim != 1:
        return None
    dimension = sum(sector.dimension for sector in model.sectors)
    if len(vector) == model.lattice.levels**model.n:
        return SparseState.of(np.arange(len(vector)), vector)
    if len(vector) == dimension:
        return SparseState.of(np.sort(np.concatenate([sector.configurations() for sector in model.sectors])), vector)
    raise InputError(
        f"The state has {len(vector):,} amplitudes, but the model has {dimension:,} configurations. Give one for "
        'each, in ascending order, or a pattern in quotes such as "10".'
    )


def _is_configurations(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "iu"


def _numbers(value: Any) -> np.ndarray | None:
    try:
        array = np.asarray(value)
    except ValueError:  # ragged
        return None
    return array if array.dtype.kind in "iufc" else None
