"""Scores from Qiskit Aer: exact, or from shots, with or without noise. Aer holds the whole chain's 2^n amplitudes."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mpiscar.errors import InputError, MpiscarError
from mpiscar.parallel.resources import memory_limit
from mpiscar.parallel.stopping import check_stop
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import Noise, SiteBasis, placements, reversed_bits
from mpiscar.text import size_text

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

_COPIES = 4  # the input in NumPy, in the circuit and in Aer, and Aer's working state
_AMPLITUDES_PER_RUN = 1 << 20  # small circuits share a call
_CIRCUITS_PER_RUN = 64  # and a request to stop is seen between calls
_MAX_MIXED_QUBITS = 12  # a density matrix of 270 MB


def register_qubits(network: Network, n: int) -> int:
    """The qubits of all n sites, and the ancillas."""
    return n * network.site_qubits + network.ancillas


@dataclass(frozen=True, eq=False)
class Register:
    """Each basis state's place in a statevector of `qubits` qubits, and a row for each placement of the network."""

    qubits: int
    indices: NDArray[np.int64]
    places: NDArray[np.int64]

    @classmethod
    def of(cls, network: Network, basis: SiteBasis) -> "Register":
        qubits = register_qubits(network, basis.lattice.n)
        indices = reversed_bits(basis.as_qubits(), qubits - network.ancillas)
        return cls(qubits, indices, np.array(placements(network, basis.lattice)))


def method(qubits: int, shots: int | None, noise: Noise | None) -> str:
    """Noisy gates take a density matrix, or else a statevector for each shot where that is less work."""
    noisy = noise is not None and bool(noise.one_qubit or noise.two_qubit)
    matrix_is_cheaper = shots is None or (shots > 2**qubits and qubits <= _MAX_MIXED_QUBITS)
    return "density_matrix" if noisy and matrix_is_cheaper else "statevector"


def check(network: Network, n: int, *, shots: int | None = None, noise: Noise | None = None, ranks: int = 1) -> None:
    """Refuse what would not fit in memory. Each of a group's ranks is given the whole input."""
    qubits = register_qubits(network, n)
    mixed = method(qubits, shots, noise) == "density_matrix"
    needed = 16.0 * ((_COPIES - 1) * ranks + 1) * 2 ** (2 * qubits if mixed else qubits)
    if needed > memory_limit():
        remedy = (
            "Give qcnn.shots, which samples the noise" if mixed else 'Use engine = "native", which needs no 2^n array'
        )
        raise InputError(
            f"Aer needs {size_text(needed)} for a {'density matrix' if mixed else 'statevector'} of {qubits} qubits, "
            f"and there is {size_text(memory_limit())}. {remedy}."
        )


def scores(
    network: Network,
    basis: SiteBasis,
    states: NDArray,
    *,
    shots: int | None = None,
    noise: Noise | None = None,
    seed: int = 0,
) -> NDArray[np.float64]:
    """q of each column: the mean over the network's placements of P(output reads 1), with `shots` for each."""
    return register_scores(network, Register.of(network, basis), states, shots=shots, noise=noise, seed=seed)


def register_scores(
    network: Network,
    register: Register,
    states: NDArray,
    *,
    shots: int | None,
    noise: Noise | None,
    seed: int,
    blocking_qubits: int | None = None,
) -> NDArray[np.float64]:
    """`blocking_qubits` cuts the state into chunks, which an MPI build shares among its ranks."""
    qubits = register.qubits
    places = [tuple(place) for place in register.places.tolist()]
    options: dict[str, Any] = {"method": method(qubits, shots, noise), "noise_model": _noise_model(noise, shots)}
    if blocking_qubits:
        options |= {"blocking_enable": True, "blocking_qubits": blocking_qubits}
    body = _body(network, noise)
    endings = [_placed(body, place, qubits, place[network.output], measured=bool(shots)) for place in places]
    mixed = options["method"] == "density_matrix"
    experiments = [(state, ending) for state in states.T for ending in endings]
    step = max(1, min(_CIRCUITS_PER_RUN, _AMPLITUDES_PER_RUN >> (2 * qubits if mixed else qubits)))
    random = np.random.default_rng(seed)
    ones: list[float] = []
    for start in range(0, len(experiments), step):
        check_stop()
        batch = experiments[start : start + step]
        circuits = [_prepared(state, register.indices, ending, mixed) for state, ending in batch]
        result = simulate(circuits, shots=shots or 1, seed_simulator=int(random.integers(2**62)), **options)
        for number in range(len(circuits)):
            data = result.data(number)
            ones.append(data["counts"].get("0x1", 0) / shots if shots else data["probabilities"][1])
    q = np.reshape(ones, (-1, len(places))).mean(axis=1)
    return q + noise.readout * (1 - 2 * q) if noise and not shots else q


def simulate(circuits: list["QuantumCircuit"], *, shots: int = 1, **options: Any) -> Any:
    """On one thread, and never transpiled: the transpiler may permute the qubits under a prepared state."""
    from qiskit_aer import AerSimulator

    simulator = AerSimulator(max_parallel_threads=1, enable_truncation=False, **options)
    result = simulator.run(circuits, shots=shots).result()
    if not result.success:
        raise MpiscarError(f'Aer failed: {result.status}. Use engine = "native" if you need no shots or noise.')
    return result


def _body(network: Network, noise: Noise | None) -> "QuantumCircuit":
    """Fused gates, or under noise each elementary gate as a matrix, labelled with its width for the noise model."""
    from mpiscar.qcnn.engines.fusion import fused_circuit

    if noise is None or replace(noise, readout=0) == Noise():
        return fused_circuit(network)
    plain = network.to_qiskit()
    body = plain.copy_empty_like()
    for gate in plain.data:
        body.unitary(gate.operation.to_matrix(), gate.qubits, label=f"on {len(gate.qubits)}")
    return body


def _noise_model(noise: Noise | None, shots: int | None) -> Any:
    from qiskit_aer.noise import NoiseModel, ReadoutError, depolarizing_error

    if noise is None:
        return None
    model = NoiseModel()
    for width, probability in ((1, noise.one_qubit), (2, noise.two_qubit)):
        if probability:
            model.add_all_qubit_quantum_error(depolarizing_error(probability, width), f"on {width}")
    if shots and (flip := noise.readout):
        model.add_all_qubit_readout_error(ReadoutError([[1 - flip, flip], [flip, 1 - flip]]))
    return model


def _placed(
    body: "QuantumCircuit", place: tuple[int, ...], qubits: int, output: int, *, measured: bool
) -> "QuantumCircuit":
    from qiskit import QuantumCircuit
    from qiskit_aer.library import SaveProbabilities

    circuit = QuantumCircuit(qubits, 1).compose(body, place)
    if measured:
        circuit.measure(output, 0)
    else:
        circuit.append(SaveProbabilities(1), [output])
    return circuit


def _prepared(state: NDArray, indices: NDArray[np.int64], ending: "QuantumCircuit", mixed: bool) -> "QuantumCircuit":
    from qiskit.circuit import Instruction

    vector = np.zeros(2**ending.num_qubits, complex)
    vector[indices] = state / np.linalg.norm(state)
    circuit = ending.copy_empty_like()
    # A density matrix in chunks accepts a vector too, and then returns nonsense. Aer's own class for this
    # instruction would diagonalise the matrix to check it.
    name, data = ("set_density_matrix", np.outer(vector, vector.conj())) if mixed else ("set_statevector", vector)
    circuit.append(Instruction(name, circuit.num_qubits, 0, [data]), circuit.qubits, copy=False)
    circuit.compose(ending, inplace=True, copy=False)
    return circuit
