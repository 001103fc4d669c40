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
from mpiscar.qcnn.engines.gate_order import gate_table, sweep
from mpiscar.qcnn.engines.kernels import LANES, WIDTH
from mpiscar.qcnn.engines.readout import Readout, split_readout
from mpiscar.qcnn.network import Network

_CACHED_FLOATS = 1 << 17  # a register that fits the second-level cache is not worth cutting
_PIECE_FLOATS = 1 << 13  # fits the first-level cache
_BATCH_BYTES = 160 << 20  # above this, states go through one at a time

_kept = threading.local()


@dataclass(frozen=True, eq=False)
class _Gates:
    """Grow the register to `size` floats, from rows of `row`, and apply `table`."""

    destinations: NDArray[np.int64]
    row: int
    size: int
    table: NDArray[np.int64]
    piece: int


@dataclass(frozen=True)
class _Retire:
    """Branch on the qubit at `stride`, or move it next to the `fold_into` floats of the columns."""

    stride: int
    size: int
    fold_into: int | None


class Simulation:
    """A network planned for batches of `columns` states (1, 2, 4 or 8) over one basis."""

    def __init__(self, network: Network, configurations: NDArray[np.int64], columns: int) -> None:
        blocks = fuse(network)
        self.columns = columns
        matrices = blocks.matrices(blocks.factors(network.angles))
        self._matrices = matrices.astype(np.complex64)
        self._places, stages = sweep(blocks.pairs, network.output, network.sites, configurations)
        last_blocks, read, factor = split_readout(stages[-1].blocks, blocks.pairs, matrices, network.output)
        stages[-1] = replace(stages[-1], blocks=last_blocks)
        self._steps: list[_Gates | _Retire] = []
        self._buffer_sizes = [0]  # one buffer before the first retirement, and one after each
        self.branchings = 0
        self.updates = 0  # amplitudes times gates, per state: a measure of time

        qubits: list[int] = []
        retired: list[int] = []
        unit, size = 2 * columns, 0
        for stage in stages:
            grown = (stage.rows * unit) << (len(qubits) + len(stage.joining))
            while retired and (unit < WIDTH or grown > _CACHED_FLOATS):
                stride = unit << qubits.index(retired[0])
                qubits.remove(retired.pop(0))
                self._steps.append(_Retire(stride, size, unit if unit < WIDTH else None))
                if unit < WIDTH:
                    unit *= 2
                else:
                    size, grown, self.branchings = size // 2, grown // 2, self.branchings + 1
                self._buffer_sizes.append(size)
            row, size = unit << len(qubits), grown
            qubits += stage.joining
            retired += stage.retiring
            span = unit << len(qubits)
            table = gate_table(stage.blocks, blocks.pairs, qubits, unit)
            self._steps.append(_Gates(stage.destinations, row, size, table, max(span, _PIECE_FLOATS)))
            self._buffer_sizes[-1] = size
            self.updates += (len(table) * size << self.branchings) // (2 * columns)
        self._readout = Readout.build(factor, [unit << qubits.index(qubit) for qubit in read], size)

    @property
    def bytes(self) -> int:
        return 4 * sum(self._buffer_sizes)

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
            if isinstance(step, _Gates):
                kernels.spread_rows(register, step.destinations, step.row)
                kernels.apply_gates(register, self._matrices, step.table, step.piece)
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
    """q of each column of `states`, real or complex amplitudes over configurations of `network.sites` bits."""
    return plan(network, configurations, states.shape[1]).scores(states)
