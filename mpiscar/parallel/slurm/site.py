"""What a cluster can grant, from `scontrol show`."""

import math
import re
from dataclasses import dataclass

from mpiscar.errors import InputError
from mpiscar.parallel.settings import parse_time
from mpiscar.parallel.slurm.commands import call

DEFAULT_ARRAY_SIZE = 1001

_MEBIBYTE = 2**20
_ANSWER_SECONDS = 20

# SLURM knows a GPU's type, but not its memory. These are the smallest models of each type, in GB.
_GPU_MEMORIES = {"gh200": 96, "h200": 141, "h100": 80, "a100": 40, "l40": 48, "a40": 48, "v100": 16}
_UNKNOWN_GPU_MEMORY = 16


@dataclass(frozen=True, kw_only=True)
class Partition:
    """What one job can get: of each node, as much as the smallest has to give, and `seconds` on up to `nodes`."""

    cores: int
    memory: float
    nodes: int = 1
    seconds: int | None = None
    gpus: int = 0
    gpu_memory: float = _UNKNOWN_GPU_MEMORY * 1e9
    array_size: int = DEFAULT_ARRAY_SIZE
    schedules_memory: bool = True


Fields = dict[str, str]


def describe_partition(names: str | None) -> Partition:
    """`names` is the value of sbatch's --partition, which may list several, or None for the default one."""
    partitions = _chosen(_records("partition"), names)
    listed = ",".join(partition["Nodes"] for partition in partitions if partition["Nodes"] != "(null)")
    if not listed:
        raise InputError(f"The partition {names!r} has no nodes. Set slurm.partition to another.")
    nodes = _records("node", listed)
    configuration = dict(re.findall(r"(?m)^(\w+) *= (.*)$", _show("config")))
    limits = [*partitions, configuration]

    cpus = min(*(int(node.get("CPUEfctv", node["CPUTot"])) for node in nodes), _least(limits, "MaxCPUsPerNode"))
    threads_per_core = max(int(node["ThreadsPerCore"]) for node in nodes)
    free = min(int(node["RealMemory"]) - int(node.get("MemSpecLimit", 0)) for node in nodes)
    megabytes = min(free, _least(limits, "MaxMemPerNode"), cpus * _least(limits, "MaxMemPerCPU"))
    times = [parse_time(partition["MaxTime"]) for partition in partitions if partition["MaxTime"][0].isdigit()]
    scheduler = dict(re.findall(r"(\w+)=(\w+)", configuration.get("SchedulerParameters", "")))
    gpus, gpu_memory = _gpus(nodes)
    return Partition(
        cores=max(1, int(cpus) // threads_per_core),
        memory=megabytes * _MEBIBYTE,
        nodes=int(min(len(nodes), _least(limits, "MaxNodes"))),
        seconds=min(times, default=None),
        gpus=gpus,
        gpu_memory=gpu_memory,
        array_size=int(min(int(configuration["MaxArraySize"]), _least([scheduler], "max_array_tasks"))),
        schedules_memory=free > 1,  # RealMemory is 1 where a site has not set it
    )


def _show(*what: str) -> str:
    return call("scontrol", "--oneliner", "show", *what, timeout=_ANSWER_SECONDS)


def _records(*what: str) -> list[Fields]:
    return [dict(re.findall(r"(\w+)=(\S*)", line)) for line in _show(*what).splitlines() if "=" in line]


def _chosen(partitions: list[Fields], names: str | None) -> list[Fields]:
    if names:
        chosen = [partition for partition in partitions if partition["PartitionName"] in names.split(",")]
    else:
        chosen = [partition for partition in partitions if partition["Default"] == "YES"]
    if not chosen:
        known = ", ".join(sorted(partition["PartitionName"] for partition in partitions))
        problem = f"has no partition {names!r}" if names else "has no default partition"
        raise InputError(f"This cluster {problem}. Set slurm.partition to one of {known}.")
    return chosen


def _least(records: list[Fields], limit: str) -> float:
    """A limit that is missing, 0 or UNLIMITED does not bind."""
    values = [int(record[limit]) for record in records if record.get(limit, "").isdigit()]
    return min(filter(None, values), default=math.inf)


def _gpus(nodes: list[Fields]) -> tuple[int, float]:
    """The fewest GPUs of the nodes that have any, and the bytes of the smallest."""
    found = [re.findall(r"(?:^|,)gpu(?::([^:,(]+))?:(\d+)", node.get("Gres", "")) for node in nodes]
    counts = [sum(int(count) for _, count in of_node) for of_node in found if of_node]
    gigabytes = [_gigabytes_of(kind.lower()) for of_node in found for kind, _ in of_node]
    return min(counts, default=0), 1e9 * min(gigabytes, default=_UNKNOWN_GPU_MEMORY)


def _gigabytes_of(kind: str) -> int:
    in_name = re.search(r"(\d+)gb", kind)
    if in_name:
        return int(in_name[1])
    return next((size for model, size in _GPU_MEMORIES.items() if model in kind), _UNKNOWN_GPU_MEMORY)
