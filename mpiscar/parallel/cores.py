"""Which cores this process and its children may keep busy."""

import os
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction

from mpiscar.communicator import Communicator

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")

# A launcher pins each rank to its own cores. These are the cores of the other ranks on this node.
_neighbours_cores: set[int] = set()


def own_cores() -> set[int]:
    return set(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def usable_cores() -> int:
    """How many cores this launch has on this node. A grant binds even where nothing enforces it."""
    from dask.system import CPU_COUNT  # it knows the cgroup's quota, but only this rank's cores

    cores = CPU_COUNT if len(own_cores()) > CPU_COUNT else len(own_cores() | _neighbours_cores)
    return min(cores, int(os.environ.get("SLURM_CPUS_ON_NODE", cores)))


@contextmanager
def on_node_cores() -> Iterator[None]:
    """Unpin the calling thread, so that a process started from it is not confined to one rank's cores."""
    before = own_cores()
    if _neighbours_cores <= before:
        yield
        return
    os.sched_setaffinity(0, before | _neighbours_cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@dataclass(frozen=True)
class CoreShare:
    """Where this rank sits. `share` is its part of the cores that it may run on."""

    share: int
    single_node: bool

    @classmethod
    def of(cls, comm: Communicator) -> "CoreShare":
        """Collective."""
        host = socket.gethostname()
        cores = own_cores()
        masks = [mask for name, mask in comm.allgather((host, cores)) if name == host]
        _neighbours_cores.update(set().union(*masks) - cores)
        ranks_on_core = Counter(core for mask in masks for core in mask)
        share = sum(Fraction(1, ranks_on_core[core]) for core in cores)
        return cls(share=max(1, int(share)), single_node=len(masks) == comm.size)
