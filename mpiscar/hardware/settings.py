"""The [hardware] table: what a campaign measures, and what it may spend."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mpiscar.errors import InputError
from mpiscar.settings import Lower, OneOrMore, Table

if TYPE_CHECKING:
    from mpiscar.models.table import ModelTable

Fold = Annotated[int, Field(ge=0, le=20)]
Rate = Annotated[float, Field(gt=0, le=0.75)]

MIN_QUBITS = 4
MAX_QUBITS = 20  # training holds whole state vectors
MAX_SIMULATED_QUBITS = 12  # a folded circuit needs 4^qubits numbers

ADJUSTABLE = frozenset(
    {
        "account",
        "budget_seconds",
        "fit_max_fold",
        "group_spacing_minutes",
        "limits",
        "max_attempts",
        "pilot",
        "poll_seconds",
        "readout_correction",
    }
)
"""These keys change no circuit, so they may change while a campaign runs."""


class Limits(Table):
    """The service's limits, as IBM documents them, and how long to wait for it."""

    jobs_per_minute: int = Field(default=5, ge=1, description="`submit` pauses to keep to this rate.")
    executions_per_job: int = Field(default=10_000_000, ge=1, description="The most circuits times shots in one job.")
    seconds_per_job: int = Field(default=10_800, ge=10, description="The most QPU seconds of one job.")
    megabytes_per_job: float = Field(default=50, gt=0, description="The largest request for one job.")
    listing_lag_seconds: float = Field(
        default=120, ge=0, description="How long a new job, or a new result, may be missing from the service's answers."
    )
    request_seconds: float = Field(default=1200, gt=0, le=86_400, description="When a request is given up.")


class HardwareTable(Table):
    backend: str = Field(
        default="fake_fez",
        min_length=1,
        description="A name that starts with `fake_` is simulated. Any other is a real device.",
    )
    instance: str | None = Field(default=None, min_length=1, description="The name or CRN of the instance that pays.")
    account: str | None = Field(
        default=None, min_length=1, description="The name of a saved account. Left out, Qiskit's default one."
    )
    budget_seconds: float | None = Field(
        default=None, gt=0, description="The most QPU seconds to spend, with failed and repeated jobs."
    )
    qubits: tuple[Annotated[int, Field(ge=0)], ...] | None = Field(
        default=None, description="A line of physical qubits, one for each free site. Left out, the best is chosen."
    )

    scar: int = Field(
        default=1, ge=1, description="Which of the model's exact scars to prepare, in order, without product states."
    )
    row: int | None = Field(
        default=None, ge=0, description="In place of `scar`, the eigenstate in this row of the run's table."
    )

    groups: int = Field(default=12, ge=1, le=1000, description="How often all the circuits are repeated.")
    shots: int = Field(default=10_000, ge=1, description="The shots of each circuit in each group.")
    group_spacing_minutes: float = Field(
        default=0, ge=0, description="From the end of one group to the submission of the next. Fakes ignore it."
    )
    random_controls: int = Field(default=2, ge=1, le=20, description="How many controls have random signs.")

    folds: OneOrMore[Fold] = Field(
        default=(0, 1, 2, 3, 4), description="Each r in U (U†U)^r for the preparation, up to 20. 0 is always there."
    )
    circuit_folds: OneOrMore[Fold] = Field(
        default=(0, 1, 2), description="The same for the preparation and the network together."
    )
    pauli_rates: OneOrMore[Rate] = Field(
        default=(), description="Chances of X, Y or Z on each qubit after each two-qubit gate of the preparation."
    )
    pauli_realisations: int = Field(
        default=1000, ge=1, le=10_000, description="Drawn afresh for each group, whose shots they share evenly."
    )
    checkpoints: int = Field(
        default=7, ge=1, le=50, description="How many networks along training are measured, with the first and last."
    )
    twirling: OneOrMore[bool] = Field(
        default=(False,), min_length=1, description="Whether gates and measurements are Pauli-twirled."
    )
    twirls: int = Field(
        default=25, ge=1, le=1000, description="They share a circuit's shots evenly. A Pauli realisation gets one."
    )
    decoupling: OneOrMore[Lower[Literal["none", "xx", "xpxm", "xy4"]]] = Field(
        default=("none",), min_length=1, description="The sequences for dynamical decoupling."
    )
    readout_correction: OneOrMore[bool] = Field(
        default=(False, True), min_length=1, description="It is applied to the saved counts, so it costs nothing."
    )
    fit_max_fold: int = Field(default=2, ge=1, description="The largest r in any fit.")

    pilot: bool = Field(default=True, description="Whether a small job measures the device's pace before the rest.")
    max_attempts: int = Field(default=3, ge=1, description="How often one job may fail before it is given up.")
    poll_seconds: float = Field(default=30, gt=0, le=86_400, description="The pause between turns of `collect --wait`.")
    limits: Limits = Field(default_factory=Limits, description="The service's limits: a table of its own.")

    @field_validator("backend")
    @classmethod
    def _spelled_as_ibm_does(cls, name: str) -> str:
        return name.strip().lower().replace("-", "_")

    @field_validator("folds", "circuit_folds")
    @classmethod
    def _with_the_unfolded_circuit(cls, levels: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(sorted({0, *levels}))

    @field_validator("pauli_rates", "twirling", "decoupling", "readout_correction")
    @classmethod
    def _plainest_first(cls, values: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(sorted(set(values)))

    @model_validator(mode="after")
    def _shots_divide_evenly(self) -> Self:
        if self.pauli_rates:
            self._must_divide_the_shots("pauli_realisations", self.pauli_realisations)
        if any(self.twirling):
            self._must_divide_the_shots("twirls", self.twirls)
        return self

    @model_validator(mode="after")
    def _one_state(self) -> Self:
        if self.row is not None and self.scar != 1:
            raise ValueError("scar and row both choose the state. Keep one.")
        return self

    def _must_divide_the_shots(self, key: str, parts: int) -> None:
        if self.shots % parts:
            raise ValueError(f"shots = {self.shots} must be a multiple of {key} = {parts}. Change one.")

    @property
    def simulated(self) -> bool:
        return self.backend.startswith("fake_")

    def check_model(self, table: "ModelTable") -> None:
        """What can be refused without building a state."""
        model = table.build()
        lattice = model.lattice
        if lattice.levels != 2:
            raise InputError("A [hardware] campaign gives each site one qubit, so it needs spin 1/2. Leave it out.")
        frozen = lattice.n - len(lattice.free_sites)
        most = MAX_SIMULATED_QUBITS if self.simulated else MAX_QUBITS
        if not MIN_QUBITS <= len(lattice.free_sites) <= most:
            raise InputError(
                f"A campaign on {self.backend} takes {MIN_QUBITS + frozen} to {most + frozen} sites of this model. "
                "Change its size."
            )
        if self.row is None and not model.has_exact_scars:
            raise InputError(
                "A [hardware] campaign prepares an exact scar, and this model names none. Give one in [model], or run "
                "the job without [hardware] and set hardware.row to a row of RUN/scars.csv."
            )

    def protocol(self) -> dict[str, Any]:
        """The settings that are fixed once a campaign has begun."""
        return {key: value for key, value in self.record().items() if key not in ADJUSTABLE}
