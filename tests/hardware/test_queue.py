"""The queue and the real client against the stand-in, fault by fault."""

import signal
import sys
import threading
import time
from types import SimpleNamespace

import pytest

from mpiscar.errors import InputError, MpiscarError, Stopped, StoreError
from mpiscar.hardware import actions as hardware
from mpiscar.hardware import queue
from mpiscar.hardware import stage as hardware_step
from tests.hardware.loopback import LeftLoopback
from tests.hardware.stand_in import DROP, TOKEN


def test_the_guard_refuses_other_hosts():
    """Only the audit events are raised: no socket is opened."""
    sys.audit("socket.connect", None, ("127.0.0.1", 80))
    with pytest.raises(LeftLoopback):
        sys.audit("socket.connect", None, ("192.0.2.1", 443))
    with pytest.raises(LeftLoopback):
        sys.audit("socket.getaddrinfo", "example.invalid", 443, 0, 0, 0)


def test_a_campaign_without_faults(server, bench):
    run = bench.write(folds=[0, 2], circuit_folds=[0, 1], groups=2)
    hardware.submit(*run)
    assert [batch["mode"] for batch in server.batches.values() if not batch["open"]] == ["batch"] * 2
    assert [job.request["session_id"] for job in server.jobs.values()] == list(server.batches)
    hardware.collect(*run, wait=True)
    hardware.submit(*run)
    bench.assert_counted_once(server)
    assert server.posts == 2
    results = hardware.results(*run)
    assert results.scar_p1 > 0.95 and results.control_p1 < 0.05  # the stand-in has no noise
    assert not results.simulated

    posted = server.jobs["job1"]
    gates = [item.circuit.count_ops().get("cx", 0) for item in posted.program().items]
    gates = dict(zip(posted.counts, gates, strict=True))
    assert gates["fold 0.0 scar"] == 6 + 6
    assert gates["fold 2.0 scar"] == gates["fold 2.0 positive"] == 5 * 6 + 6
    assert gates["circuit_fold 1.0 scar"] == 3 * (6 + 6)


def test_twirling_decoupling_and_paulis_keep_the_shots_and_the_gates(server, bench):
    keys = {"twirling": True, "twirls": 4, "decoupling": "XY4", "pauli_rates": 0.01, "pauli_realisations": 4}
    run = bench.write(groups=1, folds=[0, 1], **keys)
    hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert hardware.results(*run).scar_p1 > 0.95
    posted = server.jobs["job1"]
    circuit = posted.program().items[list(posted.counts).index("fold 1.0 scar")].circuit
    assert circuit.count_ops()["cx"] == 3 * 6 + 6 and circuit.count_ops()["delay"]


@pytest.mark.parametrize("accepted", [False, True], ids=["before", "after"])
def test_sigkill_around_a_submission(server, bench, accepted):
    run = bench.write()

    def kill(accept):
        if accepted:
            accept()
        process.send_signal(signal.SIGKILL)
        process.wait()
        return DROP

    server.on_post[2] = kill
    process = bench.start("submit")
    assert TOKEN not in process.communicate()[1] and process.returncode == -signal.SIGKILL
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert len(server.jobs) == 3


def test_two_submit_commands_at_once(server, bench):
    """The second starts while the first is between its note in the ledger and the service's answer."""
    run = bench.write()
    posting = threading.Event()

    def slowly(accept):
        posting.set()
        time.sleep(0.5)
        return accept()

    server.on_post[1] = slowly
    process = bench.start("submit")
    assert posting.wait(120)
    hardware.submit(*run)
    process.communicate()
    assert process.returncode == 0
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert server.posts == 3


@pytest.mark.parametrize("already_ran", [False, True])
def test_a_502_after_acceptance_makes_a_duplicate_that_is_found(server, bench, already_ran):
    run = bench.write()
    server.paused = not already_ran
    server.on_post[2] = lambda accept: (accept(), (502, {}))[1]
    hardware.submit(*run)
    server.paused = False
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert (len(server.jobs), len(server.completed())) == (4, 3 + already_ran)
    assert hardware.progress_of(*run).duplicates == 1


@pytest.mark.parametrize(
    "fault",
    [lambda accept: (accept(), DROP)[1], lambda accept: DROP, lambda accept: (429, {"error": TOKEN})],
    ids=["dropped after acceptance", "dropped before", "429"],
)
def test_a_failed_submission_stops_and_is_taken_up_again(server, bench, fault):
    run = bench.write()
    server.on_post[2] = fault
    with pytest.raises(Stopped, match="Nothing is lost") as stop:
        hardware.submit(*run)
    assert TOKEN not in str(stop.value)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert len(server.jobs) == 3


def test_refusals_for_the_rate_use_up_no_attempts(server, bench):
    run = bench.write(groups=1, max_attempts=1)
    server.on_post |= dict.fromkeys((1, 2), lambda accept: (429, {}))
    with pytest.raises(Stopped):
        hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)


def test_only_the_cancelled_job_among_twelve_is_sent_again(server, bench):
    run = bench.write(groups=12)
    hardware.submit(*run)
    server.jobs["job7"].end("Cancelled")
    hardware.collect(*run)
    assert server.posts == 12 and hardware.results(*run).outcomes[0].groups == [*range(1, 7), *range(8, 13)]
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert server.posts == 13


def test_an_expired_batch(server, bench):
    """It fails the job queued in it and refuses the next."""
    run = bench.write(groups=1, limits__executions_per_job=3 * 40)

    def expire(accept):
        server.batches["batch1"]["open"] = False
        server.jobs["job2"].end("Failed", "Session has been closed")
        return accept()

    server.on_post[3] = expire
    with pytest.raises(Stopped, match="Session has been closed"):
        hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert [job.request["session_id"] == "batch1" for job in server.completed()] == [True, False, False]


def test_a_listing_that_lags_is_paged_and_overcounts(server, bench):
    run = bench.write(limits__listing_lag_seconds=0.8)
    server.lag, server.page, server.overcount = 0.7, 2, 1
    server.on_post[1] = lambda accept: (accept(), DROP)[1]
    server.on_post[3] = lambda accept: (accept(), (502, {}))[1]  # a duplicate that shows only at the very end
    with pytest.raises(Stopped):
        hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert server.posts == 4


def test_an_exhausted_budget_stops_cleanly_and_counts_failed_jobs(server, bench):
    run = bench.write(budget_seconds=8)  # a job is estimated at 2.1 s and sent with a limit of 4 s
    with pytest.raises(Stopped, match="holds back 1 jobs"):
        hardware.submit(*run)
    assert sum(job.request["cost"] for job in server.jobs.values()) == 8
    server.jobs["job1"].seconds = 4
    server.jobs["job1"].end("Failed", "ran too long")
    with pytest.raises(Stopped, match=r"Raise \[hardware\] budget_seconds"):
        hardware.collect(*run, wait=True)
    assert sum(job.seconds for job in server.jobs.values()) == 6
    assert hardware.results(*run).outcomes[0].groups == [2]
    hardware.collect(*bench.write(budget_seconds=20), wait=True)
    bench.assert_counted_once(server)


def test_a_job_holds_its_whole_limit_until_it_is_accounted(server, bench):
    run = bench.write(groups=2, budget_seconds=7)
    server.accounting = "pending"
    for _ in range(2):
        with pytest.raises(Stopped, match="Sent jobs hold 4 s"):
            hardware.submit(*run)
    server.accounting = "complete"
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)


def test_resubmission_is_bounded(server, bench):
    run = bench.write(groups=1, max_attempts=2)

    def fail(accept):
        reply = accept()
        server.jobs[reply[1]["id"]].end("Failed", f"no luck for {TOKEN}")
        return reply

    server.on_post |= {1: fail, 2: fail}
    hardware.submit(*run)
    with pytest.raises(MpiscarError, match=r"Gave up on g01j1 after 2 attempts .*no luck for <token>"):
        hardware.collect(*run, wait=True)
    assert server.posts == 2
    hardware.collect(*bench.write(groups=1, max_attempts=3), wait=True)
    bench.assert_counted_once(server)


def test_a_result_with_missing_shots_is_set_aside(server, bench):
    run = bench.write(groups=1)
    hardware.submit(*run)
    server.jobs["job1"].run(2, shots=39)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert bench.read("rejected/g01j1-1.json")["counts"] == server.jobs["job1"].counts


def test_cancel_holds_until_the_campaign_is_resumed(server, bench):
    run = bench.write(groups=2, max_attempts=1)
    server.paused = True
    hardware.submit(*run)
    server.jobs["job1"].run(2)
    hardware.cancel(*run)
    assert [job.status for job in server.jobs.values()] == ["Completed", "Cancelled"]
    for command in (hardware.submit, lambda *run: hardware.collect(*run, wait=True)):
        with pytest.raises(Stopped, match="--resume"):
            command(*run)
    server.paused = False
    hardware.submit(*run, resume=True)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert server.posts == 3


def test_groups_are_spaced_from_the_end_of_the_one_before(server, bench):
    run = bench.write(groups=2, group_spacing_minutes=0.01)
    hardware.submit(*run)
    assert server.posts == 1
    hardware.collect(*run, wait=True)
    assert server.jobs["job2"].created >= server.jobs["job1"].finished + 0.6


def test_submissions_keep_to_the_rate(server, bench, monkeypatch):
    waits = []
    monkeypatch.setattr(queue, "time", SimpleNamespace(time=lambda: time.time() + sum(waits), sleep=waits.append))
    hardware.submit(*bench.write(groups=5, limits__jobs_per_minute=2))
    starts = [sent["started_at"] for sent in bench.read("ledger.json")["submissions"]]
    assert len(waits) >= 2 and all(late - early >= 60 for early, late in zip(starts, starts[2:], strict=False))


def test_a_damaged_ledger_and_counts_are_rebuilt_from_the_tags(server, bench):
    run = bench.write(groups=2)
    hardware.submit(*run)
    hardware.collect(*run)
    for name in ("counts/g01j1.json", "ledger.json"):
        (bench.out / "hardware" / name).write_text("{")
        with pytest.raises(StoreError, match="damaged"):
            hardware.refresh(*run), hardware.results(*run)
        (bench.out / "hardware" / name).unlink()
        hardware.submit(*run)
    bench.assert_counted_once(server)
    assert server.posts == 2


def test_a_request_that_hangs_gives_the_ledger_back(server, bench, caplog):
    hardware.submit(*bench.write(groups=1))
    released = threading.Event()
    server.on_request = lambda method, path: (released.wait(), (400, {}))[1] if path == "/jobs" else None
    hardware.refresh(*bench.write(groups=1, limits__request_seconds=0.5))
    released.set()
    assert "no answer in 0.5 s" in caplog.text


def test_counts_are_saved_while_the_listing_is_down(server, bench):
    run = bench.write(groups=1)
    hardware.submit(*run)
    server.on_request = lambda method, path: (403, {}) if path == "/jobs" else None
    with pytest.raises(Stopped, match="Could not list"):
        hardware.collect(*run)
    bench.assert_counted_once(server)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"instance": None}, "must set instance"),
        ({"instance": "auto"}, "instance must name"),
        ({"budget_seconds": None}, "must set budget_seconds"),
        ({"instance": "elsewhere"}, r"Check \[hardware\] instance"),
        ({"backend": "ibm_nowhere"}, "Choose from ibm_standin"),
        ({"account": "nobody"}, "No usable IBM Quantum account"),
    ],
)
def test_a_real_device_needs_an_account_an_instance_and_a_budget(server, bench, keys, message):
    with pytest.raises(InputError, match=message):
        hardware.submit(*bench.write(**keys))
    assert server.posts == 0 and not bench.out.exists()


def test_run_and_plan_send_a_real_device_nothing(server, bench):
    requests = []
    server.on_request = lambda method, path: requests.append(path)
    hardware_step.execute(SimpleNamespace(job=bench.write()[0], folder=bench.out))
    assert len(hardware.plan(*bench.write()).parcels) == 3
    assert not requests and not bench.out.exists()


def test_a_refused_token_is_reported_without_the_token(server, bench, caplog, recwarn):
    server.on_request = lambda method, path: (400, {"errorMessage": f"{TOKEN} is unknown"})
    with pytest.raises(MpiscarError, match="Could not connect") as failure:
        hardware.submit(*bench.write())
    assert TOKEN not in f"{failure.value}{caplog.text}{[str(warning.message) for warning in recwarn]}"


@pytest.mark.parametrize("suffix", ["", "/results"], ids=["the job", "its result"])
def test_what_the_service_has_deleted_is_sent_again(server, bench, suffix):
    run = bench.write(groups=1)
    hardware.submit(*run)
    server.jobs["job1"].run(4)
    server.on_request = lambda method, path: (404, {}) if path == f"/jobs/job1{suffix}" else None
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert bench.read("counts/g01j1.json")["job"] == "job2"
