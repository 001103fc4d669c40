"""Train the job's networks, with the restarts as Dask tasks.

RUN/networks/ keeps every network that was trained, by its recipe's key, and the points of a sweep share it.
RUN/network.json and RUN/network.qasm are copies of the one that the job now asks for.
"""

import logging
import os
import shutil
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Literal

from mpiscar.errors import InputError
from mpiscar.files import digest, exclusive_lock, write_atomically, write_if_changed
from mpiscar.qcnn.network import Network, Variant
from mpiscar.qcnn.presets import MODEST_TARGET
from mpiscar.qcnn.records import Training
from mpiscar.qcnn.training.restarts import Restart, run_restarts
from mpiscar.qcnn.training.trainer import Trained
from mpiscar.store.store import Store
from mpiscar.workflow.context import Context
from mpiscar.workflow.recipe import Recipe

log = logging.getLogger(__name__)

_KEPT_RESTARTS = 3  # besides the best. Each costs as much to evaluate, and more would hardly steady their median
_TEST = 1 << 16  # stands for the restart's number in a test's seed


def network_files(store: Store) -> list[Path]:
    """The run's networks, the one that gives q first."""
    record = store.record(Training) or Training()
    return [store.folder / name for name in record.networks]


def provide_networks(context: Context) -> list[Path]:
    """The files of the job's networks, trained if need be. None where there is no scar to learn from."""
    return _copy_given(context) or _find_or_train(context)


def train(context: Context) -> Training:
    paths = provide_networks(context)
    if not paths:
        log.info("train: no QCNN is trained, since there is no scar to learn from")
        return Training()
    network = Network.load(paths[0])
    return Training(
        networks=[os.path.relpath(path.resolve(), context.folder) for path in paths],
        digests=[_digest(path) or "" for path in paths],
        classifier=network.kind,
        sites=network.sites,
        angles=len(network.angles),
        threshold=network.threshold,
        training=network.training,
    )


def faults(store: Store) -> list[str]:
    """Each network must be the one that the run recorded, and so must its copy. Format 1 recorded no digests."""
    paths = network_files(store)
    digests = (store.record(Training) or Training()).digests
    expected = dict(zip_longest(paths, digests))
    if digests and store.paths.network_json.exists():
        expected[store.paths.network_json] = digests[0]
    return [
        f"{path} is missing or damaged. Run the job again."
        for path, recorded in expected.items()
        if _digest(path) is None or recorded not in (None, _digest(path))
    ]


def _digest(path: Path) -> str | None:
    try:
        return digest(Network.load(path).to_json())
    except InputError:
        return None


def export(context: Context) -> None:
    """Copy the network that gives q to the top of the run's folder."""
    paths = context.paths
    if files := network_files(context.store):
        network = Network.load(files[0])
        write_if_changed(paths.network_json, network.to_json())
        write_if_changed(paths.network_qasm, network.to_qasm())


def _copy_given(context: Context) -> list[Path]:
    paths = []
    for given in context.job.qcnn.network:
        text = Network.load(given).to_json()
        paths.append(context.networks / f"{digest(text)}.json")
        write_if_changed(paths[-1], text)
    return paths


def _find_or_train(context: Context) -> list[Path]:
    recipe = Recipe.of(context)
    if recipe is None:
        return []
    folder = context.networks
    paths = [folder / f"{recipe.key}-{member}.json" for member in range(context.job.qcnn.ensemble)]
    folder.mkdir(parents=True, exist_ok=True)
    is_shared = folder != context.paths.networks  # then another point of a sweep may be training the same network
    with exclusive_lock(folder / f".{recipe.key}.lock", wait=True) if is_shared else nullcontext():
        missing = [member for member, path in enumerate(paths) if _digest(path) is None]
        for damaged in (paths[member] for member in missing if paths[member].exists()):
            log.warning(f"{damaged} is damaged, and will be trained again")
        if missing:
            checkpoints = folder / f"{recipe.key}.checkpoints"
            for member, network in _train(context, recipe, missing, checkpoints).items():
                write_atomically(paths[member], network.to_json())
                log.info("train: loss {loss:.4f}, lowest scar q {lowest_scar_q:.4f}".format(**network.training))
            shutil.rmtree(checkpoints, ignore_errors=True)
    return paths


def _train(context: Context, recipe: Recipe, members: list[int], checkpoints: Path) -> dict[int, Network]:
    """Each member of the ensemble is the best of its restarts. One that learns nothing gets a second attempt."""
    job = context.job
    plan = recipe.plan
    network = recipe.network
    log.info(
        f"train: a {network.kind} network of {len(network.angles)} angles on {network.sites} sites, from the scars of "
        f"the {recipe.teacher.model.n}-site model; {plan.restarts * len(members)} restarts of "
        f"{plan.schedule.steps} steps"
    )
    training_set = recipe.training_set()
    examples = training_set.examples()
    run = partial(run_restarts, spread=partial(context.workers.map, name="train"), checkpoints=checkpoints)

    restarts = [
        Restart(network, examples, plan.schedule, (job.seed, member, number))
        for member in members
        for number in range(plan.restarts)
    ]
    test_set = recipe.test_set() if 0 in members else None
    test_seed = (job.seed, 0, _TEST)
    results = run(restarts + ([Restart(network, test_set.examples(), plan.schedule, test_seed)] if test_set else []))
    tests = [_variant("test", test_set.finish(results.pop(test_seed)))] if test_set else []

    learned = {seed[1] for seed, trained in results.items() if training_set.learned(trained.quality)}
    schedule = plan.schedule
    if len(learned) < len(members):
        log.info("train: no restart learned to tell the classes apart; trying new ones")
        if not network.sliding:  # ask less of the scars, unless the job has said what it wants
            schedule = replace(schedule, scar_target=job.qcnn.scar_target or MODEST_TARGET)
        seeds = [(job.seed, member, plan.restarts + number) for _, member, number in results if member not in learned]
        results |= run([Restart(network, examples, schedule, seed) for seed in seeds])

    def rank(member: int, trained: Trained) -> tuple[bool, float]:
        cost = trained.quality.cost(plan.schedule if member in learned else schedule)
        return not training_set.learned(trained.quality), cost

    finished = {}
    for member in members:
        own = [trained for seed, trained in results.items() if seed[1] == member]
        best, *others = sorted(own, key=partial(rank, member))
        kept = [trained for trained in others if training_set.learned(trained.quality)][:_KEPT_RESTARTS]
        variants = [_variant("restart", training_set.finish(trained)) for trained in kept]
        finished[member] = replace(
            training_set.finish(best, **_notes(recipe, member)), variants=(*variants, *(tests if member == 0 else ()))
        )
    return finished


def _variant(role: Literal["restart", "test"], network: Network) -> Variant:
    return Variant(role=role, threshold=network.threshold, angles=network.angles)


def _notes(recipe: Recipe, member: int) -> dict:
    settings = asdict(recipe.plan)
    return {
        "model": recipe.teacher.model.name,
        "n": recipe.teacher.model.n,
        "seed": recipe.job.seed,
        "member": member,
        "hold_out": recipe.job.qcnn.hold_out,
        "test_levels": recipe.test.levels if recipe.test else [],
        "settings": settings.pop("schedule") | settings,
    }
