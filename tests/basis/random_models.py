"""Seeded `[model]` tables: 2 to 4 levels, real and complex, on chains, rings, lattices and graphs."""

from itertools import combinations

import numpy as np


def random_model(seed):
    rng = np.random.default_rng(seed)
    levels = int(rng.choice([2, 2, 3, 4]))
    n = int(rng.integers(2, {2: 8, 3: 5, 4: 4}[levels] + 1))
    keys = {"name": "custom", "n": n, "spin": (levels - 1) / 2}
    geometry = rng.choice(["open", "ring", "ring", "graph", "ladder"])
    if geometry == "graph":
        pairs = list(combinations(range(1, n + 1), 2))
        keys["bonds"] = [list(pair) for pair in pairs if pair[1] == pair[0] + 1 or rng.random() < 0.3]
    elif geometry == "ladder" and n % 2 == 0:
        keys |= {"lattice": "ladder", "boundary": str(rng.choice(["open", "periodic"]))}
    elif geometry == "ring":
        keys["boundary"] = "periodic"

    if rng.random() < 0.5:
        strings = ["XX", "YY", "ZZ", "XY", "XY - YX", "XX + YY", "XZ", "YZ + ZY", "X", "Y", "Z", "0X", "X1", "++ + --"]
        couplings = [1, -1, 0.7, {"repeat": [1, -1]}, {"repeat": [0.5, 1.2]}, {"uniform": [-1, 1]}]
        chosen = rng.choice(strings, rng.integers(2, 5), replace=False)
        keys["terms"] = [[str(string), couplings[rng.integers(len(couplings))]] for string in chosen]
    else:
        keys["terms"] = [_random_term(rng, levels, keys)]
    if rng.random() < 0.15 and "particles" not in keys:
        keys["blockade"] = int(rng.integers(1, 3))
        as_tables = [t if isinstance(t, dict) else {"operators": t[0], "coupling": t[1]} for t in keys["terms"]]
        keys["terms"] = [term | {"projected": True} for term in as_tables]
    return keys


def _random_term(rng, levels, keys):
    """A matrix on each bond that may keep a charge, the exchange of its sites, or the flip of both."""
    size = levels**2
    matrix = rng.normal(size=(size, size)) + (1j * rng.normal(size=(size, size)) if rng.random() < 0.5 else 0)
    matrix = matrix + matrix.conj().T
    totals = np.add.outer(np.arange(levels), np.arange(levels)).ravel()
    modulus = rng.choice([1, 2, 3, 99])
    matrix = matrix * ((totals[:, None] - totals) % modulus == 0)
    if rng.random() < 0.5:
        swapped = np.arange(size).reshape(levels, levels).T.ravel()
        matrix = matrix + matrix[np.ix_(swapped, swapped)]
    if rng.random() < 0.5:
        matrix = matrix + matrix[::-1, ::-1]
    if modulus == 99 and rng.random() < 0.5:
        keys["particles"] = int(rng.integers(keys["n"] * (levels - 1) + 1))
    return {"matrix": matrix.real.tolist(), "imaginary": matrix.imag.tolist(), "on": "bonds"}
