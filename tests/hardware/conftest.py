import os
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


@pytest.fixture
def server(monkeypatch, sealed):
    from tests.hardware.stand_in import StandIn

    stand_in = StandIn()
    for name, value in stand_in.environment().items():
        monkeypatch.setenv(name, value)
    yield stand_in
    stand_in.close()


@pytest.fixture(scope="session")
def backend():
    from mpiscar.hardware.simulated import fake_backend

    return cache(fake_backend)


@pytest.fixture(scope="session")
def plan(backend):
    """A campaign on a fake, from the number of qubits and [hardware] keys."""
    from mpiscar.hardware.planning import plan_campaign
    from mpiscar.job.hardware import Hardware
    from mpiscar.qcnn.shallow import shallow_network
    from mpiscar.qcnn.training import Schedule

    def planned(qubits, /, **keys):
        settings = Hardware(**keys)
        return plan_campaign(
            settings,
            backend(settings.backend).target,
            untrained=shallow_network(qubits),
            schedule=Schedule(steps=150, scar_weight=(1.5, 1.5)),
            restarts=1,
            seed=0,
            definition={},
        )

    return planned
