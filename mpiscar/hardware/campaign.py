"""A campaign: the transpiled circuits and how they are packed into jobs. It never changes once saved."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field
from qiskit import QuantumCircuit

from mpiscar.hardware.circuits.amplify import Gates, NativeGate, assemble, draw_paulis, fold, undo, with_pauli_slots
from mpiscar.hardware.circuits.states import SCAR
from mpiscar.hardware.circuits.timing import DEFAULT_REPETITION_DELAY
from mpiscar.hardware.records import Record
from mpiscar.hardware.settings import HardwareTable

Series = Literal["fold", "circuit_fold", "pauli", "checkpoint", "readout"]
"""Circuits that differ in one number, their level."""

WITH_ECHO: tuple[Series, ...] = ("fold", "pauli")
"""The series that amplify the noise of the preparation alone, and so have an input fidelity."""

Pub = tuple[QuantumCircuit, np.ndarray | None]
"""Qiskit's primitive unified bloc: a circuit, and a row of parameter values for each realisation."""

_DECOUPLING_SEQUENCES = {"xx": "XX", "xpxm": "XpXm", "xy4": "XY4"}
_FROZEN_SITES_IN_FORMAT_1 = 2


class CircuitKey(NamedTuple):
    """One circuit of a group.

    `level` is r for the folds, the rate for "pauli", the training step for "checkpoint", and the bit put on
    every qubit for "readout". An `echo` runs the amplified preparation and its inverse, without the network.
    """

    series: Series
    level: float
    state: str = SCAR
    echo: bool = False

    @property
    def label(self) -> str:
        label = f"{self.series} {float(self.level)!r} {self.state}"
        return f"{label} echo" if self.echo else label


class Suppression(NamedTuple):
    """The Sampler's options for error suppression, which hold for a whole job."""

    twirling: bool
    decoupling: str


class PlannedJob(NamedTuple):
    """The circuits of one job. Each runs as `realisations` copies that share the group's shots."""

    name: str
    group: int
    suppression: Suppression
    circuits: tuple[CircuitKey, ...]
    realisations: int
    seconds: float  # the estimate when the campaign was planned
    shots: int | None = None  # of each circuit, where they are not the campaign's


class Campaign(Record):
    id: str
    seed: int
    training: dict[str, Any]  # what the job's [qcnn] table changed
    settings: HardwareTable
    model: dict[str, Any] | None = None  # the job's [model] table, which format 1 lacks
    device_qubits: int
    chain: tuple[int, ...]
    output: int  # the physical qubit that is read
    network: str
    preparations: dict[str, Gates]
    networks: dict[int, Gates]  # by training step
    noiseless: dict[int, dict[str, float]]  # q by training step and state
    perfect_input: dict[str, float] = Field(default_factory=dict)  # fakes only: P1 if prepared without noise
    jobs: tuple[PlannedJob, ...] = Field(default=(), alias="parcels")
    sites: int | None = None
    scar_name: str = "S_1"
    repetition_delay: float = DEFAULT_REPETITION_DELAY  # that the jobs' estimates assume
    fidelity: float | None = None  # the chance that the unfolded circuit meets no error

    @property
    def n(self) -> int:
        return self.sites or len(self.chain) + _FROZEN_SITES_IN_FORMAT_1

    @property
    def final_step(self) -> int:
        return max(self.networks)

    @property
    def noiseless_gap(self) -> float:
        """How far the scar's P1 lies above every control's."""
        controls = dict(self.noiseless[self.final_step])
        scar = controls.pop(SCAR)
        return scar - max(controls.values())

    @property
    def expected_gap(self) -> float | None:
        """The same on the device, if each error wipes out the difference."""
        return None if self.fidelity is None else self.fidelity * self.noiseless_gap

    def shots_of(self, planned: PlannedJob) -> int:
        return planned.shots or self.settings.shots

    def levels(self) -> dict[Series, Sequence[float]]:
        return {
            "fold": self.settings.folds,
            "circuit_fold": self.settings.circuit_folds,
            "checkpoint": sorted(self.networks),
            "pauli": self.settings.pauli_rates,
        }

    def key(self, series: Series, level: float, state: str) -> CircuitKey:
        """The unfolded circuit also starts the circuit folds and ends the checkpoints."""
        if (series, level) in (("circuit_fold", 0), ("checkpoint", self.final_step)):
            return CircuitKey("fold", 0, state)
        return CircuitKey(series, level, state)

    def circuits(self) -> Iterator[CircuitKey]:
        """A group's circuits, each once."""
        yield CircuitKey("readout", 0)
        yield CircuitKey("readout", 1)
        for series, levels in self.levels().items():
            for level in levels:
                keys = (self.key(series, level, state) for state in self.preparations)
                yield from (key for key in keys if key.series == series)
                if series in WITH_ECHO:
                    yield CircuitKey(series, level, echo=True)

    def circuit(self, key: CircuitKey) -> QuantumCircuit:
        reads_every_qubit = key.echo or key.series == "readout"
        measured = self.chain if reads_every_qubit else (self.output,)
        circuit = assemble(self._segments(key), chain=self.chain, measured=measured, device_qubits=self.device_qubits)
        circuit.metadata = {"point": key.label}
        return circuit

    def _segments(self, key: CircuitKey) -> list[Gates]:
        if key.series == "readout":
            flipped = self.chain if key.level else ()
            return [tuple(NativeGate("x", (qubit,)) for qubit in flipped)]
        prepared = [self.preparations[key.state]]
        if key.series == "fold":
            prepared = fold(prepared, int(key.level))
        elif key.series == "pauli":
            prepared = [with_pauli_slots(prepared[0])]
        if key.echo:
            return prepared + undo(prepared)
        step = int(key.level) if key.series == "checkpoint" else self.final_step
        whole = [*prepared, self.networks[step]]
        return fold(whole, int(key.level)) if key.series == "circuit_fold" else whole

    def random(self, planned: PlannedJob, key: CircuitKey, purpose: str) -> np.random.Generator:
        """A stream that depends only on what is measured, so a resubmission repeats its circuits."""
        return np.random.default_rng([self.seed, planned.group, *f"{purpose} {key.label}".encode()])

    def pub(self, planned: PlannedJob, key: CircuitKey) -> Pub:
        circuit = self.circuit(key)
        if key.series != "pauli":
            return circuit, None
        slots = circuit.num_parameters // 2
        rng = self.random(planned, key, "paulis")
        return circuit, draw_paulis(slots, rate=key.level, realisations=planned.realisations, rng=rng)

    def sampler_options(self, planned: PlannedJob) -> dict[str, Any]:
        shots = self.shots_of(planned) // planned.realisations
        options: dict[str, Any] = {"default_shots": shots}
        if planned.suppression.twirling:
            # Left to itself the client rounds the shots up. A Pauli realisation gets one twirl.
            twirls = 1 if planned.circuits[0].series == "pauli" else self.settings.twirls
            options["twirling"] = {
                "enable_gates": True,
                "enable_measure": True,
                "num_randomizations": twirls,
                "shots_per_randomization": shots // twirls,
            }
        if planned.suppression.decoupling != "none":
            options["dynamical_decoupling"] = {
                "enable": True,
                "sequence_type": _DECOUPLING_SEQUENCES[planned.suppression.decoupling],
                "skip_reset_qubits": True,  # or every unused qubit of the device is pulsed too
            }
        return options
