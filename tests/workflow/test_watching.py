"""The progress of real runs, as the log and `mpiscar status` show it."""

import logging
import os
import re
import subprocess

import pytest

import mpiscar
from mpiscar.errors import Stopped
from mpiscar.parallel import task_steps
from mpiscar.progress.model import Progress
from mpiscar.qcnn.training import restarts
from mpiscar.workflow.status import describe
from tests.parallel.support import wait_for
from tests.support import command, needs_slepc, write_job

SMALL = {"model": {"name": "xorx", "n": 8}, "qcnn": {"steps": 20, "restarts": 2}, "dask": {"mode": "serial"}}


@pytest.fixture
def seen(monkeypatch):
    """A snapshot at the start of each command, and after each real step."""
    snapshots = []
    move = Progress._move

    def record(progress):
        move(progress)
        snapshots.append(progress.snapshot())

    monkeypatch.setattr(Progress, "_move", record)
    monkeypatch.setattr(task_steps, "REPORT_SECONDS", 0)
    return snapshots


def activities(snapshots):
    shares = [snapshot.share for snapshot in snapshots]
    assert shares == sorted(shares)
    assert shares[-1] < 1
    return [snapshot.activity for snapshot in snapshots]


def test_a_run_shows_the_real_steps_of_every_stage_and_ends_with_its_report(tmp_path, seen, caplog):
    caplog.set_level(logging.INFO, "mpiscar")
    run = mpiscar.run(
        SMALL | {"quench": {"state": "00010000", "times": {"stop": 1, "count": 11}, "entropy": True}}, tmp_path
    )
    shown = activities(seen)
    slices = len(run.store.slices())
    expected = [f"diagonalize: {done} of {slices} slices" for done in range(1, slices + 1)]
    expected += [f"train: {done} of 60 steps" for done in range(5, 65, 5)]  # two restarts and the test
    expected += [f"{stage}: 64 of 64 states" for stage in ("search", "analyze", "classify")]
    assert {*expected, "quench: 11 of 11 times"} <= set(shown)
    assert [stage.name for stage in seen[0].stages] == run.store.stages
    assert re.fullmatch(rf"progress: 100%, done after .*\. The report is {tmp_path}/report.html", caplog.messages[-1])
    assert describe(tmp_path).endswith(f"progress: 100%. The report is {tmp_path}/report.html")
    assert not list(tmp_path.glob(".progress*"))


def test_a_stopped_run_resumes_at_its_share_which_status_gives(tmp_path, seen, monkeypatch):
    advance = restarts._advance

    def stop_in_the_second_round(*arguments):
        if arguments[-1][1]:
            raise Stopped("stopped")
        return advance(*arguments)

    with monkeypatch.context() as patch, pytest.raises(Stopped):
        patch.setattr(restarts, "ROUND_SECONDS", 0)
        patch.setattr(restarts, "_advance", stop_in_the_second_round)
        mpiscar.run(SMALL, tmp_path, until="train")
    before = len(seen)
    assert describe(tmp_path).endswith(f"progress: the last command stopped at {seen[-1].percent}%")
    mpiscar.run(SMALL, tmp_path, until="train")
    del seen[before]  # from before the saved share was read, which no view shows
    assert activities(seen)[before] == "train: 15 of 60 steps"
    assert [stage.state for stage in seen[before].stages] == ["done"] * 4 + ["running"]


def test_a_sweep_names_its_point_and_counts_those_of_an_earlier_start(tmp_path, seen):
    mpiscar.run(SMALL | {"sweep": {"model.delta": [0.1]}}, tmp_path, until="analyze")
    seen.clear()
    mpiscar.run(SMALL | {"sweep": {"model.delta": [0.1, 0.2, 0.3]}}, tmp_path, until="analyze")
    shown = activities(seen)
    assert "1 of 3 points done, now point 1 (model.delta = 0.2); analyze: 64 of 64 states" in shown
    assert "2 of 3 points done, now point 2 (model.delta = 0.3); search: 64 of 64 states" in shown
    assert not any("point 0" in text for text in shown)
    assert seen[0].share == pytest.approx(1 / 3, abs=0.1)


def test_a_point_whose_early_stage_is_stale_has_the_later_ones_to_do(tmp_path, seen):
    job = SMALL | {"sweep": {"model.delta": [0.1]}}
    mpiscar.run(job, tmp_path, until="analyze")
    seen.clear()
    mpiscar.run(job | {"scars": {"discover": False}}, tmp_path, until="analyze")
    assert [stage.name for stage in seen[0].stages if stage.state == "done"] == ["diagonalize"]


@pytest.mark.parametrize("seconds", [None, -1, float("nan")])
def test_a_stage_whose_forecast_is_no_time_is_refused(tmp_path, monkeypatch, seconds):
    monkeypatch.setattr(type(mpiscar.STAGES["search"]), "seconds", lambda *_: seconds)
    with pytest.raises(mpiscar.InputError, match="stage 'search' gives"):
        mpiscar.run(SMALL, tmp_path)


def test_a_run_that_keeps_few_vectors_shows_its_slices_while_it_sifts(tmp_path, seen):
    mpiscar.run(SMALL | {"storage": {"vectors": "scars"}}, tmp_path, until="analyze")
    assert any(text.endswith("slices") for text in activities(seen))


# Rank 1 waits in its own work, first in the solver and then in a stage of an extension, until the test lets it go on.
HOLD = """
import pathlib, time, mpiscar
from mpiscar.parallel.mpi.launcher import launched_rank
from mpiscar.workflow import solving

def hold(name):
    while launched_rank() == 1 and not pathlib.Path(name).exists():
        time.sleep(0.05)

stored = []
store_slice = solving._store_slice

def store_and_count(*arguments):
    if len(stored) == 1:
        hold("solve")
    stored.append(store_slice(*arguments))

solving._store_slice = store_and_count

class Scan(mpiscar.Stage):
    name = "scan"
    help = "Scan."
    needs = ()

    def run(self, context):
        for field in mpiscar.track(range(5), "fields"):
            if field == 3:
                hold("scan")

mpiscar.STAGES.add(Scan())
"""


def held_on_rank_1(folder, stage, text, release, **tables):
    """Returns the log, once `mpiscar status` has shown this text."""
    (folder / "hold.py").write_text(HOLD)
    arguments = command(stage, write_job(folder, **tables), "--out", "run", ranks=2)
    environment = os.environ | {"MPISCAR_EXTENSIONS": "hold.py"}
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(arguments, cwd=folder, env=environment, **options) as run:
        try:
            wait_for((folder / "run/.progress.json").exists)
            wait_for(lambda: re.search(text, describe(folder / "run")))
        finally:
            (folder / release).touch()
        log = run.stderr.read()
    assert run.returncode == 0, log
    assert log.count("progress: 100%") == 1
    assert not list((folder / "run").rglob("*progress*"))
    return log


@needs_slepc
def test_rank_0_counts_the_slices_of_other_ranks(tmp_path):
    """Each rank gets one reflection block of each sector, or both of one."""
    model = {"name": "xorx", "n": 11, "n_dw": [2, 3]}
    held_on_rank_1(tmp_path, "diagonalize", r"progress: .*diagonalize: 3 of 4 slices", "solve", model=model)


@needs_slepc
def test_rank_0_shows_the_points_of_other_ranks_with_an_extensions_steps(tmp_path):
    text = r"progress: \d+%, about .* left; 2 of 4 points done, now point 1 \(seed = 1\); scan: 3 of 5 fields"
    log = held_on_rank_1(tmp_path, "scan", text, "scan", model=SMALL["model"], sweep={"seed": [0, 1, 2, 3]})
    assert "The results are in run\n" in log
