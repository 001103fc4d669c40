"""What `mpiscar status` prints."""

from collections import Counter
from pathlib import Path

from mpiscar.errors import MpiscarError
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.submission import LOGS, Submission
from mpiscar.progress.snapshot import SavedProgress, Snapshot
from mpiscar.store.identity import model_text
from mpiscar.store.manifest import Manifest, Point
from mpiscar.store.paths import RunPaths
from mpiscar.store.store import Store
from mpiscar.text import values_text
from mpiscar.workflow.saved import is_running, status_over_batches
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
    store = Store(folder)
    running = is_running(folder)
    snapshot = _snapshot(folder)
    listed = {name: _status(store, name) for name in store.stages}
    at_work = _at_work(listed, snapshot) if running else {}
    rows = []
    for name, stage in listed.items():
        state = "done" if stage.finished else "partly done" if stage.detail else "to do"
        if name in at_work:
            state = "running"
        rows.append(f"  {name:13}{state:13}{at_work.get(name) or stage.detail}".rstrip())
    finished = all(stage.finished for stage in listed.values())
    verdict = "running" if running else "finished" if finished else "not running; `mpiscar run` continues it"
    title = f"{folder}: {model_text(store.job['model'])}, {verdict}"
    return [title, *rows, *_progress(folder, snapshot, running=running, finished=finished)]


def _snapshot(folder: Path) -> Snapshot | None:
    """None also where a new command has the lock, and has not yet replaced that of one which stopped."""
    saved = SavedProgress.read(RunPaths(folder).progress)
    if saved is None or (saved.snapshot.state != "running" and is_running(folder)):
        return None
    return saved.snapshot


def _progress(folder: Path, snapshot: Snapshot | None, *, running: bool, finished: bool) -> list[str]:
    """The line that the command itself shows."""
    report = RunPaths(folder).report
    if running:
        return [f"progress: {snapshot.text()}"] if snapshot else []
    if finished:
        return [f"progress: 100%. The report is {report}"] if report.is_file() else []
    return [f"progress: the last command stopped at {snapshot.percent}%"] if snapshot else []


def _status(store: Store, name: str) -> StageStatus:
    """A stage that an extension added is not in the registry unless the extension is loaded."""
    return STAGES[name].status(store) if name in STAGES else status_over_batches(store, name)


def _at_work(listed: dict[str, StageStatus], snapshot: Snapshot | None) -> dict[str, str]:
    """The running stage with its steps. A point of a sweep has no snapshot, so its first open stage stands in."""
    if snapshot:
        return {stage.name: stage.steps for stage in snapshot.stages if stage.state == "running"}
    return dict.fromkeys([name for name, stage in listed.items() if not stage.finished][:1], "")


def _sweep(folder: Path) -> list[str]:
    points = Manifest.read(folder).points
    states = [_point_state(point) for point in points]
    counts = Counter(state.partition(":")[0] for state in states)
    lines = [f"{folder}: a sweep of {len(points):,} points, " + ", ".join(f"{n:,} {s}" for s, n in counts.items())]
    open_points = [(number, state) for number, state in enumerate(states) if state not in ("done", "to do")]
    for number, state in open_points[:_MOST_POINTS_SHOWN]:
        lines.append(f"  point {number} ({values_text(points[number].values)}): {state}")
    finished = counts["done"] == len(points)
    if finished:
        table = RunPaths(folder).sweep_table
        joined = table.is_file()
        lines.append(f"  tables: {table}" if joined else "  `mpiscar run` joins the points' tables")
    return lines + _progress(folder, _snapshot(folder), running=is_running(folder), finished=finished)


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
    return f"{'running' if is_running(point.folder) else 'partly done'}: {', '.join(left)} to go"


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
