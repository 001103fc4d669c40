"""`Workers`, on real Dask schedulers."""

import errno
import math
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
import uuid
from functools import partial

import psutil
import pytest
from distributed import Client, Security

from mpiscar.errors import InputError, MpiscarError, Stopped
from mpiscar.parallel import stopping
from mpiscar.parallel.cores import usable_cores
from mpiscar.parallel.dask import tls
from mpiscar.parallel.mpi.groups import GroupFailed
from tests.hardware.loopback import loopback_only
from tests.parallel.support import die_once, raise_it, step_and_wait, wait_for, wait_for_file, workers_in


def listening(process):
    return {c.laddr for c in process.net_connections() if c.status == psutil.CONN_LISTEN}


def test_more_items_than_fit_in_flight_each_get_their_own_result(tmp_path):
    items = [(len, "a task, to Dask"), *([number] for number in range(300))]
    with loopback_only(), workers_in(tmp_path, performance_report=True) as workers:
        pairs = list(workers.map(repr, items, name="spell"))
    assert sorted(map(repr, items)) == sorted(text for _, text in pairs)
    assert all(repr(item) == text for item, text in pairs)
    assert "spell" in (tmp_path / "dask-performance.html").read_text()


def test_nothing_starts_without_work(tmp_path):
    before = listening(psutil.Process())
    with workers_in(tmp_path) as workers:
        assert list(workers.map(abs, [], name="nothing")) == []
        assert listening(psutil.Process()) == before


def test_errors_arrive_as_they_were_raised(tmp_path, capfd):
    with workers_in(tmp_path) as workers:
        with pytest.raises(InputError, match=r"^Lower n\.$"):
            list(workers.map(raise_it, [InputError("Lower n.")], name="fail"))
        with pytest.raises(OSError, match="full") as caught:
            list(workers.map(raise_it, [OSError(errno.ENOSPC, "full")], name="fail"))
        assert caught.value.errno == errno.ENOSPC
    assert "Traceback" not in capfd.readouterr().err


def test_a_failed_group_lets_the_other_tasks_finish(tmp_path):
    def task(number):
        return raise_it(GroupFailed("a rank died")) if number == 1 else number

    results = []
    with workers_in(tmp_path, mode="serial") as workers, pytest.raises(GroupFailed):
        results.extend(result for _, result in workers.map(task, range(4), name="groups"))
    assert results == [0, 2, 3]


def test_a_stop_is_noticed_while_a_task_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(stopping, "_requested", requested := threading.Event())
    with workers_in(tmp_path) as workers:
        assert workers.count <= usable_cores()
        threading.Timer(0.2, requested.set).start()
        with pytest.raises(Stopped):
            list(workers.map(partial(wait_for_file, tmp_path / "go"), [0], name="wait"))
        (tmp_path / "go").touch()


def test_the_limit_on_open_files_is_raised_or_the_launch_refused():
    program = """
import resource
from mpiscar.parallel.dask.servers import allow_connections
resource.setrlimit(resource.RLIMIT_NOFILE, (300, 1024))
allow_connections(100)
print(resource.getrlimit(resource.RLIMIT_NOFILE))
allow_connections(1000)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "(1024, 1024)\n"
    assert "at most 192 ranks" in done.stderr


def test_local_workers_are_private_and_a_lost_one_costs_its_task(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    me = psutil.Process()
    ports, children = listening(me), set(me.children())
    with workers_in(tmp_path, mode="local", workers=1) as workers:
        assert workers.count == 1
        opened = set().union(*map(listening, {me, *me.children()} - children)) - ports
        assert len(opened) == 3  # the scheduler, its pages and the worker, which has none
        assert {address.ip for address in opened} == {"127.0.0.1"}

        address = workers._pool.client.scheduler.address
        strangers = [(address, tls.security(tls.new_credentials())), (address.replace("tls:", "tcp:"), Security())]
        for target, security in strangers:
            with pytest.raises((OSError, ssl.SSLError)):
                Client(target, security=security, timeout=0.5)

        results = {}
        for number, square in workers.map(partial(die_once, tmp_path), range(8), name="square"):
            results[number] = square
            (tmp_path / f"taken {len(results)}").touch()
    assert results == {number: number * number for number in range(8)}
    assert len((tmp_path / "attempts").read_text().split()) == 8 + 1
    assert set(me.children()) == children
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and b"PRIVATE KEY" in path.read_bytes()]


@pytest.mark.slow
def test_a_task_that_kills_every_worker_ends_in_one_message(tmp_path):
    with workers_in(tmp_path, mode="local") as workers, pytest.raises(MpiscarError, match="killed each worker"):
        list(workers.map(signal.raise_signal, [signal.SIGKILL], name="fatal"))


@pytest.mark.slow
def test_a_script_needs_no_main_guard_and_its_workers_end_with_it(tmp_path):
    (tmp_path / "script.py").write_text(
        "import math, pathlib, sys\n"
        "from tests.parallel.support import workers_in\n"
        "with workers_in(pathlib.Path(), mode='local', workers=1) as workers:\n"
        "    print(dict(workers.map(math.factorial, [5], name='once')), flush=True)\n"
        "    sys.stdin.read()\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with psutil.Popen([sys.executable, tmp_path / "script.py"], env=environment, text=True, **pipes) as script:
        assert script.stdout.readline() == f"{{5: {math.factorial(5)}}}\n"
        (worker,) = script.children()
        script.kill()
    wait_for(lambda: not worker.is_running() or worker.status() == psutil.STATUS_ZOMBIE)


def test_a_closed_connection_does_not_break_the_next_one():
    security = tls.security(tls.new_credentials())

    def pair():
        near, far = socket.socketpair()
        client = security.get_connection_args("client")["ssl_context"].wrap_socket(far, do_handshake_on_connect=False)
        handshake = threading.Thread(target=client.do_handshake)
        handshake.start()
        server = security.get_listen_args("scheduler")["ssl_context"].wrap_socket(near, server_side=True)
        handshake.join()
        return server, client

    (broken, gone), (healthy, peer) = pair(), pair()
    with broken, healthy, peer:
        gone.close()
        with pytest.raises(OSError):
            broken.sendall(bytes(10**7))
        healthy.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            healthy.recv(1)


def test_a_function_whose_pickle_differs_every_time_runs(tmp_path):
    """As that of a class from an extension's file may."""

    class Restless:
        def __call__(self, item):
            return item

        def __getstate__(self):
            return {"mark": uuid.uuid4().hex}

    with workers_in(tmp_path, mode="threads") as workers:
        assert dict(workers.map(Restless(), [1, 2], name="restless")) == {1: 1, 2: 2}


@pytest.mark.parametrize("mode", ["serial", "threads", pytest.param("local", marks=pytest.mark.slow)])
def test_the_steps_of_a_task_arrive_while_it_runs(tmp_path, mode):
    heard = set()

    def hear(item, done):
        heard.add((item, done))
        (tmp_path / "heard").touch()

    with workers_in(tmp_path, mode=mode) as workers:
        list(workers.map(partial(step_and_wait, tmp_path / "heard"), [7], name="step", on_steps=hear))
    assert heard == {(7, 7)}


BLAS_THREADS = """
import pathlib, numpy, threadpoolctl
from mpiscar.communicator import SERIAL
from mpiscar.parallel.dask.workers import open_workers
from mpiscar.parallel.settings import DaskTable, SlurmTable

def most_threads(_):
    return max(pool["num_threads"] for pool in threadpoolctl.threadpool_info())

before = most_threads(0)
with open_workers(SERIAL, DaskTable(mode="threads", dashboard_port=0), SlurmTable(), pathlib.Path()) as workers:
    in_tasks = {threads for _, threads in workers.map(most_threads, range(20), name="threads")}
print(before, in_tasks, most_threads(0))
"""


@pytest.mark.skipif(usable_cores() < 2, reason="needs two cores")
def test_each_task_has_one_blas_thread_and_the_caller_gets_its_own_back():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output([sys.executable, "-c", BLAS_THREADS], env=environment, text=True) == "2 {1} 2\n"
