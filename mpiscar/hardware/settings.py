"""The [hardware] table: what a campaign measures, and what it may spend."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from mpiscar.errors import InputError
from mpiscar.models.table import ModelTable
from mpiscar.settings import Lower, OneOrMore, Table

Fold = Annotated[int, Field(ge=0, le=20)]
Rate = Annotated[float, Field(gt=0, le=0.75)]

MIN_SITES, MAX_SITES, MAX_SIMULATED_SITES = 6, 22, 14

# These change no circuit, so they may change while a campaign runs.
ADJUSTABLE = frozenset(
    {
        "account",
        "budget_seconds",
        "fit_max_fold",
        "group_spacing_minutes",
        "limits",
        "max_attempts",
        "poll_seconds",
        "readout_correction",
    }
)


class Limits(Table):
    """The service's limits, as IBM documents them, and how long to wait for it."""

    jobs_per_minute: int = Field(5, ge=1)
    executions_per_job: int = Field(10_000_000, ge=1)
    seconds_per_job: int = Field(10_800, ge=10)
    megabytes_per_job: float = Field(50, gt=0)
    listing_lag_seconds: float = Field(120, ge=0)
    request_seconds: float = Field(1200, gt=0, le=86_400)


class Hardware(Table):
    backend: str = Field("fake_fez", min_length=1)
    instance: str | None = Field(None, min_length=1)
    account: str | None = Field(None, min_length=1)
    budget_seconds: float | None = Field(None, gt=0)
    qubits: tuple[Annotated[int, Field(ge=0)], ...] | None = None

    groups: int = Field(12, ge=1, le=1000)
    shots: int = Field(10_000, ge=1)
    group_spacing_minutes: float = Field(0, ge=0)
    random_controls: int = Field(2, ge=1, le=20)

    folds: OneOrMore[Fold] = (0, 1, 2, 3, 4)
    circuit_folds: OneOrMore[Fold] = (0, 1, 2)
    pauli_rates: OneOrMore[Rate] = ()
    pauli_realisations: int = Field(1000, ge=1, le=10_000)
    checkpoints: int = Field(7, ge=1, le=50)
    twirling: OneOrMore[bool] = Field((False,), min_length=1)
    twirls: int = Field(25, ge=1, le=1000)
    decoupling: OneOrMore[Lower[Literal["none", "xx", "xpxm", "xy4"]]] = Field(("none",), min_length=1)
    readout_correction: OneOrMore[bool] = Field((False, True), min_length=1)
    fit_max_fold: int = Field(2, ge=1)

    max_attempts: int = Field(3, ge=1)
    poll_seconds: float = Field(30, gt=0, le=86_400)
    limits: Limits = Field(default_factory=lambda: Limits.model_validate({}))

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
        for key, used in (("pauli_realisations", self.pauli_rates), ("twirls", any(self.twirling))):
            if used and self.shots % (parts := getattr(self, key)):
                raise ValueError(f"shots = {self.shots} must be a multiple of {key} = {parts}. Change one.")
        return self

    @property
    def simulated(self) -> bool:
        return self.backend.startswith("fake_")

    def check_model(self, model: ModelTable) -> None:
        if model.name != "xorx" or model.terms or model.scars or model.raising:
            raise InputError(
                'A [hardware] campaign prepares the scar S_1 of the plain xorX chain. Set [model] name = "xorx", '
                "without terms or scars of your own, or leave [hardware] out."
            )
        most = MAX_SIMULATED_SITES if self.simulated else MAX_SITES
        if not MIN_SITES <= model.n <= most:
            raise InputError(f"A campaign on {self.backend} takes {MIN_SITES} to {most} sites. Change [model] n.")

    def protocol(self) -> dict[str, Any]:
        """The settings that are fixed once a campaign has begun."""
        return {key: value for key, value in self.record().items() if key not in ADJUSTABLE}
