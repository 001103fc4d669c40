"""Keep only some eigenvectors: measure the slices as they are solved, and then drop the vectors that nobody needs."""

import logging
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from mpiscar.spectrum.plan.planner import Task
from mpiscar.store.records import SliceKey
from mpiscar.store.settings import StorageTable
from mpiscar.text import counted
from mpiscar.workflow.context import Context
from mpiscar.workflow.job import Job
from mpiscar.workflow.ordering import stages_for

log = logging.getLogger(__name__)

ROUND_SHARE = 0.05  # of all vectors, solved between two thinnings
LEAST_ROUND_BYTES = 50e6  # each round starts workers and builds matrices again, which less would not repay
KEPT_SHARE = 0.1  # what the stages are expected to keep, besides the sample

_SIGNIFICANCE_MARGIN = 0.5  # a slice alone gives only an estimate of the final figure
_NEGLIGIBLE_WEIGHT = 1e-8
_PEAKS_PER_SITE = 4  # a tower has about one state a site, so such windows never hold two


def thins(job: Job) -> bool:
    return job.storage.vectors != "all"


def kept_share(storage: StorageTable) -> float:
    return 1.0 if storage.vectors == "all" else min(1.0, KEPT_SHARE + storage.sample)


def task_bytes(task: Task) -> float:
    return float(task.expected * task.block.vector_bytes * len(task.outputs))


def peak_bytes(storage: StorageTable, tasks: Sequence[Task], ranks: int) -> float:
    """The most disk that the vectors of these tasks take at any time."""
    sizes = [task_bytes(task) for task in tasks]
    largest_round = max((sum(sizes[part]) for part in _rounds(tasks, ranks)), default=0)
    return largest_round + kept_share(storage) * (sum(sizes) - largest_round)


def in_rounds(context: Context, tasks: list[Task]) -> Iterator[list[Task]]:
    """Collective. The solver's tasks, a round at a time. The slices of each are thinned before the next is given."""
    rounds = _rounds(tasks, context.comm.size) if thins(context.job) else [slice(None)]
    for part in context.comm.bcast(rounds):
        thin(context)
        yield tasks[part]


def _rounds(tasks: Sequence[Task], ranks: int) -> list[slice]:
    """Each has work for all ranks, and none divides a block that is diagonalised whole."""
    limit = max(ROUND_SHARE * sum(map(task_bytes, tasks)), LEAST_ROUND_BYTES)
    starts = [0]
    filled = 0.0
    busy = 0
    for number, task in enumerate(tasks):
        continues = number > 0 and task.method.whole_block and task.block is tasks[number - 1].block
        if filled + task_bytes(task) > limit and busy >= ranks and not continues:
            starts.append(number)
            filled = 0.0
            busy = 0
        filled += task_bytes(task)
        busy += 0 if continues else task.ranks
    return [slice(start, stop) for start, stop in pairwise([*starts, len(tasks)])]


def thin(context: Context) -> None:
    """Collective. Thin the solved slices that have not been yet."""
    if not thins(context.job):
        return
    store, comm = context.store, context.comm
    keys = []
    with comm.led_by_root():
        if comm.rank == 0:
            keys = [key for key in store.slices() if store.has_slice(key) and not store.is_thinned(key)]
    if not comm.bcast(bool(keys)):
        return
    with context.on_root() as with_workers:
        if with_workers:
            _sift(with_workers, keys)
    store.follow(comm)


def _sift(context: Context, keys: list[SliceKey]) -> None:
    store = context.store
    wanted: dict[SliceKey, list[np.ndarray]] = {key: [] for key in keys}
    for stage in stages_for(context.job):
        store.stage = stage.name
        for key, states in stage.sift(context, keys).items():
            wanted[key].append(np.asarray(states, int))
    store.pack_results()
    for key in keys:
        store.thin(key, np.concatenate([_of_general_interest(context, key), *wanted[key]]))
    kept = sum(len(store.kept(key)) for key in keys)
    states = sum(store.slice_attributes(key)["states"] for key in keys)
    log.info(f"storage: kept the vectors of {kept:,} of {counted(states, 'state')}")


def _of_general_interest(context: Context, key: SliceKey) -> np.ndarray:
    """A random sample, the states of low entropy, the given scars, and the peaks of the reference state's weight."""
    from mpiscar.scars.significance import LEAST_ENTROPY_SIGNIFICANCE, significance  # SciPy's statistics load slowly

    store = context.store
    columns = store.columns(key)
    energies = columns["energy"]
    if not len(energies):
        return np.zeros(0, int)
    lots = np.random.default_rng(zlib.crc32(key.path.encode())).random(len(energies))
    keep = lots <= max(context.job.storage.sample, lots.min())
    entropies = store.measured(key).get("entropy")
    if entropies is not None:
        is_ordinary = significance(energies, -entropies) < LEAST_ENTROPY_SIGNIFICANCE - _SIGNIFICANCE_MARGIN
        keep |= ~is_ordinary  # so where it cannot tell, it keeps
    keep |= columns["exact_scar_weight"] > _NEGLIGIBLE_WEIGHT
    reach = store.plans[key.sector].bounds.width / (_PEAKS_PER_SITE * context.model.n)
    keep[_peaks(energies, columns["reference_weight"], reach)] = True
    return np.flatnonzero(keep)


def _peaks(energies: np.ndarray, weights: np.ndarray, reach: float) -> list[int]:
    """The states whose weight is the largest within `reach` of their energy."""
    starts = np.searchsorted(energies, energies - reach)
    stops = np.searchsorted(energies, energies + reach, side="right")
    weighted = np.flatnonzero(weights).tolist()
    return [state for state in weighted if weights[state] == weights[starts[state] : stops[state]].max()]
