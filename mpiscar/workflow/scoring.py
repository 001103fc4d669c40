"""Score every stored state with the run's networks, on the engine that the job names."""

import logging
import math
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mpiscar.errors import InputError
from mpiscar.files import digest
from mpiscar.parallel.resources import memory_limit
from mpiscar.progress.steps import Steps, count_steps
from mpiscar.qcnn.engines import native
from mpiscar.qcnn.engines.choice import Engine
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import SiteBasis
from mpiscar.qcnn.records import Classification
from mpiscar.results.states import States, StoreAddress
from mpiscar.store.records import Batch, SliceKey
from mpiscar.text import size_text
from mpiscar.workflow.assessment import assess
from mpiscar.workflow.batches import Columns, map_states, pending_batches
from mpiscar.workflow.context import Context
from mpiscar.workflow.eigenstates import slice_column
from mpiscar.workflow.job import Job
from mpiscar.workflow.recipe import planned_network
from mpiscar.workflow.training import network_files, provide_networks

log = logging.getLogger(__name__)

VERSION = 2
"""Of the engines' q and of the columns made from it. Raise it when they change, so that states are scored again."""

LARGE_STATE_UPDATES = 2e9  # from here a state is a task of its own
TASK_UPDATES = 2e11  # about half a minute
_SMALL_REGISTER_QUBITS = 20  # up to here the simulation of one state always fits in memory
_SEED_AMPLITUDES = 8  # of each state, which give its batch its own shots


@dataclass(frozen=True)
class Scorers:
    """The `voters`, of which the first gives q, and perhaps a `test` that was denied some of the scars."""

    voters: list[Network]
    test: list[Network]

    @classmethod
    def of(cls, networks: list[Network], engine: Engine) -> "Scorers":
        """A single network's other restarts vote with it, except on Aer, where each would cost as much again."""
        if engine.name != "native":
            return cls(networks, [])
        voters = networks if len(networks) > 1 else [*networks, *networks[0].with_role("restart")]
        return cls(voters, networks[0].with_role("test"))

    @property
    def networks(self) -> list[Network]:
        return self.voters + self.test

    def columns(self, scores: np.ndarray) -> Columns:
        """From a row of scores for each of `networks`."""
        scores = scores.clip(0, 1)
        votes = scores[: len(self.voters)]
        marks = votes > np.array([[network.threshold] for network in self.voters])
        columns = {"q": votes[0], "marked": marks[0]}
        if len(self.voters) > 1:
            columns["agreement"] = marks.mean(axis=0)
            columns |= {f"q_{number}": q for number, q in enumerate(votes[1:], 2)}
        if self.test:
            columns["test_q"] = scores[-1]
        return columns


def check(job: Job) -> None:
    """Refuse, before any heavy work, a [qcnn] table that could not be carried out."""
    model = job.model.build()
    engine = Engine.of(job.qcnn, job.seed)
    for network in [Network.load(path) for path in job.qcnn.network] or filter(None, [planned_network(job)]):
        engine.check(network, model.lattice)
        if engine.name == "native" and not network.sliding and network.qubits > _SMALL_REGISTER_QUBITS:
            sector = max(model.sectors, key=lambda sector: sector.dimension)
            size = native.plan(network, model.lattice.words(sector.configurations()), 1).bytes
            if size > memory_limit():
                raise InputError(
                    f"The whole-chain network needs {size_text(size)} for one state of sector {sector.label}, and "
                    f"there is {size_text(memory_limit())}. Use a sliding network."
                )


def classify(context: Context) -> Classification:
    networks = [Network.load(path) for path in network_files(context.store)]
    if not networks:
        return Classification()
    result = _score(context, networks)
    assessment = assess(context, networks[0], context.store.results(result))
    return replace(
        assessment,
        results=[result, *assessment.results],
        constants={"classifier": networks[0].kind},
        engine=context.job.qcnn.engine,
    )


def marked_states(context: Context, keys: Sequence[SliceKey]) -> dict[SliceKey, np.ndarray]:
    """While the solve is still under way: the marked states of some slices, if a network can be had already."""
    networks = [Network.load(path) for path in provide_networks(context)]
    if not networks:
        return {}
    result = _score(context, networks)
    return {key: np.flatnonzero(slice_column(context.store, result, key, "marked")) for key in keys}


def _score(context: Context, networks: list[Network]) -> str:
    """Score the states that have not been. Returns the result's name."""
    engine = Engine.of(context.job.qcnn, context.job.seed)
    scorers = Scorers.of(networks, engine)
    circuits = [replace(network, training={}, variants=()).to_json() for network in scorers.networks]
    result = f"q-{digest(VERSION, circuits, len(scorers.voters), repr(engine))}"
    if pending := pending_batches(context.store, result):
        if engine.name == "native" and not any(network.sliding for network in networks):
            _score_large_states(context, scorers, pending, result)
        map_states(context, partial(_score_batch, engine, scorers), result=result, name="classify")
    return result


def _score_batch(engine: Engine, scorers: Scorers, states: States) -> Columns:
    basis = SiteBasis(states.model.lattice, states.block.sector.configurations())
    symmetry = states.block.symmetry
    batch = zlib.crc32(symmetry.name.encode() + states.amplitudes[:_SEED_AMPLITUDES].round(6).tobytes())
    symmetries = symmetry.site_permutations
    scores = engine.scores(scorers.networks, *basis.on_support(states.in_sites()), symmetries=symmetries, batch=batch)
    return scorers.columns(scores)


def _score_large_states(context: Context, scorers: Scorers, pending: list[Batch], result: str) -> None:
    """Where a batch would be too long a task, cut it into states, and those into branches."""
    divided = []
    for label in sorted({batch.slice.sector for batch in pending}):
        strings = context.model.lattice.words(context.model.sector(label).configurations())
        updates = max(native.plan(network, strings, 1).updates for network in scorers.voters)
        if updates >= LARGE_STATE_UPDATES:
            batches = [batch for batch in pending if batch.slice.sector == label]
            states = sum(batch.stop - batch.start for batch in batches)
            wanted = max(updates / TASK_UPDATES, context.workers.count / states, 1)
            parts = 1 << math.ceil(math.log2(wanted))
            log.info(f"classify: sector {label} takes {states * parts:,} tasks, {parts} to a state")
            divided.append((batches, states, parts))
    with count_steps(sum(states * parts for _, states, parts in divided), "tasks") as steps:
        for batches, _, parts in divided:
            _score_in_parts(context, scorers, batches, parts, result, steps)


def _score_in_parts(
    context: Context, scorers: Scorers, batches: list[Batch], parts: int, result: str, steps: Steps
) -> None:
    items = [
        (batch, state, part) for batch in batches for state in range(batch.start, batch.stop) for part in range(parts)
    ]
    task = partial(_score_part, StoreAddress.of(context.store), scorers.networks, parts)
    shares: dict[Batch, dict[tuple[int, int], np.ndarray]] = defaultdict(dict)
    for (batch, state, part), share in context.workers.map(task, items, name="classify"):
        shares[batch][state, part] = share
        steps.advance()
        if len(shares[batch]) == (batch.stop - batch.start) * parts:
            ordered = np.array([value for _, value in sorted(shares.pop(batch).items())])
            scores = ordered.reshape(-1, parts, len(scorers.networks)).sum(axis=1).T
            context.store.write_result(result, batch, scorers.columns(scores))


def _score_part(address: StoreAddress, networks: list[Network], parts: int, item: tuple[Batch, int, int]) -> np.ndarray:
    batch, state, part = item
    states = address.read(Batch(batch.slice, state, state + 1))
    strings = states.model.lattice.words(states.block.sector.configurations())
    plans = (native.plan(network, strings, 1) for network in networks)
    return np.concatenate([plan.scores(states.in_sites(), part=part, parts=parts) for plan in plans])
