"""Refuse what cannot work from dimensions alone, before anything is allocated. The planner checks more finely."""

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError
from mpiscar.spectrum.blocks import block_labels
from mpiscar.spectrum.methods import METHODS
from mpiscar.spectrum.plan.choice import is_exhaustive
from mpiscar.spectrum.rates import PROCESS_BYTES
from mpiscar.spectrum.request import Machine, Request
from mpiscar.text import size_text

MAX_BLOCK_DIMENSION = 2**31 - 1  # columns are numbered in 32 bits
_MATRIX_BYTES_PER_ROW = 400  # at the least, with the vectors of a product
_BASIS_BYTES_PER_ROW = 1600  # the shortest Krylov basis, on one sublattice


def refuse_the_impossible(model: Model, request: Request, machine: Machine) -> None:
    if PROCESS_BYTES * machine.ranks_per_node > machine.memory:
        raise InputError(
            f"Each process needs {size_text(PROCESS_BYTES)} of memory before it holds any data, and the limit is "
            f"{size_text(machine.memory)} for the {machine.ranks_per_node} on a node. Raise spectrum.memory."
        )
    for sector in sorted(model.sectors, key=lambda sector: -sector.dimension):
        _check_sector(model, sector, request, machine)


def refuse_past_disk(needed: float, machine: Machine) -> None:
    if needed > machine.disk:
        raise InputError(
            f"The eigenstates need {size_text(needed)} of disk or more, and {size_text(machine.disk)} is free. "
            "Ask for fewer levels with spectrum.window or spectrum.count, or choose another disk with --out."
        )


def _check_sector(model: Model, sector: Sector, request: Request, machine: Machine) -> None:
    labels = block_labels(model, sector, symmetric=request.symmetric, wanted=request.blocks)
    dimension = int(sector.dimension * max((symmetry.share for symmetry in labels), default=0))
    subject = f"Sector {sector.label} has {sector.dimension:,} states, in blocks of about {dimension:,}."
    nodes = machine.nodes_of(machine.ranks)
    per_row = _BASIS_BYTES_PER_ROW + _MATRIX_BYTES_PER_ROW if is_exhaustive(request) else _MATRIX_BYTES_PER_ROW
    needed = PROCESS_BYTES * machine.ranks_per_node + per_row * dimension / nodes
    if dimension > MAX_BLOCK_DIMENSION:
        raise InputError(
            f"{subject} Their rows overflow 32-bit indices, and would need at least {size_text(needed * nodes)} of "
            "memory. Lower n."
        )
    if needed > machine.memory:
        raise InputError(
            f"{subject} Any method needs at least {size_text(needed)} of memory on a node, and the limit is "
            f"{size_text(machine.memory)}. Lower n, raise spectrum.memory or use more nodes."
        )
    if request.method != "auto" and (obstacle := METHODS[request.method].obstacle(dimension)):
        raise InputError(f"{subject} The {request.method} method {obstacle}")
    if request.window is None and is_exhaustive(request):
        refuse_past_disk(8.0 * dimension * min(request.count or dimension, dimension), machine)
