"""Batch scripts: the one source of what `mpiscar submit` sends and of the templates in jobs/slurm/.

`python -m mpiscar.parallel.slurm.scripts jobs/slurm` writes the templates.
"""

import math
import shlex
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from mpiscar.parallel.settings import SlurmTable
from mpiscar.parallel.slurm.commands import limit_text, option, site_options

LAUNCHERS = {"mpirun": "mpirun --bind-to none ", "srun": "srun --mpi=pmix ", "none": ""}

_LONGEST_WARNING = 300


@dataclass(frozen=True, kw_only=True)
class Size:
    """`memory` is bytes on each node."""

    nodes: int = 1
    tasks_per_node: int = 1
    cores_per_task: int = 1
    memory: float
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Place:
    """Where a submitted script finds its job, its run's folder and its programs. A template takes arguments."""

    job_file: Path
    folder: Path
    programs: Path


@dataclass(frozen=True, kw_only=True)
class Script:
    """Runs `mpiscar COMMAND`. With `points` it is a job array over a sweep."""

    name: str
    purpose: str
    command: str
    size: Size
    launcher: str = "mpirun"
    points: int = 0
    idle_requeues: int | None = None
    settings: SlurmTable = field(default_factory=SlurmTable)
    place: Place | None = None

    def text(self) -> str:
        lines = ["#!/bin/bash -l" if self.settings.modules else "#!/bin/bash", f"# {self.purpose}"]
        if not self.place:
            lines.append(f"# Edit the sizes, then: scripts/with-env sbatch jobs/slurm/{self.name}.sbatch JOB RUN")
        lines += [f"#SBATCH {line}" for line in self._options()]
        lines += ["set -e", *module_lines(self.settings)]
        if self.place:
            lines.append(f'export PATH={shlex.quote(str(self.place.programs))}:"$PATH"')
            lines += [f"job={shlex.quote(str(self.place.job_file))}", f"run={shlex.quote(str(self.place.folder))}"]
        else:
            lines += ["job=${1:?give the job file}", "run=${2:?give the folder for the run}"]
        idle = f" --idle-requeues {self.idle_requeues}" if self.idle_requeues else ""
        point = ' --point "$SLURM_ARRAY_TASK_ID"' if self.points else ""
        lines += [
            "",
            "# On USR1 the run saves its work and exits 75, and the supervisor calls scontrol requeue.",
            f'exec mpiscar supervise "$run" --grace {self._warning * 3 // 4}{idle} -- \\',
            f'    {LAUNCHERS[self.launcher]}mpiscar {self.command} "$job" --out "$run"{point}',
        ]
        return "\n".join(lines) + "\n"

    @property
    def _warning(self) -> int:
        return self.settings.warning or min(_LONGEST_WARNING, int(self.size.seconds) // 4)

    def _options(self) -> list[str]:
        size, limit = self.size, self.settings.array_limit
        log = f"{self.name}-{'%A_%a' if self.points else '%j'}.log"
        values = {
            "job-name": f"mpiscar-{self.name}",
            "nodes": size.nodes,
            "ntasks-per-node": size.tasks_per_node,
            "cpus-per-task": size.cores_per_task,
            "mem": f"{math.ceil(size.memory / 2**20)}M",
            "time": limit_text(size.seconds),
            "array": self.points and f"0-{self.points - 1}{f'%{limit}' if limit else ''}",
            "chdir": self.place and self.place.folder,
            "output": f"slurm/{log}" if self.place else f"mpiscar-{log}",
            "open-mode": "append",
            "export": "ALL",
            "signal": f"B:USR1@{self._warning}",
        }
        sized = [option(name, value) for name, value in values.items() if value]
        return [*sized, "--requeue", *site_options(self.settings)]


def module_lines(settings: SlurmTable) -> list[str]:
    return [f"module load {shlex.join(module.split())}" for module in settings.modules]


def templates() -> list[Script]:
    size = Size(tasks_per_node=8, memory=32 * 2**30, seconds=4 * 3600)
    return [
        Script(
            name="solve",
            purpose="Find the eigenstates with MPI. `mpiscar plan JOB --ranks N` gives memory and time.",
            command="diagonalize",
            size=replace(size, nodes=2),
        ),
        Script(
            name="classify",
            purpose="Train, classify and report, with a Dask worker on each rank. The log gives the dashboard's link.",
            command="run",
            size=replace(size, nodes=2, tasks_per_node=16),
        ),
        Script(
            name="aer-mpi",
            purpose='For engine = "aer-mpi": each task launches a group on its node, so ask for aer_ranks cores each.',
            command="classify",
            size=replace(size, nodes=2, tasks_per_node=16),
        ),
        Script(
            name="sweep",
            purpose="A task for each point of a sweep: set --array. Then `mpiscar run JOB` joins the tables.",
            command="run",
            size=replace(size, tasks_per_node=2, memory=8 * 2**30, seconds=3600),
            points=10,
        ),
        Script(
            name="hardware",
            purpose="Follow a hardware campaign to its end, sending what is due. The node must be able to reach IBM.",
            command="hardware collect --wait",
            size=Size(memory=4 * 2**30, seconds=24 * 3600),
            launcher="none",
            idle_requeues=14,
        ),
    ]


if __name__ == "__main__":
    for template in templates():
        (Path(sys.argv[1]) / f"{template.name}.sbatch").write_text(template.text())
