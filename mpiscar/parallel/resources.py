"""How much memory and disk this launch may use."""

import os
import resource
import shutil
import socket
from collections import Counter
from pathlib import Path

from mpiscar.communicator import Communicator
from mpiscar.spectrum.request import Machine

_USABLE_SHARE = 0.92  # of the physical memory; the system needs the rest
_MEBIBYTE = 2**20


def memory_limit(ranks_on_node: int = 1) -> float:
    """Bytes on this node: the least of its memory, the cgroup's limit, SLURM's grant and `ulimit -v`."""
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    limits = [_USABLE_SHARE * physical, *_cgroup_limits(), _slurm_grant(), ranks_on_node * address_space]
    return min(limit for limit in limits if limit > 0)


def _slurm_grant() -> int:
    """Bytes on this node, or 0 outside a job."""
    per_node = int(os.environ.get("SLURM_MEM_PER_NODE", 0))
    per_core = int(os.environ.get("SLURM_MEM_PER_CPU", 0))
    cores = int(os.environ.get("SLURM_CPUS_ON_NODE", 1))
    return _MEBIBYTE * (per_node or per_core * cores)


def _cgroup_limits(listing: Path = Path("/proc/self/cgroup"), mount: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """A limit on any enclosing group binds too."""
    files = []
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            group = Path(path.lstrip("/"))
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # cgroup v1 or v2
            files += [mount / controllers / level / name for level in (group, *group.parents)]
    values = [file.read_text().strip() for file in files if os.access(file, os.R_OK)]
    return [int(value) for value in values if value.isdigit()]


def describe_machine(comm: Communicator, folder: Path, memory: float | None = None) -> Machine:
    """Collective. `memory` is the user's own limit for each node."""
    hosts = Counter(comm.allgather(socket.gethostname()))
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    memories, disks = zip(
        *comm.allgather((memory_limit(hosts[socket.gethostname()]), shutil.disk_usage(existing).free)), strict=True
    )
    return Machine(memory or min(memories), min(disks), comm.size, max(hosts.values()))
