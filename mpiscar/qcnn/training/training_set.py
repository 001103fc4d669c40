"""From the known scars of a chain to a training problem, and from a restart to a finished network."""

from collections.abc import Sequence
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
_LEAST_GAP = 0.05  # between the mean q of the scars and of the states that they are set against
_NO_WEIGHT = 1e-12
# A sliding network's threshold, as shares of the way from the other states' mean q to the scars'.
_THRESHOLD_SHARE = 0.75
_LOWEST_THRESHOLD_SHARE = 0.25
_WEAKEST_SCAR_SHARE = 0.9  # and of the way to the weakest scar's in the bulk, if that is lower


@dataclass(frozen=True, eq=False)
class KnownScar:
    """A unit vector over its sector's basis, orthogonal to the sector's other scars.

    `neighbours` has a column for each of some thermal states of about the same energy. It may have none.
    """

    sector: int
    energy: float
    vector: NDArray
    neighbours: NDArray
    exact: bool = True
    in_bulk: bool = True


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """`bases` has each sector's basis. Training sees the scars `taught`, and those `held_out` are in neither class."""

    network: Network
    bases: dict[int, SiteBasis]
    taught: Sequence[KnownScar]
    held_out: Sequence[KnownScar] = ()

    def examples(self) -> Examples:
        return self._windows() if self.network.sliding else self._whole_chain()

    def _whole_chain(self) -> Examples:
        def over_all_sectors(sector: int, columns: NDArray) -> NDArray:
            blocks = [
                columns if label == sector else np.zeros((len(basis.configurations), columns.shape[1]))
                for label, basis in self.bases.items()
            ]
            return np.vstack(blocks)

        def span(scars: Sequence[KnownScar]) -> NDArray:
            return np.hstack([over_all_sectors(scar.sector, scar.vector[:, None]) for scar in scars])

        neighbours = np.hstack([over_all_sectors(scar.sector, _mixed(scar.neighbours)) for scar in self.taught])
        return Examples(
            configurations=np.concatenate([basis.as_qubits() for basis in self.bases.values()]),
            scars=span(self.taught),
            held_out=span(self.held_out) if self.held_out else None,
            neighbours=neighbours if neighbours.size else None,
        )

    def _windows(self) -> Examples:
        """The scars' mean window state, against that of all the states and that of the scars' neighbours."""
        counts = np.sum([sliding.pattern_counts(self.network, basis) for basis in self.bases.values()], axis=0)
        patterns = np.flatnonzero(counts)
        levels = next(iter(self.bases.values())).lattice.levels
        scars = self._in_bulk()

        def factor(columns: list[NDArray]) -> NDArray | None:
            """F, where F F^+ is the mean window state of these columns, of which each scar brings some."""
            rho = 0
            for label, basis in self.bases.items():
                own = [part for scar, part in zip(scars, columns, strict=True) if scar.sector == label and part.size]
                if own:
                    rho = rho + sliding.mean_window_state(self.network, *basis.on_support(np.hstack(own)))
            if not np.any(rho):
                return None
            weights, directions = np.linalg.eigh(np.asarray(rho)[np.ix_(patterns, patterns)])
            present = weights > _NO_WEIGHT
            return directions[:, present] * np.sqrt(weights[present])

        return Examples(
            configurations=sliding.all_patterns(self.network.sites, levels).as_qubits()[patterns],
            scars=np.asarray(factor([scar.vector[:, None] for scar in scars])),
            others=scipy.sparse.diags_array(np.sqrt(counts[patterns]), format="csr"),
            neighbours=factor([_mixed(scar.neighbours) for scar in scars]),
            on_average=True,
        )

    def _in_bulk(self) -> Sequence[KnownScar]:
        """A window cannot tell an approximate scar at the spectrum's edge from the other orderly states there."""
        return [scar for scar in self.taught if scar.in_bulk or scar.exact] or self.taught

    def learned(self, quality: Quality) -> bool:
        """Whether the network tells the scars from the other states, those of their own energies included."""
        gap = quality.mean_scar_q - max(quality.mean_other_q, quality.mean_neighbour_q or 0)
        if self.network.sliding:
            return gap > _LEAST_GAP
        return gap > _LEAST_GAP and quality.lowest_scar_q > 0.5 and quality.mean_other_q < _CHANCE

    def finish(self, trained: Trained, **notes: Any) -> Network:
        """The network with its threshold and its record of training."""
        network = trained.network
        quality = trained.quality
        if network.sliding:
            quality = replace(quality, lowest_scar_q=min(self._sliding_q(network, scar) for scar in self._in_bulk()))
            network = replace(network, threshold=_threshold(quality))
        figures = {"loss": quality.loss, **asdict(quality)}
        rounded = {name: round(value, 6) for name, value in figures.items() if value is not None}
        return replace(network, training={"learned": self.learned(quality), **rounded, **notes})

    def _sliding_q(self, network: Network, scar: KnownScar) -> float:
        return sliding.scores([network], *self.bases[scar.sector].on_support(scar.vector[:, None])).item()


def _threshold(quality: Quality) -> float:
    other_q = quality.mean_other_q
    gap = max(quality.mean_scar_q - other_q, 0)
    step = min(_THRESHOLD_SHARE * gap, _WEAKEST_SCAR_SHARE * (quality.lowest_scar_q - other_q))
    return round(other_q + max(step, _LOWEST_THRESHOLD_SHARE * gap), 4)


def _mixed(columns: NDArray) -> NDArray:
    """Unit columns, scaled to weigh as much together as one scar."""
    return columns / np.sqrt(max(columns.shape[1], 1))
