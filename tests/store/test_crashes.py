"""A crash before any rename, the step by which everything is committed, loses nothing but time."""

from itertools import count
from pathlib import Path

import pandas as pd
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.workflow import opening
from mpiscar.workflow.verify import verify
from tests.runs import analysed

MODEL = {"name": "xorx", "n": 9, "n_dw": 2}
NO_SCARS = {"model": {"name": "custom", "n": 7, "terms": ["ZZ", ["X", 0.9], ["Z", 0.8]]}, "scars": {"discover": False}}
JOBS = {
    "all vectors": {"model": MODEL},
    "some vectors": NO_SCARS | {"storage": {"vectors": "scars"}},
    "no vectors": NO_SCARS | {"until": "classify", "sweep": {"seed": [0], "keep_vectors": False}},
}


class Crash(BaseException):
    pass


def crashes_at(step, folder, job):
    """False if the job has fewer renames than that."""
    steps = count()

    def failing(rename):
        def wrapped(path, target):
            if next(steps) >= step:
                raise Crash
            return rename(path, target)

        return wrapped

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "rename", failing(Path.rename))
        patch.setattr(Path, "replace", failing(Path.replace))
        patch.setattr(opening, "tidy", lambda paths: None)
        try:
            analysed(out=folder, **job)
        except Crash:
            return True
    return False


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_a_rerun_after_any_crash_gives_the_same_table(tmp_path, name):
    expected = analysed(**JOBS[name]).table()
    for step in count():
        folder = tmp_path / str(step)
        if not crashes_at(step, folder, JOBS[name]):
            break
        run = analysed(out=folder, **JOBS[name])
        pd.testing.assert_frame_equal(run.table(), expected, atol=1e-9, obj=f"the table after step {step}")
        verify((run[0] if isinstance(run, mpiscar.Sweep) else run).folder, SERIAL)
        assert not [*folder.rglob(".staging"), *folder.rglob(".unfinished")]
    assert step > 15
