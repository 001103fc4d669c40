"""One restart of training, by Adam (Kingma and Ba, arXiv:1412.6980)."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn.engines import native
from mpiscar.qcnn.engines.gradient import Differentiator
from mpiscar.qcnn.engines.kernels import LANES
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.training.examples import Examples, Mixture
from mpiscar.qcnn.training.schedule import Schedule

_MOMENTUM = 0.9  # Adam's beta_1
_MEMORY = 0.99  # its beta_2, short because the objective changes as training settles
_LEAST_SCALE = 1e-8  # its epsilon
_EXACT_AMPLITUDES = 1 << 24  # beyond this a mixture's mean q is sampled
_SAMPLES = 64
_NEAR_TARGET = 0.995  # of the target: close enough for a scar
_SHORTFALL_COST = 10  # a lost scar matters more than any gain in the loss, which is at most 1/2

Seed = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Progress:
    """All that a restart needs to go on. The outcome does not depend on where it was interrupted."""

    seed: Seed
    step: int
    angles: NDArray[np.float64]
    mean_gradient: NDArray[np.float64]
    mean_square: NDArray[np.float64]
    snapshots: dict[int, NDArray[np.float64]] = field(default_factory=dict)  # the angles at some earlier steps


@dataclass(frozen=True)
class Quality:
    """`mean_neighbour_q` is that of the states at the scars' own energies, where the examples have any."""

    lowest_scar_q: float
    mean_scar_q: float
    mean_other_q: float
    mean_neighbour_q: float | None = None

    @property
    def loss(self) -> float:
        """The class-balanced mean absolute error."""
        return (1 - self.mean_scar_q + self.mean_other_q) / 2

    def cost(self, schedule: Schedule) -> float:
        """What ranks the restarts: a scar that falls short of its target costs far more than its share."""
        shortfall = max(_NEAR_TARGET * schedule.scar_target - self.lowest_scar_q, 0)
        return self.loss + _SHORTFALL_COST * shortfall


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    quality: Quality
    snapshots: dict[int, Network] = field(default_factory=dict)


class Trainer:
    """A batch holds the scars first, and fills its other columns with draws from the other class."""

    def __init__(
        self, network: Network, examples: Examples, schedule: Schedule, snapshots: Collection[int] = ()
    ) -> None:
        self.network = network
        self.examples = examples
        self.schedule = schedule
        self._snapshots = snapshots
        self._scar_columns = LANES // 2 if examples.on_average else examples.span.shape[1]
        self._differentiator = Differentiator(network, examples.configurations, self._scar_columns + 1)

    def start(self, *seed: int) -> Progress:
        kick = np.random.default_rng(seed).normal(0, self.schedule.initial_spread, len(self.network.angles))
        angles = self.network.angles + kick
        snapshots = {0: angles} if 0 in self._snapshots else {}
        return Progress(seed, 0, angles, np.zeros_like(kick), np.zeros_like(kick), snapshots)

    def advance(self, progress: Progress, until: int) -> Progress:
        while progress.step < until:
            progress = self._step(progress)
        return progress

    def _step(self, progress: Progress) -> Progress:
        step = progress.step + 1
        rng = np.random.default_rng((*progress.seed, step))
        gradient = self._gradient(progress.angles, rng, self.schedule.settled(step))
        mean = _MOMENTUM * progress.mean_gradient + (1 - _MOMENTUM) * gradient
        square = _MEMORY * progress.mean_square + (1 - _MEMORY) * gradient**2
        direction = mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + _LEAST_SCALE)
        angles = progress.angles - self.schedule.rate(progress.step) * direction
        snapshots = progress.snapshots | {step: angles} if step in self._snapshots else progress.snapshots
        return Progress(progress.seed, step, angles, mean, square, snapshots)

    def _gradient(self, angles: NDArray, rng: np.random.Generator, settled: float) -> NDArray[np.float64]:
        examples = self.examples
        count = self._scar_columns
        columns = self._differentiator.columns
        scars = examples.scar_mixture.draw(rng, count) if examples.on_average else examples.span
        others = examples.negative_mixture.draw(rng, columns - count)
        outputs = self._differentiator.forward(angles, np.hstack([scars, others]))
        readout = (outputs.conj().T @ outputs).astype(complex)
        if examples.on_average:
            scar_q = np.array([readout[:count, :count].trace().real])
            directions = np.eye(count)
        else:
            scar_q, directions = np.linalg.eigh(readout[:count, :count])
        other_q = readout[count:, count:].trace().real
        by_scar_q, by_other_q = self.schedule.slopes(scar_q, other_q, settled)
        weights = by_other_q * np.eye(columns, dtype=complex)
        weights[:count, :count] = (directions * by_scar_q) @ directions.conj().T
        return self._differentiator.backward(weights)

    def result(self, progress: Progress) -> Trained:
        network = self.network.with_angles(progress.angles)
        examples = self.examples
        simulation = native.plan(network, examples.configurations, LANES)

        def mean_q(mixture: Mixture) -> float:
            return _mean_q(simulation, mixture, network.qubits)

        mean_scar_q = lowest_scar_q = mean_q(examples.scar_mixture)
        if not examples.on_average:
            outputs = self._differentiator.forward(progress.angles, examples.span)[:, : self._scar_columns]
            lowest_scar_q = float(np.linalg.eigvalsh(outputs.conj().T @ outputs)[0])
        neighbour_q = None if examples.neighbours is None else mean_q(Mixture(examples.neighbours))
        quality = Quality(lowest_scar_q, mean_scar_q, mean_q(examples.other_mixture), neighbour_q)
        snapshots = {step: network.with_angles(angles) for step, angles in progress.snapshots.items()}
        return Trained(network, quality, snapshots)


def _mean_q(simulation: native.Simulation, mixture: Mixture, qubits: int) -> float:
    if mixture.members << qubits > _EXACT_AMPLITUDES:
        return float(simulation.scores(mixture.draw(np.random.default_rng(0), _SAMPLES)).sum())
    batches = (np.eye(mixture.members, _SAMPLES, -start) for start in range(0, mixture.members, _SAMPLES))
    return float(sum(simulation.scores(mixture.superpose(batch)).sum() for batch in batches))
