"""What a site can grant, from answers in the form that scontrol gives."""

import pytest

from mpiscar.errors import InputError
from mpiscar.parallel.dask import servers
from mpiscar.parallel.slurm import site

GIB = 2**30
PARTITIONS = """\
PartitionName=cpu Default=YES MaxNodes=2 MaxTime=1-00:00:00 Nodes=c[1-3] MaxMemPerNode=UNLIMITED
PartitionName=shared Default=NO MaxNodes=UNLIMITED MaxTime=UNLIMITED MaxCPUsPerNode=32 Nodes=c[1-3] MaxMemPerCPU=1024
PartitionName=short Default=NO MaxNodes=UNLIMITED MaxTime=00:30:00 Nodes=c[1-3] MaxMemPerNode=65536
PartitionName=gpu Default=NO MaxNodes=UNLIMITED MaxTime=UNLIMITED Nodes=g[1-2]
PartitionName=lab Default=NO MaxNodes=UNLIMITED MaxTime=UNLIMITED Nodes=pc
"""
NODES = {
    "c[1-3]": "NodeName=c CPUEfctv=252 CPUTot=256 Gres=(null) OS=Linux 6.1 #1 RealMemory=262144 MemSpecLimit=8192 "
    "ThreadsPerCore=2\n" * 3,
    "g[1-2]": "NodeName=g1 CPUTot=64 Gres=gpu:a100_80gb:4(S:0-1),nvme:1 RealMemory=524288 ThreadsPerCore=1\n"
    "NodeName=g2 CPUTot=64 Gres=gpu:h200:8(S:0-1) RealMemory=524288 ThreadsPerCore=1\n",
    "pc": "NodeName=pc CPUTot=8 Gres=gpu:1 RealMemory=1 ThreadsPerCore=1\n",
}
CONFIGURATION = (
    "MaxArraySize            = 4001\nMaxMemPerNode = UNLIMITED\nSchedulerParameters = defer,max_array_tasks=500\n"
)


@pytest.fixture(autouse=True)
def scontrol(monkeypatch):
    answers = {"partition": PARTITIONS, "config": CONFIGURATION} | NODES
    monkeypatch.setattr(site, "call", lambda *words, timeout: answers[words[-1]])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (None, {"cores": 126, "memory": 248 * GIB, "nodes": 2, "seconds": 86400, "gpus": 0, "array_size": 500}),
        ("shared", {"cores": 16, "memory": 32 * GIB, "nodes": 3, "seconds": None}),
        ("short", {"memory": 64 * GIB, "seconds": 1800}),
        ("gpu", {"gpus": 4, "gpu_memory": 80e9, "schedules_memory": True}),
        ("lab", {"gpus": 1, "gpu_memory": 16e9, "schedules_memory": False}),
    ],
)
def test_the_limits_of_a_partition(name, expected):
    assert vars(site.describe_partition(name)).items() >= expected.items()


def test_an_unknown_partition_is_named():
    with pytest.raises(InputError, match="one of cpu, gpu, lab, shared, short"):
        site.describe_partition("cup")


def test_a_host_name_that_means_loopback_is_not_given_to_other_nodes(monkeypatch):
    monkeypatch.setattr(servers.socket, "gethostbyname", lambda name: "127.0.1.1")
    monkeypatch.setattr(servers, "network_addresses", lambda: {"eth0": "10.77.0.1"})
    assert servers.reachable_host(None) == "10.77.0.1"
