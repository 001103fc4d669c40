"""A fake backend's noise on one chain, as real Pauli transfer matrices R_ij = Tr(P_i E(P_j)) / d."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.providers import BackendV2
from qiskit.quantum_info import PTM
from qiskit.transpiler import Target
from qiskit_aer.noise.device import basic_device_gate_errors, readout_error_values

from mpiscar.hardware.circuits.amplify import NATIVE


@cache
def ideal_gate(name: str) -> np.ndarray:
    return PTM(get_standard_gate_name_mapping()[name]).data.real


def z_rotations(angles: np.ndarray) -> np.ndarray:
    """A matrix for each angle. Devices apply rz in software, without noise."""
    matrices = np.zeros((len(angles), 4, 4))
    matrices[:, 0, 0] = matrices[:, 3, 3] = 1
    matrices[:, 1, 1] = matrices[:, 2, 2] = np.cos(angles)
    matrices[:, 2, 1] = np.sin(angles)
    matrices[:, 1, 2] = -matrices[:, 2, 1]
    return matrices


class ChainNoise:
    """Aer's gate errors and the readout errors of the calibration, and relaxation while a qubit waits."""

    def __init__(self, backend: BackendV2, chain: Sequence[int]) -> None:
        self.target, self.chain = backend.target, tuple(chain)
        # Aer takes seconds over the errors of a whole device, so it is shown the chain alone.
        part = Target(num_qubits=self.target.num_qubits, qubit_properties=self.target.qubit_properties)
        for name in sorted(NATIVE.intersection(self.target.operation_names)):
            places = {qubits: data for qubits, data in self.target[name].items() if set(qubits) <= set(chain)}
            part.add_instruction(self.target.operation_from_name(name), places)
        self._gates = {
            (name, tuple(qubits)): PTM(error.to_quantumchannel()).data.real @ ideal_gate(name)
            for name, qubits, error in basic_device_gate_errors(target=part)
        }
        self._flips = readout_error_values(backend.properties())

    def gate(self, name: str, qubits: tuple[int, ...]) -> np.ndarray:
        """On two qubits the first is the low digit of the index, as everywhere in Qiskit."""
        return self._gates.get((name, qubits), ideal_gate(name))

    def wait(self, qubit: int, seconds: float) -> np.ndarray:
        properties = self.target.qubit_properties[qubit]
        t1 = properties.t1 or math.inf
        transverse = math.exp(-seconds / min(properties.t2 or math.inf, 2 * t1))
        matrix = np.diag([1, transverse, transverse, math.exp(-seconds / t1)])
        matrix[3, 0] = 1 - matrix[3, 3]
        return matrix

    def readout(self, qubit: int) -> np.ndarray:
        """The 2 x 4 matrix from a qubit's Pauli components to its chances of reading 0 and 1."""
        up, down = self._flips[qubit] or (0.0, 0.0)
        return np.array([[1 - up, down], [up, 1 - down]]) @ np.array([[1, 0, 0, 1], [1, 0, 0, -1]]) / 2
