"""Adjoint gradients of any function of the outputs of a batch of states.

One sweep forward gives the states psi. The function's derivative by them is an adjoint register, and one sweep
backward, which undoes each gate on both, gives the derivative by every angle.
"""

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn.engines import kernels
from mpiscar.qcnn.engines.fusion import fuse
from mpiscar.qcnn.engines.gate_order import gate_table, sweep
from mpiscar.qcnn.engines.kernels import LANES, WIDTH
from mpiscar.qcnn.network import Network


class Differentiator:
    """A network planned for `columns` states over one basis, rounded up to whole SIMD vectors."""

    def __init__(self, network: Network, configurations: NDArray[np.int64], columns: int) -> None:
        self.columns = -(-columns // LANES) * LANES
        self._blocks = blocks = fuse(network)
        self._places, stages = sweep(blocks.pairs, network.output, network.sites, configurations)
        unit, qubits = 2 * self.columns, list(range(network.qubits))
        self._stages = [
            (
                stage.destinations,
                unit << stage.joining.start,
                (stage.rows * unit) << stage.joining.stop,
                gate_table(stage.blocks, blocks.pairs, qubits, unit),
            )
            for stage in stages
        ]
        size = self._stages[-1][2]
        self._state, self._adjoint = kernels.allocate(size), kernels.allocate(size)
        self._lanes = np.empty((len(blocks.pairs), 32 * WIDTH), np.float32)
        self._split = (-1, 2, 1 << network.output, self.columns)

    def forward(self, angles: NDArray[np.float64], states: NDArray) -> NDArray[np.complex64]:
        """V, the rows of the final states in which the output is 1. A column's q is its squared norm."""
        self._count = len(angles)
        self._factors = self._blocks.factors(angles)
        self._matrices = self._blocks.matrices(self._factors).astype(np.complex64)
        amplitudes = self._state.view(np.complex64)
        first_rows = amplitudes[: len(states) * self.columns].reshape(-1, self.columns)
        kernels.load_rows(first_rows, states, self._places, 0)
        for destinations, row, size, table in self._stages:
            kernels.spread_rows(self._state[:size], destinations, row)
            kernels.apply_gates(self._state[:size], self._matrices, table, size)
        self._outputs = amplitudes.reshape(self._split)[:, 1].copy().reshape(-1, self.columns)
        return self._outputs

    def backward(self, weights: NDArray) -> NDArray[np.float64]:
        """The gradient of Tr(weights V^+ V) at the last `forward`, for a Hermitian matrix of weights."""
        adjoint = self._adjoint.view(np.complex64).reshape(self._split)
        adjoint[:, 0] = 0
        adjoint[:, 1] = (self._outputs @ weights.astype(np.complex64)).reshape(adjoint[:, 1].shape)
        inverses = np.ascontiguousarray(self._matrices.conj().swapaxes(1, 2))
        for destinations, row, size, table in reversed(self._stages):
            kernels.undo_gates(self._state[:size], self._adjoint[:size], inverses, table, self._lanes)
            kernels.gather_rows(self._state, destinations, row)
            kernels.gather_rows(self._adjoint, destinations, row)
        environments = (self._lanes.reshape(-1, WIDTH) @ np.ones(WIDTH)).view(np.complex128).reshape(-1, 4, 4)
        return self._blocks.angle_gradient(self._factors, environments, self._count)
