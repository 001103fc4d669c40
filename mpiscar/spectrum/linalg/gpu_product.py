"""The product on one NVIDIA GPU, through CuPy. A thread computes one entry of one vector."""

import warnings
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy import sparse

from mpiscar.communicator import SERIAL
from mpiscar.spectrum.linalg.node_matrix import NodeMatrix
from mpiscar.spectrum.linalg.product import BOTH_SUBLATTICES, INPUT, Product, real_form

GPU_LANES = 8  # 64 bytes, which is what the GPU's memory delivers at once
INDEX_LIMIT = 2**31 - 1  # on the non-zeros, and on the rows times the lanes
_THREADS_PER_BLOCK = 256
_STEPS_WORTH_A_GRAPH = 16  # a launch from Python takes longer than a step, so a long series is recorded once


def step_entry(lanes: int) -> Callable[..., float]:
    """The step's arithmetic for entry i of an array. It is plain Python, so it also runs where there is no GPU."""

    def entry(i, starts, columns, values, source, target, extra, scale, shift, weight):  # type: ignore[no-untyped-def]
        row = i // lanes
        lane = i % lanes
        total = -shift * source[i]
        k = starts[row]
        end = starts[row + 1]
        while k < end:  # cupyx.jit refuses range() over int32 bounds
            total += values[k] * source[columns[k] * lanes + lane]
            k += 1
        return scale * total + weight * extra[i] - target[i]

    return entry


@cache
def _step_kernel(lanes: int) -> Any:
    import cupy
    from cupyx import jit

    warnings.filterwarnings("ignore", "cupyx.jit.rawkernel is experimental")  # the self-check guards against a change
    entry = jit.rawkernel(device=True)(step_entry(lanes))

    def step(first, stop, starts, columns, values, source, target, extra, scale, shift, weight):  # type: ignore[no-untyped-def]
        i = first + cupy.int32(jit.blockIdx.x * jit.blockDim.x + jit.threadIdx.x)
        if i < stop:
            target[i] = entry(i, starts, columns, values, source, target, extra, scale, shift, weight)

    return jit.rawkernel()(step)


class GpuProduct(Product):
    """Takes the whole matrix, and the arguments of `CpuProduct`. Columns may be NumPy's or CuPy's."""

    def __init__(
        self, matrix: sparse.csr_array, *, signs: np.ndarray | None = None, lanes: int = GPU_LANES, reorder: bool = True
    ) -> None:
        import cupy

        super().__init__(SERIAL, lanes, is_complex=matrix.dtype.kind == "c")
        self.xp = cupy
        if self.is_complex:
            matrix = real_form(matrix)
            signs = None if signs is None else np.repeat(signs, 2)
        placed = NodeMatrix.of(matrix, SERIAL, signs=signs, reorder=reorder)
        indices = [cupy.asarray(array.astype(np.int32)) for array in (placed.starts, placed.columns)]
        self._matrix = (*indices, cupy.asarray(placed.values))
        self._places = placed.places if isinstance(placed.places, slice) else cupy.asarray(placed.places)
        self._rows = {0: (0, placed.split), 1: (placed.split, placed.rows), BOTH_SUBLATTICES: (0, placed.rows)}
        self._arrays = cupy.zeros((INPUT + 1, placed.rows, lanes))
        self._flat = [array.ravel() for array in self._arrays]
        self._recorded: tuple[bytes, float] | None = None
        self._graph: Any = None
        self.step(0, 1, 0.0, 0.0)  # compiles, which a recording cannot

    def load(self, columns: Any) -> None:
        self._arrays.fill(0)
        self._arrays[INPUT][self._places, : columns.shape[1]] = columns

    def run(self, steps: np.ndarray, shift: float) -> None:
        if len(steps) < _STEPS_WORTH_A_GRAPH:
            self._launch(steps, shift)
            return
        if self._recorded != (steps.tobytes(), shift):
            with self.xp.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                self._launch(steps, shift)
                self._graph = stream.end_capture()
            self._recorded = (steps.tobytes(), shift)
        self._graph.launch()

    def read(self, array: int = 0) -> Any:
        return self._arrays[array][self._places]

    def overlap(self, left: int, right: int) -> float:
        return float(self._flat[left] @ self._flat[right])

    def _launch(self, steps: np.ndarray, shift: float) -> None:
        step_kernel = _step_kernel(self.lanes)
        for source, target, sublattice, scale, weight in steps.tolist():
            first, stop = (row * self.lanes for row in self._rows[sublattice])
            blocks = max(1, -(-(stop - first) // _THREADS_PER_BLOCK))
            arrays = (self._flat[source], self._flat[target], self._flat[INPUT if weight else target])
            factors = (np.float64(scale), np.float64(shift), np.float64(weight))
            arguments = (np.int32(first), np.int32(stop), *self._matrix, *arrays, *factors)
            step_kernel((blocks,), (_THREADS_PER_BLOCK,), arguments)
