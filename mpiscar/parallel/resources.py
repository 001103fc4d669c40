"""How much memory and disk this launch may use."""

import os
import resource
import shutil
import socket
from collections import Counter
from pathlib import Path

from mpiscar.communicator import Communicator
from mpiscar.spectrum.request import Machine


def memory_limit(ranks_on_node: int = 1) -> float:
    """Bytes on this node: the least of its memory, the cgroup's limit, SLURM's grant and `ulimit -v`."""
    limits = [0.92 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_cgroup_limits()]
    per_node, per_cpu = (int(os.environ.get(f"SLURM_MEM_PER_{unit}", 0)) for unit in ("NODE", "CPU"))
    limits.append(2**20 * (per_node or per_cpu * int(os.environ.get("SLURM_CPUS_ON_NODE", 1))))
    limits.append(ranks_on_node * resource.getrlimit(resource.RLIMIT_AS)[0])
    return min(limit for limit in limits if limit > 0)


def _cgroup_limits(listing: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """A limit on any enclosing group binds too."""
    limits = []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            group = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for file in (mount / controllers / level / name for level in (group, *group.parents)):
                if os.access(file, os.R_OK) and (text := file.read_text().strip()).isdigit():
                    limits.append(int(text))
    return limits


def describe_machine(comm: Communicator, folder: Path, memory: float | None = None) -> Machine:
    """Collective. `memory` is the user's own limit for each node."""
    hosts = Counter(comm.allgather(socket.gethostname()))
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    memories, disks = zip(
        *comm.allgather((memory_limit(hosts[socket.gethostname()]), shutil.disk_usage(existing).free)), strict=True
    )
    return Machine(memory or min(memories), min(disks), comm.size, max(hosts.values()))
