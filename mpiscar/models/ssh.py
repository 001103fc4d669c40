"""The far-coupling SSH chain of spins."""

from collections.abc import Sequence

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.basis.terms import Lattice


def ssh(
    n: int, *, J_o: float = 1.5, J_e: float = 1.0, J_nn: float = -0.1, particles: Sequence[int] | None = None
) -> Model:
    """H = sum J_i (s+_i s-_{i+1} + h.c.) + J_nn sum (s+_i s-_{i+3} + h.c.), open, by default half filled.

    J_i is J_o for odd i and J_e for even i. The reference state 10011001... exists where 4 divides n.
    """
    lattice = Lattice(n)
    terms = (
        lattice.term("+- + -+", J_o, sites=range(1, n, 2), name="J_o"),
        lattice.term("+- + -+", J_e, sites=range(2, n, 2), name="J_e"),
        lattice.term("+II- + -II+", J_nn, name="J_nn"),
    )
    sectors = tuple(Sector(lattice, count, particles=count) for count in particles or [n // 2])
    reference = None if n % 4 else int("1001" * (n // 4), 2)
    return Model("ssh", lattice, terms, sectors, reference=reference, towers=n // 4)
