"""Which cores this process may keep busy, and the variables that keep its children within them."""

import os
import socket
from dataclasses import dataclass

from mpiscar.team import Team

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"), "1")


def own_cores() -> frozenset[int]:
    return frozenset(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


@dataclass(frozen=True)
class Seat:
    """Where this rank sits. `node_cores` are those of all the ranks on its node; `share` is its part of them."""

    node_cores: frozenset[int]
    share: int
    single_node: bool

    @classmethod
    def of(cls, team: Team) -> "Seat":
        """Collective."""
        host, cores = socket.gethostname(), own_cores()
        masks = [mask for name, mask in team.gather((host, cores)) if name == host]
        share = sum(1 / sum(core in mask for mask in masks) for core in cores)
        return cls(frozenset().union(*masks), max(1, int(share + 1e-9)), len(masks) == team.size)

    @property
    def usable(self) -> int:
        """How many cores to use on this node. A grant binds even where nothing enforces it."""
        from dask.system import CPU_COUNT  # knows the cgroup's quota, but sees only this rank's cores

        quota = CPU_COUNT if CPU_COUNT < len(own_cores()) else len(self.node_cores)
        return min(quota, int(os.environ.get("SLURM_CPUS_ON_NODE", quota)))
