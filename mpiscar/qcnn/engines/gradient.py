"""Adjoint gradients of any function of the outputs of a batch of states.

One sweep forward gives the states psi. The function's derivative by them is an adjoint register, and one sweep
backward, which undoes each gate on both, gives the derivative by every angle (Jones and Gacon, arXiv:2009.02823).
"""

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn.engines import kernels
from mpiscar.qcnn.engines.fusion import fuse
from mpiscar.qcnn.engines.gate_order import gate_layers, gate_table
from mpiscar.qcnn.engines.kernels import LANES, WIDTH
from mpiscar.qcnn.engines.native import GatePass
from mpiscar.qcnn.network import Network

_ENVIRONMENT_FLOATS = 4 * 4 * 2  # a complex 4 x 4 matrix


class Differentiator:
    """A network planned for `columns` states over one basis, rounded up to whole SIMD vectors."""

    def __init__(self, network: Network, configurations: NDArray[np.int64], columns: int) -> None:
        self.columns = -(-columns // LANES) * LANES
        self._blocks = fuse(network)
        pairs = self._blocks.pairs
        self._places, layers = gate_layers(pairs, network.output, network.inputs, configurations)
        unit = 2 * self.columns  # the floats of one amplitude of all the columns
        qubits = list(range(network.qubits))
        self._passes = []
        for layer in layers:
            row = unit << layer.joining.start
            size = (layer.rows * unit) << layer.joining.stop
            table = gate_table(layer.blocks, pairs, qubits, unit)
            self._passes.append(GatePass(layer.destinations, row, size, table, piece=size))
        self._state = kernels.allocate(self._passes[-1].size)
        self._adjoint = kernels.allocate(self._passes[-1].size)
        self._lanes = np.empty((len(pairs), _ENVIRONMENT_FLOATS * WIDTH), np.float32)
        self._split = (-1, 2, 1 << network.output, self.columns)

    def forward(self, angles: NDArray[np.float64], states: NDArray) -> NDArray[np.complex64]:
        """V, the rows of the final states in which the output is 1. A column's q is its squared norm."""
        self._count = len(angles)
        self._factors = self._blocks.factors(angles)
        self._matrices = self._blocks.matrices(self._factors).astype(np.complex64)
        amplitudes = self._state.view(np.complex64)
        first_rows = amplitudes[: len(states) * self.columns].reshape(-1, self.columns)
        kernels.load_rows(first_rows, states, self._places, 0)
        for step in self._passes:
            step.apply(self._state, self._matrices)
        self._outputs = amplitudes.reshape(self._split)[:, 1].copy().reshape(-1, self.columns)
        return self._outputs

    def backward(self, weights: NDArray) -> NDArray[np.float64]:
        """The gradient of Tr(weights V^+ V) at the last `forward`, for a Hermitian matrix of weights."""
        adjoint = self._adjoint.view(np.complex64).reshape(self._split)
        adjoint[:, 0] = 0
        adjoint[:, 1] = (self._outputs @ weights.astype(np.complex64)).reshape(adjoint[:, 1].shape)
        inverses = np.ascontiguousarray(self._matrices.conj().swapaxes(1, 2))
        for step in reversed(self._passes):
            kernels.undo_gates(self._state[: step.size], self._adjoint[: step.size], inverses, step.table, self._lanes)
            kernels.gather_rows(self._state, step.destinations, step.row)
            kernels.gather_rows(self._adjoint, step.destinations, step.row)
        environments = (self._lanes.reshape(-1, WIDTH) @ np.ones(WIDTH)).view(np.complex128).reshape(-1, 4, 4)
        return self._blocks.angle_gradient(self._factors, environments, self._count)
