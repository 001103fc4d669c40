import os
import threading
from functools import cache

import pytest

from tests.hardware.loopback import loopback_only


@pytest.fixture(autouse=True)
def sealed(monkeypatch, tmp_path):
    """No other host, and none of the developer's accounts, proxies or credential files."""
    from qiskit_ibm_runtime.accounts import management

    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("QISKIT_IBM", "IBM_")):
            monkeypatch.delenv(name)
    (home := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("USAGE_DATA_OPT_OUT", "True")  # or the client walks the stack for every request
    monkeypatch.setattr(management, "_DEFAULT_ACCOUNT_CONFIG_JSON_FILE", str(home / "qiskit-ibm.json"))
    monkeypatch.chdir(home)
    with loopback_only():
        yield
        for thread in threading.enumerate():
            if thread.name == "ibm-request":  # one that timed out must not outlive the guard
                thread.join()


@pytest.fixture
def clock(monkeypatch):
    """The queue's waits take no real time."""
    from mpiscar.hardware.queue import driver, sender, status, tracker
    from tests.hardware.stand_in import Clock

    shared = Clock()
    for module in (driver, sender, status, tracker):
        monkeypatch.setattr(module, "time", shared)
    monkeypatch.setattr("urllib3.Retry.sleep", lambda *_: None)
    return shared


@pytest.fixture
def server(monkeypatch, sealed, clock):
    from tests.hardware.stand_in import StandIn

    stand_in = StandIn(clock)
    for name, value in stand_in.environment().items():
        monkeypatch.setenv(name, value)
    yield stand_in
    stand_in.close()


@pytest.fixture(scope="session")
def backend():
    from mpiscar.hardware.fakes.simulation import fake_backend

    return cache(fake_backend)


@pytest.fixture(scope="session")
def plan(backend):
    """A campaign on a fake for the xorX scar S_1, from the number of qubits and [hardware] keys."""
    from mpiscar.hardware.planning import plan_campaign
    from mpiscar.hardware.scar import exact_scar
    from mpiscar.workflow.job import Job

    def planned(qubits, /, **keys):
        job = Job(model={"name": "xorx", "n": qubits + 2}, hardware=keys)
        target = backend(job.hardware.backend).target
        scar = exact_scar(job.model.build(), 1)
        return plan_campaign(job, job.hardware, scar, target, delay=250e-6, training={"restarts": 1})

    return planned


@pytest.fixture
def bench(tmp_path):
    from tests.hardware.campaigns import Bench

    return Bench(tmp_path)
