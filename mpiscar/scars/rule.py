"""The local rule that a tower of exact scars obeys, and all the states that obey it.

The rule is the kernel of the tower's reduced density matrix on a window. The sum over the windows of the projector on
that kernel is a positive operator, and its ground space holds the tower at any length. That space is built site by
site as matrix product states: add a site, and keep the combinations that the newest window's projector annihilates.
This costs nothing that grows with the sector, and needs no gap.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mpiscar.basis.block import Block
from mpiscar.basis.lattice import Lattice
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.qcnn.engines.sliding import window_state
from mpiscar.qcnn.placement import SiteBasis, Sites, windows
from mpiscar.scars.rank import MOST_PATTERNS
from mpiscar.spectrum.levels import RESIDUAL_LIMIT

_ZERO = 1e-12  # an eigenvalue of a kernel, as a share of the largest
_SOLUTIONS_PER_SITE = 6  # a rule with more leaves exponentially many states: it is true, but does not say enough
_TRIAL_SITES = 24  # long enough for that to show
_IN_SECTOR = 1e-8  # the least weight in a sector of a solution that counts as lying there
_MOST_AMPLITUDES = 2e8
_LEAK = 1e-7  # of H's size: the most of H v that may leave a space which H is said to keep


@dataclass(frozen=True, eq=False)
class Rule:
    """`kernels[w]` holds, for each window of w sites, orthonormal columns that the scars have no weight on.

    A `uniform` rule has one kernel for all the windows of a width. A rule that `suffices` leaves few other states.
    """

    kernels: dict[int, list[np.ndarray]]
    uniform: bool
    suffices: bool

    @property
    def width(self) -> int:
        return max(self.kernels)

    def kernel(self, place: int) -> np.ndarray:
        return self.kernels[self.width][0 if self.uniform else place]


def find_rule(basis: SiteBasis, scars: np.ndarray, *, length: int = 0) -> Rule | None:
    """The narrowest rule of the columns of `scars`. One that is the same everywhere comes first.

    Args:
        basis: what the rows of `scars` stand for.
        scars: a tower.
        length: of a chain on which a uniform rule must still suffice.

    Returns:
        A rule that suffices, or else the narrowest that says anything, or None.
    """
    lattice = basis.lattice
    widths = [width for width in range(1, lattice.n // 2 + 1) if lattice.levels**width <= MOST_PATTERNS]
    local: dict[int, list[np.ndarray]] = {}
    shared: dict[int, list[np.ndarray]] = {}
    long_chain = Lattice(min(max(length, _TRIAL_SITES), 62 // lattice.bits), levels=lattice.levels)
    for width in widths:
        states = [window_state(basis, sites, scars) for sites in rule_windows(lattice, width)]
        local[width] = [_kernel(rho) for rho in states]
        shared[width] = [_kernel(np.sum(states, axis=0))]
        if lattice.is_chain and _solutions(Rule(shared, True, True), long_chain):
            return Rule(shared, uniform=True, suffices=True)
    narrow = [Rule({w: local[w] for w in widths[:count]}, False, True) for count in range(1, len(widths) + 1)]
    for rule in narrow if lattice.is_chain else ():
        if _solutions(rule, lattice):
            return rule
    for rule in narrow:
        if all(kernel.shape[1] for kernel in rule.kernels[rule.width]):
            return Rule(rule.kernels, uniform=False, suffices=False)
    return None


def rule_windows(lattice: Lattice, width: int) -> list[Sites]:
    """On a graph the windows of two sites are its bonds."""
    return list(lattice.bonds) if width == 2 and not lattice.is_chain else windows(lattice, width)


def obeys(rule: Rule, basis: SiteBasis, state: np.ndarray) -> bool:
    """Whether a column has no weight on the kernel of any window."""
    for place, sites in enumerate(rule_windows(basis.lattice, rule.width)):
        kernel = rule.kernel(place)
        if np.trace(kernel.conj().T @ window_state(basis, sites, state) @ kernel).real > _ZERO:
            return False
    return True


def _kernel(positive: np.ndarray) -> np.ndarray:
    weights, directions = np.linalg.eigh(positive)
    return directions[:, weights <= _ZERO * max(weights[-1], 1.0)]


def _solutions(rule: Rule, lattice: Lattice) -> list[np.ndarray] | None:
    """Tensors [left bond, level, right bond], whose last bond runs over an orthonormal basis of the ground space.

    Windows across the ends of a ring are left out. None where the solutions are too many, or there are none.
    """
    most = max(_SOLUTIONS_PER_SITE * lattice.n, lattice.levels ** (rule.width - 1))
    tensors: list[np.ndarray] = []
    bond = 1
    for site in range(1, lattice.n + 1):
        tensor = np.eye(bond * lattice.levels).reshape(bond, lattice.levels, -1)
        if site in lattice.frozen:
            tensor = tensor[:, :, :: lattice.levels]
        if site >= rule.width:
            tensor = tensor @ _kernel(_violation(rule.kernel(site - rule.width), tensors[site - rule.width :], tensor))
        bond = tensor.shape[2]
        if not 0 < bond <= most:
            return None
        tensors.append(tensor)
    return tensors


def _violation(kernel: np.ndarray, earlier: Sequence[np.ndarray], last: np.ndarray) -> np.ndarray:
    """The window's projector, between the states of the last bond. All that lies to its left is orthonormal."""
    joined = last
    for tensor in reversed(earlier):
        joined = np.tensordot(tensor, joined, 1).reshape(len(tensor), -1, last.shape[2])
    forbidden = (kernel.conj().T @ joined).reshape(-1, last.shape[2])
    return forbidden.conj().T @ forbidden


def obeying_eigenstates(rule: Rule, model: Model, sector: Sector) -> tuple[np.ndarray, np.ndarray]:
    """The energies and the vectors of the eigenstates in a sector that obey a rule. Each is accepted on its residual.

    >>> import mpiscar
    >>> short = mpiscar.model("xorx", n=12, n_dw=3).build()
    >>> rule = find_rule(SiteBasis(short.lattice, short.sector().configurations()), short.exact_scars(short.sector()))
    >>> long = mpiscar.model("xorx", n=20, n_dw=2).build()
    >>> obeying_eigenstates(rule, long, long.sector())[0].round(10)
    array([9.4])
    """
    tensors = _solutions(rule, model.lattice)
    space = _in_sector(tensors, sector) if tensors else np.zeros((sector.dimension, 0))
    if not space.shape[1]:
        return np.zeros(0), space
    matrix = build_matrix(model.operator, Block.build(sector))
    size = float(np.abs(matrix.data).max(initial=0)) * model.n
    images = matrix @ space
    while space.shape[1]:  # shrink the space until H keeps it
        leaks = np.linalg.qr(images - space @ (space.conj().T @ images), mode="r")
        _, lengths, combinations = np.linalg.svd(leaks)
        kept = combinations[lengths <= _LEAK * size].conj().T
        if kept.shape[1] == space.shape[1]:
            break
        space = space @ kept
        images = images @ kept
    energies, combinations = np.linalg.eigh(space.conj().T @ images)
    vectors = space @ combinations
    accepted = np.linalg.norm(images @ combinations - vectors * energies, axis=0) <= RESIDUAL_LIMIT * size
    return energies[accepted], vectors[:, accepted]


def _in_sector(tensors: list[np.ndarray], sector: Sector) -> np.ndarray:
    """Orthonormal columns that span the solutions' projections on a sector.

    Configurations that share a prefix share its product of tensors, and a prefix that breaks the rule is dropped.
    """
    lattice = sector.lattice
    configurations = sector.configurations()
    alive = np.arange(sector.dimension)
    prefix_of = np.zeros(sector.dimension, np.int64)
    products = np.ones((1, 1), np.result_type(*tensors))
    for site, tensor in enumerate(tensors, 1):
        digits = SiteBasis(lattice, configurations[alive]).patterns([site])
        longer, prefix_of = np.unique(prefix_of * lattice.levels + digits, return_inverse=True)
        if len(longer) * tensor.shape[2] > _MOST_AMPLITUDES:
            return np.zeros((sector.dimension, 0))
        extended = np.empty((len(longer), tensor.shape[2]), products.dtype)
        for level in range(lattice.levels):
            ending = longer % lattice.levels == level
            extended[ending] = products[longer[ending] // lattice.levels] @ tensor[:, level]
        products = extended
        obeys = (np.linalg.norm(products, axis=1) > _ZERO)[prefix_of]
        alive = alive[obeys]
        prefix_of = prefix_of[obeys]
    amplitudes = products[prefix_of]
    weights, combinations = np.linalg.eigh(amplitudes.conj().T @ amplitudes)
    present = weights > _IN_SECTOR
    space = np.zeros((sector.dimension, present.sum()), amplitudes.dtype)
    space[alive] = amplitudes @ (combinations[:, present] / np.sqrt(weights[present]))
    return space
