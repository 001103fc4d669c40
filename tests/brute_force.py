"""Slow, plain twins of the basis machinery, built from dense matrices and strings of digits."""

from functools import reduce
from itertools import combinations, product

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components, shortest_path

from mpiscar.basis.constraints import Blockade, Particles, Walls

# Rows and columns are |0>, |1>, with Z|1> = +|1> and + = |1><0|.
SITE = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, 1j], [-1j, 0]]),
    "Z": np.diag([-1, 1]),
    "+": np.array([[0, 0], [1, 0]]),
    "-": np.array([[0, 1], [0, 0]]),
    "0": np.diag([1, 0]),
    "1": np.diag([0, 1]),
}


def site_operator(symbol, levels=2):
    if levels == 2:
        return SITE[symbol]
    spin = (levels - 1) / 2
    m = np.arange(levels) - spin
    up = np.diag(np.sqrt(spin * (spin + 1) - m[:-1] * (m[:-1] + 1)), -1)
    spins = {"I": np.eye(levels), "X": (up + up.T) / 2, "Y": (up - up.T) / 2j, "Z": np.diag(m), "+": up, "-": up.T}
    return spins[symbol] if symbol in spins else np.diag(np.arange(levels) == int(symbol)).astype(float)


def on_sites(matrix, sites, n, levels=2):
    """A matrix on some sites, in the given order, times the identity on the others."""
    order = [site - 1 for site in sites] + [site for site in range(n) if site + 1 not in sites]
    places = np.arange(levels**n).reshape((levels,) * n).transpose(order).ravel()
    moved = sparse.kron(matrix, sparse.identity(levels ** (n - len(sites))), "coo")
    return sparse.csr_array((moved.data, (places[moved.row], places[moved.col])), shape=moved.shape)


def string_operator(string, first, n, levels=2):
    sites = [(first - 1 + offset) % n + 1 for offset in range(len(string))]
    return on_sites(reduce(sparse.kron, (site_operator(symbol, levels) for symbol in string)), sites, n, levels)


def term_matrix(term, levels):
    if not isinstance(term.operators, str):
        return np.array(term.operators)
    words = ["+", *term.operators.split()]
    length = max(map(len, words[1::2]))
    return sum(
        float(f"{sign}1")
        * reduce(sparse.kron, (site_operator(symbol, levels) for symbol in string.center(length, "I")))
        for sign, string in zip(words[::2], words[1::2], strict=True)
    )


def full_hamiltonian(model):
    """On all levels^n strings."""
    levels = model.lattice.levels
    total = sparse.csr_array((levels**model.n,) * 2, dtype=complex)
    for term in model.terms:
        matrix = term_matrix(term, levels)
        for sites, coupling in zip(term.sites, term.couplings, strict=True):
            total += coupling * on_sites(matrix, sites, model.n, levels)
    return total


def allowed(sector):
    """The configurations that meet the sector's constraints, by filtering strings."""
    lattice = sector.lattice
    digits = np.array(list(product(range(lattice.levels), repeat=lattice.n)))
    adjacent = np.zeros((lattice.n, lattice.n))
    for i, j in lattice.bonds:
        adjacent[i - 1, j - 1] = 1
    distances = shortest_path(adjacent, directed=False)
    kept = ~digits[:, [site - 1 for site in lattice.frozen]].any(axis=1)
    for constraint in sector.constraints:
        if isinstance(constraint, Particles):
            kept &= digits.sum(axis=1) == constraint.value
        elif isinstance(constraint, Walls):
            kept &= sum(digits[:, i - 1] != digits[:, j - 1] for i, j in lattice.bonds) == constraint.value
        else:
            assert isinstance(constraint, Blockade)
            for i, j in combinations(range(lattice.n), 2):
                if distances[i, j] <= constraint.reach:
                    kept &= digits[:, i] * digits[:, j] == 0
    return np.flatnonzero(kept)


def sector_hamiltonian(model, sector):
    """Dense, and real where it can be."""
    rows = allowed(sector)
    matrix = full_hamiltonian(model)[rows][:, rows].toarray()
    if sector.fragment:
        labels = connected_components(np.abs(matrix) > 1e-13)[1]
        kept = labels == labels[np.searchsorted(rows, sector.fragment.configuration)]
        matrix = matrix[np.ix_(kept, kept)]
    return matrix if np.abs(matrix.imag).max() > 1e-14 else matrix.real


def entropy(lattice, configurations, amplitudes, cut):
    """Of sites 1..cut, from the whole vector."""
    vector = np.zeros(lattice.levels**lattice.n, complex)
    vector[configurations] = amplitudes
    weights = np.linalg.svd(vector.reshape(lattice.levels**cut, -1), compute_uv=False) ** 2
    return -np.sum(weights[weights > 1e-20] * np.log(weights[weights > 1e-20]))
