"""The model of progress, on a clock that the tests turn."""

import random

import pytest

import mpiscar
from mpiscar.progress.lane import Forecast
from mpiscar.progress.model import Progress
from mpiscar.progress.snapshot import SavedProgress
from mpiscar.progress.steps import count_steps, portion, revise_forecast, track


class Clock:
    def __init__(self):
        self.now = 0.0

    def __call__(self):
        return self.now


def work(progress, clock, name, seconds, *, steps=10, number=0):
    """Carry out a stage in equal steps. Returns a snapshot after each."""
    seen = []
    with progress.lane.stage(number, name), count_steps(steps, "steps") as count:
        for _ in range(steps):
            clock.now += seconds / steps
            count.advance()
            seen.append(progress.snapshot())
    return seen


def test_with_true_forecasts_the_share_is_the_part_of_the_time_that_has_passed():
    clock = Clock()
    seconds = {"solve": 30.0, "train": 60.0, "report": 10.0}
    progress = Progress({0: Forecast(seconds)}, clock=clock)
    assert progress.snapshot().text() == "0%, time left not known yet"
    seen = [snapshot for name in seconds for snapshot in work(progress, clock, name, seconds[name])]
    for snapshot in seen[:-1]:
        assert snapshot.share == pytest.approx(snapshot.seconds / 100)
        assert snapshot.seconds_left == pytest.approx(100 - snapshot.seconds)
    assert seen[-1].percent == 99
    progress.end(done=True, ending="The report is r/report.html")
    assert progress.snapshot().text() == "100%, done after 2 min. The report is r/report.html"


@pytest.mark.parametrize("forecast", [10.0, 100_000.0])
def test_the_pace_of_real_steps_overrules_a_forecast_that_is_a_hundred_times_off(forecast):
    clock = Clock()
    progress = Progress({0: Forecast({"train": forecast})}, clock=clock)
    snapshot = work(progress, clock, "train", 1000, steps=1000)[149]
    assert snapshot.activity == "train: 150 of 1,000 steps"
    assert snapshot.seconds_left == pytest.approx(850, rel=0.15)
    assert snapshot.share == pytest.approx(0.15, abs=0.05)


@pytest.mark.parametrize("slowdown", [0.7, 3, 6])
def test_a_slow_machine_does_not_make_the_first_stages_look_like_most_of_the_run(slowdown):
    clock = Clock()
    seconds = {"solve": 5.0, "analyze": 2.0, "train": 30.0, "classify": 10.0}
    progress = Progress({0: Forecast(seconds)}, clock=clock)
    seen = [snapshot for name in seconds for snapshot in work(progress, clock, name, slowdown * seconds[name])]
    for snapshot in seen:
        assert snapshot.share == pytest.approx(snapshot.seconds / clock.now, abs=0.06)


@pytest.mark.parametrize("seed", range(30))
def test_no_bar_ever_falls_whatever_the_forecasts_and_the_steps(seed):
    rng = random.Random(seed)
    clock = Clock()
    runs = {
        number: Forecast({name: 10 ** rng.uniform(-2, 3) for name in "abc"}, rng.sample("abc", rng.randrange(3)), "p")
        for number in range(3)
    }
    progress = Progress(runs, clock=clock)
    seen = [progress.snapshot()]
    for number in runs:
        for name in "abc":
            with progress.lane.stage(number, name):
                revise_forecast(lambda names: {name: 10 ** rng.uniform(-2, 3) for name in sorted(names)})
                for _ in range(rng.randrange(3)):
                    with portion(rng.choice([0.3, 1])), count_steps(20, "steps", done=rng.randrange(21)) as steps:
                        for _ in range(5):
                            clock.now += rng.choice([0, 10 ** rng.uniform(-3, 2)])
                            steps.reach(rng.randrange(21))
                            seen.append(progress.snapshot())
            seen.append(progress.snapshot())
    for bar in zip(*([each.share, *(stage.share for stage in each.stages)] for each in seen), strict=True):
        assert list(bar) == sorted(bar)
        assert 0 <= bar[0] <= bar[-1] <= 1
    assert all(each.share < 1 and (each.seconds_left or 0) >= 0 for each in seen)
    assert [stage.share for stage in seen[-1].stages] == [1, 1, 1]


def test_work_that_stands_still_moves_no_bar_and_promises_no_early_end():
    clock = Clock()
    progress = Progress({0: Forecast({"train": 10.0})}, clock=clock)
    with progress.lane.stage(0, "train"), count_steps(10, "steps") as steps:
        clock.now = 5
        steps.advance(5)
        clock.now = 7
        assert progress.snapshot().seconds_left == pytest.approx(3)
        clock.now = 1000
        assert progress.snapshot().share == pytest.approx(0.5)
        assert progress.snapshot().seconds_left > 900


def test_what_an_earlier_start_did_counts_as_done_and_sets_no_pace():
    clock = Clock()
    progress = Progress({0: Forecast({"solve": 50.0, "train": 50.0}, finished={"solve"})}, clock=clock)
    assert progress.snapshot().share == 0.5
    assert [stage.state for stage in progress.snapshot().stages] == ["done", "to do"]
    with progress.lane.stage(0, "train"), count_steps(100, "steps", done=60) as steps:
        clock.now = 5
        steps.advance(10)
        assert progress.snapshot().share == pytest.approx(0.85)
        assert progress.snapshot().seconds_left == pytest.approx(15)


def test_a_stopped_command_goes_on_from_its_share_unless_work_was_lost(tmp_path):
    clock = Clock()
    seconds = {"solve": 1.0, "train": 50.0}
    first = Progress({0: Forecast(seconds)}, clock=clock)
    work(first, clock, "solve", 500)
    SavedProgress("run", first.snapshot()).write(tmp_path / "progress")
    saved = SavedProgress.read(tmp_path / "progress").snapshot
    assert saved == first.snapshot()
    for finished, share in (({"solve"}, saved.share), (set(), 0)):
        second = Progress({0: Forecast(seconds, finished)}, clock=clock)
        second.resume(saved)
        assert second.snapshot().share == share


@pytest.mark.parametrize("text", ["", "[]", '{"snapshot": 1}', '{"snapshot": {"stages": [1]}}', "\xff"])
def test_a_damaged_file_is_no_progress(tmp_path, text):
    (tmp_path / "progress").write_text(text)
    assert SavedProgress.read(tmp_path / "progress") is None


def test_a_sweep_learns_from_its_first_points():
    clock = Clock()
    progress = Progress({number: Forecast({"own": 1.0}, point=f"point {number}") for number in range(10)}, clock=clock)
    for number in range(4):
        last = work(progress, clock, "own", 600, number=number)[4]
    assert last.activity == "3 of 10 points done, now point 3; own: 5 of 10 steps"
    assert last.seconds_left == pytest.approx(6.5 * 600, rel=0.05)
    assert last.stages[0].share == pytest.approx(0.35)


def test_points_on_several_ranks_take_as_long_as_the_slowest_rank():
    clock = Clock()
    root = Progress({0: Forecast({"solve": 10.0}, point="point 0")}, Forecast({"report": 10.0}), clock=clock)
    other = Progress({1: Forecast({"solve": 40.0}, point="point 1")}, clock=clock)
    with other.lane.stage(1, "solve"), count_steps(4, "slices") as steps:
        root.hear([other.lane.news()])
        work(root, clock, "solve", 10)
        clock.now = 20
        steps.advance(2)
        root.hear([other.lane.news()])
    assert root.snapshot().text() == "40%, about 30 s left; 1 of 2 points done, now point 1; solve: 2 of 4 slices"


def test_a_count_inside_a_step_is_not_shown_and_a_portion_leaves_room():
    progress = Progress({0: Forecast({"own": 1.0})})
    with progress.lane.stage(0, "own"):
        with portion(0.5):
            for done in track(range(4), "fields"):
                for _ in track(range(3), "seeds"):
                    assert progress.snapshot().activity == f"own: {done} of 4 fields"
        assert progress.snapshot().stages[0].share == 0.5


def test_track_refuses_what_has_no_length():
    with pytest.raises(mpiscar.InputError, match="Put them in a list"):
        mpiscar.track(iter([1]))
