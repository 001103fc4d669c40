"""Writing eigenvectors in parallel. Each rank holds some rows of every vector, and each file has one writer."""

import math
from pathlib import Path

import numpy as np

from mpiscar.communicator import Communicator
from mpiscar.store import units

CHUNK_BYTES = 4e6  # what the reading of one state costs at least

Tile = tuple[range, range]  # the states and the basis rows that one file holds


class AmplitudeWriter:
    """Fills the array amplitudes[state, basis]. All methods are collective.

    The ranks exchange their rows so that each gets a whole file of about `units.FILE_BYTES`, and all then write at
    once. So no rank holds, and no message carries, more than a file for each rank's share.
    """

    def __init__(
        self, path: Path, dimension: int, dtype: type, comm: Communicator, *, state_axis: str = "state"
    ) -> None:
        self._axes = [state_axis, "basis"]
        self._path = path
        self._dimension = dimension
        self._dtype = np.dtype(dtype)
        self._comm = comm
        self._waiting: np.ndarray = np.empty((0, len(comm.rows(dimension))), dtype)  # own rows of an unfilled file
        self._written = 0
        self._created = False

        state_bytes = dimension * self._dtype.itemsize
        self._width = math.ceil(dimension / math.ceil(state_bytes / units.FILE_BYTES))
        self.states_per_chunk = max(1, int(CHUNK_BYTES / state_bytes))
        chunks_per_file = max(1, int(units.FILE_BYTES / (self.states_per_chunk * state_bytes)))
        self._states_per_file = self.states_per_chunk * chunks_per_file

    def append(self, vectors: np.ndarray) -> None:
        """`vectors` has a column for each further state."""
        at_once = self._states_per_file * self._comm.size
        for first in range(0, vectors.shape[1], at_once):
            states = np.concatenate([self._waiting, vectors[:, first : first + at_once].T], dtype=self._dtype)
            whole = len(states) - len(states) % self._states_per_file
            if whole:
                self._write(states[:whole])
            self._waiting = states[whole:].copy()

    def finish(self) -> int:
        """Returns the number of states. Rank 0 may commit the array once this returns."""
        total = self._written + len(self._waiting)
        if not self._created:  # the array is known to fit one file, which then needs no padding
            chunks = max(1, math.ceil(total / self.states_per_chunk))
            self.states_per_chunk = max(1, math.ceil(total / chunks))
            self._states_per_file = self.states_per_chunk * chunks
        self._write(self._waiting)
        self._comm.barrier()
        if self._comm.rank == 0:
            units.finish_array(self._path, (total, self._dimension))
        return total

    def _create(self) -> None:
        """With room for every state of the block. `finish` cuts it to those that came."""
        if self._comm.rank == 0:
            chunks = (self.states_per_chunk, self._width)
            shards = (self._states_per_file, self._width)
            room = math.ceil(self._dimension / self._states_per_file) * self._states_per_file
            shape = (room, self._dimension)
            units.create_array(self._path, shape, self._dtype, self._axes, chunks, None if shards == chunks else shards)
        self._comm.barrier()
        self._created = True

    def _write(self, states: np.ndarray) -> None:
        if not self._created:
            self._create()
        tiles = [
            (
                range(first, min(first + self._states_per_file, len(states))),
                range(row, min(row + self._width, self._dimension)),
            )
            for first in range(0, len(states), self._states_per_file)
            for row in range(0, self._dimension, self._width)
        ]
        size, rank = self._comm.size, self._comm.rank
        for first in range(0, len(tiles), size):
            turn = tiles[first : first + size]
            values = self._exchange(states, turn)
            if rank < len(turn):
                corner = (self._written + turn[rank][0].start, turn[rank][1].start)
                units.write_tile(self._path, corner, values)
        self._written += len(states)

    def _exchange(self, states: np.ndarray, tiles: list[Tile]) -> np.ndarray:
        """Give rank i the whole of tile i. Ranks beyond the last tile get an empty one."""
        comm = self._comm
        tiles = tiles + [(range(0), range(0))] * (comm.size - len(tiles))
        starts = comm.row_starts(self._dimension)
        own = starts[comm.rank]
        outgoing = [
            states[some.start : some.stop, max(rows.start - own, 0) : max(rows.stop - own, 0)] for some, rows in tiles
        ]
        if comm.size == 1:
            return outgoing[0]
        some, rows = tiles[comm.rank]
        widths = np.diff(np.clip(starts, rows.start, rows.stop))
        counts = widths * len(some)
        received = np.empty(counts.sum(), self._dtype)
        sent = np.concatenate([part.ravel() for part in outgoing])
        comm.mpi.Alltoallv([sent, [part.size for part in outgoing]], [received, counts.tolist()])
        parts = np.split(received, np.cumsum(counts)[:-1])
        return np.hstack([part.reshape(len(some), width) for part, width in zip(parts, widths, strict=True)])
