"""The fidelity F(t) = |<psi(0)|psi(t)>|^2 = |sum_a w_a exp(-i E_a t)|^2, with hbar = 1."""

from dataclasses import replace

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.errors import InputError
from mpiscar.scars.towers import reference_spectrum

MAX_KRYLOV_STEPS = 10_000
_SPARE_STEPS = 40
_PHASES_AT_ONCE = 1 << 20


def fidelity(energies: np.ndarray, times: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For a superposition of eigenstates with these probabilities, which are by default equal."""
    weights = np.ones(len(energies)) if weights is None else weights
    real, imaginary, step = np.zeros(len(times)), np.zeros(len(times)), _PHASES_AT_ONCE // (len(times) + 1) + 1
    for first in range(0, len(energies), step):
        phases = np.outer(times, energies[first : first + step])
        real += np.cos(phases) @ weights[first : first + step]
        imaginary += np.sin(phases) @ weights[first : first + step]
    return (real**2 + imaginary**2) / weights.sum() ** 2


def quench(model: Model, configuration: int, times: np.ndarray) -> np.ndarray:
    """For a product state, by Lanczos in the symmetry blocks that hold it. No eigenstate is needed.

    m steps integrate polynomials of degree 2m - 1 exactly, and exp(-iEt) over a range W of energies needs a
    degree just above W t / 2. So one Krylov space serves all times, in the memory of three vectors.
    """
    sectors = [sector for sector in model.sectors if configuration in sector]
    if not sectors:
        raise InputError(f"{configuration:0{model.n}b} lies in none of the model's sectors. Choose a state that does.")
    model = replace(model, reference=configuration)
    width = np.ptp(reference_spectrum(model, sectors[0], _SPARE_STEPS)[0])
    steps = _SPARE_STEPS + int(0.3 * width * np.abs(times).max(initial=0))
    if steps > MAX_KRYLOV_STEPS:
        longest = (MAX_KRYLOV_STEPS - _SPARE_STEPS) / (0.3 * width)
        raise InputError(f"That takes over {MAX_KRYLOV_STEPS:,} Krylov steps. Keep the times below {longest:.0f}.")
    energies, weights = reference_spectrum(model, sectors[0], steps)
    return fidelity(energies, times, weights)
