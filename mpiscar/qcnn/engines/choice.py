"""The engine that a job names, behind one interface."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mpiscar.basis.lattice import Lattice
from mpiscar.errors import InputError
from mpiscar.qcnn.engines import aer, aer_mpi, native, sliding
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import Noise, SiteBasis, require_fit
from mpiscar.qcnn.settings import MAX_WINDOW_QUBITS, QcnnTable

MAX_WHOLE_CHAIN_QUBITS = 36  # about half an hour of one core for each state


@dataclass(frozen=True)
class Engine:
    """The fields are all that q depends on, besides the network and the state."""

    name: str = "native"
    ranks: int = 1
    shots: int | None = None
    noise: Noise | None = None
    seed: int = 0

    @classmethod
    def of(cls, settings: QcnnTable, seed: int) -> "Engine":
        return cls(
            name=settings.engine,
            ranks=settings.aer_ranks if settings.engine == "aer-mpi" else 1,
            shots=settings.shots,
            noise=Noise(**settings.noise.model_dump()) if settings.noise else None,
            seed=seed if settings.shots else 0,
        )

    def check(self, network: Network, lattice: Lattice) -> None:
        """Refuse a network that this engine could not evaluate on these sites."""
        require_fit(network, lattice)
        if self.name == "aer":
            aer.check(network, lattice.n, shots=self.shots, noise=self.noise)
        elif self.name == "aer-mpi":
            aer_mpi.check(network, lattice.n, ranks=self.ranks, shots=self.shots, noise=self.noise)
        elif network.sliding and network.inputs > MAX_WINDOW_QUBITS:
            raise InputError(
                f"A sliding network's window holds at most {MAX_WINDOW_QUBITS} qubits, and this one's has "
                f"{network.inputs}. Use a window of {MAX_WINDOW_QUBITS // network.site_qubits} sites or fewer."
            )
        elif network.qubits > MAX_WHOLE_CHAIN_QUBITS:
            raise InputError(
                f"A whole-chain network takes at most {MAX_WHOLE_CHAIN_QUBITS} qubits, and this one has "
                f"{network.qubits}. Use the sliding classifier, by leaving out qcnn.sliding_sites."
            )

    def scores(
        self,
        networks: Sequence[Network],
        basis: SiteBasis,
        states: NDArray,
        *,
        symmetries: Sequence[sliding.Permutation] = (),
        batch: int = 0,
    ) -> NDArray[np.float64]:
        """q of each column of `states`, in a row for each network.

        Args:
            networks: whole-chain or sliding ones.
            basis: what the rows of `states` stand for.
            states: real or complex unit columns.
            symmetries: site permutations that change each state by a phase at most. They only save time.
            batch: a number that gives these states their own shots, whichever worker takes them.
        """
        if self.name == "native" and len({(net.sliding, net.sites) for net in networks}) == 1 and networks[0].sliding:
            return sliding.scores(networks, basis, states, symmetries=symmetries)
        seed = int(np.random.SeedSequence([self.seed, batch]).generate_state(1)[0])
        return np.array([self._scores(network, basis, states, seed) for network in networks])

    def _scores(self, network: Network, basis: SiteBasis, states: NDArray, seed: int) -> NDArray[np.float64]:
        if self.name == "aer":
            return aer.scores(network, basis, states, shots=self.shots, noise=self.noise, seed=seed)
        if self.name == "aer-mpi":
            return aer_mpi.scores(
                network, basis, states, ranks=self.ranks, shots=self.shots, noise=self.noise, seed=seed
            )
        if network.sliding:
            return sliding.scores([network], basis, states)[0]
        return native.scores(network, basis.as_qubits(), states)
