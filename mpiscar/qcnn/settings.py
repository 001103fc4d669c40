"""The [qcnn] table: which network to train, and which engine evaluates it."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from mpiscar.settings import JobPath, Lower, OneOrMore, Table

MAX_WINDOW_QUBITS = 12  # the sliding classifier's readout operator has 4^qubits entries

Probability = Annotated[float, Field(ge=0, le=1)]


class NoiseTable(Table):
    """Noise on Aer."""

    one_qubit: Probability = Field(0.0, description="The depolarising probability of each one-qubit gate.")
    two_qubit: Probability = Field(0.0, description="The depolarising probability of each two-qubit gate.")
    readout: Probability = Field(0.0, description="The probability that the output is read wrongly.")


class QcnnTable(Table):
    """The keys from `ancillas` to `exploring_weight` take the preset's value where they are left out."""

    preset: Lower[Literal["default", "paper", "deep", "hardware"]] = Field(
        "default", description="Values for the keys from `ancillas` to `exploring_weight` that the job leaves out."
    )
    sliding_sites: int | None = Field(
        None,
        ge=0,
        le=MAX_WINDOW_QUBITS,
        description="The sites in the sliding classifier's window, which holds at most 12 qubits. 0 asks for the "
        "whole chain. By default the network takes the whole chain up to 13 qubits, and else a window of 10.",
    )
    network: OneOrMore[JobPath] = Field(
        (), description="A trained network's file, or a list of them, in place of training."
    )

    ancillas: int | None = Field(
        None, ge=0, le=8, description="Extra qubits in |0>. The first stands right of the sites, the second left."
    )
    preprocessing: int | None = Field(None, ge=0, le=64, description="Brick walls of unshared gates in front.")
    convolutions: int | None = Field(None, ge=1, le=64, description="Brick walls before each pooling: the paper's n_l.")
    shared: bool | None = Field(None, description="Whether the gates of a layer share their angles.")

    steps: int | None = Field(None, ge=0, le=10**7, description="Steps of Adam in each restart.")
    restarts: int | None = Field(None, ge=1, le=1000, description="Trainings from different starting angles.")
    learning_rate: float | None = Field(None, gt=0, le=1, description="Adam's step size.")
    initial_spread: float | None = Field(
        None, gt=0, le=10, description="The standard deviation of the starting angles."
    )
    scar_target: float | None = Field(None, gt=0.5, le=1, description="The q to which the scars are held.")
    scar_weight: float | None = Field(
        None, gt=0, le=1000, description="The scars' weight in the loss at the end of training."
    )
    exploring_weight: float | None = Field(
        None,
        gt=0,
        le=1000,
        description="Their weight early in training. A lower one rejects more, and risks the scars.",
    )
    loss: Lower[Literal["mae", "mse"]] = Field("mae", description="The mean absolute or the mean squared error.")
    hold_out: OneOrMore[int] = Field((), description="Sectors whose scars are in neither class of the training data.")
    ensemble: int = Field(
        1, ge=1, le=100, description="How many networks to train, each the best of its own restarts. The first gives q."
    )

    engine: Lower[Literal["native", "aer", "aer-mpi"]] = Field(
        "native", description="What evaluates the network. The native engine is exact, and the fastest."
    )
    aer_ranks: int = Field(2, ge=1, le=1 << 16, description="The MPI ranks that share one state on `aer-mpi`.")
    shots: int | None = Field(None, ge=1, le=10**9, description="Shots for each window on Aer. By default q is exact.")
    noise: NoiseTable | None = Field(None, description="Noise on Aer.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.engine == "native" and (self.shots or self.noise):
            raise ValueError('shots and noise need engine = "aer" or "aer-mpi": the native engine is exact.')
        if self.sliding_sites == 1:
            raise ValueError(f"sliding_sites takes 2 to {MAX_WINDOW_QUBITS}, or 0 for the whole chain.")
        if self.preset == "hardware" and (self.ancillas or self.preprocessing or self.shared):
            raise ValueError("the hardware preset has no ancillas, preprocessing or shared angles. Remove them.")
        return self
