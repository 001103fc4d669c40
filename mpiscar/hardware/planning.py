"""Make a campaign: train on the states that it prepares, choose qubits, transpile once, and pack the jobs."""

import itertools
import logging
import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from qiskit import QuantumCircuit
from qiskit.transpiler import Target

from mpiscar.errors import InputError
from mpiscar.hardware.campaign import Campaign, CircuitKey, PlannedJob, Suppression
from mpiscar.hardware.circuits import device
from mpiscar.hardware.circuits.amplify import Gates, NativeGate
from mpiscar.hardware.circuits.preparation import preparation
from mpiscar.hardware.circuits.states import SCAR, Scar, sign_controls, standing_wave
from mpiscar.hardware.circuits.timing import JOB_SECONDS, execution_seconds
from mpiscar.hardware.settings import HardwareTable, Limits
from mpiscar.qcnn.engines.native import scores
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.presets import TrainingPlan, training_plan
from mpiscar.qcnn.settings import QcnnTable
from mpiscar.qcnn.training.examples import Examples
from mpiscar.qcnn.training.restarts import train
from mpiscar.workflow.job import Job

log = logging.getLogger(__name__)

# Generous sizes in a request, which the client also compresses.
_BYTES_PER_GATE = 100
_BYTES_PER_TWIRLED_GATE = 500
_BYTES_PER_ANGLE = 11

_WIDE_GAP = 0.9  # without noise; more layers would then lose more to noise than they could gain
_MOST_DEPTHS = 3
_FIRST_CHECKPOINT = 0.04  # of the steps


class _JobSize(NamedTuple):
    """What circuits take of a job's limits. The fields are the keys of [hardware.limits]."""

    executions_per_job: float
    seconds_per_job: float
    megabytes_per_job: float


_EMPTY_JOB = _JobSize(0, JOB_SECONDS, 0)


def plan_campaign(
    job: Job, settings: HardwareTable, scar: Scar, target: Target, *, delay: float, training: dict[str, Any]
) -> Campaign:
    """`delay` is the device's repetition delay, and `training` holds the job's changes to the `hardware` preset.

    Unless the job fixes the network's layers, they grow while that may widen the scar's lead on this device.
    """
    plan = training_plan(QcnnTable(preset="hardware", **training))
    output = plan.network(scar.qubits).output
    chain = device.choose_chain(target, settings.qubits, scar.qubits, output=output)
    states, preparations = _prepare(scar, target, chain, controls=settings.random_controls, seed=job.seed)

    def with_layers(layers: int) -> Campaign:
        networks = _train(replace(plan, convolutions=layers), scar, states, settings.checkpoints, job.seed)
        campaign = Campaign(
            id=uuid.uuid4().hex[:12],
            seed=job.seed,
            training=training,
            settings=settings,
            model=job.model.record(),
            sites=job.model.build().n,
            scar_name=scar.name,
            repetition_delay=delay,
            device_qubits=target.num_qubits,
            chain=chain,
            output=chain[output],
            network=networks[max(networks)].to_json(),
            preparations=preparations,
            networks={
                step: device.to_native(network.to_qiskit(), target, chain, merge=True)
                for step, network in networks.items()
            },
            noiseless={
                step: dict(zip(preparations, scores(network, scar.configurations, states).tolist(), strict=True))
                for step, network in networks.items()
            },
        )
        campaign.fidelity = device.chance_of_no_error(campaign.circuit(CircuitKey("fold", 0)), target, chain)
        return campaign

    tried = [with_layers(plan.convolutions)]
    while "convolutions" not in training and tried[-1].noiseless_gap < _WIDE_GAP and len(tried) < _MOST_DEPTHS:
        tried.append(with_layers(plan.convolutions + len(tried)))
    best = max(tried, key=lambda campaign: campaign.expected_gap or 0.0)
    best.jobs = _pack(best, target)
    return best


def _prepare(
    scar: Scar, target: Target, chain: Sequence[int], *, controls: int, seed: int
) -> tuple[np.ndarray, dict[str, Gates]]:
    """The scar and its controls as columns, and their native gates by name."""

    def native(amplitudes: np.ndarray) -> Gates:
        return device.to_native(preparation(scar.dense(amplitudes)), target, chain, merge=False)

    states = [scar.amplitudes]
    gates = {SCAR: native(scar.amplitudes)}
    for name, qubits in sign_controls(scar, count=controls, seed=seed).items():
        states.append(scar.with_z_gates(qubits))
        gates[name] = gates[SCAR] + tuple(NativeGate("rz", (chain[qubit],), math.pi) for qubit in qubits)
    wave = standing_wave(scar)
    if wave is not None:
        states.append(wave)
        gates["wave"] = native(wave)
    return np.column_stack(states), gates


def _train(plan: TrainingPlan, scar: Scar, states: np.ndarray, checkpoints: int, seed: int) -> dict[int, Network]:
    """The network at each training step that is measured. The first of `states` is the scar."""
    log.info("Training a network of depth %d on the scar and %d controls", plan.convolutions, states.shape[1] - 1)
    steps = _checkpoint_steps(plan.schedule.steps, checkpoints)
    examples = Examples(configurations=scar.configurations, scars=states[:, :1], others=states[:, 1:])
    trained = train(
        plan.network(scar.qubits), examples, plan.schedule, seed=seed, restarts=plan.restarts, snapshots=steps
    )
    return {step: trained.snapshots[step] for step in steps} | {plan.schedule.steps: trained.network}


def _checkpoint_steps(steps: int, count: int) -> tuple[int, ...]:
    """The steps before the last that are measured: the start, then evenly in the logarithm."""
    if count == 1:
        return ()
    early = {round(steps * share) for share in np.geomspace(1, _FIRST_CHECKPOINT, count - 1)}
    return tuple(sorted({0, *early} - {steps}))


def _pack(campaign: Campaign, target: Target) -> tuple[PlannedJob, ...]:
    """As few jobs a group as the limits allow. A job has one suppression, and one number of shots a circuit."""
    settings = campaign.settings
    circuits = {key: campaign.circuit(key) for key in campaign.circuits()}
    for circuit in circuits.values():
        device.check_instructions(circuit, target)
    one_group = []
    for suppression in itertools.starmap(Suppression, itertools.product(settings.twirling, settings.decoupling)):
        for is_pauli, keys in itertools.groupby(circuits, key=lambda key: key.series == "pauli"):
            realisations = settings.pauli_realisations if is_pauli else 1
            sizes = {key: _size(campaign, circuits[key], target, suppression, realisations) for key in keys}
            for part, seconds in _split(sizes, settings.limits):
                one_group.append(PlannedJob("", 0, suppression, part, realisations, seconds))
    return tuple(
        planned._replace(name=f"g{group + 1:02}j{index + 1}", group=group)
        for group in range(settings.groups)
        for index, planned in enumerate(one_group)
    )


def _size(
    campaign: Campaign, circuit: QuantumCircuit, target: Target, suppression: Suppression, realisations: int
) -> _JobSize:
    shots = campaign.settings.shots
    seconds = shots * execution_seconds(circuit.estimate_duration(target), campaign.repetition_delay)
    gate_bytes = len(circuit) * (_BYTES_PER_TWIRLED_GATE if suppression.twirling else _BYTES_PER_GATE)
    angle_bytes = _BYTES_PER_ANGLE * circuit.num_parameters * realisations
    return _JobSize(shots, seconds, (gate_bytes + angle_bytes) / 1e6)


def _split(sizes: Mapping[CircuitKey, _JobSize], limits: Limits) -> Iterator[tuple[tuple[CircuitKey, ...], float]]:
    """Runs of circuits that each fit in a job, with their seconds. Half of a job's time is kept in reserve."""
    most = _JobSize(limits.executions_per_job, limits.seconds_per_job / 2, limits.megabytes_per_job)
    keys: list[CircuitKey] = []
    total = np.array(_EMPTY_JOB)
    for key, size in sizes.items():
        for name, needed, limit in zip(_JobSize._fields, np.add(_EMPTY_JOB, size), most, strict=True):
            if needed > limit:
                raise InputError(
                    f"the circuit '{key.label}' alone needs {needed:.6g}, and [hardware.limits] {name} leaves it "
                    f"{limit:g}; use fewer shots, realisations or folds, and more groups"
                )
        if any(total + size > most):
            yield tuple(keys), float(_JobSize(*total).seconds_per_job)
            keys = []
            total = np.array(_EMPTY_JOB)
        keys.append(key)
        total = total + size
    yield tuple(keys), float(_JobSize(*total).seconds_per_job)
