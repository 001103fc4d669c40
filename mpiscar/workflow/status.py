"""What `mpiscar status` prints."""

from collections import Counter
from pathlib import Path

from mpiscar.errors import MpiscarError
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.submission import LOGS, Submission
from mpiscar.store.identity import model_text
from mpiscar.store.manifest import Manifest, Point
from mpiscar.store.paths import RunPaths
from mpiscar.store.store import Store
from mpiscar.store.units import METADATA
from mpiscar.text import time_text
from mpiscar.workflow.progress import active_since, seconds_left, status_over_batches
from mpiscar.workflow.stage import StageStatus
from mpiscar.workflow.stages import STAGES

_MOST_POINTS_SHOWN = 20


def describe(folder: Path) -> str:
    submission = Submission.read(folder)
    if RunPaths(folder).is_sweep:
        lines = _sweep(folder)
    elif submission and not RunPaths(folder).is_run:
        lines = [f"{folder}: submitted, and not started"]
    else:
        lines = _run(folder)
    return "\n".join(lines + (_queue(submission, folder) if submission else []))


def _run(folder: Path) -> list[str]:
    store, since = Store(folder), active_since(folder)
    listed = {name: _status(store, name) for name in store.stages}
    current = _current(listed) if since else None
    rows = []
    for name, stage in listed.items():
        state = "done" if stage.finished else "partly done" if stage.detail else "to do"
        detail = stage.detail
        if since and name == current:
            state = "running"
            began = max(since, (store.root / METADATA).stat().st_mtime)
            if (left := seconds_left(stage.units, began)) is not None:
                detail += f", about {time_text(max(left, 1))} left"
        rows.append(f"  {name:13}{state:13}{detail}".rstrip())
    finished = all(stage.finished for stage in listed.values())
    verdict = "running" if since else "finished" if finished else "not running; `mpiscar run` continues it"
    return [f"{folder}: {model_text(store.job['model'])}, {verdict}", *rows]


def _status(store: Store, name: str) -> StageStatus:
    """A stage that an extension added is not in the registry unless the extension is loaded."""
    return STAGES[name].status(store) if name in STAGES else status_over_batches(store, name)


def _current(listed: dict[str, StageStatus]) -> str | None:
    """A command may skip a stage, so one that has begun goes before one that merely comes first."""
    unfinished = [name for name, stage in listed.items() if not stage.finished]
    last_saved = {name: max((unit.saved or 0 for unit in listed[name].units), default=0) for name in unfinished}
    return max(unfinished, key=last_saved.__getitem__, default=None)


def _sweep(folder: Path) -> list[str]:
    points = Manifest.read(folder).points
    states = [_point_state(point) for point in points]
    counts = Counter(state.partition(":")[0] for state in states)
    lines = [f"{folder}: a sweep of {len(points):,} points, " + ", ".join(f"{n:,} {s}" for s, n in counts.items())]
    open_points = [(number, state) for number, state in enumerate(states) if state not in ("done", "to do")]
    for number, state in open_points[:_MOST_POINTS_SHOWN]:
        values = ", ".join(f"{key} = {value}" for key, value in points[number].values.items())
        lines.append(f"  point {number} ({values}): {state}")
    if counts["done"] == len(points):
        table = RunPaths(folder).sweep_table
        joined = table.is_file()
        lines.append(f"  tables: {table}" if joined else "  `mpiscar run` joins the points' tables")
    return lines


def _point_state(point: Point) -> str:
    """From the root's record alone, since a sweep may have thousands of points."""
    if not RunPaths(point.folder).is_run:
        return "to do"
    try:
        store = Store(point.folder)
    except MpiscarError:
        return "damaged"
    final = {stage.name for stage in STAGES.values() if stage.final}
    left = [name for name in store.stages if name not in store.published and name not in final]
    if not left:
        return "done"
    return f"{'running' if active_since(point.folder) else 'partly done'}: {', '.join(left)} to go"


def _queue(submission: Submission, folder: Path) -> list[str]:
    try:
        if not slurm.is_set_up("squeue"):
            raise MpiscarError("this machine has no SLURM to ask.")
        waiting = slurm.queued(submission.jobs.values(), timeout=5)
    except MpiscarError as error:
        return [f"SLURM: jobs {', '.join(submission.jobs.values())} were submitted, but {error}"]
    lines = [f"SLURM (logs in {folder / LOGS})"]
    for name, number in submission.jobs.items():
        states = dict.fromkeys(_job_state(job) for job in waiting if job.number == number)
        lines.append(f"  {name:13}job {number:9}{'; '.join(list(states)[:3]) or 'ended'}")
    return lines


def _job_state(job: slurm.QueuedJob) -> str:
    return f"RUNNING, {job.time_left} to its limit" if job.state == "RUNNING" else f"{job.state} ({job.reason})"
