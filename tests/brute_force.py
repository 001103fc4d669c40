"""Slow, plain twins of the chain machinery, built from Kronecker products."""

from functools import reduce

import numpy as np
from scipy import sparse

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


def string_operator(string, first, n):
    symbols = ["I"] * n
    for offset, symbol in enumerate(string):
        symbols[(first - 1 + offset) % n] = symbol
    return reduce(lambda left, right: sparse.kron(left, right, "csr"), (SITE[symbol] for symbol in symbols))


def full_hamiltonian(model):
    """On all 2^n strings."""
    total = sparse.csr_array((2**model.n, 2**model.n), dtype=complex)
    for term in model.terms:
        words = ["+", *term.operators.split()]
        length = max(map(len, words[1::2]))
        for sign, string in zip(words[::2], words[1::2], strict=True):
            for first, coupling in zip(term.first_sites, term.couplings, strict=True):
                total += float(f"{sign}1") * coupling * string_operator(string.center(length, "I"), first, model.n)
    return total


def allowed(sector):
    """The sector's configurations, by filtering strings."""
    n, kept = sector.lattice.n, []
    for configuration in range(2**n):
        bits = f"{configuration:0{n}b}"
        closed = bits + bits[0] if sector.lattice.ring else bits
        if (
            all(bits[site - 1] == "0" for site in sector.lattice.frozen)
            and not (sector.blockade and "11" in closed)
            and sector.particles in (None, bits.count("1"))
            and sector.walls in (None, closed.count("01") + closed.count("10"))
        ):
            kept.append(configuration)
    return np.array(kept, int)


def sector_hamiltonian(model, sector):
    rows = allowed(sector)
    return full_hamiltonian(model)[rows][:, rows].toarray().real
