"""Split a part of a sector into blocks that have no symmetry left.

A block is mostly a subgroup S with a character: its states obey U_s psi = chi(s) psi. S grows by any element that
maps those states to themselves, which splits them by that element's eigenvalues. When none is left, the
representation that chi induces on the whole group is nearly always irreducible (Serre, Linear Representations of
Finite Groups, chapters 7 and 8). Where it is not, a random matrix that commutes with it splits it (Dixon, Math.
Comp. 24, 707 (1970)).

Elements with phases multiply as U_g U_h = omega(g, h) U_gh, where omega is constant on a part. So the same steps
serve for symmetries that anticommute.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mpiscar.basis.elements import Group, conjugate_where, real_if_possible, snapped
from mpiscar.basis.symmetry import MOMENTA

_APART = 1e-6  # phases, and eigenvalues of a random matrix, are either equal to rounding or further apart than this
_ENSEMBLES = {1: "orthogonal", 0: "unitary", -1: "symplectic"}


@dataclass(frozen=True, eq=False)
class Character:
    """`values` has chi on each element of the subgroup that `generators` span, and 0 on the others."""

    values: np.ndarray
    generators: tuple[int, ...] = ()
    labels: tuple[tuple[str, int], ...] = ()
    cells: int = 1

    @property
    def members(self) -> np.ndarray:
        return np.flatnonzero(self.values)


@dataclass(frozen=True, eq=False)
class Irrep:
    """The matrices D of some `generators`. A block holds the states that transform as the first basis vector."""

    generators: Sequence[int]
    matrices: np.ndarray
    ensemble: str
    share: float


class Splitter:
    """For the part that `word` lies in. `members` marks the elements of `group` that map that part to itself."""

    def __init__(self, group: Group, members: np.ndarray, word: int) -> None:
        self.group = group
        self.table = group.table
        self.members = members
        self.antiunitary = group.elements.antiunitary
        self.unitary = members & ~self.antiunitary
        lattice = group.elements.lattice
        self.images = group.elements.images(np.array([word]))[0]
        self._points = lattice.word_digits(self.images) + lattice.levels * np.arange(lattice.n)
        self._phases = group.elements.phases_on(np.array([word]))[0]
        self._cosets: dict[bytes, np.ndarray] = {}

    def omega(self, g: np.ndarray | int, h: np.ndarray | int) -> np.ndarray:
        elements = self.group.elements
        if not elements.has_phases.any():
            return np.ones(())
        second = elements.phases[np.asarray(g)[..., None], self._points[h]].prod(axis=-1)
        return second * conjugate_where(self.antiunitary[g], self._phases[h]) / self._phases[self.table[g, h]]

    def carried(self, character: Character, t: np.ndarray, s: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The element t s t^-1, and its eigenvalue on the states U_t psi."""
        conjugate = self.table[self.table[t, s], self.group.inverses[t]]
        value = conjugate_where(self.antiunitary[t], character.values[s])
        return conjugate, value * self.omega(conjugate, t) / self.omega(t, s)

    def coset_leaders(self, character: Character) -> np.ndarray:
        """For each element g of the group, the first of g S."""
        key = character.members.tobytes()
        if key not in self._cosets:
            self._cosets[key] = self.table[:, character.members].min(axis=1)
        return self._cosets[key]

    def _keeping(self, character: Character) -> np.ndarray:
        """Which elements map the character's states to themselves."""
        everything = np.arange(len(self.group))[:, None]
        conjugates, values = self.carried(character, everything, np.array(character.generators, int))
        return self.members & (np.abs(character.values[conjugates] - values) < _APART).all(axis=1)

    def characters(self, named: Sequence[tuple[str, int]], start: Character | None = None) -> Iterator[Character]:
        """Those of the largest subgroups. The `named` elements are tried first, in order, and the rest numbered."""
        character = start or Character((np.arange(len(self.group)) == 0).astype(complex))
        new = self._keeping(character) & self.unitary & (character.values == 0)
        if not new.any():
            yield character
            return
        unnamed = 1 + sum(key[1:].isdecimal() for key, _ in character.labels)
        taken = dict(character.labels)
        name, element = next(
            ((name, element) for name, element in named if new[element] and name not in taken),
            (f"g{unnamed}", int(new.argmax())),
        )
        for larger in self._extended(character, name, element):
            yield from self.characters(named, larger)

    def _extended(self, character: Character, name: str, element: int) -> Iterator[Character]:
        """One character for each eigenvalue of an element that keeps this one."""
        powers = [0]
        factors = [1.0 + 0j]  # U^p is this times the group's own element for that power
        while len(powers) == 1 or not character.values[powers[-1]]:
            factors.append(factors[-1] * complex(self.omega(element, powers[-1])))
            powers.append(int(self.table[element, powers[-1]]))
        order = len(powers) - 1
        angle = np.angle(factors[-1] * character.values[powers[-1]] * np.exp(-1j * _APART)) + _APART  # -1 is +pi
        lower = np.array(powers[:-1])[:, None]
        members = character.members
        base = character.values[members] / np.array(factors[:-1])[:, None] / self.omega(lower, members)
        for root in range(order):
            values = np.zeros_like(character.values)
            turns = np.exp(1j * (angle + 2 * np.pi * root) / order * np.arange(order))
            values[self.table[lower, members]] = snapped(turns[:, None] * base)
            is_sign = order == 2 and not name.endswith(MOMENTA) and not name[1:].isdecimal()
            labels = (*character.labels, (name, (-1) ** root if is_sign else root))
            yield Character(values, (*character.generators, element), labels, order if name == "k" else character.cells)

    def _with_time_reversal(self, character: Character) -> Character | None:
        """Extended by an antiunitary element that keeps it and squares to 1, so that its states can be made real."""
        for element in np.flatnonzero(self._keeping(character) & self.antiunitary).tolist():
            square = self.omega(element, element) * character.values[self.table[element, element]]
            if abs(square - 1) < _APART:
                members = character.members
                values = character.values.copy()
                values[self.table[members, element]] = character.values[members] / self.omega(members, element)
                return replace(character, values=values, generators=(*character.generators, element))
        return None

    def irreps(self, character: Character, *, time_reversal: bool = True) -> list[Irrep]:
        """The blocks that a character's states fall into. Without `time_reversal`, no real form is looked for."""
        elements = self.group.elements
        conjugation = self.group.find(replace(elements[0], antiunitary=np.ones(1, bool)))
        is_real = conjugation is not None and not elements.has_phases[conjugation]
        is_real = is_real and not character.values.imag.any() and not elements.phases[self.unitary].imag.any()
        extended = self._with_time_reversal(character) if time_reversal and not is_real else None
        induced = _Induced(self, extended or character, self.members if extended else self.unitary)

        traces = induced.traces()
        if self._is_irreducible(traces):
            generators = list((extended or character).generators) or [0]
            matrices = (extended or character).values[generators, None, None]
            return [Irrep(generators, real_if_possible(matrices), self._ensemble(traces), 1 / len(character.members))]
        irreps = []
        generators = self.group.generators_of(induced.marked)
        for basis in induced.invariant_subspaces(real=is_real):
            traces = induced.traces(basis)
            if not self._is_irreducible(traces):  # time reversal pairs two of them
                return self.irreps(character, time_reversal=False)
            matrices = real_if_possible(induced.matrices(generators, basis))
            irreps.append(Irrep(generators, matrices, self._ensemble(traces), basis.shape[1] / self.unitary.sum()))
        return irreps

    def _is_irreducible(self, traces: np.ndarray) -> bool:
        return round(np.mean(np.abs(traces[self.unitary]) ** 2)) == 1

    def _ensemble(self, traces: np.ndarray) -> str:
        """By the indicator of Frobenius and Schur, in Dimmock's form for antiunitary elements."""
        reversals = np.flatnonzero(self.members & self.antiunitary)
        squares = self.omega(reversals, reversals) * traces[self.table[reversals, reversals]]
        return _ENSEMBLES[round(squares.mean().real) if len(reversals) else 0]


class _Induced:
    """The action of the `marked` elements on the states U_t psi, for a unitary t from each coset of S."""

    def __init__(self, splitter: Splitter, character: Character, marked: np.ndarray) -> None:
        table = splitter.table
        self.marked = marked
        self.antiunitary = splitter.antiunitary
        leaders = splitter.coset_leaders(character)
        unitary = np.flatnonzero(splitter.unitary)
        cosets, firsts = np.unique(leaders[unitary], return_index=True)
        chosen = unitary[firsts]

        self.targets = np.zeros((len(table), len(chosen)), int)
        self.factors = np.zeros(self.targets.shape, complex)
        acting = np.flatnonzero(marked)[:, None]
        products = table[acting, chosen]
        self.targets[marked] = np.searchsorted(cosets, leaders[products])
        reached = chosen[self.targets[marked]]
        inner = table[splitter.group.inverses[reached], products]
        self.factors[marked] = character.values[inner] * splitter.omega(acting, chosen) / splitter.omega(reached, inner)

    def traces(self, basis: np.ndarray | None = None) -> np.ndarray:
        """Of each unitary element, on the span of `basis` or else on all."""
        size = self.targets.shape[1]
        projector = np.eye(size) if basis is None else basis @ basis.conj().T
        return (self.factors * projector[np.arange(size), self.targets]).sum(axis=1)

    def matrices(self, elements: Sequence[int], basis: np.ndarray) -> np.ndarray:
        columns = conjugate_where(self.antiunitary[elements, None, None], basis) * self.factors[elements, :, None]
        return basis[self.targets[elements]].conj().transpose(0, 2, 1) @ columns

    def invariant_subspaces(self, *, real: bool) -> Iterator[np.ndarray]:
        """Orthonormal bases that start from psi's projection. They do not depend on the choices of LAPACK."""
        size = self.targets.shape[1]
        parts = np.random.Generator(np.random.PCG64(0)).random((2, size, size))
        seed = parts[0] if real else parts[0] + 1j * parts[1]
        seed = seed + seed.conj().T
        mean = np.zeros((size, size), complex)
        for element in np.flatnonzero(self.marked):
            factors = self.factors[element]
            moved = np.outer(factors, factors.conj()) * (seed.conj() if self.antiunitary[element] else seed)
            mean[np.ix_(self.targets[element], self.targets[element])] += moved / self.marked.sum()
        values, vectors = np.linalg.eigh(mean.real if real else mean)
        for space in np.split(vectors, np.flatnonzero(np.diff(values) > _APART) + 1, axis=1):
            rest = space @ space.conj().T
            basis = []
            for _ in range(space.shape[1]):
                lengths = np.linalg.norm(rest, axis=0)
                column = np.argmax(lengths > 0.5 * lengths.max())  # at first all are equally long
                basis.append(rest[:, column] / lengths[column])
                rest = rest - np.outer(basis[-1], basis[-1].conj() @ rest)
            yield np.column_stack(basis)
