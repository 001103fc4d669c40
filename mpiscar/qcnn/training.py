"""Training by Adam, with restarts.

With s_i the eigenvalues of the readout on the scar span and b the mean q of the other class, a step descends

    mae:  b + weight * T ln(1 + sum_i exp((target - s_i) / T))
    mse:  b^2 + weight * mean_i max(target - s_i, 0)^2

The first is a soft maximum of the shortfalls, so the worst superposition of scars counts and no basis of the span
is special. The weight starts low and then rises: a network that first learns to reject almost everything ends
with a lower loss than one that starts by accepting the scars.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn import native
from mpiscar.qcnn.examples import Examples, Mixture
from mpiscar.qcnn.gradient import Differentiator
from mpiscar.qcnn.kernels import LANES
from mpiscar.qcnn.network import Network

_SOFTNESS = 0.02
_MOMENTUM, _MEMORY = 0.9, 0.99
_EXACT_AMPLITUDES = 1 << 24  # beyond this a mixture's mean q is sampled
_SAMPLES = 64


@dataclass(frozen=True, kw_only=True)
class Schedule:
    steps: int = 1000
    learning_rate: float = 0.04
    initial_spread: float = 0.1
    scar_target: float = 1.0
    scar_weight: tuple[float, float] = (0.4, 1.9)
    loss: str = "mae"

    def rate(self, step: int) -> float:
        return self.learning_rate * (1 + np.cos(np.pi * step / self.steps)) / 2

    def weight(self, step: int) -> float:
        return float(np.interp(step / self.steps, (0.5, 0.8), self.scar_weight))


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
        return self.loss + 2 * max(0.99 * schedule.scar_target - self.lowest_scar_q, 0)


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
            gradient = self.objective(angles, rng, self.schedule.weight(step))[1]
            mean = _MOMENTUM * mean + (1 - _MOMENTUM) * gradient
            square = _MEMORY * square + (1 - _MEMORY) * gradient**2
            direction = mean / (1 - _MOMENTUM**step) / (np.sqrt(square / (1 - _MEMORY**step)) + 1e-8)
            angles = angles - self.schedule.rate(step - 1) * direction
        return Progress(progress.seed, max(until, progress.step), angles, mean, square)

    def objective(self, angles: NDArray, rng: np.random.Generator, weight: float) -> tuple[float, NDArray]:
        """The objective on one draw of the mixtures, and its gradient."""
        k, columns, examples = self._scars, self._differentiator.columns, self.examples
        scars = examples.scar_mixture.draw(rng, k) if examples.on_average else examples.span
        others = examples.other_mixture.draw(rng, columns - k)
        outputs = self._differentiator.forward(angles, np.hstack([scars, others]))
        readout = (outputs.conj().T @ outputs).astype(complex)
        background = readout[k:, k:].trace().real
        if examples.on_average:
            levels, directions = np.array([readout[:k, :k].trace().real]), np.eye(k)
        else:
            levels, directions = np.linalg.eigh(readout[:k, :k])

        shortfalls = self.schedule.scar_target - levels
        if self.schedule.loss == "mse":
            shortfalls = np.maximum(shortfalls, 0)
            value = background**2 + weight * np.mean(shortfalls**2)
            push, pulls = 2 * background, 2 * shortfalls / len(levels)
        else:
            terms = np.exp(shortfalls / _SOFTNESS)
            value = background + weight * _SOFTNESS * np.log1p(terms.sum())
            push, pulls = 1.0, terms / (1 + terms.sum())
        slopes = push * np.eye(columns, dtype=complex)
        slopes[:k, :k] = -weight * (directions * pulls) @ directions.conj().T
        return float(value), self._differentiator.backward(slopes)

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
