"""The [qcnn] table: which network to train, and which engine evaluates it."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from mpiscar.settings import JobPath, Lower, OneOrMore, Table

MAX_WINDOW = 12  # the sliding classifier's readout operator has 4^sites entries

Probability = Annotated[float, Field(ge=0, le=1)]

# What each preset means by a setting that the job leaves out.
_COMMON = {"ancillas": 1, "preprocessing": 0, "convolutions": 2, "shared": True, "steps": 700, "restarts": 4}
_UNSHARED = {"preprocessing": 4, "convolutions": 3, "shared": False}
_PRESETS: dict[str, dict[str, Any]] = {
    "paper": _COMMON | {"exploring_weight": 1.5, "scar_weight": 1.0},
    "default": _COMMON | {"preprocessing": 2, "exploring_weight": 1.5},
    "deep": _COMMON | _UNSHARED | {"steps": 1200, "restarts": 8, "scar_weight": 8.0},
    "hardware": _COMMON | {"ancillas": 0, "convolutions": 1, "shared": False},
}


class NoiseTable(Table):
    """Depolarising probabilities per elementary gate, and the probability of a flipped readout."""

    one_qubit: Probability = 0.0
    two_qubit: Probability = 0.0
    readout: Probability = 0.0


class QcnnTable(Table):
    preset: Lower[Literal["default", "paper", "deep", "hardware"]] = "default"
    sliding_sites: int | None = Field(None, ge=0, le=MAX_WINDOW)  # 0 asks for the whole chain
    network: OneOrMore[JobPath] = ()  # trained networks' files, instead of training

    ancillas: int | None = Field(None, ge=0, le=8)
    preprocessing: int | None = Field(None, ge=0, le=64)
    convolutions: int | None = Field(None, ge=1, le=64)
    shared: bool | None = None

    steps: int | None = Field(None, ge=0, le=10**7)
    restarts: int | None = Field(None, ge=1, le=1000)
    learning_rate: float | None = Field(None, gt=0, le=1)
    initial_spread: float | None = Field(None, gt=0, le=10)
    scar_target: float | None = Field(None, gt=0.5, le=1)
    scar_weight: float | None = Field(None, gt=0, le=1000)
    exploring_weight: float | None = Field(None, gt=0, le=1000)
    loss: Lower[Literal["mae", "mse"]] = "mae"
    hold_out: OneOrMore[int] = ()  # sectors whose scars training never sees
    ensemble: int = Field(1, ge=1, le=100)

    engine: Lower[Literal["native", "aer", "aer-mpi"]] = "native"
    aer_ranks: int = Field(2, ge=1, le=1 << 16)
    shots: int | None = Field(None, ge=1, le=10**9)
    noise: NoiseTable | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.engine == "native" and (self.shots or self.noise):
            raise ValueError('shots and noise need engine = "aer" or "aer-mpi": the native engine is exact.')
        if self.sliding_sites == 1:
            raise ValueError(f"sliding_sites takes 2 to {MAX_WINDOW}, or 0 for the whole chain.")
        if self.preset == "hardware" and (self.ancillas or self.preprocessing or self.shared):
            raise ValueError("the hardware preset has no ancillas, preprocessing or shared angles. Remove them.")
        return self

    def training_settings(self, *, sliding: bool, exact_scars: bool) -> dict[str, Any]:
        """The preset's settings under the job's own.

        Scars found numerically share their local structure with many other states. Holding them to q = 1 would
        mark all of those, so they are only held clear of the threshold, and by a deeper default network.
        """
        settings = _PRESETS[self.preset] | {"scar_target": 1.0 if exact_scars else 0.6}
        if self.preset == "default" and (sliding or not exact_scars):
            settings |= _UNSHARED | {"exploring_weight": 1.3}
        if self.preset in ("default", "deep") and sliding:
            settings |= {"ancillas": 2, "scar_weight": 8.0}  # a window has no frozen ends to work in
        own = self.model_dump(exclude={"sliding_sites", "network", "hold_out", "ensemble", *ENGINE_KEYS})
        return settings | {key: value for key, value in own.items() if value is not None}


ENGINE_KEYS = ("engine", "aer_ranks", "shots", "noise")
