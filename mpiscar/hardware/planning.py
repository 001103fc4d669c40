"""Make a campaign: train on the states that it prepares, choose qubits, transpile once, and pack the jobs."""

import itertools
import logging
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from qiskit.transpiler import Target

from mpiscar.errors import InputError
from mpiscar.hardware.campaign import Campaign, Parcel, Point, Variant
from mpiscar.hardware.device import best_chain, check_chain, check_instructions, to_native
from mpiscar.hardware.settings import Hardware
from mpiscar.hardware.states import campaign_states, one_excitation_configurations, preparation
from mpiscar.qcnn.engines.native import scores
from mpiscar.qcnn.shallow import shallow_network
from mpiscar.qcnn.training.examples import Examples
from mpiscar.qcnn.training.trainer import Schedule, train

log = logging.getLogger(__name__)

# A few known states are learnt far sooner than a whole spectrum.
TRAINING: dict[str, Any] = {"convolutions": 1, "steps": 200, "restarts": 3}

# IBM's estimate: 2 s a job, and for each execution 350 us, or the repetition delay and the circuit if longer.
JOB_SECONDS = 2.0
EXECUTION_SECONDS = 350e-6
REPETITION_DELAY = 250e-6
# Generous sizes in a request, which the client also compresses.
BYTES_PER_GATE = {False: 100, True: 500}  # by twirling
BYTES_PER_ANGLE = 11


class Load(NamedTuple):
    """What circuits take of a job's limits. The fields are the keys of [hardware.limits]."""

    executions_per_job: float = 0
    seconds_per_job: float = JOB_SECONDS
    megabytes_per_job: float = 0


def plan_campaign(settings: Hardware, target: Target, *, n: int, seed: int, training: dict[str, Any]) -> Campaign:
    """`training` overrides `TRAINING`, and may set any other field of the `Schedule`."""
    qubits, options = n - 2, TRAINING | training
    untrained, restarts = shallow_network(qubits, layers=options.pop("convolutions")), options.pop("restarts")
    schedule = Schedule(**options)
    if settings.qubits is not None:
        check_chain(target, settings.qubits, qubits)
    chain = settings.qubits or best_chain(target, qubits, output=untrained.output)

    states = campaign_states(qubits, random_controls=settings.random_controls, seed=seed)
    configurations, columns = one_excitation_configurations(qubits), np.column_stack(list(states.values()))
    log.info("Training the hardware network on S_1 and %d controls", len(states) - 1)
    steps = checkpoint_steps(schedule.steps, settings.checkpoints)
    examples = Examples(configurations=configurations, scars=columns[:, :1], others=columns[:, 1:])
    trained = train(untrained, examples, schedule, seed=seed, restarts=restarts, snapshots=steps)
    networks = {step: trained.snapshots[step] for step in steps} | {schedule.steps: trained.network}
    if (q := trained.quality.mean_scar_q) < 0.99:
        log.warning("The network gives S_1 only %.3f even without noise. More [qcnn] steps may help.", q)

    campaign = Campaign(
        id=uuid.uuid4().hex[:12],
        seed=seed,
        training=training,
        settings=settings,
        device_qubits=target.num_qubits,
        chain=chain,
        output=chain[untrained.output],
        network=trained.network.to_json(),
        preparations={
            name: to_native(preparation(state), target, chain, merge=False) for name, state in states.items()
        },
        networks={step: to_native(net.to_qiskit(), target, chain, merge=True) for step, net in networks.items()},
        noiseless={
            step: dict(zip(states, map(float, scores(network, configurations, columns)), strict=True))
            for step, network in networks.items()
        },
    )
    return campaign.model_copy(update={"parcels": pack(campaign, target)})


def checkpoint_steps(steps: int, count: int) -> tuple[int, ...]:
    """The steps before the last that are measured: the start, then evenly in the logarithm."""
    early = (round(steps * share) for share in np.geomspace(1, 0.04, max(count - 1, 1)))
    return tuple(sorted({0, *early} - {steps})) if count > 1 else ()


def pack(campaign: Campaign, target: Target) -> tuple[Parcel, ...]:
    """As few jobs a group as the limits allow. A job has one variant, and one number of shots a circuit."""
    settings = campaign.settings
    circuits = {point: campaign.circuit(point) for point in campaign.points()}
    for circuit in circuits.values():
        check_instructions(circuit, target)

    def load(point: Point, variant: Variant, realisations: int) -> Load:
        circuit = circuits[point]
        each = max(EXECUTION_SECONDS, REPETITION_DELAY + circuit.estimate_duration(target))
        size = BYTES_PER_GATE[variant.twirling] * len(circuit)
        size += BYTES_PER_ANGLE * circuit.num_parameters * realisations
        return Load(settings.shots, settings.shots * each, size / 1e6)

    jobs = []
    for variant in itertools.starmap(Variant, itertools.product(settings.twirling, settings.decoupling)):
        for pauli, points in itertools.groupby(circuits, key=lambda point: point.sweep == "pauli"):
            realisations = settings.pauli_realisations if pauli else 1
            loads = {point: load(point, variant, realisations) for point in points}
            jobs += [(variant, part, realisations, seconds) for part, seconds in _split(loads, settings)]
    return tuple(
        Parcel(f"g{group + 1:02}j{index + 1}", group, *job)
        for group in range(settings.groups)
        for index, job in enumerate(jobs)
    )


def _split(loads: Mapping[Point, Load], settings: Hardware) -> Iterator[tuple[tuple[Point, ...], float]]:
    limits = np.array([getattr(settings.limits, key) for key in Load._fields])
    points: list[Point] = []
    total = np.array(Load())
    for point, load in loads.items():
        for key, needed, limit in zip(Load._fields, np.add(Load(), load), limits, strict=True):
            if needed > limit:
                raise InputError(
                    f"the circuit '{point.label}' alone needs {needed:.6g} against [hardware.limits] {key} = "
                    f"{limit:g}; use fewer shots, realisations or folds, and more groups"
                )
        if any(total + load > limits):
            yield tuple(points), float(Load(*total).seconds_per_job)
            points, total = [], np.array(Load())
        points.append(point)
        total = total + load
    yield tuple(points), float(Load(*total).seconds_per_job)
