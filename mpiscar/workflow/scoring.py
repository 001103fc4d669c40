"""Score every stored state with the run's networks, on the engine that the job names."""

import logging
import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mpiscar.errors import InputError
from mpiscar.files import digest
from mpiscar.parallel.resources import memory_limit
from mpiscar.qcnn.engines import native, sliding
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import Noise, SiteBasis
from mpiscar.qcnn.records import Classification
from mpiscar.qcnn.settings import QcnnTable
from mpiscar.results.states import States, StoreAddress
from mpiscar.store.records import Batch
from mpiscar.text import size_text
from mpiscar.workflow.batches import Columns, map_states, pending_batches
from mpiscar.workflow.context import Context
from mpiscar.workflow.job import Job
from mpiscar.workflow.recipe import Recipe
from mpiscar.workflow.training import given_networks, network_files

log = logging.getLogger(__name__)

MAX_WHOLE_CHAIN_QUBITS = 36  # about half an hour of one core for each state
LARGE_STATE_UPDATES = 2e9  # from here a state is a task of its own
TASK_UPDATES = 2e11  # about half a minute
FAILED_SHARE, ENOUGH_STATES = 0.4, 20


@dataclass(frozen=True)
class Engine:
    """`options` are the keyword arguments of an Aer module's `check` and `scores`."""

    name: str
    options: dict[str, Any]
    seed: int

    @classmethod
    def of(cls, settings: QcnnTable, seed: int) -> "Engine":
        noise = Noise(**settings.noise.model_dump()) if settings.noise else None
        options: dict[str, Any] = {} if settings.engine == "native" else {"shots": settings.shots, "noise": noise}
        if settings.engine == "aer-mpi":
            options["ranks"] = settings.aer_ranks
        return cls(settings.engine, options, seed if settings.shots or noise else 0)

    def _aer(self) -> Any:
        from mpiscar.qcnn.engines import aer, aer_mpi  # Qiskit takes seconds to load

        return aer if self.name == "aer" else aer_mpi

    def check(self, network: Network, n: int) -> None:
        if self.name != "native":
            self._aer().check(network, n, **self.options)
        elif not network.sliding and network.qubits > MAX_WHOLE_CHAIN_QUBITS:
            raise InputError(
                f"A whole-chain network takes at most {MAX_WHOLE_CHAIN_QUBITS} qubits, and this one has "
                f"{network.qubits}. Use the sliding classifier, with qcnn.sliding_sites = 10."
            )

    def scores(self, network: Network, states: States) -> np.ndarray:
        model, symmetry, vectors = states.model, states.block.symmetry, states.in_sites()
        chain = SiteBasis(model.n, model.lattice.ring, states.block.sector.configurations())
        if self.name != "native":
            # Each batch draws its own shots, whichever worker takes it.
            seed = int(digest(self.seed, symmetry.name, states.amplitudes[:8].round(6).tolist()), 16) >> 33
            return self._aer().scores(network, chain, vectors, seed=seed, **self.options)
        if not network.sliding:
            return native.scores(network, chain.configurations, vectors)
        period = model.n // symmetry.cells if symmetry.k is not None and not symmetry.paired else None
        return sliding.scores(network, chain, vectors, period=period, mirrored=symmetry.reflection is not None)


def check(job: Job) -> None:
    """Refuse, before any heavy work, a [qcnn] table that could not be carried out."""
    networks = given_networks(job)
    if not networks and (recipe := Recipe.of(job)):
        networks = [recipe.network]
    for network in networks:
        Engine.of(job.qcnn, job.seed).check(network, job.model.n)


def classify(context: Context) -> Classification:
    store, engine = context.store, Engine.of(context.job.qcnn, context.job.seed)
    networks = [Network.load(path) for path in network_files(store)]
    if not networks:
        return Classification()
    result = f"q-{digest([replace(network, training={}).to_json() for network in networks], repr(engine))}"
    if pending := pending_batches(store, result):
        for network in networks:
            engine.check(network, context.model.n)
        if engine.name == "native" and not any(network.sliding for network in networks):
            _score_large_states(context, networks, pending, result)
        map_states(context, partial(_score_batch, engine, networks), result=result, name="classify")
    return Classification(
        results=[result],
        constants={"classifier": networks[0].kind},
        engine=engine.name,
        **_verdict(context, networks[0], result),
    )


def _score_batch(engine: Engine, networks: list[Network], states: States) -> Columns:
    return _columns(networks, np.array([engine.scores(network, states) for network in networks]))


def _columns(networks: list[Network], scores: np.ndarray) -> Columns:
    scores = scores.clip(0, 1)
    marks = scores > np.array([[network.threshold] for network in networks])
    columns = {"q": scores[0], "marked": marks[0]}
    return columns | {"agreement": marks.mean(axis=0)} if len(networks) > 1 else columns


def _score_large_states(context: Context, networks: list[Network], pending: list[Batch], result: str) -> None:
    """Where a batch would be too long a task, cut it into states, and those into branches."""
    for label in sorted({batch.slice.sector for batch in pending}):
        configurations = context.model.sector(label).configurations()
        plans = [native.plan(network, configurations, 1) for network in networks]
        updates, size = max(plan.updates for plan in plans), max(plan.bytes for plan in plans)
        if size > memory_limit():
            raise InputError(
                f"The whole-chain network needs {size_text(size)} for one state of sector {label}, and there is "
                f"{size_text(memory_limit())}. Use the sliding classifier, with qcnn.sliding_sites = 10."
            )
        if updates >= LARGE_STATE_UPDATES:
            batches = [batch for batch in pending if batch.slice.sector == label]
            wanted = max(updates / TASK_UPDATES, context.workers.count / sum(b.stop - b.start for b in batches), 1)
            _score_in_parts(context, networks, batches, 1 << math.ceil(math.log2(wanted)), result)


def _score_in_parts(context: Context, networks: list[Network], batches: list[Batch], parts: int, result: str) -> None:
    items = [
        (batch, state, part) for batch in batches for state in range(batch.start, batch.stop) for part in range(parts)
    ]
    task = partial(_score_part, StoreAddress.of(context.store), networks, parts)
    shares: dict[Batch, dict[tuple[int, int], np.ndarray]] = defaultdict(dict)
    for done, ((batch, state, part), share) in enumerate(context.workers.map(task, items, name="classify"), 1):
        shares[batch][state, part] = share
        log.info(f"classify: {done:,} of {len(items):,} tasks, {parts} to a state")
        if len(shares[batch]) == (batch.stop - batch.start) * parts:
            ordered = np.array([value for _, value in sorted(shares.pop(batch).items())])
            scores = ordered.reshape(-1, parts, len(networks)).sum(axis=1).T
            context.store.write_result(result, batch, _columns(networks, scores))


def _score_part(address: StoreAddress, networks: list[Network], parts: int, item: tuple[Batch, int, int]) -> np.ndarray:
    batch, state, part = item
    states = address.read(Batch(batch.slice, state, state + 1))
    plans = (native.plan(network, states.block.sector.configurations(), 1) for network in networks)
    return np.concatenate([plan.scores(states.in_sites(), part=part, parts=parts) for plan in plans])


def _verdict(context: Context, network: Network, result: str) -> dict[str, Any]:
    """The share of other states marked, the q of scars held out, and why the marks mean nothing, if so."""
    stored, columns = context.stored, context.store.results(result)
    known = np.isin(stored.rows, context.store.published["known"]["flags"]["known_scar"])
    others, scars = stored.rows[~known], stored.rows[known]
    share = float(columns["marked"][others].mean()) if len(others) else 0.0
    sectors = [stored.keys[number].sector for number in stored.slice_numbers[scars]]
    held_out = [
        {"sector": sector, "q": float(columns["q"][state])}
        for state, sector in zip(scars, sectors, strict=True)
        if sector in context.job.qcnn.hold_out
    ]
    for scar in held_out:
        log.info("classify: the scar of sector {sector}, held out of training, has q = {q:.4f}".format(**scar))
    failure = None
    if not network.training.get("learned", True) or (share >= FAILED_SHARE and len(others) >= ENOUGH_STATES):
        failure = (
            f"The network failed to learn the scars: it marks {share:.0%} of the other states, so its marks are "
            'no finding. Try qcnn.preset = "deep", more steps or restarts, or another seed.'
        )
        log.warning(failure)
    return {"marked_share": share, "held_out": held_out, "failure": failure}
