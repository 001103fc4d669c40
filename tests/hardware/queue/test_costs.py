"""Time limits, the pilot job and the allowance, against the stand-in."""

import os
import random
import re
import shutil
from contextlib import suppress

import pytest
from qiskit_ibm_runtime.fake_provider import FakeFez

from mpiscar.errors import MpiscarError, Stopped
from mpiscar.hardware import actions as hardware
from mpiscar.workflow.job import Job
from tests.hardware.stand_in import DROP
from tests.support import ROOT

SHOTS = 5000  # a job of seven circuits then runs for 12 s
LARGE = {"shots": SHOTS, "pilot": None}


def test_the_plan_follows_the_devices_repetition_delay(tmp_path):
    """1,200,000 executions at 4.1 ms, and 2 s for each of 12 jobs."""
    job = Job.load(ROOT / "jobs/hardware-device.toml")
    job = job.model_copy(update={"hardware": job.hardware.model_copy(update={"backend": "ibm_miami"})})
    assert sum(planned.seconds for planned in hardware.plan(job, tmp_path).jobs) == pytest.approx(4944)


@pytest.mark.parametrize(("delay", "slowdown"), [(250e-6, 1), (4e-3, 1), (250e-6, 1.7), (250e-6, 12)])
def test_a_pilot_goes_first_and_no_job_runs_too_long(server, bench, delay, slowdown):
    run = bench.write(**LARGE)
    server.simulate, server.repetition_delay, server.slowdown = False, delay, slowdown
    hardware.submit(*run)
    assert [job.name for job in server.jobs.values()] == ["g01j1pilot"]
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server, SHOTS)
    pilot, *rest = server.jobs.values()
    assert len(rest) == 3
    assert pilot.seconds <= 2 + 5.2 * slowdown
    assert all(job.seconds < job.request["cost"] < 2 * job.seconds for job in rest)


def test_a_delay_that_changes_after_planning_changes_the_limits(server, bench):
    run = bench.write(shots=SHOTS, groups=2, group_spacing_minutes=1)
    server.simulate = False
    hardware.submit(*run)
    server.jobs["job1"].complete(14, simulate=False)
    server.repetition_delay = 4e-3
    hardware.collect(*run, wait=True)
    assert not server.overruns()


def test_after_an_overrun_the_queue_is_taken_back_and_the_pace_measured_again(server, bench):
    run = bench.write(shots=SHOTS, groups=4, budget_seconds=2000)
    server.simulate, server.slowdown, server.queue_seconds = False, 10, 100
    hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server, SHOTS)
    assert server.overruns() == ["g01j1"]
    assert [job.seconds for job in server.jobs.values()][1:4] == [0, 0, 0]


def test_a_budget_that_the_pilot_shows_too_small_is_not_spent_and_the_advice_holds(server, bench):
    run = bench.write(**LARGE, budget_seconds=100)
    server.simulate, server.slowdown = False, 8
    hardware.submit(*run)
    with pytest.raises(Stopped, match="budget_seconds to about") as stop:
        hardware.collect(*run, wait=True)
    assert [job.name for job in server.jobs.values()] == ["g01j1pilot"]
    advised = int(re.search(r"to about (\d+)", str(stop.value))[1])
    hardware.collect(*bench.write(**LARGE, budget_seconds=advised), wait=True)
    bench.assert_counted_once(server, SHOTS)
    assert 0.85 * advised < server.spent <= advised


def test_no_job_is_sent_that_the_allowance_would_cut_off(server, bench):
    run = bench.write(**LARGE, max_attempts=1)
    server.simulate, server.allowance = False, 45
    hardware.submit(*run)
    with pytest.raises(Stopped, match="allowance has"):
        hardware.collect(*run, wait=True)
    assert [job.status for job in server.jobs.values()] == ["Completed"] * 3
    server.allowance = 600
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server, SHOTS)


def test_a_group_that_outlives_its_batch_ends_without_one(server, bench):
    run = bench.write(shots=SHOTS, groups=1, limits__executions_per_job=3 * SHOTS, max_attempts=1)
    server.simulate, server.batch_lifetime = False, 5
    hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server, SHOTS)
    assert [job.code for job in server.jobs.values()] == [None, 1217, 1217, None, None]


@pytest.mark.slow
def test_a_heron_sized_device(server, bench):
    run = bench.write(n=12, groups=1, shots=400, pilot=None)
    server.device = FakeFez
    hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server, 400)
    assert hardware.results(*run).scar_p1 > 0.95


def break_at_random(server, rng):
    """Returns the function that mends every fault but the device's pace."""
    server.simulate = False
    server.slowdown = rng.choice([1, 1, 1.7, 4, 12])
    server.overhead = rng.choice([0, 1, 4])
    server.queue_seconds = rng.choice([0, 20, 200])
    server.lag = rng.choice([0, 100])
    server.accounting_lag = rng.choice([0, 0, 300])
    server.overcount = rng.choice([0, 1, None])
    server.batch_lifetime = rng.choice([600, 10])
    server.allowance = rng.choice([100_000, 100_000, 60])
    replies = [(500, {}), (502, {}), (503, {}), DROP]
    for number in rng.sample(range(1, 8), rng.randrange(4)):
        made, reply = rng.random() < 0.5, rng.choice(replies)
        refusal = rng.choice([reply, (429, {}), (409, {})])
        server.on_post[number] = lambda accept, r=reply, no=refusal, made=made: (accept(), r)[1] if made else no
    failure_rate = rng.choice([0, 0, 0.1])
    no_result = f"/jobs/job{rng.randrange(1, 12)}/results"
    slows_down_at = f"job{rng.randrange(2, 12)}"

    def on_request(method, path):
        if path == no_result:
            return 204, ""
        return rng.choice(replies) if method == "GET" and rng.random() < failure_rate else None

    def on_run(job):
        if job.id == slows_down_at:
            server.slowdown *= 3
        if rng.random() < 0.1:
            job.end("Failed", "Error returned at backend level", 1010, seconds=rng.randrange(job.request["cost"]) // 4)

    def mend():
        server.on_post.clear()
        server.on_request = lambda method, path: None
        server.on_run = lambda job: None

    server.on_request, server.on_run = on_request, on_run
    return mend


@pytest.fixture(scope="module")
def planned_once():
    """campaign.json by settings, since planning takes longer than the campaign."""
    return {}


@pytest.mark.parametrize("seed", range(int(os.environ.get("MPISCAR_CAMPAIGNS", 4))))
def test_random_faults(server, bench, planned_once, seed):
    """Spending stays within the budget, no job runs too long twice, and following each stop's advice ends it."""
    rng = random.Random(seed)
    shots = rng.choice([40, SHOTS])
    keys = {"shots": shots, "groups": 2, "limits__executions_per_job": rng.choice([4, 10]) * shots}
    stored = planned_once.setdefault(tuple(keys.values()), bench.out / "hardware/campaign.json")
    if stored.exists():
        (bench.out / "hardware").mkdir(parents=True)
        shutil.copy(stored, bench.out / "hardware")
    keys |= {"pilot": rng.random() < 0.8, "budget_seconds": rng.choice([10, 40, 150, 5000]), "max_attempts": 2}
    mend = break_at_random(server, rng)
    for _ in range(12):
        run = bench.write(**keys)
        try:
            with suppress(Stopped):
                hardware.submit(*run)
            hardware.collect(*run, wait=True)
            break
        except MpiscarError as stop:
            advice = str(stop)
        finally:
            assert server.spent <= keys["budget_seconds"]
            assert len(server.overruns()) == len(set(server.overruns()))
        if "budget_seconds to about" in advice:
            keys["budget_seconds"] = int(re.search(r"to about ([\d,]+)", advice)[1].replace(",", ""))
        elif "raise the instance's limit" in advice:
            server.allowance = 100_000
        elif "Raise [hardware] max_attempts" in advice:
            keys["max_attempts"] += 1
        else:
            assert "again later" in advice or "holds no campaign" in advice
            mend()
    else:
        pytest.fail(f"the advice did not help: {advice}")
    mend()
    server.accounting_lag = 0
    hardware.refresh(*run)
    bench.assert_counted_once(server, shots)
