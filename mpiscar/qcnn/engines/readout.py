"""The last gates of a network and its measurement, as one matrix.

They act on the widest register, but on few qubits. Only the norm of the half of their result in which the output
is 1 matters, so a triangular factor R of that half does as well: q = |R psi|^2. On six qubits it replaces
nineteen gates for the price of seven.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpiscar.jit import inline, kernel, load, splat, store
from mpiscar.qcnn.engines.kernels import WIDTH, times_i

_MAX_QUBITS = 6
_ROWS = 4  # of R, that the kernel sums at once


def split_readout(
    blocks: list[int], pairs: list[tuple[int, int]], matrices: NDArray, output: int
) -> tuple[list[int], list[int], NDArray[np.complex128]]:
    """The blocks that remain gates, the qubits of the rest (lowest bit first), and their factor R."""

    def saving(qubits: list[int], taken: list[int]) -> float:
        """Complex products per amplitude: 4 for each gate, against R, which fills 3/8 of a square matrix."""
        return 4 * len(taken) - 3 / 8 * 2 ** len(qubits)

    qubits, taken = max(
        (_last_blocks(blocks, pairs, output, limit) for limit in range(1, _MAX_QUBITS + 1)),
        key=lambda choice: saving(*choice),
    )
    size = 1 << len(qubits)
    rows = np.eye(size, dtype=complex)[1::2].reshape(-1, *[2] * len(qubits))  # the output is the lowest bit
    for block in taken:
        axes = [-1 - qubits.index(qubit) for qubit in reversed(pairs[block])]
        rows = np.moveaxis(np.tensordot(rows, matrices[block].reshape(2, 2, 2, 2), (axes, (0, 1))), (-2, -1), axes)
    return (
        [block for block in blocks if block not in taken],
        qubits,
        np.linalg.qr(rows.reshape(-1, size)).R.astype(complex),
    )


def _last_blocks(
    blocks: list[int], pairs: list[tuple[int, int]], output: int, limit: int
) -> tuple[list[int], list[int]]:
    """Walking back from the output, the blocks that `limit` qubits can take in, latest first."""
    qubits = [output]
    taken = []
    closed: set[int] = set()
    for block in reversed(blocks):
        new = [qubit for qubit in pairs[block] if qubit not in qubits]
        if closed.isdisjoint(pairs[block]) and len(qubits) + len(new) <= limit:
            qubits += new
            taken.append(block)
        else:
            closed.update(pairs[block])
    return qubits, taken


@dataclass(frozen=True, eq=False)
class Readout:
    """R on a register: it mixes the amplitudes at `offsets` from each of `bases`."""

    factor: NDArray[np.complex64]  # [group of rows, column, row]
    offsets: NDArray[np.int64]
    bases: NDArray[np.int64]
    vectorised: bool

    @classmethod
    def build(cls, factor: NDArray, strides: list[int], size: int) -> "Readout":
        offsets = np.zeros(1, np.int64)
        for stride in strides:
            offsets = np.append(offsets, offsets + stride)
        vectorised = min(strides) >= WIDTH
        bases = np.arange(0, size, WIDTH if vectorised else 2)
        padded = np.pad(factor, ((0, -len(factor) % _ROWS), (0, 0))).reshape(-1, _ROWS, len(offsets))
        grouped = np.ascontiguousarray(padded.swapaxes(1, 2), np.complex64)
        return cls(grouped, offsets, bases[bases & sum(strides) == 0], vectorised)

    def add_weights(self, register: NDArray[np.float32], totals: NDArray[np.float64]) -> None:
        """Add the squares of the floats of R psi to `totals`, each in the lane that it came from."""
        if self.vectorised:
            _add_weights(register, self.factor, self.offsets, self.bases, totals)
        else:
            amplitudes = register.view(np.complex64)[(self.bases[:, None] + self.offsets) // 2]
            weights = np.sum(abs(amplitudes @ self.factor) ** 2, axis=(0, 2))
            totals += np.bincount(self.bases % WIDTH, weights, WIDTH)


@inline
def _add_scaled(sums: Any, entry: complex, v: Any) -> Any:
    return sums[0] + splat(entry.real, WIDTH) * v, sums[1] + splat(entry.imag, WIDTH) * v


@inline
def _squares(sums: Any) -> Any:
    value = sums[0] + times_i(sums[1])
    return value * value


@kernel
def _add_weights(register: NDArray, factor: NDArray, offsets: NDArray, bases: NDArray, totals: NDArray) -> None:
    zero = splat(np.float32(0), WIDTH)
    # Amplitudes a power of two apart evict each other from the cache, so they are first copied together.
    together, lanes = np.empty(len(offsets) * WIDTH, np.float32), np.empty(WIDTH, np.float32)
    for base in bases:
        for j in range(len(offsets)):
            store(together, j * WIDTH, load(register, base + offsets[j], WIDTH))
        weights = zero
        for group in range(len(factor)):
            s0 = s1 = s2 = s3 = zero, zero
            for j in range(_ROWS * group, len(offsets)):
                v = load(together, j * WIDTH, WIDTH)
                s0, s1 = _add_scaled(s0, factor[group, j, 0], v), _add_scaled(s1, factor[group, j, 1], v)
                s2, s3 = _add_scaled(s2, factor[group, j, 2], v), _add_scaled(s3, factor[group, j, 3], v)
            weights = weights + _squares(s0) + _squares(s1) + _squares(s2) + _squares(s3)
        store(lanes, 0, weights)
        for lane in range(WIDTH):
            totals[lane] += lanes[lane]
