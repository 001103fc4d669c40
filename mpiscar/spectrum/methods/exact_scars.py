"""The exact scars alone, with no search of the spectrum: H is diagonalised in their span, and residuals decide."""

from collections.abc import Sequence

from mpiscar.spectrum import rates
from mpiscar.spectrum.levels import RESIDUAL_LIMIT, Interval
from mpiscar.spectrum.linalg.lanczos import rayleigh_ritz
from mpiscar.spectrum.methods.method import BlockSurvey, Cost, Method, Resources
from mpiscar.spectrum.monitor import Monitor
from mpiscar.spectrum.problem import Eigenpairs
from mpiscar.spectrum.request import Request

_PRODUCTS = 100  # building the block and its scars takes about as long as this many


class ExactScars(Method):
    name = "exact-scars"
    automatic = False
    exhaustive = False
    whole_block = True

    @classmethod
    def costs(
        cls, block: BlockSurvey, slices: Sequence[Interval], request: Request, resources: Resources
    ) -> list[Cost] | None:
        work = rates.Work(serial=_PRODUCTS * rates.product_seconds(*block.real_size) / len(slices))
        return [Cost(work, block.common_bytes(len(slices)))] * len(slices)

    def solve(self, low: float, high: float, monitor: Monitor) -> Eigenpairs:
        assert self.problem.scars is not None
        pairs = rayleigh_ritz(self.problem, self.problem.scars)
        exact = self.problem.residuals(pairs) <= RESIDUAL_LIMIT * self.block.bounds.radius
        return Eigenpairs(pairs.energies[exact], pairs.vectors[:, exact])
