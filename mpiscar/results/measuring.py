"""What a run measures on its stored vectors, on demand and without storing it."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiscar.analysis.regions import checked_sites
from mpiscar.errors import InputError
from mpiscar.results.arguments import is_one_row, number_within, row_numbers
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates

if TYPE_CHECKING:
    from mpiscar.analysis.columns import SiteStates
    from mpiscar.basis.terms import Term
    from mpiscar.models.table import ModelTable

MAX_MATRIX_ELEMENTS = 1 << 28
"""4 GB of complex numbers."""


class RunMeasures:
    """`rows` are row numbers, a mask over the table, or a part of the table itself. By default they are all rows.

    `sites` are a list of sites, which count from 1, or a cut: sites 1 to that one. A Dask `client` spreads the work.
    """

    store: Store

    @cached_property
    def model(self) -> "ModelTable":
        from mpiscar.models.table import model_table

        return model_table(self.store.job["model"], source=str(self.store.folder))

    @cached_property
    def stored(self) -> StoredStates:
        return StoredStates.read(self.store)

    def row_numbers(self, rows: Any = None) -> np.ndarray:
        """The numbers of these rows of the table."""
        return row_numbers(rows, len(self.stored.rows))

    def entropy(
        self, sites: Any = None, rows: Any = None, alpha: float = 1, *, client: Any = None, cut: int | None = None
    ) -> np.ndarray:
        """The Renyi entropy S = ln(Tr rho^alpha) / (1 - alpha) of some sites, which at alpha = 1 is -Tr rho ln rho.

        Args:
            sites: A cut, or a list of sites. By default sites 1 to floor(n/2).
            rows: The states, by default all.
            alpha: The order, from 0 to infinity.
            client: A Dask client to spread the work over.
            cut: Another name for `sites`.

        Returns:
            S for each row, in nats.

        >>> run = mpiscar.run({"model": {"name": "pxp", "n": 12, "boundary": "periodic"}}, until="diagonalize")
        >>> run.entropy([1, 2, 3, 7, 8, 9], 0).round(4), run.entropy(6, 0, alpha=2).round(4)
        (array([0.6775]), array([0.1667]))
        """
        from mpiscar.analysis.columns.entropy import entropy

        if cut is not None and sites is not None:
            raise InputError("Give `sites` or `cut`, not both.")
        region = self._region(sites if cut is None else cut)
        return self._measure(partial(entropy, region, number_within(alpha, "alpha", 0)), rows, client)

    def mutual_information(
        self, first: Any, second: Any, rows: Any = None, alpha: float = 1, *, client: Any = None
    ) -> np.ndarray:
        """I(A:B) = S(A) + S(B) - S(A and B).

        Args:
            first: The sites of A. A single number is that one site.
            second: Those of B, which shares none with A.
            rows: The states, by default all.
            alpha: The order of the entropies.
            client: A Dask client to spread the work over.

        Returns:
            I for each row, in nats.
        """
        from mpiscar.analysis.columns.entropy import mutual_information

        a, b = (self._region([sites] if np.isscalar(sites) or sites is None else sites) for sites in (first, second))
        if set(a) & set(b):
            raise InputError(f"Site {min(set(a) & set(b))} is in both regions. Choose two that do not overlap.")
        return self._measure(partial(mutual_information, a, b, number_within(alpha, "alpha", 0)), rows, client)

    def entanglement_spectrum(self, sites: Any = None, rows: Any = None) -> np.ndarray:
        """The eigenvalues p of the reduced density matrix of some sites. The entanglement energies are -ln p.

        Args:
            sites: A cut, or a list of sites. By default sites 1 to floor(n/2).
            rows: The states, by default all.

        Returns:
            For each row its p, descending and padded with zeros to one length. For one row number, its p alone.
        """
        from mpiscar.analysis.observables import measure_block
        from mpiscar.results.states import read_states

        measure = partial(_schmidt_weights, self._region(sites))
        states = self._states(rows)
        parts = [
            (places, measure_block(measure, batch.model, batch.block, batch.amplitudes)["weights"])
            for places, batch in read_states(self.stored, states)
        ]
        spectra = np.zeros((len(states), max((weights.shape[1] for _, weights in parts), default=0)))
        for places, weights in parts:
            spectra[places, : weights.shape[1]] = weights
        return spectra[0] if is_one_row(rows) else spectra

    def expectation(
        self, operators: Any, coupling: Any = 1.0, *, sites: Any = None, rows: Any = None, client: Any = None
    ) -> np.ndarray:
        """Re <psi|O|psi>, where O is summed over the lattice.

        Args:
            operators: An operator string such as "ZZ", or a whole term as a job file has it.
            coupling: Its factor, or one for each place.
            sites: Where it starts, by default wherever it fits.
            rows: The states, by default all.
            client: A Dask client to spread the work over.

        Returns:
            The mean in each row's state.
        """
        from mpiscar.analysis.columns.expectation import expectation

        return self._measure(partial(expectation, self._term(operators, coupling, sites)), rows, client)

    def matrix_elements(
        self, operators: Any, rows: Any = None, columns: Any = None, *, coupling: Any = 1.0, sites: Any = None
    ) -> np.ndarray:
        """<a|O|b> between eigenstates, within and across symmetry blocks and sectors.

        The phase of each eigenstate is that of `state(row)`.

        Args:
            operators: An operator string such as "Z", or a whole term as a job file has it.
            rows: The states a, by default all.
            columns: The states b, by default the same as `rows`.
            coupling: The operator's factor, or one for each place.
            sites: Where it starts, by default wherever it fits.

        Returns:
            A matrix over a and b, which is real where the states and the operator are.

        >>> run = mpiscar.run({"model": {"name": "custom", "n": 3, "terms": ["X"]}}, until="diagonalize")
        >>> elements = run.matrix_elements("Z", rows=0, columns=[1, 2, 3], sites=1)
        >>> np.linalg.norm(elements).round(9).item()
        1.0
        """
        from mpiscar.analysis.matrix_elements import matrix_elements
        from mpiscar.results.states import read_states

        term = self._term(operators, coupling, sites)
        bra_states = self._states(rows)
        ket_states = bra_states if columns is None else self._states(columns)
        shape = (len(bra_states), len(ket_states))
        if shape[0] * shape[1] > MAX_MATRIX_ELEMENTS:
            raise InputError(
                f"That is {shape[0]:,} x {shape[1]:,} elements, and the limit is {MAX_MATRIX_ELEMENTS:,}. "
                "Choose fewer rows or columns."
            )
        if 0 in shape:
            return np.zeros(shape)
        by_block: dict[tuple, list] = {}
        for places, batch in read_states(self.stored, bra_states):
            by_block.setdefault((batch.block.sector.label, batch.block.symmetry.name), []).append((places, batch))
        bras = [(own[0][1].block, np.hstack([batch.amplitudes for _, batch in own])) for own in by_block.values()]
        bra_places = np.concatenate([places for own in by_block.values() for places, _ in own])
        del by_block
        elements = np.zeros(shape)
        for places, kets in read_states(self.stored, ket_states):
            part = matrix_elements(term, bras, kets.block, kets.amplitudes)
            elements = elements.astype(np.result_type(elements, part), copy=False)
            elements[np.ix_(bra_places, places)] = part
        return elements

    def to_mps(self, row: Any, *, cutoff: float = 1e-24, max_bond: int | None = None) -> list[np.ndarray]:
        """An eigenstate as a matrix product: psi(s_1 .. s_n) = A_1[:, s_1, :] ... A_n[:, s_n, :].

        Args:
            row: The state.
            cutoff: The most Schmidt weight that each bond may drop. The default drops only rounding errors.
            max_bond: The most that a bond may keep, by default no limit.

        Returns:
            For each site a left-canonical array A[left bond, level, right bond]. The outer bonds have length 1.

        >>> run = mpiscar.run({"model": {"name": "xorx", "n": 8, "n_dw": 1}}, until="diagonalize")
        >>> scar = (run.table()["energy"] - 2.4).abs().idxmin()
        >>> [tensor.shape[2] for tensor in run.to_mps(scar)]
        [1, 2, 2, 2, 2, 2, 1, 1]
        """
        from mpiscar.analysis.mps import matrix_product_state
        from mpiscar.results.states import read_states

        cutoff = number_within(cutoff, "cutoff", 0, 1)
        bond = None if max_bond is None else int(number_within(max_bond, "max_bond", 1, 1e9))
        states = self._states(row)
        if len(states) != 1:
            raise InputError(f"to_mps takes one row, not {len(states):,}. Call it for each.")
        ((_, batch),) = read_states(self.stored, states)
        sector = batch.block.sector
        amplitudes = batch.in_sites()[:, 0]
        n, levels = sector.lattice.n, sector.lattice.levels
        return matrix_product_state(sector.configurations(), amplitudes, n, levels, cutoff=cutoff, max_bond=bond)

    def _states(self, rows: Any) -> np.ndarray:
        """The positions of these rows among the stored states."""
        return self.stored.rows[self.row_numbers(rows)]

    def _region(self, sites: Any) -> tuple[int, ...]:
        n = self.model.build().n
        return checked_sites(n // 2 if sites is None else sites, n)

    def _term(self, operators: Any, coupling: Any, sites: Any) -> "Term":
        from mpiscar.basis.settings import TermTable
        from mpiscar.settings import validated

        keys: Any = {"operators": operators, "coupling": coupling, "sites": sites}
        if isinstance(operators, Mapping | list | tuple):
            if sites is not None or not (np.isscalar(coupling) and coupling == 1):
                raise InputError("A whole term holds its own coupling and sites. Put them there.")
            keys = operators
        return validated(TermTable, keys, source="The operator").build(self.model.build().lattice, "value")

    def _measure(self, function: Any, rows: Any, client: Any) -> np.ndarray:
        from mpiscar.results.states import measure_states

        if client is not None and not (hasattr(client, "map") and hasattr(client, "gather")):
            raise InputError(f"client must be a Dask Client, not {type(client).__name__}.")
        return measure_states(self.stored, self._states(rows), partial(_named, function), client)


def _named(function: Any, states: "SiteStates") -> dict[str, np.ndarray]:
    return {"value": function(states)}


def _schmidt_weights(sites: tuple[int, ...], states: "SiteStates") -> dict[str, np.ndarray]:
    from mpiscar.analysis.entanglement import bipartition

    return {"weights": bipartition(states.sector, sites).spectrum(states.amplitudes)}
