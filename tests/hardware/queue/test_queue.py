"""The queue and the real client against the stand-in, fault by fault."""

import json
import shutil
import signal
import sys
import threading
import time

import pytest
from qiskit import qpy

import mpiscar
from mpiscar.errors import InputError, MpiscarError, Stopped, StoreError
from mpiscar.hardware import actions as hardware
from tests.hardware.loopback import LeftLoopback
from tests.hardware.stand_in import DROP, TOKEN
from tests.support import ROOT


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
    gates = [item.circuit.count_ops().get("cx", 0) for item in posted.program.items]
    gates = dict(zip(posted.counts, gates, strict=True))
    assert gates["fold 0.0 scar"] == 5 + 6
    assert gates["fold 2.0 scar"] == gates["fold 2.0 positive"] == 5 * 5 + 6
    assert gates["circuit_fold 1.0 scar"] == 3 * (5 + 6)


def test_twirling_decoupling_and_paulis_keep_the_shots_and_the_gates(server, bench):
    keys = {"twirling": True, "twirls": 4, "decoupling": "XY4", "pauli_rates": 0.01, "pauli_realisations": 4}
    run = bench.write(groups=1, folds=[0, 1], **keys)
    hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert hardware.results(*run).scar_p1 > 0.95
    posted = server.jobs["job1"]
    circuit = posted.program.items[list(posted.counts).index("fold 1.0 scar")].circuit
    assert circuit.count_ops()["cx"] == 3 * 5 + 6 and circuit.count_ops()["delay"]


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
def test_a_duplicate_is_cancelled_before_the_command_ends(server, bench, already_ran):
    run = bench.write()
    server.paused, server.queue_seconds = not already_ran, 0
    server.on_post[2] = lambda accept: (accept(), accept())[1]  # as a proxy that repeats a request would
    hardware.submit(*run)
    assert server.jobs["job3" if server.jobs["job3"].finished else "job2"].finished
    server.paused = False
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert (len(server.jobs), len(server.completed())) == (4, 3 + already_ran)
    assert hardware.status_of(*run).duplicates == 1


@pytest.mark.parametrize(
    "fault",
    [lambda accept: (503, {}), lambda accept: DROP, lambda accept: (429, {"error": TOKEN})],
    ids=["503", "dropped", "429"],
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


@pytest.mark.parametrize("reply", [(500, {}), (502, {}), DROP])
def test_a_submission_is_never_repeated_blindly(server, bench, reply):
    """Left to itself the client would make six jobs of each."""
    run = bench.write()
    server.on_post |= dict.fromkeys(range(1, 20), lambda accept: (accept(), reply)[1])
    hardware.submit(*run)
    assert len(server.jobs) == 3
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)


@pytest.mark.parametrize("status", [429, 409, 403, 500])
def test_a_submission_that_makes_no_job_uses_up_no_attempt(server, bench, status):
    run = bench.write(groups=1, max_attempts=1)
    server.on_post[1] = lambda accept: (status, {})
    with pytest.raises(Stopped):
        hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)


def test_only_the_cancelled_job_among_twelve_is_sent_again(server, bench):
    run = bench.write(groups=12)
    server.paused, server.simulate = True, False
    hardware.submit(*run)
    server.jobs["job7"].end("Cancelled")
    server.paused, server.queue_seconds = False, 0
    hardware.collect(*run)
    assert server.posts == 12 and hardware.results(*run).outcomes[0].groups == [*range(1, 7), *range(8, 13)]
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert server.posts == 13


def test_an_expired_batch(server, bench):
    """It fails the job queued in it and refuses the next."""
    run = bench.write(groups=1, limits__executions_per_job=3 * 40, max_attempts=1)

    def expire(accept):
        server.batches["batch1"]["open"] = False
        server.jobs["job2"].end("Failed", "Session has been closed")
        return accept()

    server.on_post[3] = expire
    hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert [job.request.get("session_id") == "batch1" for job in server.completed()] == [True, False, False]


@pytest.mark.parametrize("overcount", [1, None])
def test_a_listing_that_lags_and_is_paged_with_a_wrong_count_or_none(server, bench, overcount):
    run = bench.write()
    server.lag, server.page, server.overcount = 100, 2, overcount
    server.on_post[1] = lambda accept: (accept(), DROP)[1]
    server.on_post[3] = lambda accept: (accept(), accept())[1]  # a duplicate that shows only at the very end
    with pytest.raises(Stopped):
        hardware.submit(*run)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert (server.posts, len(server.jobs)) == (3, 4)


def test_an_exhausted_budget_stops_cleanly_and_counts_failed_jobs(server, bench):
    run = bench.write(budget_seconds=8)  # a job is estimated at 2.1 s and sent with a limit of 4 s
    with pytest.raises(Stopped, match="holds back 1 job "):
        hardware.submit(*run)
    assert sum(job.request["cost"] for job in server.jobs.values()) == 8
    server.jobs["job1"].end("Failed", "Error returned at backend level", 1010, seconds=4)
    with pytest.raises(Stopped, match=r"Raise \[hardware\] budget_seconds"):
        hardware.collect(*run, wait=True)
    assert sum(job.seconds for job in server.jobs.values()) == 6
    assert hardware.results(*run).outcomes[0].groups == [2]
    hardware.collect(*bench.write(budget_seconds=20), wait=True)
    bench.assert_counted_once(server)


def test_a_job_holds_its_whole_limit_until_it_is_accounted(server, bench):
    run = bench.write(groups=2, budget_seconds=7)
    server.accounting_lag = 1000
    for _ in range(2):
        with pytest.raises(Stopped, match="Sent jobs hold 4 s"):
            hardware.submit(*run)
    hardware.collect(*run, wait=True)
    assert server.jobs["job2"].created > server.jobs["job1"].finished + 1000
    server.accounting_lag = 0
    hardware.refresh(*run)
    bench.assert_counted_once(server)


def test_resubmission_is_bounded(server, bench):
    run = bench.write(groups=1, max_attempts=2)

    def fail(accept):
        reply = accept()
        server.jobs[reply[1]["id"]].end("Failed", f"no luck for {TOKEN}")
        return reply

    server.on_post |= {1: fail, 2: fail}
    with pytest.raises(Stopped, match="will be sent again"):
        hardware.submit(*run)
    with pytest.raises(MpiscarError, match=r"Gave up on g01j1 after 2 attempts .*no luck for <token>"):
        hardware.collect(*run, wait=True)
    assert server.posts == 2
    hardware.collect(*bench.write(groups=1, max_attempts=3), wait=True)
    bench.assert_counted_once(server)


def test_a_result_with_missing_shots_is_set_aside(server, bench):
    run = bench.write(groups=1)
    hardware.submit(*run)
    server.jobs["job1"].complete(2, shots=39)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert bench.read("rejected/g01j1-1.json")["counts"] == server.jobs["job1"].counts


def test_cancel_holds_until_the_campaign_is_resumed(server, bench):
    run = bench.write(groups=2, max_attempts=1)
    server.paused = True
    hardware.submit(*run)
    server.jobs["job1"].complete(2)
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
    run = bench.write(groups=2, group_spacing_minutes=10)
    hardware.submit(*run)
    assert server.posts == 1
    hardware.collect(*run, wait=True)
    assert server.jobs["job2"].created >= server.jobs["job1"].finished + 600


def test_submissions_keep_to_the_rate(server, bench):
    hardware.submit(*bench.write(groups=5, limits__jobs_per_minute=2))
    starts = [sent["started_at"] for sent in bench.read("ledger.json")["submissions"]]
    assert len(starts) == 5 and all(late - early >= 60 for early, late in zip(starts, starts[2:], strict=False))


def test_a_damaged_ledger_and_counts_are_rebuilt_from_the_tags(server, bench):
    run = bench.write(groups=2)
    server.queue_seconds = 0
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
    server.queue_seconds = 0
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
    assert len(hardware.plan(*bench.write()).jobs) == 3
    assert not bench.out.exists()
    mpiscar.run(bench.file, bench.out, until="hardware")
    assert not requests and not (bench.out / "hardware").exists()


def test_a_refused_token_is_reported_without_the_token(server, bench, caplog, recwarn):
    server.on_request = lambda method, path: (400, {"errorMessage": f"{TOKEN} is unknown"})
    with pytest.raises(MpiscarError, match="Could not connect") as failure:
        hardware.submit(*bench.write())
    assert TOKEN not in f"{failure.value}{caplog.text}{[str(warning.message) for warning in recwarn]}"


@pytest.mark.parametrize(("suffix", "reply"), [("", (404, {})), ("/results", (404, {})), ("/results", (204, ""))])
def test_what_the_service_has_deleted_is_sent_again(server, bench, suffix, reply):
    run = bench.write(groups=1)
    hardware.submit(*run)
    server.jobs["job1"].complete(4)
    server.on_request = lambda method, path: reply if path == f"/jobs/job1{suffix}" else None
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert bench.read("counts/g01j1.json")["job"] == "job2"


def test_a_result_that_comes_late_is_still_collected(server, bench, clock):
    run = bench.write(groups=1, max_attempts=1)
    hardware.submit(*run)
    server.on_request = lambda method, path: (204, "") if path.endswith("/results") else None
    with pytest.raises(MpiscarError, match="has no result for it"):
        hardware.collect(*run, wait=True)
    server.on_request = lambda method, path: None
    hardware.collect(*run)
    bench.assert_counted_once(server)


def test_the_results_of_a_retired_backend_are_collected(server, bench):
    run = bench.write(groups=2, group_spacing_minutes=1)
    hardware.submit(*run)
    server.retired = True
    with pytest.raises(InputError, match="has been retired"):
        hardware.collect(*run, wait=True)
    assert hardware.results(*run).outcomes[0].groups == [1]


def test_a_service_out_of_reach_is_not_asked_about_every_job(server, bench):
    run = bench.write(groups=5)
    hardware.submit(*run)
    asked = set()
    server.on_request = lambda method, path: (asked.add(path), DROP)[1] if path.startswith("/jobs") else None
    with pytest.raises(Stopped, match="collect again later"):
        hardware.collect(*run)
    assert asked == {"/jobs", "/jobs/job1"}


@pytest.mark.parametrize("failing", ["/identity/token", "/v3/resources/search", "/backends"])
def test_an_outage_while_connecting_is_waited_out(server, bench, clock, failing):
    run = bench.write(groups=2, group_spacing_minutes=1)

    def outage(seconds):
        end = clock.time() + seconds
        server.on_request = lambda method, path: (503, {}) if path == failing and clock.time() < end else None

    outage(100)
    with pytest.raises(Stopped, match="Nothing was sent"):
        hardware.submit(*run)
    outage(0)
    hardware.submit(*run)
    outage(300)
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)


def test_a_service_that_never_takes_a_job_ends_the_wait(server, bench):
    run = bench.write(groups=1)
    server.on_post |= dict.fromkeys(range(1, 100), lambda accept: (500, {}))
    with pytest.raises(Stopped):
        hardware.submit(*run)
    with pytest.raises(Stopped, match="20 failures"):
        hardware.collect(*run, wait=True)


@pytest.mark.skipif(qpy.QPY_VERSION < 18, reason="the stand-in must read a circuit that a newer Qiskit wrote")
def test_a_campaign_of_format_1_opens_and_resumes(server, bench):
    """The released code collected the first of its three jobs, and left the second in the queue."""
    stored = ROOT / "tests/data/hardware-format-1"
    shutil.copytree(stored / "hardware", bench.out / "hardware")
    queued = json.loads((stored / "queued-request.json").read_text())
    server.accept(queued | {"tags": [queued["tags"][0], queued["tags"][1].replace("g02", "g01")]})
    server.jobs["job1"].complete(2)
    server.jobs["job1"].counts = bench.read("counts/g01j1.json")["counts"]
    server.accept(queued)
    run = bench.write(pilot=None)
    results = hardware.results(*run)
    assert (results.n, results.scar_p1, results.control_p1, results.outcomes[0].groups) == (6, 1.0, 0.0, [1])
    hardware.collect(*run, wait=True)
    bench.assert_counted_once(server)
    assert server.posts == 1
    assert (bench.out / "hardware/campaign.json").read_bytes() == (stored / "hardware/campaign.json").read_bytes()
