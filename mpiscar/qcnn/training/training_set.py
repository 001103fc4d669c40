"""From the known scars of a chain to a training problem, and from its best restart to a finished network."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from mpiscar.qcnn.engines import sliding
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import SiteBasis
from mpiscar.qcnn.training.examples import Examples
from mpiscar.qcnn.training.trainer import Quality, Trained

_CHANCE = 0.42  # with a mean q above this, a third or more of the other states land above 1/2
_LEAST_GAP = 0.05  # between the classes' mean q, for a sliding network
_THRESHOLD_SHARE = 0.75  # of the way from the other states' mean q to the scars'


@dataclass(frozen=True, eq=False)
class KnownScars:
    """Orthonormal columns that span one sector's scars. Training never sees those `held_out`."""

    chain: SiteBasis
    span: NDArray[np.float64]
    held_out: bool = False

    def on_support(self) -> "KnownScars":
        """Exact scars touch few of a large sector's configurations."""
        support = np.abs(self.span).max(axis=1) > 1e-14
        return KnownScars(replace(self.chain, configurations=self.chain.configurations[support]), self.span[support])


@dataclass(frozen=True, eq=False)
class TrainingSet:
    network: Network
    sectors: list[KnownScars]

    def examples(self) -> Examples:
        return self._windows() if self.network.sliding else self._whole_chain()

    def _whole_chain(self) -> Examples:
        spans = scipy.sparse.block_diag([sector.span for sector in self.sectors]).toarray()
        held = np.concatenate([np.full(sector.span.shape[1], sector.held_out) for sector in self.sectors])
        configurations = np.concatenate([sector.chain.configurations for sector in self.sectors])
        return Examples(configurations=configurations, scars=spans[:, ~held], held_out=spans[:, held])

    def _windows(self) -> Examples:
        """The scars' mean window state, against that of all the states."""
        counts = sum(sliding.pattern_counts(self.network, sector.chain) for sector in self.sectors)
        rho = sum(sliding.mean_window_state(self.network, sector.chain, sector.span) for sector in self._taught())
        patterns = np.flatnonzero(counts)
        weights, directions = np.linalg.eigh(np.asarray(rho)[np.ix_(patterns, patterns)])
        present = weights > 1e-12
        return Examples(
            configurations=patterns,
            scars=directions[:, present] * np.sqrt(weights[present]),
            others=scipy.sparse.diags_array(np.sqrt(np.asarray(counts)[patterns]), format="csr"),
            on_average=True,
        )

    def _taught(self) -> list[KnownScars]:
        return [sector.on_support() for sector in self.sectors if sector.span.shape[1] and not sector.held_out]

    def learned(self, quality: Quality) -> bool:
        if self.network.sliding:
            return quality.mean_scar_q - quality.mean_other_q > _LEAST_GAP
        return quality.lowest_scar_q > 0.5 and quality.mean_other_q < _CHANCE

    def finish(self, trained: Trained, **notes: Any) -> Network:
        """The network with its threshold and its record of training."""
        network, quality = trained.network, trained.quality
        if network.sliding:
            lowest = min(sliding.scores(network, sector.chain, sector.span).min() for sector in self._taught())
            quality = replace(quality, lowest_scar_q=float(lowest))
            threshold = quality.mean_other_q + _THRESHOLD_SHARE * max(quality.mean_scar_q - quality.mean_other_q, 0)
            network = replace(network, threshold=round(threshold, 4))
        figures = {name: round(value, 6) for name, value in {"loss": quality.loss, **asdict(quality)}.items()}
        return replace(network, training={"learned": self.learned(quality), **figures, **notes})
