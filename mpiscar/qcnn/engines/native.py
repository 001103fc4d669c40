"""The exact engine for a whole-chain network, in bounded memory.

A retired qubit is only traced out, so its two values are independent branches whose q add up. The first few
fill the SIMD lanes that a small batch leaves empty. The rest are walked depth first, which keeps the register
near the cache, and lets separate tasks take separate branches of one large state.
"""

import threading
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from mpiscar.qcnn.engines import kernels
from mpiscar.qcnn.engines.fusion import fuse
from mpiscar.qcnn.engines.gate_order import Layer, gate_layers, gate_table
from mpiscar.qcnn.engines.kernels import LANES, WIDTH
from mpiscar.qcnn.engines.readout import Readout, split_readout
from mpiscar.qcnn.network import Network

_CACHED_FLOATS = 1 << 17  # a register that fits the second-level cache is not worth cutting
_PIECE_FLOATS = 1 << 13  # fits the first-level cache
_BATCH_BYTES = 160 << 20  # above this, states go through one at a time

_kept = threading.local()


@dataclass(frozen=True, eq=False)
class GatePass:
    """Move rows of `row` floats to `destinations` in a register of `size` floats, and apply the gates of `table`.

    The gates go over `piece` floats of the register at a time.
    """

    destinations: NDArray[np.int64]
    row: int
    size: int
    table: NDArray[np.int64]
    piece: int

    def apply(self, register: NDArray[np.float32], matrices: NDArray[np.complex64]) -> None:
        kernels.spread_rows(register[: self.size], self.destinations, self.row)
        kernels.apply_gates(register[: self.size], matrices, self.table, self.piece)


@dataclass(frozen=True)
class _Retire:
    """Branch on the qubit at `stride`, or move it next to the `fold_into` floats of the columns."""

    stride: int
    size: int
    fold_into: int | None


class _Program:
    """The steps of a simulation, laid out layer by layer while keeping track of the register's shape."""

    def __init__(self, pairs: list[tuple[int, int]], columns: int) -> None:
        self.steps: list[GatePass | _Retire] = []
        self.buffer_sizes = [0]  # one buffer before the first retirement, and one after each
        self.branchings = 0
        self.updates = 0  # amplitudes times gates, per state: a measure of time
        self.size = 0  # of the register, in floats
        self._pairs = pairs
        self._floats_per_state = 2 * columns
        self._unit = 2 * columns  # the stride of the register's lowest qubit
        self._qubits: list[int] = []  # in the register, lowest first
        self._retired: list[int] = []  # of those, the ones that no further gate touches

    def stride(self, qubit: int) -> int:
        return self._unit << self._qubits.index(qubit)

    def add(self, layer: Layer) -> None:
        while self._retired and self._unit < WIDTH:
            self._fold(self._retired.pop(0))
        while self._retired and self._size_with(layer) > _CACHED_FLOATS:
            self._branch(self._retired.pop(0))
        self._grow(layer)

    def _size_with(self, layer: Layer) -> int:
        return (layer.rows * self._unit) << (len(self._qubits) + len(layer.joining))

    def _fold(self, qubit: int) -> None:
        """The qubit's two values fill SIMD lanes that were empty."""
        self.steps.append(_Retire(self.stride(qubit), self.size, fold_into=self._unit))
        self._qubits.remove(qubit)
        self._unit *= 2
        self.buffer_sizes.append(self.size)

    def _branch(self, qubit: int) -> None:
        """The qubit's two values are taken one after the other, which halves the register."""
        self.steps.append(_Retire(self.stride(qubit), self.size, fold_into=None))
        self._qubits.remove(qubit)
        self.size //= 2
        self.branchings += 1
        self.buffer_sizes.append(self.size)

    def _grow(self, layer: Layer) -> None:
        old_row = self._unit << len(self._qubits)
        self.size = self._size_with(layer)
        self._qubits += layer.joining
        self._retired += layer.retiring
        new_row = self._unit << len(self._qubits)
        table = gate_table(layer.blocks, self._pairs, self._qubits, self._unit)
        self.steps.append(GatePass(layer.destinations, old_row, self.size, table, max(new_row, _PIECE_FLOATS)))
        self.buffer_sizes[-1] = self.size
        self.updates += (len(table) * self.size << self.branchings) // self._floats_per_state


class Simulation:
    """A network planned for batches of `columns` states (1, 2, 4 or 8) over one basis."""

    def __init__(self, network: Network, configurations: NDArray[np.int64], columns: int) -> None:
        self.columns = columns
        fused = fuse(network)
        matrices = fused.matrices(fused.factors(network.angles))
        self._matrices = matrices.astype(np.complex64)
        self._places, layers = gate_layers(fused.pairs, network.output, network.inputs, configurations)
        last_gates, read_qubits, factor = split_readout(layers[-1].blocks, fused.pairs, matrices, network.output)
        layers[-1] = replace(layers[-1], blocks=last_gates)

        program = _Program(fused.pairs, columns)
        for layer in layers:
            program.add(layer)
        self._steps = program.steps
        self._buffer_sizes = program.buffer_sizes
        self._readout = Readout.build(factor, [program.stride(qubit) for qubit in read_qubits], program.size)
        self.branchings = program.branchings
        self.updates = program.updates

    @property
    def bytes(self) -> int:
        return np.dtype(np.float32).itemsize * sum(self._buffer_sizes)

    def scores(self, states: NDArray, *, part: int = 0, parts: int = 1) -> NDArray[np.float64]:
        """q of each column. With `parts` a power of two, the results of all parts add up to q."""
        fixed = min(parts.bit_length() - 1, self.branchings)
        q = np.zeros(states.shape[1])
        if part >> fixed:
            return q
        choices = [(part >> depth & 1,) if depth < fixed else (0, 1) for depth in range(self.branchings)]
        buffers = _buffers(self._buffer_sizes)
        first_rows = buffers[0].view(np.complex64)[: len(states) * self.columns].reshape(-1, self.columns)
        for start in range(0, len(q), self.columns):
            count = min(self.columns, len(q) - start)
            kernels.load_rows(first_rows, states, self._places, start)
            totals = np.zeros(WIDTH)
            self._walk(0, buffers, choices, totals)
            q[start : start + count] = totals.reshape(-1, self.columns, 2).sum(axis=(0, 2))[:count]
        return q

    def _walk(self, start: int, buffers: list[NDArray], choices: list, totals: NDArray) -> None:
        for index, step in enumerate(self._steps[start:], start):
            register = buffers[0][: step.size]
            if isinstance(step, GatePass):
                step.apply(register, self._matrices)
            elif step.fold_into:
                kernels.fold_qubit(register, step.stride, step.fold_into, buffers[1])
                buffers = buffers[1:]
            else:
                for value in choices[0]:
                    kernels.take_branch(register, step.stride, value, buffers[1])
                    self._walk(index + 1, buffers[1:], choices[1:], totals)
                return
        self._readout.add_weights(register, totals)


def _buffers(sizes: list[int]) -> list[NDArray[np.float32]]:
    """A thread keeps a modest workspace between calls: touching fresh pages costs as much as many gates."""
    ends = np.cumsum([-(-size // WIDTH) * WIDTH for size in sizes])
    space = getattr(_kept, "space", ())
    if len(space) < ends[-1]:
        space = kernels.allocate(ends[-1])
        if space.nbytes <= _BATCH_BYTES:
            _kept.space = space
    return np.split(space, ends)[:-1]


def plan(network: Network, configurations: NDArray[np.int64], states: int) -> Simulation:
    """The simulation that suits this many states."""
    simulation = Simulation(network, configurations, min(LANES, 1 << (max(states, 1).bit_length() - 1)))
    if simulation.columns > 1 and simulation.bytes > _BATCH_BYTES:
        return Simulation(network, configurations, 1)
    return simulation


def scores(network: Network, configurations: NDArray[np.int64], states: NDArray) -> NDArray[np.float64]:
    """q of each column of `states`, real or complex amplitudes over strings of `network.inputs` bits."""
    return plan(network, configurations, states.shape[1]).scores(states)
