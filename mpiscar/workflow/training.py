"""Train the job's networks: restarts run as Dask tasks, and are checkpointed as they go.

RUN/networks/ keeps every network that was trained, by its recipe's key, and the points of a sweep share it.
RUN/network.json and RUN/network.qasm are copies of the one that the job now asks for.
"""

import json
import logging
import os
import shutil
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from mpiscar.errors import InputError
from mpiscar.files import digest, exclusive_lock, write_atomically, write_if_changed
from mpiscar.parallel.stopping import check_stop
from mpiscar.qcnn.network import FORMAT_VERSION, Network
from mpiscar.qcnn.placement import placements
from mpiscar.qcnn.records import Training
from mpiscar.qcnn.training.examples import Examples
from mpiscar.qcnn.training.trainer import Progress, Schedule, Trained, Trainer
from mpiscar.qcnn.training.training_set import TrainingSet
from mpiscar.store.store import Store
from mpiscar.workflow.context import Context
from mpiscar.workflow.job import Job
from mpiscar.workflow.recipe import Recipe

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 15.0
_STEPS_BETWEEN_LOOKS = 5
_MODEST_TARGET = 0.6

Seed = tuple[int, ...]  # the job's, the ensemble's member, and the restart


def network_files(store: Store) -> list[Path]:
    """The run's networks, the one that gives q first."""
    record = store.record(Training) or Training()
    return [store.folder / name for name in record.networks]


def given_networks(job: Job) -> list[Network]:
    networks = [Network.load(path) for path in job.qcnn.network]
    for network in networks:
        placements(network, job.model.n, job.model.build().lattice.ring)
    return networks


def train(context: Context) -> Training:
    paths = _find_or_train(context)
    if not paths:
        log.info("No QCNN is trained: the model has no known scars. Name model.reference, scars or raising.")
        return Training()
    network = Network.load(paths[0])
    return Training(
        networks=[os.path.relpath(path.resolve(), context.folder) for path in paths],
        classifier=network.kind,
        sites=network.sites,
        angles=len(network.angles),
        threshold=network.threshold,
        training=network.training,
    )


def export(context: Context) -> None:
    """Copy the network that gives q to the top of the run's folder."""
    paths = context.paths
    if files := network_files(context.store):
        network = Network.load(files[0])
        write_if_changed(paths.network_json, network.to_json())
        write_if_changed(paths.network_qasm, network.to_qasm())


def _find_or_train(context: Context) -> list[Path]:
    job, folder = context.job, context.networks
    if texts := [network.to_json() for network in given_networks(job)]:
        paths = [folder / f"{digest(text)}.json" for text in texts]
        for path, text in zip(paths, texts, strict=True):
            write_atomically(path, text)
        return paths
    if not (recipe := Recipe.of(job)):
        return []
    paths = [folder / f"{recipe.key}-{member}.json" for member in range(job.qcnn.ensemble)]
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive_lock(folder / f".{recipe.key}.lock", wait=True):  # another point of a sweep may be training it
        if missing := {member: path for member, path in enumerate(paths) if not readable(path)}:
            _train(context, recipe, missing)
    return paths


def readable(path: Path) -> bool:
    try:
        Network.load(path)
    except InputError as error:
        if path.exists():
            log.warning(f"Training again, since mpiscar {error}")
        return False
    return True


def _train(context: Context, recipe: Recipe, paths: dict[int, Path]) -> None:
    network, restarts, model = recipe.network, recipe.settings["restarts"], recipe.teacher
    log.info(
        f"train: a {network.kind} network of {len(network.angles)} angles on {network.sites} sites, from the scars "
        f"of the {model.n}-site chain; {restarts * len(paths)} restarts of {recipe.schedule.steps} steps"
    )
    training_set, checkpoints = recipe.training_set(context.store), context.networks / f"{recipe.key}.checkpoints"
    # A second attempt asks less of the scars, unless the job has said what it wants.
    modest = replace(recipe.schedule, scar_target=context.job.qcnn.scar_target or _MODEST_TARGET)
    best: dict[int, Trained] = {}
    for attempt, schedule in enumerate((recipe.schedule, recipe.schedule if network.sliding else modest)):
        members = [member for member in paths if member not in best or not training_set.learned(best[member].quality)]
        if attempt and members:
            log.info("train: no restart learned to tell the classes apart; trying new ones")
        numbers = range(attempt * restarts, (attempt + 1) * restarts)
        seeds: list[Seed] = [(context.job.seed, member, number) for member in members for number in numbers]
        results = _run_restarts(context, training_set, schedule, seeds, checkpoints)
        for member in members:
            candidates = [results[seed] for seed in seeds if seed[1] == member]
            candidates += [best[member]] if attempt else []
            best[member] = min(
                candidates, key=lambda c: (not training_set.learned(c.quality), c.quality.cost(schedule))
            )

    for member, path in paths.items():
        notes = {"model": model.name, "n": model.n, "seed": context.job.seed, "member": member}
        finished = training_set.finish(
            best[member], **notes, hold_out=context.job.qcnn.hold_out, settings=recipe.settings
        )
        write_atomically(path, finished.to_json())
        log.info("train: loss {loss:.4f}, lowest scar q {lowest_scar_q:.4f}".format(**finished.training))
    shutil.rmtree(checkpoints, ignore_errors=True)


def _run_restarts(
    context: Context, training_set: TrainingSet, schedule: Schedule, seeds: list[Seed], checkpoints: Path
) -> dict[Seed, Trained]:
    if not seeds:
        return {}
    task = partial(_advance, training_set.network, training_set.examples(), schedule, CHECKPOINT_SECONDS)
    files = {seed: checkpoints / f"{seed[1]}-{seed[2]}.json" for seed in seeds}
    running = {seed: _read_checkpoint(files[seed], seed, training_set.network) for seed in seeds}
    if resumed := sum(progress.step for progress in running.values() if progress):
        log.info(f"train: resuming after {resumed:,} of {len(seeds) * schedule.steps:,} steps")
    results: dict[Seed, Trained] = {}
    while running:
        for (seed, _), (progress, result) in context.workers.map(task, list(running.items()), name="train"):
            write_atomically(
                files[seed], json.dumps({"format_version": FORMAT_VERSION, **vars(progress)}, default=list)
            )
            running[seed] = progress
            if result:
                results[seed] = result
                del running[seed]
        if running:
            left = sum(schedule.steps - progress.step for progress in running.values() if progress)
            log.info(f"train: {left:,} steps to go")
    return results


def _read_checkpoint(path: Path, seed: Seed, network: Network) -> Progress | None:
    """A checkpoint only saves time, so one that cannot be read is started over."""
    try:
        saved = json.loads(path.read_bytes())
        vectors = np.array([saved[name] for name in ("angles", "mean_gradient", "mean_square")], float)
        if saved["format_version"] == FORMAT_VERSION and vectors.shape == (3, len(network.angles)):
            return Progress(seed, int(saved["step"]), *vectors)
    except (OSError, ValueError, KeyError, TypeError):
        pass
    return None


def _advance(
    network: Network, examples: Examples, schedule: Schedule, seconds: float, restart: tuple[Seed, Progress | None]
) -> tuple[Progress, Trained | None]:
    """Train until the next checkpoint is due, or to the end."""
    trainer, deadline = Trainer(network, examples, schedule), time.monotonic() + seconds
    progress = restart[1] or trainer.start(*restart[0])
    while progress.step < schedule.steps:
        progress = trainer.advance(progress, min(progress.step + _STEPS_BETWEEN_LOOKS, schedule.steps))
        check_stop()
        if time.monotonic() > deadline:
            break
    return progress, trainer.result(progress) if progress.step >= schedule.steps else None
