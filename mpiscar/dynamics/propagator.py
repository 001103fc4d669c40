"""exp(-i H t) on one vector, as Chebyshev series on the solver's product: on threads, MPI ranks or a GPU."""

import math
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from scipy import linalg, sparse
from threadpoolctl import ThreadpoolController

from mpiscar.communicator import Communicator, thread_count
from mpiscar.dynamics import chebyshev
from mpiscar.spectrum.density import tridiagonals
from mpiscar.spectrum.devices import make_product
from mpiscar.spectrum.problem import Problem

_LANCZOS_STEPS = 30  # they find the ends of a many-body spectrum to about 1% of its width
_MARGIN = 1.02
_WIDENING = 1.05

MAX_NORM = 2.0
"""No T_k(x) v of a unit vector is longer than 1 while the interval holds the spectrum. Past this, it is widened."""

# A series costs about 8 z^(1/3) products beyond its phase z, and each time that it serves costs one row of a matrix
# product per term. These balance the two.
_LONGEST_PHASE = 400.0
_TIMES_PER_SERIES = 48
_TERMS_AT_ONCE = 24
_ENTRIES_PER_THREAD = 1 << 20  # of that product. Memory limits it, so half of the cores are enough


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def blas_threads(count: int) -> Any:
    """A context in which BLAS has so many threads."""
    return _thread_pools().limit(limits=count, user_api="blas")


class Workspace:
    """The vectors in which series are summed. The steps of a drive share one."""

    def __init__(self, xp: Any, rows: int, vectors: int, dtype: type) -> None:
        terms = min(_TERMS_AT_ONCE, max(2, vectors // 3))
        self.terms = xp.empty((terms, rows), dtype)
        self.states = xp.empty((min(_TIMES_PER_SERIES, max(2, vectors - terms)), rows), dtype)


class Propagator:
    """Evolution under one Hamiltonian, of which `matrix` holds this rank's rows. Every method is collective.

    x = (H - centre) / radius is meant to have its spectrum in [-1, 1]. States come without the global phase
    exp(-i centre t). `error` adds up the bounds on the norms of all that the series so far have left out.

    With `signs`, H is real and links only rows of opposite signs. A state that is real where they are +1 and imaginary
    where they are -1 then stays so. It is held as a real vector u, for half of the work, and is `gauge` times u.
    """

    def __init__(
        self,
        matrix: sparse.csr_array,
        comm: Communicator,
        *,
        gpu: bool,
        real_vector: bool = False,
        signs: np.ndarray | None = None,
    ) -> None:
        self.comm = comm
        self.dtype: type = complex if signs is None else float
        # A real matrix takes the two parts of a complex vector side by side.
        lanes = 1 if real_vector or signs is not None or matrix.dtype.kind == "c" else 2
        self.product = make_product(matrix, comm, gpu=gpu, lanes=lanes, reorder=False)
        self.xp = self.product.xp
        lowest, highest = self._spectral_ends(Problem(matrix, comm).random(1, seed=0))
        self.gauge: Any = None
        self._phases: tuple = (1, -1j, -1, 1j)  # (-i)^k
        if signs is not None:
            highest = max(highest, -lowest)
            lowest = -highest
            self.gauge = self.xp.asarray(np.where(signs > 0, 1, -1j))
            self._phases = (1, self.xp.asarray(-signs), -1, self.xp.asarray(signs))  # what (-i)^k does to u
        self.centre = (lowest + highest) / 2
        # A single level still needs an interval that is far wider than the rounding of H - centre.
        self.radius = max(_MARGIN * (highest - lowest) / 2, 1e-6 * abs(self.centre), 1e-30)
        self.error = 0.0

    @property
    def size(self) -> float:
        """The energy in proportion to which rounding errors grow with time.

        An offset costs no product, and is rounded only once, in the matrix. So it counts for a third.
        """
        return self.radius + abs(self.centre) / 3

    def widen(self) -> None:
        self.radius *= _WIDENING

    def evolve(self, vector: Any, times: np.ndarray, workspace: Workspace) -> Iterator[Any]:
        """The states at `times`, which lead away from 0, as the rows of one array for each series.

        An array is overwritten by the next. It is empty where a series ends between two times.
        """
        now = 0.0
        while len(times):
            reach = _LONGEST_PHASE / self.radius
            count = min(len(workspace.states), np.count_nonzero(np.abs(times - now) <= reach))
            stops = times[:count] if count else np.array([now + math.copysign(reach, times[0])])
            states = self._series(vector, stops - now, workspace)
            if states is None:
                self.widen()
                continue
            vector = states[-1].copy()
            now = stops[-1]
            times = times[count:]
            yield states[:count]

    def _series(self, vector: Any, times: np.ndarray, workspace: Workspace) -> Any:
        """One recurrence serves all of `times`. Gives None if the spectrum reaches outside the interval."""
        states = workspace.states[: len(times)]
        if not times.any():
            states[:] = vector
            return states
        phases = self.radius * times
        orders = np.array([chebyshev.order_for(phase) for phase in phases])
        count = orders[-1] + 2  # the bound needs the norm of one term more than the sum does
        coefficients = self.xp.asarray(chebyshev.coefficients(phases, orders, count))
        for first, terms in self._terms(vector, count, workspace.terms):
            # Outside [-1, 1], |T_k| grows with k. So no earlier term's squared norm is over 1 more than the last's.
            squared_norm = self.comm.sum(np.array([float(self.xp.vdot(terms[-1], terms[-1]).real)]))
            if not squared_norm[0] + 1 <= MAX_NORM**2:
                return None
            unfinished = np.searchsorted(orders, first)
            weights = coefficients[unfinished:, first : first + len(terms)]
            _add_product(states[unfinished:].view(float), weights, terms.view(float), start_afresh=first == 0)
        self.error += 2 * MAX_NORM * chebyshev.TOLERANCE
        return states

    def _terms(self, vector: Any, count: int, buffer: Any) -> Iterator[tuple[int, Any]]:
        """(-i)^k T_k(x) v for k below `count`, a buffer at a time, each after its first k."""
        self._array(0)[:] = vector
        self._array(1)[:] = 0
        for first in range(0, count, len(buffer)):
            terms = buffer[: count - first]
            for order, term in enumerate(terms, first):
                if order:  # T_1 = x T_0, and T_k = 2 x T_(k-1) - T_(k-2)
                    scale = min(order, 2) / self.radius
                    self.product.step((order - 1) % 2, order % 2, scale, self.centre)
                self.xp.multiply(self._array(order % 2), self._phases[order % 4], out=term)
            yield first, terms

    def _array(self, number: int) -> Any:
        return self.product.read(number).reshape(-1).view(self.dtype)

    def _spectral_ends(self, random: np.ndarray) -> tuple[float, float]:
        """The extreme Ritz values of a short Lanczos run from a random vector."""
        start = self.xp.asarray(random)
        (diagonal,), (links,) = tridiagonals(self.product.__matmul__, self.comm, start, _LANCZOS_STEPS, self.xp)
        levels = self.comm.bcast(linalg.eigvalsh_tridiagonal(diagonal, links))
        return float(levels[0]), float(levels[-1])


def _add_product(total: Any, left: Any, right: Any, *, start_afresh: bool) -> None:
    """total += left @ right, in place. BLAS sees the transposes, since it takes arrays by columns."""
    if not len(total):
        return
    if isinstance(total, np.ndarray):
        with blas_threads(min(max(1, thread_count() // 2), math.ceil(total.size / _ENTRIES_PER_THREAD))):
            linalg.blas.dgemm(1.0, right.T, left.T, 0.0 if start_afresh else 1.0, total.T, overwrite_c=True)
    elif start_afresh:
        total[:] = left @ right
    else:
        total += left @ right
