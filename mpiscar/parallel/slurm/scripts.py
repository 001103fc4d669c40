"""Batch scripts: the one source of what `mpiscar submit` sends and of the templates in jobs/slurm/.

`python -m mpiscar.parallel.slurm.scripts jobs/slurm` writes the templates.
"""

import shlex
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from mpiscar.parallel.settings import SlurmTable, launch_command
from mpiscar.parallel.slurm.commands import limit_text, memory_text, option, sets_gpus, sets_memory, site_options
from mpiscar.parallel.slurm.site import DEFAULT_ARRAY_SIZE
from mpiscar.parallel.slurm.submission import LOGS

_LONGEST_WARNING = 300  # seconds
_GRACE_SHARE = 0.75  # of the warning; the rest is for ending the ranks and requeueing


@dataclass(frozen=True, kw_only=True)
class Size:
    """`memory` is bytes on each node, or 0 to leave it to the site."""

    nodes: int = 1
    tasks_per_node: int = 1
    cores_per_task: int = 1
    gpus_per_node: int = 0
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
    """Runs `mpiscar COMMAND`. With `points` it is a job array over a sweep, of at most `array_size` tasks."""

    name: str
    purpose: str
    command: str
    size: Size
    launcher: str = "mpirun"
    points: int = 0
    array_size: int = DEFAULT_ARRAY_SIZE
    idle_requeues: int | None = None
    settings: SlurmTable = field(default_factory=SlurmTable)
    place: Place | None = None

    def text(self) -> str:
        lines = [shebang(self.settings), f"# {self.purpose}"]
        if not self.place:
            lines.append(f"# Edit the sizes, then: scripts/with-env sbatch jobs/slurm/{self.name}.sbatch JOB RUN")
        lines += [f"#SBATCH {line}" for line in self._options()]
        lines += ["set -e", *module_lines(self.settings), *self._variables(), ""]
        lines.append("# On USR1 the run saves its work and exits 75, and the supervisor calls scontrol requeue.")
        lines.append(f"exec {self._supervisor()} -- \\")
        lines.append(f"    {self._launch()}")
        return "\n".join(lines) + "\n"

    def _variables(self) -> list[str]:
        if not self.place:
            return ["job=${1:?give the job file}", "run=${2:?give the folder for the run}"]
        return [
            f'export PATH={shlex.quote(str(self.place.programs))}:"$PATH"',
            f"export SRUN_CPUS_PER_TASK={self.size.cores_per_task}  # some versions of srun do not inherit it",
            f"job={shlex.quote(str(self.place.job_file))}",
            f"run={shlex.quote(str(self.place.folder))}",
        ]

    def _supervisor(self) -> str:
        command = f'mpiscar supervise "$run" --grace {int(self._warning * _GRACE_SHARE)}'
        if self.idle_requeues:
            command += f" --idle-requeues {self.idle_requeues}"
        return command + self._every

    def _launch(self) -> str:
        launcher = launch_command(self.launcher, nodes=self.size.nodes, ranks_per_node=self.size.tasks_per_node)
        command = f'{shlex.join([*launcher, "mpiscar"])} {self.command} "$job" --out "$run"'
        if self.points:
            command += ' --point "$SLURM_ARRAY_TASK_ID"'
        return command + self._every

    @property
    def _every(self) -> str:
        """In a sweep too large for one array, task I takes the points I, I + array_size, and so on."""
        return f" --every {self.array_size}" if self.points > self.array_size else ""

    @property
    def _warning(self) -> int:
        return self.settings.warning or min(_LONGEST_WARNING, int(self.size.seconds) // 4)

    def _options(self) -> list[str]:
        size = self.size
        log = f"{self.name}-%A_%a.log" if self.points else f"{self.name}-%j.log"
        values = {
            "job-name": f"mpiscar-{self.name}",
            "nodes": size.nodes,
            "ntasks-per-node": size.tasks_per_node,
            "cpus-per-task": size.cores_per_task,
            "gres": f"gpu:{size.gpus_per_node}" if size.gpus_per_node and not sets_gpus(self.settings) else None,
            "mem": memory_text(size.memory) if size.memory and not sets_memory(self.settings) else None,
            "time": limit_text(size.seconds),
            "array": self._array(),
            "chdir": self.place.folder if self.place else None,
            "output": f"{LOGS}/{log}" if self.place else f"mpiscar-{log}",
            "open-mode": "append",
            "export": "ALL",
            "signal": f"B:USR1@{self._warning}",
        }
        sized = [option(name, value) for name, value in values.items() if value]
        return [*sized, "--requeue", *site_options(self.settings)]

    def _array(self) -> str | None:
        if not self.points:
            return None
        indices = f"0-{min(self.points, self.array_size) - 1}"
        return f"{indices}%{self.settings.array_limit}" if self.settings.array_limit else indices


def shebang(settings: SlurmTable) -> str:
    """Only a login shell knows the `module` command."""
    return "#!/bin/bash -l" if settings.modules else "#!/bin/bash"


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
