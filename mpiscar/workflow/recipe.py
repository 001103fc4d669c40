"""What a job asks to have trained: which network, on the scars of which chain, and under which key."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from mpiscar.basis.sector import Sector
from mpiscar.errors import InputError
from mpiscar.files import digest
from mpiscar.models.table import ModelTable
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import SiteBasis
from mpiscar.qcnn.shallow import shallow_network
from mpiscar.qcnn.training.trainer import Schedule
from mpiscar.qcnn.training.training_set import KnownScars, TrainingSet
from mpiscar.scars.span import scar_span
from mpiscar.scars.towers import has_towers
from mpiscar.spectrum.blocks import block_labels
from mpiscar.store.store import Store
from mpiscar.store.table import StoredStates
from mpiscar.workflow.job import Job

AFFORDABLE_SITES = 13  # a whole-chain network trains in under a minute up to here, and doubles with each site
DEFAULT_WINDOW = 10
MAX_TRAINED_QUBITS = 22
SHORT_SITES, SHORT_DIMENSION = 18, 13_000  # a chain that is solved just for its scars


@dataclass(frozen=True)
class Recipe:
    """`teacher` is the chain whose scars are learned: the job's own, or a shorter one of the same model."""

    job: Job
    teacher: ModelTable
    window: int | None

    @classmethod
    def of(cls, job: Job) -> "Recipe | None":
        """None where the model names no scars to learn from."""
        n, window = job.model.n, job.qcnn.sliding_sites
        if window and window > n:
            raise InputError(f"qcnn.sliding_sites = {window} is more than the chain's {n} sites. Lower it.")
        own_scars = _has_scars(job.model)
        if own_scars and (window == 0 or (window is None and n <= AFFORDABLE_SITES)):
            return cls(job, job.model, None)
        teacher = job.model if own_scars and not _numerical(job.model) else _short_chain(job.model, window)
        if teacher is None and not own_scars:
            return None
        if window == 0:
            raise InputError(
                f"A whole-chain network needs scars of its own length, and this model has none at n = {n}. "
                "Leave qcnn.sliding_sites out, to train on a chain that has."
            )
        return cls(job, teacher or job.model, window or min(DEFAULT_WINDOW, n))

    def __post_init__(self) -> None:
        labels = [sector.label for sector in self.teacher.build().sectors]
        if not set(self.job.qcnn.hold_out) < set(labels):
            raise InputError(f"qcnn.hold_out must name some, but not all, of the sectors {labels}.")
        if self.network.qubits > MAX_TRAINED_QUBITS:
            raise InputError(
                f"Training takes at most {MAX_TRAINED_QUBITS} qubits, and this network has {self.network.qubits}. "
                "Set qcnn.sliding_sites = 10, or give a trained qcnn.network."
            )

    @cached_property
    def settings(self) -> dict[str, Any]:
        return self.job.qcnn.training_settings(sliding=bool(self.window), exact_scars=not _numerical(self.teacher))

    @cached_property
    def network(self) -> Network:
        sites, settings = self.window or self.teacher.n, self.settings
        if settings["preset"] == "hardware":
            network = shallow_network(sites, layers=settings["convolutions"])
        else:
            shape = {key: settings[key] for key in ("ancillas", "convolutions", "preprocessing", "shared")}
            network = enhanced_qcnn(sites, **shape)
        return replace(network, sliding=bool(self.window))

    @property
    def schedule(self) -> Schedule:
        return Schedule(**{f.name: self.settings[f.name] for f in fields(Schedule) if f.name in self.settings})

    @property
    def _symmetric(self) -> bool:
        return self.job.spectrum.symmetries != "none"

    @property
    def _from_store(self) -> bool:
        """Whether the scars are too costly to solve for again, as on a long chain that cannot be shortened."""
        return _numerical(self.teacher) and _dimension(self.teacher) > SHORT_DIMENSION

    @cached_property
    def key(self) -> str:
        """Equal for jobs that train the same network. Exact scars count for themselves, not for the couplings."""
        model = self.teacher.build()
        scars: Any = self.teacher.record(), self._from_store and self.job.spectrum.selection()
        if not _numerical(self.teacher):
            scars = [
                (
                    repr(sector),
                    [block.name for block in block_labels(model, sector, symmetric=self._symmetric)],
                    hashlib.sha256((model.exact_scars(sector).round(10) + 0.0).tobytes()).hexdigest(),
                )
                for sector in model.sectors
            ]
        choices = self.settings, vars(self.schedule), self.window, sorted(self.job.qcnn.hold_out), self._symmetric
        return digest(self.job.seed, choices, scars)

    def training_set(self, store: Store) -> TrainingSet:
        model = self.teacher.build()
        sectors = [
            KnownScars(
                SiteBasis(model.n, model.lattice.ring, sector.configurations()),
                _stored_scars(store, sector)
                if self._from_store
                else scar_span(model, sector, symmetric=self._symmetric),
                held_out=sector.label in self.job.qcnn.hold_out,
            )
            for sector in model.sectors
        ]
        if not any(sector.span.shape[1] and not sector.held_out for sector in sectors):
            remedy = 'Solve for them, with spectrum.target = "scars"' if self._from_store else "Shorten qcnn.hold_out"
            raise InputError(f"The run has no known scar to train on. {remedy}.")
        return TrainingSet(self.network, sectors)


def _stored_scars(store: Store, sector: Sector) -> np.ndarray:
    stored = StoredStates.read(store)
    batches = map(stored.locate, store.published["known"]["flags"]["known_scar"])
    columns = [
        store.block(b.slice, sector).to_sites(store.amplitudes(b)) for b in batches if b.slice.sector == sector.label
    ]
    return np.hstack([np.zeros((sector.dimension, 0)), *columns])


def _dimension(table: ModelTable) -> int:
    return sum(sector.dimension for sector in table.build().sectors)


def _numerical(table: ModelTable) -> bool:
    model = table.build()
    return any(has_towers(model, sector) for sector in model.sectors)


def _has_scars(table: ModelTable) -> bool:
    model = table.build()
    return _numerical(table) or any(model.exact_scars(sector).shape[1] for sector in model.sectors)


def _short_chain(table: ModelTable, window: int | None) -> ModelTable | None:
    """The longest chain of this model that has numerical scars and is quick to solve."""
    for n in range(SHORT_SITES, (window or min(DEFAULT_WINDOW, table.n)) - 1, -1):
        with suppress(InputError):  # the model does not exist at every length
            short = table.resized(n, **_filling(table, n))
            if _numerical(short) and _dimension(short) <= SHORT_DIMENSION:
                return short
    return None


def _filling(table: ModelTable, n: int) -> dict[str, Any]:
    """The sectors of the same density on n sites. A preset's reference state lies in its default sector."""
    record = table.record()
    if table.name != "custom" and table.reference is None:
        return {key: None for key in ("n_dw", "particles") if key in record}
    counts = {key: record[key] for key in ("n_dw", "particles", "walls") if record.get(key)}
    return {key: np.rint(np.multiply(value, n / table.n)).astype(int).tolist() for key, value in counts.items()}
