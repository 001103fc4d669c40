"""What a job asks to have trained: which network, on which scars, and under which key."""

from dataclasses import asdict, dataclass
from functools import cached_property

from mpiscar.errors import InputError
from mpiscar.files import digest
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import SiteBasis
from mpiscar.qcnn.presets import TrainingPlan, training_plan
from mpiscar.qcnn.settings import MAX_WINDOW_QUBITS
from mpiscar.qcnn.training.training_set import KnownScar, TrainingSet
from mpiscar.scars.towers import names_towers
from mpiscar.workflow.context import Context
from mpiscar.workflow.job import Job
from mpiscar.workflow.stages.train import Train
from mpiscar.workflow.teacher import Teacher, default_window, find_teacher, shorter_teacher

AFFORDABLE_QUBITS = 13  # a whole-chain network trains in under a minute up to here, and doubles with each qubit
MAX_TRAINED_QUBITS = 22
_TEST_STRIDE = 3  # a test is denied about every third energy of the upper half
_ENERGY_DECIMALS = 7

Level = tuple[int, float | None]
"""A sector, and an energy in it. None stands for all of them."""


def wanted_window(job: Job) -> int | None:
    """The sites that the network is to see, or None for the whole chain."""
    lattice = job.model.build().lattice
    if job.qcnn.sliding_sites is not None:
        return job.qcnn.sliding_sites or None
    return None if lattice.n * lattice.bits <= AFFORDABLE_QUBITS else default_window(lattice)


def planned_network(job: Job) -> Network | None:
    """Before the solve: the shape of the network, if one may be trained. Refuses what training could not do."""
    model = job.model.build()
    lattice = model.lattice
    window = wanted_window(job)
    if window and window > lattice.n:
        raise InputError(f"qcnn.sliding_sites = {window} is more than the chain's {lattice.n} sites. Lower it.")
    if window and window * lattice.bits > MAX_WINDOW_QUBITS:
        raise InputError(
            f"qcnn.sliding_sites = {window} takes {window * lattice.bits} qubits on sites of {lattice.levels} levels, "
            f"and the limit is {MAX_WINDOW_QUBITS}. Lower it to {MAX_WINDOW_QUBITS // lattice.bits}."
        )
    labels = [sector.label for sector in model.sectors]
    if not set(job.qcnn.hold_out) < set(labels):
        raise InputError(f"qcnn.hold_out must name some, but not all, of the sectors {labels}.")
    if job.qcnn.sliding_sites == 0 and model.towers != 0 and not names_towers(model) and not model.has_exact_scars:
        raise InputError(
            f"A whole-chain network needs scars of its own length, and this model has none at n = {lattice.n}. "
            "Leave qcnn.sliding_sites out, to train on a chain that has."
        )
    if not (job.scars.discover or model.has_exact_scars or model.towers != 0):
        return None
    plan = training_plan(job.qcnn, sliding=bool(window), frozen_sites=bool(lattice.frozen))
    network = plan.network(window or lattice.n, site_qubits=lattice.bits)
    if network.qubits > MAX_TRAINED_QUBITS:
        raise InputError(
            f"Training takes at most {MAX_TRAINED_QUBITS} qubits, and this network has {network.qubits}. "
            f"Set qcnn.sliding_sites = {default_window(lattice)}, or give a trained qcnn.network."
        )
    return network


@dataclass(frozen=True)
class HeldOutTest:
    """One more restart, which learns from `teacher` and never sees the job's scars at these `levels`."""

    teacher: Teacher
    levels: list[Level]


@dataclass(frozen=True)
class Recipe:
    job: Job
    teacher: Teacher
    window: int | None

    @classmethod
    def of(cls, context: Context) -> "Recipe | None":
        """None where there is no scar to learn from."""
        job = context.job
        window = wanted_window(job)
        teacher = find_teacher(context, window=window)
        if teacher is None or all(scar.sector in job.qcnn.hold_out for scar in teacher.scars):
            return None
        if window is None and teacher.model.n != job.model.n:
            if job.qcnn.sliding_sites == 0:
                return None
            window = default_window(context.model.lattice)
        return cls(job, teacher, window)

    @cached_property
    def plan(self) -> TrainingPlan:
        return training_plan(
            self.job.qcnn,
            sliding=bool(self.window),
            exact_scars=self.teacher.is_exact,
            frozen_sites=bool(self.teacher.model.lattice.frozen),
        )

    @cached_property
    def network(self) -> Network:
        lattice = self.teacher.model.lattice
        return self.plan.network(self.window or lattice.n, site_qubits=lattice.bits)

    @cached_property
    def key(self) -> str:
        """Equal for jobs that train the same network."""
        choices = asdict(self.plan), self.job.qcnn.scar_target, self.window, sorted(self.job.qcnn.hold_out)
        test = self.test and (self.test.teacher.identity(), self.test.levels)
        return digest(Train.version, self.job.seed, choices, self.teacher.identity(), test)

    @cached_property
    def test(self) -> HeldOutTest | None:
        """None where the network itself will meet scars that it has not seen, or where there are none to spare."""
        if self.job.qcnn.hold_out or self.teacher.model.n != self.job.model.n:
            return None
        scars = self.teacher.scars
        in_bulk = sorted({_level(scar) for scar in scars if scar.in_bulk})
        levels = in_bulk[len(in_bulk) // 2 :: _TEST_STRIDE]
        taught_sectors = {scar.sector for scar in scars if _level(scar) not in levels}
        if levels and taught_sectors:
            # Naming only the sector keeps the couplings out of the key.
            denied = [(sector, energy if sector in taught_sectors else None) for sector, energy in levels]
            return HeldOutTest(self.teacher, denied)
        shorter = shorter_teacher(self.job, self.window) if self.window else None
        return HeldOutTest(shorter, [(scar.sector, None) for scar in scars]) if shorter else None

    def training_set(self) -> TrainingSet:
        return self._taught_by(self.teacher, [(sector, None) for sector in self.job.qcnn.hold_out])

    def test_set(self) -> TrainingSet | None:
        if self.test is None:
            return None
        return self._taught_by(self.test.teacher, self.test.levels if self.test.teacher is self.teacher else [])

    def _taught_by(self, teacher: Teacher, denied: list[Level]) -> TrainingSet:
        model = teacher.model
        held_out = [scar for scar in teacher.scars if _level(scar) in denied or (scar.sector, None) in denied]
        return TrainingSet(
            self.network,
            {sector.label: SiteBasis(model.lattice, sector.configurations()) for sector in model.sectors},
            taught=[scar for scar in teacher.scars if scar not in held_out],
            held_out=held_out,
        )


def _level(scar: KnownScar) -> tuple[int, float]:
    return scar.sector, round(scar.energy, _ENERGY_DECIMALS) + 0.0
