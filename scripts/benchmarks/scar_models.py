"""Models with random couplings whose answer is known: scarred, thermal, integrable and localised.

Each function takes a random generator and gives a `[model]` table that names no scar. The scarred ones also give
their exact scars, from formulas that use nothing of mpiscar, as tensors with an axis for each site.
"""

from functools import reduce

import numpy as np
from scipy.stats import unitary_group

RAISE = np.array([[0.0, 0.0], [1.0, 0.0]])
RAISE_SPIN_1 = np.sqrt(2) * np.eye(3, k=-1)
SINGLET = np.outer([0, 1, -1, 0], [0, 1, -1, 0]) / 2
HEISENBERG = "XX + YY + ZZ"


def custom(n, terms, **keys):
    return {"name": "custom", "n": n, "terms": terms, **keys}


def ring(n, terms, **keys):
    return custom(n, terms, boundary="periodic", **keys)


def disordered(operators, width):
    return {"operators": operators, "coupling": {"uniform": [-width, width]}}


def matrix_term(matrix, sites):
    term = {"matrix": matrix.real.tolist(), "sites": [[site + 1 for site in each] for each in sites]}
    return term | {"imaginary": matrix.imag.tolist()} if np.iscomplexobj(matrix) else term


def acting(matrix, sites, state):
    """A matrix on some axes of a state."""
    moved = np.moveaxis(state, sites, range(len(sites)))
    image = (matrix @ moved.reshape(len(matrix), -1)).reshape(moved.shape)
    return np.moveaxis(image, range(len(sites)), sites)


def tower(vacuum, raising):
    """Q^m |vacuum> until it vanishes, where Q is the sum of the (matrix, sites) in `raising`."""
    states = []
    while (norm := np.linalg.norm(vacuum)) > 1e-9:
        states.append(vacuum / norm)
        vacuum = sum(acting(matrix, sites, states[-1]) for matrix, sites in raising)
    return states


def empty(n, levels=2):
    return np.eye(levels**n, 1).reshape([levels] * n)


def matrix_product(tensors):
    """The matrix between the two ends, for each configuration, as the last two axes."""
    return reduce(lambda left, tensor: np.einsum("...ab,sbc->...sac", left, tensor), tensors[1:], tensors[0])


def xorx(rng, n=12, walls=(4, 6, 8)):
    terms = [("0X1 + 1X0", rng.uniform(0.7, 1.3)), ("Z", rng.uniform(0.1, 0.4)), ("ZZ", rng.uniform(0.5, 1.5))]
    zero = np.diag([1.0, 0.0])
    raising = [((-1) ** i * np.kron(np.kron(zero, RAISE), zero), (i - 1, i, i + 1)) for i in range(1, n - 1)]
    return custom(n, terms, frozen=[1, n], walls=list(walls)), tower(empty(n), raising)


def onsager(rng, n=12):
    terms = [
        ("+- + -+", 0.5),
        ("Z", rng.uniform(0.3, 1)),
        disordered("010", 1),
        disordered("011 + 110 + +1- + -1+", 0.5),
    ]
    raising = [((-1) ** i * np.kron(RAISE, RAISE), (i, (i + 1) % n)) for i in range(n)]
    return ring(n, terms, particles=[4, 6, 8], disorder_seed=int(rng.integers(1000))), tower(empty(n), raising)


def _embedded(rng, n, quadruples, turns):
    """Random terms on two sites, times the singlet projector on two others, in a basis that turns each site."""
    field = rng.uniform(0.3, 0.6) * np.diag([-1.0, 1.0])
    terms = [matrix_term(turn @ field @ turn.conj().T, [(site,)]) for site, turn in enumerate(turns)]
    for sites in quadruples:
        random = rng.normal(size=(4, 4))
        turn = reduce(np.kron, [turns[site] for site in sites])
        term = turn @ np.kron(SINGLET, random + random.T) @ turn.conj().T
        terms.append(matrix_term((term + term.conj().T) / 2, [sites]))
    dicke = tower(empty(n), [(RAISE, (site,)) for site in range(n)])
    return terms, [reduce(lambda state, site: acting(turns[site], (site,), state), range(n), each) for each in dicke]


def embedded(rng, n=10):
    quadruples = [(i, (i + 1) % n, (i - 1) % n, (i + 2) % n) for i in range(n)]
    terms, scars = _embedded(rng, n, quadruples, [unitary_group.rvs(2, random_state=rng) for _ in range(n)])
    return ring(n, terms), scars


def embedded_on_a_graph(rng, n=10):
    """The Moebius ladder."""
    bonds = [(i, (i + 1) % n) for i in range(n)] + [(i, i + n // 2) for i in range(n // 2)]
    quadruples = [(a, b, (a - 1) % n, (b + 1) % n) for a, b in bonds]
    terms, scars = _embedded(rng, n, quadruples, [np.eye(2)] * n)
    return custom(n, terms, bonds=[[a + 1, b + 1] for a, b in bonds]), scars


def spin_1_xy(rng, n=8):
    squared = {"matrix": np.diag([1.0, 0.0, 1.0]).tolist(), "sites": [[i + 1] for i in range(n)]}
    terms = [("XX + YY", 1.0), ("XIIX + YIIY", rng.uniform(0.1, 0.5)), ("Z", rng.uniform(0.5, 1.5))]
    terms.append(squared | {"coupling": rng.uniform(0.05, 0.3)})
    raising = [((-1) ** i * RAISE_SPIN_1 @ RAISE_SPIN_1, (i,)) for i in range(n)]
    return custom(n, terms, spin=1, particles=[4, 6, 8]), tower(empty(n, 3), raising)


def aklt(rng, n=10):
    z = np.diag([-1.0, 0.0, 1.0])
    exchange = np.kron(z, z) + (np.kron(RAISE_SPIN_1, RAISE_SPIN_1.T) + np.kron(RAISE_SPIN_1.T, RAISE_SPIN_1)) / 2
    projector = exchange / 2 + exchange @ exchange / 6 + np.eye(9) / 3
    bonds = [(i, (i + 1) % n) for i in range(n)]
    terms = [matrix_term(rng.uniform(0.5, 1.5) * projector, bonds), ("Z", rng.uniform(0.1, 0.5))]
    tensor = np.array([-np.sqrt(2) * RAISE, np.diag([-1.0, 1.0]), np.sqrt(2) * RAISE.T])
    ground = np.trace(matrix_product([tensor] * n), axis1=-2, axis2=-1)
    raising = [((-1) ** i * RAISE_SPIN_1 @ RAISE_SPIN_1, (i,)) for i in range(n)]
    return ring(n, terms, spin=1, particles=[n + 4, n + 6]), tower(ground, raising)


def helix(rng, n=12):
    """An XXZ ring with second neighbours, whose anisotropies fit the pitch of a spin helix."""
    pitch = 2 * np.pi * int(rng.choice([2, 3, 4])) / n
    second = rng.uniform(0.3, 0.8)
    terms = [("XX + YY", 1.0), ("ZZ", np.cos(pitch)), ("XIX + YIY", second), ("ZIZ", second * np.cos(2 * pitch))]
    towers = [tower(empty(n), [(np.exp(1j * q * i) * RAISE, (i,)) for i in range(n)]) for q in (pitch, -pitch)]
    return ring(n, [*terms, ("Z", rng.uniform(0.2, 1))], particles=[4, 5, 6]), towers[0] + towers[1]


def twisted_ferromagnet(rng, n=12):
    """A Dzyaloshinskii-Moriya term breaks the spin's symmetry, and leaves the ferromagnet's multiplet."""
    terms = [(HEISENBERG, 1.0), ("XIX + YIY + ZIZ", rng.uniform(-0.9, -0.6)), ("XY - YX", rng.uniform(0.4, 1))]
    scars = tower(empty(n), [(RAISE, (site,)) for site in range(n)])
    return ring(n, [*terms, ("Z", rng.uniform(0.2, 1))], particles=[4, 5, 6]), scars


def _lin_motrunich(pairs):
    """For the states 00, 01, 10 and 11 of each pair of sites (arXiv:1810.00888)."""
    root = np.sqrt(2)
    tensor = np.array([[[0, -1], [1, 0]], [[0, 0], [0, -root]], [[root, 0], [0, 0]], [[0, 0], [0, 0]]])
    return matrix_product([tensor] * pairs).reshape([2] * (2 * pairs + 2))


def pxp_open(rng, n=16):
    inner = _lin_motrunich(n // 2 - 1)
    scars = []
    for left in ([1, 1], [1, -1]):
        for right in ([1, 1], [1, -1]):
            scars.append(np.zeros([2] * n))
            scars[-1][0, ..., 0] = inner @ right @ left
    return custom(n, [("0X0", rng.uniform(0.5, 1.5))], blockade=True, frozen=[1, n]), scars


def pxp_ring(rng, n=16):
    first = np.trace(_lin_motrunich(n // 2), axis1=-2, axis2=-1)
    return ring(n, [("0X0", rng.uniform(0.5, 1.5))], blockade=True), [first, np.moveaxis(first, 0, -1)]


SCARRED = [
    *(xorx, onsager, embedded, embedded_on_a_graph, spin_1_xy),
    *(aklt, helix, twisted_ferromagnet, pxp_open, pxp_ring),
]


def _ising(rng):
    return [("ZZ", 1.0), ("X", rng.uniform(0.7, 1.5)), ("Z", rng.uniform(0.4, 1))]


def _seed(rng):
    return {"disorder_seed": int(rng.integers(1000))}


def _random_pairs(*operators):
    return [{"operators": each, "coupling": {"normal": [0, 1]}} for each in operators]


# The thresholds were fixed on these.
CALIBRATION = [
    lambda rng: custom(11, _ising(rng)),
    lambda rng: ring(12, _ising(rng)),
    lambda rng: custom(12, ["XX + YY", ("ZZ", rng.uniform(0.5, 1.5)), ("ZIZ", rng.uniform(0.4, 1))], particles=6),
    lambda rng: custom(12, [HEISENBERG, disordered("Z", rng.uniform(1, 2))], particles=6, **_seed(rng)),
    lambda rng: ring(14, ["XX + YY", ("ZZ", rng.uniform(0.3, 1.5)), ("XIX + YIY", rng.uniform(0.3, 0.8))], particles=6),
    lambda rng: custom(10, _random_pairs("XX", "YY", "ZZ", "XZ", "ZX", "X", "Z"), **_seed(rng)),
]

THERMAL = [
    lambda rng: ring(12, [*_ising(rng), ("ZIZ", rng.uniform(-0.4, 0.4))]),
    lambda rng: custom(10, ["XX", ("YY", rng.uniform(0.3, 0.8)), ("ZZ", rng.uniform(-1, 1)), ("X", 0.6), ("Z", 0.7)]),
    lambda rng: custom(12, [HEISENBERG, ("XIX + YIY + ZIZ", rng.uniform(0.55, 0.9))], particles=6),
    lambda rng: ring(12, ["XX + YY", disordered("ZZ", 1), disordered("Z", 1)], particles=6, **_seed(rng)),
    lambda rng: ring(12, [*_ising(rng), ("XY - YX", rng.uniform(0.3, 0.8))]),
    lambda rng: custom(10, _random_pairs("XY", "YZ", "ZX", "ZZ", "X", "Y"), **_seed(rng)),
    lambda rng: custom(8, ["XX + YY", ("ZZ", rng.uniform(0.3, 0.8)), disordered("Z", 0.5)], spin=1, particles=8),
    lambda rng: custom(6, [("ZZ", 1.0), ("X", rng.uniform(0.8, 1.2)), ("Z", rng.uniform(0.4, 0.8))], spin=1),
    lambda rng: custom(
        16, ["0X0", disordered("Z", 0.4), ("0+-0 + 0-+0", rng.uniform(0.6, 1))], blockade=True, frozen=[1, 16]
    ),
    lambda rng: {
        "name": "custom",
        "lattice": "ladder",
        "shape": [6, 2],
        "particles": 6,
        "terms": [{"operators": "XX + YY", "on": "bonds"}, disordered("Z", rng.uniform(0.5, 1.5))],
    },
]

NOT_ERGODIC = {
    "XXZ, open": lambda rng: custom(12, ["XX + YY", ("ZZ", rng.uniform(0.2, 1.8))], particles=6),
    "XXZ ring at a root of unity": lambda rng: ring(12, ["XX + YY", ("ZZ", 0.5)], particles=[4, 5, 6]),
    "Heisenberg ring": lambda rng: ring(12, [HEISENBERG], particles=6),
    "XYZ ring": lambda rng: ring(10, ["XX", ("YY", rng.uniform(0.3, 0.8)), ("ZZ", rng.uniform(-0.3, 0.3))]),
    "XX ring": lambda rng: ring(12, ["XX + YY"], particles=6),
    "transverse Ising": lambda rng: custom(10, ["ZZ", ("X", rng.uniform(0.5, 2))]),
    "free dimers": lambda rng: {"name": "ssh", "n": 12, "J_o": rng.uniform(1.5, 2.5), "J_nn": 0},
    "xorX with no field": lambda rng: {"name": "xorx", "n": 12, "delta": 0},
    "Anderson": lambda rng: custom(12, ["XX + YY", disordered("Z", rng.uniform(1, 4))], particles=6, **_seed(rng)),
    "localised Heisenberg": lambda rng: custom(
        12, [HEISENBERG, disordered("Z", rng.uniform(8, 20))], particles=6, **_seed(rng)
    ),
    "localised Ising": lambda rng: custom(10, ["ZZ", ("X", 0.5), disordered("Z", rng.uniform(5, 10))], **_seed(rng)),
    "tilted XXZ": lambda rng: custom(
        12,
        ["XX + YY", "ZZ", ("Z", (rng.uniform(3, 5) * np.arange(12) + np.arange(12) ** 2 / 20).tolist())],
        particles=6,
    ),
}


def weights_in_span(run, rows, scars):
    """For each of the `scars` that lies in the run's sectors: its energy, sector and weight in the rows' span."""
    table = run.table()
    found = []
    for sector in table["sector"].unique():
        basis = run.model.basis(int(sector))
        vectors = np.array([run.state(row)[1] for row in rows if table["sector"][row] == sector]).reshape(
            -1, len(basis)
        )
        matrix = run.model.matrix(int(sector))
        for scar in scars:
            scar = scar.ravel()[basis] / np.linalg.norm(scar)
            if np.linalg.norm(scar) > 0.5:
                energy = np.vdot(scar, matrix @ scar).real
                assert np.linalg.norm(matrix @ scar - energy * scar) < 1e-9, "the formula gives no eigenstate"
                found.append((energy, sector, np.sum(np.abs(vectors.conj() @ scar) ** 2)))
    return found
