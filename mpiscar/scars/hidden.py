"""Exact scars that hide in a degenerate level, where a solver returns arbitrary mixtures.

The states of least Schmidt rank minimise log det(rho + eps) over the level, for small eps (Fazel, Hindi and Boyd,
Proc. Am. Control Conf. 2003). The slope points along the level's part of

    f(rho) psi,    f(rho) = rho / (rho + eps),

which keeps the large Schmidt components and damps the small ones. One cut alone has false minima, so three take
turns. A scar need not have a symmetry of the lattice, so the whole level is searched. But it lies in few blocks, so
starts that lie in one or two of the largest find it several times as often as any others.
"""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.linalg import get_lapack_funcs

from mpiscar.analysis.windows import Window, window
from mpiscar.basis.sector import Sector
from mpiscar.qcnn.placement import windows
from mpiscar.spectrum.degenerate import independent

_FEWEST_STARTS = 24  # in a round. About one in six finds a scar
_MOST_STARTS = 96  # where starts are cheap, and the contrast with thermal states is poor
_START_AMPLITUDES = 50_000
_STARTS_PER_STATE = 4  # a small level has few minima
_FEWEST_ROUNDS = 2  # each from new starts. More follow for as long as the last one found something
_MOST_ROUNDS = 5
_DESCENT = np.geomspace(0.01, 0.001, 60)  # eps at each step: between a scar's Schmidt weights and a thermal state's
_MOMENTUM = 0.8
_SLOWING_SHARE = 1 / 3  # the last part of the descent, over which the step falls to 0
_POLISH = np.geomspace(0.001, 1e-13, 60)
_SHIFT = 0.3  # about the mean of f on other states. Taking it off speeds up the polish
_POLISHED_STARTS = 6
_SAME = 0.9  # of a start's weight in the span of others, above which it leads to nothing new
_FINISHING_STEPS = 40
_KEPT_WEIGHT = 1e-9  # Schmidt weights above this belong to a scar that has been polished
_NEW_LENGTH = 1e-3
# Past these, the search would take longer than the solve.
MOST_AMPLITUDES = 3e7  # in the level
_MOST_PRODUCTS = 3e7  # in one reduced density matrix


def is_affordable(sector: Sector, states: int) -> bool:
    if sector.dimension * states > MOST_AMPLITUDES:
        return False
    rows, columns = sorted(_cuts(sector)[0].shape)
    return rows**2 * columns <= _MOST_PRODUCTS


def low_rank_states(
    sector: Sector, blocks: Sequence[np.ndarray], accept: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Independent unit columns in a level, of locally least Schmidt rank.

    Args:
        sector: whose configurations the columns run over.
        blocks: for each symmetry block, orthonormal columns that span its part of the level.
        accept: says which of some columns are scars.
    """
    level = _Level(sector, _basis(np.hstack(blocks)))
    rough = _Level(sector, _in_single_precision(level.basis))  # the descent's eps is far above its rounding
    starts = [level.basis.conj() @ block for block in blocks]
    rng = np.random.default_rng(0)
    affordable = np.clip(_START_AMPLITUDES // sector.dimension, _FEWEST_STARTS, _MOST_STARTS)
    start_count = min(affordable, _STARTS_PER_STATE * len(level.basis))
    found = np.zeros((0, len(level.basis)), level.basis.dtype)
    for rounds in range(1, _MOST_ROUNDS + 1):
        count = len(found)
        descended = rough.descend(_in_single_precision(_draw(rng, starts, start_count, level.basis.dtype)))
        polished = level.polish(level.most_promising(_unit(descended.astype(found.dtype)), found))
        for state in polished[accept((polished @ level.basis).T)] if len(polished) else ():
            if _weight_in(found, state) < 1 - _NEW_LENGTH**2:
                found = np.vstack([found, level.finish(state)])
        if len(found) == len(level.basis) or (len(found) == count and rounds >= _FEWEST_ROUNDS):
            break
    return (found @ level.basis).T


def _basis(columns: np.ndarray) -> np.ndarray:
    """Orthonormal rows with the same span. They are real if it allows, as a real Hamiltonian's whole level does."""
    if np.iscomplexobj(columns):
        parts = np.hstack([columns.real, columns.imag])
        weights, combinations = np.linalg.eigh(parts.T @ parts)
        kept = weights > _NEW_LENGTH**2
        if kept.sum() == columns.shape[1]:
            columns = parts @ (combinations[:, kept] / np.sqrt(weights[kept]))
    return np.ascontiguousarray(columns.T)


def _in_single_precision(array: np.ndarray) -> np.ndarray:
    return array.astype(np.complex64 if np.iscomplexobj(array) else np.float32)


def _inverse_factors(matrices: np.ndarray) -> np.ndarray:
    """L^-1 for each positive matrix L L^+. Products with these take half as long as NumPy's solves."""
    cholesky, invert = get_lapack_funcs(("potrf", "trtri"), (matrices,))
    return np.array([invert(cholesky(matrix, lower=True)[0], lower=True, overwrite_c=True)[0] for matrix in matrices])


def _cuts(sector: Sector) -> list[Window]:
    half = sector.lattice.n // 2
    widths = [width for width in (half, half - 1, half + 1) if 0 < width < sector.lattice.n]
    return [window(sector, windows(sector.lattice, width)[0]) for width in widths]


def _draw(rng: np.random.Generator, blocks: list[np.ndarray], count: int, dtype: np.dtype) -> np.ndarray:
    """Rows that lie in one block and in two by turns. The blocks with most states are those of highest symmetry."""
    sizes = np.array([block.shape[1] for block in blocks])
    starts = np.zeros((count, sizes.sum()), complex)
    for number, start in enumerate(starts):
        for pick in rng.choice(len(blocks), 1 + number % 2, p=sizes**3 / np.sum(sizes**3)):
            start += blocks[pick] @ (rng.normal(size=(sizes[pick], 2)) @ [1, 1j]) / np.sqrt(sizes[pick])
    return _unit(starts if dtype.kind == "c" else starts.real)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), np.finfo(rows.dtype).tiny)


def _weight_in(rows: np.ndarray, state: np.ndarray) -> float:
    return float(np.sum(np.abs(state.conj() @ independent(rows.T)) ** 2))


class _Level:
    """States are rows of coefficients over the rows of `basis`."""

    def __init__(self, sector: Sector, basis: np.ndarray) -> None:
        self.basis = basis
        self._adjoint = basis.conj().T
        self._cuts = _cuts(sector)

    def descend(self, states: np.ndarray) -> np.ndarray:
        """Steps of a fixed length, with momentum, which carries a start across the flat parts."""
        velocity = np.zeros_like(states)
        for step, eps in enumerate(_DESCENT.tolist()):
            slope = self._damped(states, step, eps)
            slope -= np.vecdot(states, slope)[:, None] * states
            velocity = _MOMENTUM * velocity + (1 - _MOMENTUM) * _unit(slope)
            states = _unit(states + min(1, (1 - step / len(_DESCENT)) / _SLOWING_SHARE) * velocity)
        return states

    def most_promising(self, states: np.ndarray, found: np.ndarray) -> np.ndarray:
        """The few that lose least by damping, and that lead neither to each other nor to what is `found`."""
        kept = sum(np.vecdot(states, self._damped(states, cut, _POLISH[0])).real for cut in range(len(self._cuts)))
        chosen = found
        for state in states[np.argsort(-kept)]:
            if len(chosen) < len(found) + _POLISHED_STARTS and _weight_in(chosen, state) < _SAME:
                chosen = np.vstack([chosen, state])
        return chosen[len(found) :]

    def polish(self, states: np.ndarray) -> np.ndarray:
        for step, eps in enumerate(_POLISH if len(states) else ()):
            states = _unit(self._damped(states, step, eps) - _SHIFT * states)
        return states

    def finish(self, state: np.ndarray) -> np.ndarray:
        """Now that its rank is known, alternate projections take a scar to full precision."""
        for step in range(_FINISHING_STEPS):
            cut = self._cuts[step % len(self._cuts)]
            (matrix,) = cut.matrices(state[None] @ self.basis)
            weights, directions = np.linalg.eigh(matrix @ matrix.conj().T)
            support = directions[:, weights > _KEPT_WEIGHT]
            truncated = support @ (support.conj().T @ matrix)
            state = _unit(cut.from_matrices(truncated[None])[0] @ self._adjoint)
        return state

    def _damped(self, states: np.ndarray, turn: int, eps: float) -> np.ndarray:
        """The level's part of f(rho) psi, at the cut whose turn it is."""
        cut = self._cuts[turn % len(self._cuts)]
        matrices = cut.matrices(states @ self.basis)
        is_tall = matrices.shape[1] > matrices.shape[2]
        wide = matrices.mT if is_tall else matrices
        rho = wide @ wide.conj().mT
        factors = _inverse_factors(rho + eps * np.eye(rho.shape[1], dtype=rho.dtype))
        damped = wide - eps * (factors.conj().mT @ (factors @ wide))
        return cut.from_matrices(damped.mT if is_tall else damped) @ self._adjoint
