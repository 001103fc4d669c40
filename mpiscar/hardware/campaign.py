"""A campaign: the transpiled circuits and how they are packed into jobs. It never changes once saved."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field
from qiskit import QuantumCircuit

from mpiscar.hardware.amplify import Op, Piece, assemble, draw_paulis, fold, undo, with_pauli_slots
from mpiscar.hardware.records import Stored
from mpiscar.hardware.settings import Hardware
from mpiscar.hardware.states import SCAR

Sweep = Literal["fold", "circuit_fold", "pauli", "checkpoint", "readout"]


class Point(NamedTuple):
    """One circuit of a group.

    `level` is r for the folds, the rate for "pauli", the training step for "checkpoint", and the bit put on
    every qubit for "readout". An `echo` runs the amplified preparation and its inverse, without the network.
    """

    sweep: Sweep
    level: float
    state: str = SCAR
    echo: bool = False

    @property
    def label(self) -> str:
        return f"{self.sweep} {float(self.level)!r} {self.state}{' echo' * self.echo}"


class Variant(NamedTuple):
    """The Sampler's options, which hold for a whole job."""

    twirling: bool
    decoupling: str


class Parcel(NamedTuple):
    """The circuits of one job. Each runs as `realisations` copies that share the group's shots."""

    name: str
    group: int
    variant: Variant
    points: tuple[Point, ...]
    realisations: int
    seconds: float


class Campaign(Stored):
    id: str
    seed: int
    training: dict[str, Any]  # what the job's [qcnn] table changed
    settings: Hardware
    device_qubits: int
    chain: tuple[int, ...]
    output: int  # the physical qubit that is read
    network: str
    preparations: dict[str, Piece]
    networks: dict[int, Piece]  # by training step
    noiseless: dict[int, dict[str, float]]  # q by training step and state
    perfect_input: dict[str, float] = Field(default_factory=dict)  # fakes only: P1 if prepared without noise
    parcels: tuple[Parcel, ...] = ()

    @property
    def n(self) -> int:
        return len(self.chain) + 2

    @property
    def final_step(self) -> int:
        return max(self.networks)

    def points(self) -> Iterator[Point]:
        """A group's circuits. The unfolded one also ends the checkpoints and starts the circuit folds."""
        sweeps: dict[Sweep, Any] = {
            "fold": self.settings.folds,
            "circuit_fold": self.settings.circuit_folds[1:],
            "checkpoint": sorted(self.networks)[:-1],
            "pauli": self.settings.pauli_rates,
        }
        yield from (Point("readout", bit) for bit in (0, 1))
        for sweep, levels in sweeps.items():
            for level in levels:
                yield from (Point(sweep, level, state) for state in self.preparations)
                if sweep in ("fold", "pauli"):
                    yield Point(sweep, level, echo=True)

    def circuit(self, point: Point) -> QuantumCircuit:
        prepared, network = [self.preparations[point.state]], self.networks[self.final_step]
        match point.sweep:
            case "fold":
                prepared = fold(prepared, int(point.level))
            case "pauli":
                prepared = [with_pauli_slots(prepared[0])]
            case "checkpoint":
                network = self.networks[int(point.level)]
        if point.sweep == "readout":
            pieces = [tuple(Op("x", (qubit,)) for qubit in self.chain if point.level)]
        elif point.echo:
            pieces = prepared + undo(prepared)
        else:
            pieces = fold([*prepared, network], int(point.level) if point.sweep == "circuit_fold" else 0)
        measured = self.chain if point.echo or point.sweep == "readout" else (self.output,)
        circuit = assemble(pieces, chain=self.chain, measured=measured, device_qubits=self.device_qubits)
        circuit.metadata = {"point": point.label}
        return circuit

    def random(self, parcel: Parcel, point: Point, purpose: str) -> np.random.Generator:
        """A stream that depends only on what is measured, so a resubmission repeats its circuits."""
        return np.random.default_rng([self.seed, parcel.group, *f"{purpose} {point.label}".encode()])

    def pub(self, parcel: Parcel, point: Point) -> tuple[QuantumCircuit, np.ndarray | None]:
        circuit = self.circuit(point)
        if point.sweep != "pauli":
            return circuit, None
        slots, rng = circuit.num_parameters // 2, self.random(parcel, point, "paulis")
        return circuit, draw_paulis(slots, rate=point.level, realisations=parcel.realisations, rng=rng)

    def sampler_options(self, parcel: Parcel) -> dict[str, Any]:
        shots = self.settings.shots // parcel.realisations
        options: dict[str, Any] = {"default_shots": shots}
        if parcel.variant.twirling:
            # Left to itself the client rounds the shots up. A Pauli realisation gets one twirl.
            twirls = 1 if parcel.points[0].sweep == "pauli" else self.settings.twirls
            options["twirling"] = {
                "enable_gates": True,
                "enable_measure": True,
                "num_randomizations": twirls,
                "shots_per_randomization": shots // twirls,
            }
        if parcel.variant.decoupling != "none":
            options["dynamical_decoupling"] = {
                "enable": True,
                "sequence_type": {"xx": "XX", "xpxm": "XpXm", "xy4": "XY4"}[parcel.variant.decoupling],
                "skip_reset_qubits": True,  # or every unused qubit of the device is pulsed too
            }
        return options
