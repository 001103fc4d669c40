"""Which state a job's campaign prepares: an exact scar of its model, or an eigenstate that its run has found."""

from pathlib import Path

import numpy as np
from scipy.linalg import orth

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError
from mpiscar.hardware.circuits.states import Scar
from mpiscar.results.run import Run
from mpiscar.store.paths import RunPaths
from mpiscar.text import counted
from mpiscar.workflow.job import Job

_ROUNDING = 1e-9


def exact_scar(model: Model, number: int) -> Scar:
    """Counted from 1, sector by sector. A single configuration needs no circuit, and has no controls."""
    seen = 0
    for sector in model.sectors:
        for amplitudes in model.exact_scars(sector).T:
            if np.count_nonzero(np.abs(amplitudes) > _ROUNDING) > 1:
                seen += 1
                if seen == number:
                    return _on_qubits(f"exact scar {number}, in sector {sector.label}", model, sector, amplitudes)
    raise InputError(
        f"[hardware] scar = {number}, but this model has {counted(seen, 'exact scar')} besides product states. "
        "Lower it, or set hardware.row to a row of RUN/scars.csv."
    )


def found_scar(job: Job, folder: Path, row: int) -> Scar:
    if not RunPaths(folder).store.exists():
        raise InputError(f"[hardware] row needs the eigenstates in {folder}. Run `mpiscar diagonalize` first.")
    run = Run(folder)
    if run.model.record() != job.model.record():
        raise InputError(f"{folder} holds the eigenstates of another model. Choose this job's folder with --out.")
    model = job.model.build()
    configurations, amplitudes = run.state(row)
    sector = next(sector for sector in model.sectors if int(configurations[0]) in sector)
    if np.count_nonzero(np.abs(amplitudes) > _ROUNDING) == 1:
        raise InputError(f"Row {row} is a single configuration, which has no controls. Choose another.")
    return _on_qubits(f"row {row} of the run", model, sector, amplitudes)


def _on_qubits(name: str, model: Model, sector: Sector, amplitudes: np.ndarray) -> Scar:
    lattice = model.lattice
    free = np.array(lattice.free_sites) - 1
    bits = lattice.digits(sector.configurations())[:, free].astype(np.int64)
    configurations = bits @ (1 << np.arange(len(free))[::-1])
    largest = amplitudes[np.abs(amplitudes).argmax()]
    amplitudes = amplitudes * abs(largest) / largest
    if np.abs(amplitudes.imag).max() < _ROUNDING:  # a real state takes half the angles to fit
        amplitudes = amplitudes.real
    span = orth(np.column_stack([amplitudes, model.exact_scars(sector)]), rcond=np.sqrt(_ROUNDING))
    return Scar(name, len(free), configurations, amplitudes, span)
