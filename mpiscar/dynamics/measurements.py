"""What is measured along a quench. States are the rows of an array, which holds this rank's entries of each."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mpiscar.basis.block import in_threads
from mpiscar.basis.operator import Operator
from mpiscar.communicator import to_host
from mpiscar.dynamics.propagator import blas_threads
from mpiscar.dynamics.space import Space
from mpiscar.spectrum.devices import make_product

Entropy = Callable[[Space, np.ndarray], float]
"""Of a state over the space's configurations."""


def with_gauge(states: Any, gauge: Any) -> Any:
    """The states themselves, where they are held without a phase on each entry."""
    return states if gauge is None else states * gauge


class Observable:
    """Re <psi|O|psi> within the blocks, from an operator for each that keeps it."""

    def __init__(self, space: Space, operators: list[Operator], xp: Any) -> None:
        self.operators = operators
        matrix = space.matrix(operators)
        rows = np.repeat(np.arange(space.rows.start, space.rows.stop, dtype=np.int32), np.diff(matrix.indptr))
        is_diagonal = all(space.comm.allgather(np.array_equal(matrix.indices, rows)))
        self._diagonal = xp.asarray(matrix.diagonal(space.rows.start).real) if is_diagonal else None
        if not is_diagonal:
            lanes = 1 if matrix.dtype.kind == "c" else 2
            self._product = make_product(matrix, space.comm, gpu=xp is not np, lanes=lanes, reorder=False)

    def equals(self, operators: list[Operator]) -> bool:
        return not any(len(own - other) for own, other in zip(self.operators, operators, strict=True))

    def local_mean(self, state: Any, gauge: Any, probabilities: Any) -> float:
        """This rank's part of the mean."""
        if self._diagonal is not None:
            return float(probabilities @ self._diagonal)
        state = with_gauge(state, gauge)
        return float((state.conj() @ (self._product @ state[:, None]))[0].real)


class Measurements:
    """The fidelity, the means of the operators, and the entropy if there is a function for it. All are collective."""

    def __init__(self, space: Space, operators: Mapping[str, Operator], entropy: Entropy | None, xp: Any) -> None:
        self.names = ["fidelity", *operators, *(["entropy"] if entropy else [])]
        self.xp = xp
        self._space = space
        self._entropy = entropy
        self._bra = xp.asarray(space.initial.conj())
        self._observables: list[Observable] = []
        self._observable_of: list[int] = []  # symmetry makes many sites of a profile one observable
        self._crossing: dict[int, Operator] = {}
        for column, operator in enumerate(operators.values(), 1):
            hermitian = 0.5 * (operator + operator.adjoint())
            self._observable_of.append(self._number_of(space.averaged(hermitian), xp))
            if self._joins_sectors(hermitian):
                self._crossing[column] = hermitian
        if entropy:  # all ranks then refuse together what is too large, and threads find the maps that they share
            entropy(space, space.in_sites(np.full(space.dimension, space.dimension**-0.5)))

    def of(self, states: Any, gauge: Any = None) -> np.ndarray:
        """A row for each state, with a value for each of `names`. A `gauge` is 1 on the initial state."""
        comm = self._space.comm
        values = np.zeros((len(states), len(self.names)))
        values[:, 0] = np.abs(comm.sum(to_host(states @ self._bra))) ** 2
        values[:, 1 : 1 + len(self._observable_of)] = self._means(states, gauge)[:, self._observable_of]
        if self._entropy or self._crossing:
            values += self._from_sites(to_host(with_gauge(states, gauge)))
        return values

    def _number_of(self, averaged: list[Operator], xp: Any) -> int:
        for number, observable in enumerate(self._observables):
            if observable.equals(averaged):
                return number
        self._observables.append(Observable(self._space, averaged, xp))
        return len(self._observables) - 1

    def _means(self, states: Any, gauge: Any) -> np.ndarray:
        means = np.zeros((len(states), len(self._observables)))
        if not self._observables:
            return means
        for row, state in zip(means, states, strict=True):
            probabilities = state.real**2 + state.imag**2 if state.dtype.kind == "c" else state**2
            row[:] = [observable.local_mean(state, gauge, probabilities) for observable in self._observables]
        return self._space.comm.sum(means)

    def _from_sites(self, states: np.ndarray) -> np.ndarray:
        """What needs whole states on the sites. The ranks, and their threads, take the states in turns."""
        space = self._space
        comm = space.comm
        values = np.zeros((len(states), len(self.names)))
        received = comm.alltoall([states[rank :: comm.size] for rank in range(comm.size)])

        def measure(number: int) -> None:
            row = values[comm.rank + number * comm.size]
            whole = np.concatenate([part[number] for part in received])
            for column, operator in self._crossing.items():
                row[column] = self._between_sectors(operator, space.in_sectors(whole))
            if self._entropy:
                with blas_threads(1):  # under OpenMP, each thread has a limit of its own
                    row[-1] = self._entropy(space, space.with_same_entanglement(whole))

        list(in_threads(measure, range(len(received[0]))))
        return comm.sum(values)

    def _joins_sectors(self, operator: Operator) -> bool:
        """Whether it has an element between two occupied sectors. Random amplitudes cannot cancel."""
        if len(self._space.blocks) == 1:
            return False
        generator = np.random.default_rng(0)
        parts = [generator.normal(size=(block.sector.dimension, 2)) @ [1, 1j] for block in self._space.blocks]
        return self._between_sectors(operator, parts) != 0

    def _between_sectors(self, operator: Operator, parts: list[np.ndarray]) -> float:
        """What the elements between different sectors add to the mean of a Hermitian operator."""
        sectors = [block.sector for block in self._space.blocks]
        total = 0.0
        for number in range(1, len(sectors)):
            reached, image = operator.apply(sectors[number].configurations(), parts[number])
            for sector, part in zip(sectors[:number], parts, strict=False):
                places = sector.index(reached)
                total += 2 * np.vdot(part[places[places >= 0]], image[places >= 0]).real
        return total
