"""Turn the basis of a degenerate level so that given states become rows of the table."""

from collections.abc import Sequence

import numpy as np

from mpiscar.basis.sector import Sector
from mpiscar.scars.eigenstates import Eigenstates
from mpiscar.spectrum.degenerate import independent

_NEGLIGIBLE = 1e-4  # a shorter projection is a symmetry's zero, or lies in the rows that are kept
_ALIGNED = 1e-10


def anchor(
    eigenstates: Eigenstates,
    sector: Sector,
    level: int,
    scars: np.ndarray,
    *,
    kept: Sequence[int],
    references: Sequence[int],
) -> list[int]:
    """In each series of a level, put the projections of `scars` first, and then those of the `references`.

    Args:
        eigenstates: receive the new amplitudes in `rotated`, and the columns that change with them.
        sector: whose configurations the columns of `scars` run over.
        level: its number in `eigenstates.levels`.
        scars: eigenstates in that level. There may be none.
        kept: states that stay as they are.
        references: configurations.

    Returns:
        The states that, together with those kept, span the scars' projections on the blocks.
    """
    spanning: list[int] = []
    for series in eigenstates.series:
        states = series.states[eigenstates.levels[series.states] == level]
        states = np.setdiff1d(states[eigenstates.has_vector[states]], kept)
        if not len(states):
            continue
        block = eigenstates.block(series.block)
        amplitudes = eigenstates.amplitudes(states)
        products = [block.project(np.array([x]), np.ones(1)) for x in references if x in sector]
        of_scars = _spanned(amplitudes, block.from_sites(scars))
        anchors = independent(np.column_stack([of_scars, *(_spanned(amplitudes, p[:, None]) for p in products)]))
        spanning += states[: of_scars.shape[1]].tolist()
        _rotate(eigenstates, states, amplitudes, anchors)
    return spanning


def _spanned(amplitudes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Orthonormal coefficients over the columns of `amplitudes`, which span the vectors' projections."""
    coefficients = amplitudes.conj().T @ vectors
    if np.iscomplexobj(coefficients) and not np.iscomplexobj(amplitudes):
        # In a real block the conjugate of a scar is one too.
        coefficients = np.hstack([coefficients.real, coefficients.imag])
    return independent(coefficients[:, np.linalg.norm(coefficients, axis=0) > _NEGLIGIBLE])


def _rotate(eigenstates: Eigenstates, states: np.ndarray, amplitudes: np.ndarray, anchors: np.ndarray) -> None:
    columns = eigenstates.columns
    count = anchors.shape[1]
    fixed = np.arange(len(states)) < (len(states) if count + 1 == len(states) else count)
    is_aligned = np.all(np.abs(np.diagonal(anchors)) > 1 - _ALIGNED)
    if not count or (is_aligned and columns["basis_fixed"][states[fixed]].all()):
        return
    rotated = amplitudes @ np.linalg.qr(anchors, mode="complete").Q
    eigenstates.rotated |= dict(zip(states.tolist(), rotated.T, strict=True))
    columns["basis_fixed"][states] = fixed
    model = eigenstates.model
    block = eigenstates.block(int(eigenstates.block_numbers[states[0]]))
    if model.reference is not None and model.reference in block.sector:
        reference = block.project(np.array([model.reference]), np.ones(1))
        columns["reference_weight"][states] = np.abs(reference.conj() @ rotated) ** 2
