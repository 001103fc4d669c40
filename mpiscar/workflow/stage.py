"""What a stage is. docs/extending.md shows how to add one.

`mpiscar --help` and `mpiscar status` load every stage's file, so those files import NumPy and the rest only inside
their methods.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from mpiscar.report.page import Section
    from mpiscar.results.sweep import Sweep
    from mpiscar.settings import Table
    from mpiscar.spectrum.request import Machine
    from mpiscar.store.published import Record
    from mpiscar.store.records import SliceKey
    from mpiscar.store.store import Store
    from mpiscar.workflow.context import Context
    from mpiscar.workflow.job import Job

# What a stage is taken to cost if it does not say: a moment, and a light pass over the stored states.
_USUAL_SECONDS = 1.0
_USUAL_AMPLITUDE_SECONDS = 3e-8


@dataclass(frozen=True)
class Workload:
    """The size of a run, as far as it is known.

    Attributes:
        sectors: For each, how many states are stored and its dimension.
        ranks: Of a collective stage.
        workers: How many tasks of another stage run at once.
        has_scars: None until the verdict.
    """

    sectors: Sequence[tuple[float, float]]
    ranks: int
    workers: int
    has_scars: bool | None = None

    @property
    def states(self) -> float:
        return sum(states for states, _ in self.sectors)

    def amplitudes(self, power: float = 1.0) -> float:
        """The sum over the stored states of their sector's dimension to this power."""
        return sum(states * dimension**power for states, dimension in self.sectors)


@dataclass(frozen=True)
class StageStatus:
    """A line of `mpiscar status`."""

    finished: bool
    detail: str = ""


class Stage:
    """One step of a run. Subclass it, give it a `name` and a `run`, and add an instance to `STAGES`.

    A stage that has finished runs again only when its key changes. The key is a digest of `version`, of `inputs`,
    and of the records of the stages that it needs.

    Attributes:
        name: Its name in `needs`, in `until=` and in the log.
        help: The help of the command `mpiscar NAME JOB`. A stage without one has no command.
        settings: A subclass of `Table`, which gives the job a table of the stage's name: see `Job.settings_of`.
        needs: The stages whose results it reads. They run first, but for those that the job does not want. A stage
            that does not need "diagonalize", directly or through another, runs without eigenstates.
        then: Stages that its command also runs, after it.
        version: Raise it when the stage's formula changes, and stored results are made again.
        collective: Whether `run` is called on every rank, with `context.comm`. Otherwise it is called on rank 0,
            and the other ranks serve `context.workers`.
        always: Whether `run` is called even when the key is unchanged, to find by itself what is left to do.
        final: Whether it comes after all other stages, and once for a whole sweep in place of once a point.
    """

    name: str
    help: str = ""
    settings: type[Table] | None = None
    needs: tuple[str, ...] = ("diagonalize",)
    then: tuple[str, ...] = ()
    version: int = 1
    collective: bool = False
    always: bool = False
    final: bool = False

    def __repr__(self) -> str:
        return f"<Stage {self.name}>"

    def wanted(self, job: Job) -> bool:
        """Whether `mpiscar run` includes it."""
        return True

    def check(self, job: Job, machine: Machine) -> None:
        """Raise an InputError if it could not be carried out. Called on rank 0, before any stage runs."""

    def plan(self, job: Job, machine: Machine) -> str:
        """What it adds to the text of `mpiscar plan`."""
        return ""

    def seconds(self, job: Job, load: Workload) -> float:
        """Roughly how long it takes, which is its weight in the run's progress. It must be quick.

        Once `run` reports steps, through `map_states` or `track`, their pace takes the place of this.
        """
        return _USUAL_SECONDS + _USUAL_AMPLITUDE_SECONDS * load.amplitudes() / load.workers

    def common_work(self, job: Job) -> Any:
        """JSON values, for the progress of a sweep: of the points that give equal ones, only the first takes time."""
        return None

    def inputs(self, job: Job) -> Any:
        """Every setting and file content that its result depends on, as JSON values. It must be quick.

        The model and the choice of levels need no mention, since a folder holds only one of each.
        By default it is the stage's own table.
        """
        return job.settings_of(self).record() if self.settings else None

    def run(self, context: Context) -> Record | None:
        """Do the work. The stage counts as finished once the record that rank 0 returns is stored."""
        raise NotImplementedError(f"The stage '{self.name}' has no method run(context).")

    def sift(self, context: Context, keys: Sequence[SliceKey]) -> Mapping[SliceKey, ArrayLike]:
        """Where a job keeps only some vectors: measure these new slices, and name the states whose vectors to keep.

        It is called on rank 0 while the solver is still at work, so no stage has finished. `map_states` covers the
        slices that are solved, and `run` later finds their batches done.
        """
        return {}

    def faults(self, store: Store) -> list[str]:
        """What is wrong with the files outside the store that its record names. `mpiscar verify` prints them."""
        return []

    def intact(self, context: Context) -> bool:
        """Whether what it made can still be used. If not, it runs again."""
        return not self.faults(context.store)

    def export(self, context: Context) -> None:
        """Write the files that are copies of its results. Called on rank 0 at every start, after `run` if that is due.

        It is not called for the points of a sweep that keeps no vectors, which are to take few files.
        """

    def status(self, store: Store) -> StageStatus:
        """Its line of `mpiscar status`. It must be quick, and may be called while another process writes."""
        from mpiscar.workflow.saved import status_over_batches

        return status_over_batches(store, self.name)

    def facts(self, context: Context) -> dict[str, str]:
        """Labelled sentences for the summary."""
        return {}

    def sections(self, context: Context) -> list[Section]:
        """Figures and tables for the report."""
        return []

    def sweep_sections(self, sweep: Sweep) -> list[Section]:
        """Figures and tables for the report of a sweep."""
        return []

    def finish_sweep(self, sweep: Sweep) -> None:
        """Called on rank 0 when it has run for every point of a sweep."""
