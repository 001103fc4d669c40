"""A quench: evolve a state through a list of times, and measure it at each. No eigenstate is needed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.basis.operator import Operator
from mpiscar.communicator import SERIAL, Communicator, to_host
from mpiscar.dynamics import chebyshev
from mpiscar.dynamics.drive import START, Drive
from mpiscar.dynamics.fidelity import fidelity
from mpiscar.dynamics.measurements import Entropy, Measurements, with_gauge
from mpiscar.dynamics.propagator import MAX_NORM, Propagator, Workspace, blas_threads
from mpiscar.dynamics.space import Occupied, Space, occupied_sectors
from mpiscar.dynamics.states import SparseState
from mpiscar.dynamics.thermal import Thermal, thermal_values
from mpiscar.errors import InputError

MAX_PHASE = 300_000
"""The most for the sum of t times half the bandwidth. Past it, the rounding of H alone could reach 1e-10."""

_PHASE_PER_STEP = 10  # what each step of a drive counts for at least
_WORKSPACE_BYTES = 1.5e9  # on each rank. More would gain little
_MOMENTS_AT_ONCE = 64  # between two chances to stop

Checkpoint = dict[str, np.ndarray]
"""All that is needed to go on, with any number of ranks."""

Progress = Callable[[float, Callable[[], Checkpoint | None]], None]
"""Called on all ranks with the share done, and a collective function that gives rank 0 a checkpoint. It may raise."""


@dataclass(frozen=True, eq=False)
class Quench:
    """What to evolve and what to measure. The state must lie in the model's sectors, and the drive must keep them."""

    model: Model
    state: SparseState
    times: np.ndarray
    drive: Drive
    operators: Mapping[str, Operator] = field(default_factory=dict)
    entropy: Entropy | None = None

    @property
    def needs_states(self) -> bool:
        """The fidelity alone, under a constant Hamiltonian, follows from moments for half of the products."""
        return bool(self.operators or self.entropy or not self.drive.is_constant)

    def occupied(self) -> list[Occupied]:
        return occupied_sectors(self.model, self.state, self.drive.hamiltonians)

    def phase(self, radii: list[float], *, refuse: bool = True) -> float:
        """The sum of t times half the bandwidth, given that half for each step. Too large a sum is refused."""
        total = 0.0
        times = self.times.clip(max=MAX_PHASE * self.drive.period)  # which is refused too, and cannot overflow
        for end in {max(times.max(), 0.0), min(times.min(), 0.0)}:
            lengths, steps = self.drive.lengths(end)
            total += lengths @ radii + _PHASE_PER_STEP * steps
        if refuse and total > MAX_PHASE:
            longest = np.abs(times).max() * MAX_PHASE / total
            raise InputError(f"Rounding could then pass the error bound of 1e-10. Keep the times below {longest:.3g}.")
        return total


@dataclass(frozen=True, eq=False)
class Curves:
    """A value at each time for each name, and a bound on the norm of what the series left out of the state."""

    columns: dict[str, np.ndarray]
    thermal: Thermal | None
    error_bound: float
    dimension: int


def evolve(
    quench: Quench,
    comm: Communicator = SERIAL,
    *,
    gpu: bool = False,
    workspace_bytes: float = _WORKSPACE_BYTES,
    checkpoint: Checkpoint | None = None,
    progress: Progress = lambda share, snapshot: None,
) -> Curves:
    """Collective. Every rank gets the curves."""
    space = Space(quench.occupied(), quench.drive.hamiltonians, comm)
    memory = workspace_bytes if gpu else min(workspace_bytes, _WORKSPACE_BYTES)
    with blas_threads(1):  # its idle threads would spin on the cores that the product's need
        if not quench.needs_states:
            return _from_moments(quench, space, gpu, checkpoint, progress)
        return _Evolution(quench, space, gpu, memory, checkpoint).run(progress)


def pattern_fidelity(model: Model, configuration: int, times: np.ndarray) -> np.ndarray:
    """F(t) of one configuration, in this process."""
    state = SparseState.pattern(configuration).within(model, project=False)
    return evolve(Quench(model, state, times, Drive.constant(model.operator))).columns["fidelity"]


class _Evolution:
    """Takes the times away from 0: first the negative ones, and then from the start again the others."""

    def __init__(self, quench: Quench, space: Space, gpu: bool, memory: float, checkpoint: Checkpoint | None) -> None:
        self._quench = quench
        self._space = space
        self._propagators = []
        for hamiltonian in quench.drive.hamiltonians:
            matrix = space.matrix([hamiltonian] * len(space.blocks))
            stays_real = quench.drive.is_constant and matrix.dtype.kind == "f"
            signs = space.sublattice_signs(hamiltonian) if stays_real else None
            self._propagators.append(Propagator(matrix, space.comm, gpu=gpu, signs=signs))
        quench.phase([propagator.size for propagator in self._propagators])
        xp = self._propagators[0].xp
        dtype = self._propagators[0].dtype
        self._gauge = self._propagators[0].gauge
        self._measurements = Measurements(space, quench.operators, quench.entropy, xp)
        bytes_per_vector = np.dtype(dtype).itemsize * space.dimension / space.comm.size
        self._workspace = Workspace(xp, len(space.rows), int(memory / bytes_per_vector), dtype)
        self._initial = xp.asarray(space.initial.astype(dtype))
        self._order = np.lexsort((np.abs(quench.times), quench.times >= 0))

        # The rows measured so far, and the state at the last of them.
        self._values = np.empty((0, len(self._measurements.names)))
        self._latest = self._initial
        self._earlier_error = 0.0
        if checkpoint:
            self._values = checkpoint["values"]
            state = xp.asarray(space.own(checkpoint["state"]))
            self._latest = state if self._gauge is None else (state / self._gauge).real
            self._earlier_error = checkpoint["error"].item()

    def run(self, progress: Progress) -> Curves:
        times = self._quench.times[self._order]
        negative = int(np.count_nonzero(times < 0))
        for first, stop in ((0, negative), (negative, len(times))):
            if len(self._values) < stop:
                self._advance(times[first:stop], len(self._values) - first, progress)
        values = self._values[np.argsort(self._order)]
        columns = dict(zip(self._measurements.names, values.T, strict=True))
        return Curves(columns, self._thermal(times[-1]), self._error, self._space.dimension)

    @property
    def _error(self) -> float:
        return self._earlier_error + sum(propagator.error for propagator in self._propagators)

    def _advance(self, times: np.ndarray, done: int, progress: Progress) -> None:
        """Through times of one sign, of which `done` have been measured."""
        drive = self._quench.drive
        vector = self._latest if done else self._initial
        start = drive.position(times[done - 1]) if done else START
        for leg in drive.legs(start, times[done:].tolist()):
            samples_left = leg.samples
            for states in self._propagators[leg.step].evolve(vector, leg.offsets, self._workspace):
                samples = states[:samples_left]
                if len(samples):
                    self._values = np.vstack([self._values, self._measurements.of(samples, self._gauge)])
                    self._latest = samples[-1].copy()
                    samples_left -= len(samples)
                progress(len(self._values) / len(self._order), self._checkpoint)
            vector = states[-1].copy()

    def _checkpoint(self) -> Checkpoint | None:
        state = self._space.whole(to_host(with_gauge(self._latest, self._gauge)))
        if state is None or not len(self._values):
            return None
        return {"values": self._values, "state": state, "error": np.array([self._error])}

    def _thermal(self, last_time: float) -> Thermal | None:
        """None where there is nothing to measure, or the times end before the Hamiltonian's last change."""
        drive = self._quench.drive
        del self._workspace
        if len(self._measurements.names) == 1:
            return None
        state = with_gauge(self._latest, self._gauge)
        if np.isfinite(drive.period):
            return thermal_values(self._space, self._measurements, state, None)
        if drive.position(last_time).step == len(drive.steps) - 1:
            return thermal_values(self._space, self._measurements, state, self._propagators[-1])
        return None


def _from_moments(quench: Quench, space: Space, gpu: bool, checkpoint: Checkpoint | None, progress: Progress) -> Curves:
    """<v|exp(-i z x)|v> is <v|p(z/2)^2|v> but for twice the error of the series p, and N products give the moments
    <v|T_k(x)|v> up to k = 2N. A quadrature with those moments then sums p^2 exactly, and so exp(-i z x) nearly.
    """
    is_real = space.initial.dtype.kind == "f"
    matrix = space.matrix([quench.drive.steps[0].hamiltonian] * len(space.blocks))
    propagator = Propagator(matrix, space.comm, gpu=gpu, real_vector=is_real)
    if checkpoint:
        propagator.centre, propagator.radius = checkpoint["interval"]
    while True:
        quench.phase([propagator.size])
        order = chebyshev.order_for(propagator.radius * np.abs(quench.times).max() / 2)
        moments = _moments(space, propagator, 2 * order + 4, checkpoint, progress)
        if moments is not None:
            break
        propagator.widen()
        checkpoint = None
    nodes, weights = chebyshev.quadrature(moments)
    error = 2 * (2 * MAX_NORM * chebyshev.TOLERANCE) * (1 + np.abs(weights).sum())
    return Curves(
        {"fidelity": fidelity(propagator.radius * nodes, quench.times, weights)}, None, error, space.dimension
    )


def _moments(
    space: Space, propagator: Propagator, count: int, checkpoint: Checkpoint | None, progress: Progress
) -> np.ndarray | None:
    """Gives None if the spectrum reaches outside the propagator's interval."""
    product = propagator.product
    initial = space.initial.astype(complex) if product.is_complex else space.initial
    recurrence = product.moments(initial.view(float).reshape(-1, product.lanes), propagator.centre, propagator.radius)
    if checkpoint:
        for number, vector in enumerate(space.own(checkpoint["vectors"])):
            product.read(number)[:] = product.xp.asarray(vector.view(float).reshape(-1, product.lanes))
        recurrence.overlaps = list(checkpoint["overlaps"] / space.comm.size)

    def snapshot() -> Checkpoint | None:
        own = np.stack([to_host(product.read(number)).reshape(-1).view(initial.dtype) for number in (0, 1)])
        vectors = space.whole(own)
        overlaps = space.comm.sum(np.array(recurrence.overlaps))
        interval = np.array([propagator.centre, propagator.radius])
        return None if vectors is None else {"vectors": vectors, "overlaps": overlaps, "interval": interval}

    while True:
        moments = recurrence.up_to(min(count, len(recurrence.overlaps) + _MOMENTS_AT_ONCE))
        if not np.abs(moments).max() <= MAX_NORM:  # |T_k v|^2 is the mean of the moments 0 and 2k
            return None
        if len(moments) >= count:
            return moments
        progress(len(moments) / count, snapshot)
