"""Training by Adam, with restarts.

With s_i the eigenvalues of the readout on the scar span and b the mean q of the other class, a step descends

    mae:  b + weight * T ln(1 + sum_i exp((target - s_i) / T))
    mse:  b^2 + weight * mean_i max(target - s_i, 0)^2

The first is a soft maximum of the shortfalls, so the worst superposition of scars counts and no basis of the span
is special. At a fixed weight the loss stalls on steps near 1/4 and 1/8, where the network has learned a few
yes/no checks and every further one first costs scars. So training starts by exploring: the weight is
`exploring_weight` * b / s, which descends ln b - exploring_weight * ln s and rewards each halving of b alike.
Then the weight rises to `scar_weight` and T falls, which wins the scars back.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn.engines import native
from mpiscar.qcnn.engines.gradient import Differentiator
from mpiscar.qcnn.engines.kernels import LANES
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.training.examples import Examples, Mixture

_SETTLING = (0.55, 0.8)  # the part of the run in which exploring gives way
_SOFTNESS = (0.3, 0.02)  # T before and after that
_LOW_ENOUGH = 0.02  # exploring gives up no more scars for a b below this
_MOMENTUM, _MEMORY = 0.9, 0.99
_EXACT_AMPLITUDES = 1 << 24  # beyond this a mixture's mean q is sampled
_SAMPLES = 64


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int = 1000
    learning_rate: float = 0.02
    initial_spread: float = 0.1
    scar_target: float = 1.0
    scar_weight: float = 4.0
    exploring_weight: float = 1.3
    loss: str = "mae"

    def rate(self, step: int) -> float:
        return self.learning_rate * min(1, (1 - step / self.steps) / 0.3)

    def settled(self, step: int) -> float:
        """0 while exploring, and 1 at the end."""
        return float(np.interp(step / self.steps, _SETTLING, (0, 1)))

    def slopes(self, scar_q: NDArray, other_q: float, settled: float) -> tuple[NDArray, float]:
        """The objective's derivatives by each s_i and by b, on a scale that stays put as the weight moves."""
        shortfalls = self.scar_target - scar_q
        if self.loss == "mse":
            return -(self.scar_weight**settled) * np.maximum(shortfalls, 0) / len(scar_q), other_q
        terms = np.exp(shortfalls / (_SOFTNESS[0] ** (1 - settled) * _SOFTNESS[1] ** settled))
        worst = max(terms @ scar_q / terms.sum(), 1e-6)
        other_q = max(other_q, _LOW_ENOUGH)
        weight = (self.exploring_weight * other_q / worst) ** (1 - settled) * self.scar_weight**settled
        met = self.scar_target < 1  # a target of 1 is never met, so its pull never fades
        return -weight * terms / (met + terms.sum()) / (other_q + weight), 1 / (other_q + weight)


@dataclass(frozen=True, eq=False)
class Progress:
    """All that a restart needs to go on. The outcome does not depend on where it was interrupted."""

    seed: tuple[int, ...]
    step: int
    angles: NDArray[np.float64]
    mean_gradient: NDArray[np.float64]
    mean_square: NDArray[np.float64]


@dataclass(frozen=True)
class Quality:
    lowest_scar_q: float
    mean_scar_q: float
    mean_other_q: float

    @property
    def loss(self) -> float:
        """The class-balanced mean absolute error."""
        return (1 - self.mean_scar_q + self.mean_other_q) / 2

    def cost(self, schedule: Schedule) -> float:
        """What ranks the restarts: a scar that falls short of its target costs far more than its share."""
        return self.loss + 10 * max(0.995 * schedule.scar_target - self.lowest_scar_q, 0)


@dataclass(frozen=True, eq=False)
class Trained:
    network: Network
    quality: Quality
    snapshots: dict[int, Network] = field(default_factory=dict)


class Trainer:
    def __init__(self, network: Network, examples: Examples, schedule: Schedule) -> None:
        self.network, self.examples, self.schedule = network, examples, schedule
        self._scars = LANES // 2 if examples.on_average else examples.span.shape[1]
        self._differentiator = Differentiator(network, examples.configurations, self._scars + 1)

    def start(self, *seed: int) -> Progress:
        kick = np.random.default_rng(seed).normal(0, self.schedule.initial_spread, len(self.network.angles))
        return Progress(seed, 0, self.network.angles + kick, np.zeros_like(kick), np.zeros_like(kick))

    def advance(self, progress: Progress, until: int) -> Progress:
        angles, mean, square = progress.angles, progress.mean_gradient, progress.mean_square
        for step in range(progress.step + 1, until + 1):
            rng = np.random.default_rng((*progress.seed, step))
            gradient = self._gradient(angles, rng, self.schedule.settled(step))
            mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
            square = _MEMORY * square + (1 - _MEMORY) * gradient**2
            direction = mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + 1e-8)
            angles = angles - self.schedule.rate(step - 1) * direction
        return Progress(progress.seed, max(until, progress.step), angles, mean, square)

    def _gradient(self, angles: NDArray, rng: np.random.Generator, settled: float) -> NDArray[np.float64]:
        k, columns, examples = self._scars, self._differentiator.columns, self.examples
        scars = examples.scar_mixture.draw(rng, k) if examples.on_average else examples.span
        others = examples.other_mixture.draw(rng, columns - k)
        outputs = self._differentiator.forward(angles, np.hstack([scars, others]))
        readout = (outputs.conj().T @ outputs).astype(complex)
        if examples.on_average:
            levels, directions = np.array([readout[:k, :k].trace().real]), np.eye(k)
        else:
            levels, directions = np.linalg.eigh(readout[:k, :k])
        by_levels, by_other = self.schedule.slopes(levels, readout[k:, k:].trace().real, settled)
        weights = by_other * np.eye(columns, dtype=complex)
        weights[:k, :k] = (directions * by_levels) @ directions.conj().T
        return self._differentiator.backward(weights)

    def result(self, progress: Progress) -> Trained:
        network, examples = self.network.with_angles(progress.angles), self.examples
        simulation = native.plan(network, examples.configurations, LANES)
        scar_q = lowest = _mean_q(simulation, examples.scar_mixture, network.qubits)
        if not examples.on_average:
            outputs = self._differentiator.forward(progress.angles, examples.span)[:, : self._scars]
            lowest = float(np.linalg.eigvalsh(outputs.conj().T @ outputs)[0])
        return Trained(network, Quality(lowest, scar_q, _mean_q(simulation, examples.other_mixture, network.qubits)))


def _mean_q(simulation: native.Simulation, mixture: Mixture, qubits: int) -> float:
    if mixture.members << qubits > _EXACT_AMPLITUDES:
        return float(simulation.scores(mixture.draw(np.random.default_rng(0), _SAMPLES)).sum())
    batches = (np.eye(mixture.members, _SAMPLES, -start) for start in range(0, mixture.members, _SAMPLES))
    return float(sum(simulation.scores(mixture.superpose(batch)).sum() for batch in batches))


def train(
    network: Network,
    examples: Examples,
    schedule: Schedule,
    *,
    seed: int = 0,
    restarts: int = 4,
    snapshots: Iterable[int] = (),
) -> Trained:
    """The best of several restarts, one after another, with its network as it was at the given steps."""
    trainer, results, stops = Trainer(network, examples, schedule), [], sorted(snapshots)
    for restart in range(restarts):
        progress, seen = trainer.start(seed, restart), {}
        for step in stops:
            progress = trainer.advance(progress, min(step, schedule.steps))
            seen[step] = network.with_angles(progress.angles)
        result = trainer.result(trainer.advance(progress, schedule.steps))
        results.append(Trained(result.network, result.quality, seen))
    return min(results, key=lambda result: result.quality.cost(schedule))
