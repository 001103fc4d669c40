"""Whose scars a job's network learns: its own chain's, or a shorter one's. Given scars come before found ones."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpiscar.basis.lattice import Lattice
from mpiscar.basis.model import Model
from mpiscar.models.table import ModelTable
from mpiscar.qcnn.training.training_set import KnownScar
from mpiscar.scars.discovery import search, search_whole
from mpiscar.scars.eigenstates import DenseEigenstates
from mpiscar.scars.probes import largest_block, largest_sector
from mpiscar.scars.records import Judgement
from mpiscar.scars.teaching import named_scars, solved_scars
from mpiscar.scars.towers import names_towers
from mpiscar.workflow.context import Context
from mpiscar.workflow.eigenstates import StoredEigenstates
from mpiscar.workflow.job import Job
from mpiscar.workflow.lengths import resized
from mpiscar.workflow.search import probes_of

DEFAULT_WINDOW_QUBITS = 10
SHORT_SITES = 18
# A chain that is solved only for the scars of its reference state takes some ten seconds at most.
SHORT_DIMENSION = 13_000
SHORT_BLOCK = 3500
_DECIMALS = 6  # to which two exact scars must agree, to share a network


@dataclass(frozen=True, eq=False)
class Teacher:
    """`origin` is all that the approximate ones among its `scars` depend on, as JSON values."""

    model: Model
    scars: list[KnownScar]
    origin: Any = None

    @property
    def is_exact(self) -> bool:
        return all(scar.exact for scar in self.scars)

    def identity(self) -> Any:
        """Exact scars count for themselves, so that a sweep over couplings which leave them alone trains once."""
        if not self.is_exact:
            return self.origin
        sectors = [(repr(self.model.lattice), sector.label, sector.dimension) for sector in self.model.sectors]
        return sectors, [(scar.sector, _fingerprint(self.model, scar)) for scar in self.scars]


def _fingerprint(model: Model, scar: KnownScar) -> str:
    """The same whatever the vector's phase."""
    sizes = np.abs(scar.vector).round(_DECIMALS)
    vector = (scar.vector / np.sign(scar.vector[sizes.argmax()])).round(_DECIMALS) + 0.0
    configurations = model.sector(scar.sector).configurations()[sizes > 0]
    return hashlib.sha256(configurations.tobytes() + vector[sizes > 0].tobytes()).hexdigest()


def default_window(lattice: Lattice) -> int:
    return min(DEFAULT_WINDOW_QUBITS // lattice.bits, lattice.n)


def find_teacher(context: Context, *, window: int | None) -> Teacher | None:
    """None where no scar is known.

    Args:
        context: of a run that has its verdict.
        window: the sites that the network will see, or None for the whole chain. A whole-chain network that finds no
            scars of its own length may still be taught by another chain, through a window.
    """
    job = context.job
    table = job.model
    model = context.model
    if _reference_holds(table):
        short = short_chain(table, window) if window else None
        if teacher := _revivals(short) or _revivals(table) or _stored(context):
            return teacher
    if scars := named_scars(model, in_blocks=not window and job.spectrum.symmetries != "none"):
        return Teacher(model, scars)
    least_sites = window or default_window(model.lattice)
    if model.towers != 0 and not names_towers(model) and (teacher := _revivals(short_chain(table, least_sites))):
        return teacher
    return _stored(context) or _found_on_a_small_chain(job, least_sites)


def shorter_teacher(job: Job, least_sites: int) -> Teacher | None:
    """The exact scars of a shorter chain, given or found."""
    probes = probes_of(job.model)
    short = probes.shorter_solvable
    if short is None or short.n < least_sites:
        return None
    if scars := named_scars(short, in_blocks=False):
        return Teacher(short, scars)
    teacher = _found_on_a_small_chain(job, least_sites)
    return teacher if teacher and teacher.is_exact and teacher.model is short else None


def short_chain(table: ModelTable, least_sites: int) -> ModelTable | None:
    """The longest chain of this model that has a reference state and is quick to solve."""
    # A preset's own reference state lies in its default sector.
    every_filling = table.reference is None
    for n in range(SHORT_SITES, least_sites - 1, -1):
        short = resized(table, n, every_filling)
        if short and names_towers(short.build()) and _is_quick(short.build()):
            return short
    return None


def _is_quick(model: Model) -> bool:
    return largest_sector(model) <= SHORT_DIMENSION and largest_block(model) <= SHORT_BLOCK


def _reference_holds(table: ModelTable) -> bool:
    reference = probes_of(table).reference
    return reference is not None and not reference.fault


def _revivals(table: ModelTable | None) -> Teacher | None:
    """The given scars of a chain whose reference state revives, from a dense solve."""
    if table is None or not _is_quick(table.build()) or not _reference_holds(table):
        return None
    model = table.build()
    eigenstates = DenseEigenstates(model, holding=None if model.has_exact_scars else model.reference)
    discovery = search(eigenstates, probes_of(table), discover=False)
    return Teacher(model, solved_scars(eigenstates, discovery.towers, discovery.known_states()), table.record())


def _stored(context: Context) -> Teacher | None:
    judgement = context.store.record(Judgement) or Judgement()
    if not (states := judgement.known_states()):
        return None
    scars = solved_scars(StoredEigenstates(context), judgement.towers, states)
    return Teacher(context.model, scars, [context.job.identity(), states, [scar.energy for scar in scars]])


def _found_on_a_small_chain(job: Job, least_sites: int) -> Teacher | None:
    """For a run that holds only part of the spectrum, and no scar."""
    probes = probes_of(job.model)
    is_partial = job.spectrum.window is not None or job.spectrum.target is not None
    if not (job.scars.discover and is_partial and probes.solvable and probes.solvable.n >= least_sites):
        return None
    eigenstates, discovery = search_whole(probes)
    if discovery.obstacle or not any(tower.convincing for tower in discovery.towers):
        return None
    scars = solved_scars(eigenstates, discovery.towers, discovery.known_states())
    return Teacher(probes.solvable, scars, [job.model.record(), probes.solvable.n])
