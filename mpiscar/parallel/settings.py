"""The [dask] and [slurm] tables: where the work runs. Neither changes a result."""

import re
import shlex
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from mpiscar.errors import suggestion
from mpiscar.settings import JobPath, Lower, OneOrMore, Table
from mpiscar.spectrum.settings import parse_size

# Open MPI's and MPICH's mpirun both take --bind-to. Pinned ranks would leave no cores for threads.
LAUNCHERS = {"mpirun": "mpirun --bind-to none", "srun": "srun --mpi=pmix", "none": ""}

_PLACEHOLDERS = ("ranks", "ranks_per_node", "nodes")
_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::([0-5]?\d))?(?::([0-5]?\d))?", re.ASCII)


def parse_time(text: str) -> int:
    """Seconds, from any of SLURM's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    match = _TIME.fullmatch(text)
    if not match:
        raise ValueError(f'{text!r} is not a SLURM time. Write it like "04:00:00" or "2-12:00:00".')
    days, *parts = match.groups()
    starts_with_hours = days is not None or parts[2] is not None
    units = (3600, 60, 1) if starts_with_hours else (60, 1, 0)
    return 86400 * int(days or 0) + sum(unit * int(part or 0) for unit, part in zip(units, parts, strict=True))


def launch_command(launcher: str, *, nodes: int, ranks_per_node: int) -> list[str]:
    """The words that go before a program, for a value of slurm.launcher."""
    command = LAUNCHERS.get(launcher, launcher)
    for name, value in zip(_PLACEHOLDERS, (nodes * ranks_per_node, ranks_per_node, nodes), strict=True):
        command = command.replace(f"{{{name}}}", str(value))
    return shlex.split(command)


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"{text!r} must be one line of text. Correct it, or leave the key out.")
    return text.strip()


Line = Annotated[str, AfterValidator(_one_line)]
Count = Annotated[int, Field(ge=1, le=100_000)]


class DaskTable(Table):
    mode: Lower[Literal["auto", "mpi", "local", "threads", "srun", "slurm", "existing", "serial"]] = Field(
        default="auto",
        description="Where the workers run. `auto` takes the launch's ranks, or else this machine's cores.",
    )
    workers: Count | None = Field(default=None, description="How many workers to start. Left out, the mode decides.")
    threads: Count | None = Field(default=None, description="The threads of each worker. Left out, the mode decides.")
    interface: Line | None = Field(
        default=None, description='The network between nodes, such as `"ib0"`. Left out, that of the host\'s name.'
    )
    dashboard_port: int = Field(
        default=8787, ge=0, le=65535, description="The dashboard's port. If it is in use, a free one is taken."
    )
    performance_report: bool = Field(
        default=False, description="Whether to save Dask's report as `RUN/dask-performance.html`."
    )
    scheduler: Line | None = Field(
        default=None, description='The address of your own scheduler, as in `"tls://node17:8786"`.'
    )
    tls_ca_file: JobPath | None = Field(default=None, description="The certificate authority of your own scheduler.")
    tls_cert: JobPath | None = Field(default=None, description="The client's certificate for your own scheduler.")
    tls_key: JobPath | None = Field(default=None, description="The client's key, unless `tls_cert` holds it.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mode == "existing" and not self.scheduler:
            raise ValueError('mode = "existing" needs the address, as in scheduler = "tls://node17:8786".')
        if self.scheduler and self.mode not in ("auto", "existing"):
            raise ValueError(f'mode = "{self.mode}" starts its own scheduler. Leave out either mode or scheduler.')
        if self.scheduler and not re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d+", self.scheduler):
            raise ValueError(f'scheduler must look like "tls://node17:8786", not {self.scheduler!r}.')
        names_tls_files = self.tls_ca_file or self.tls_cert or self.tls_key
        if names_tls_files and not (self.scheduler and self.tls_ca_file and self.tls_cert):
            raise ValueError("TLS files are for an existing scheduler. Give scheduler, tls_ca_file and tls_cert.")
        return self


class SlurmTable(Table):
    partition: Line | None = Field(default=None, description="As in `sbatch`. Left out, the site's default.")
    account: Line | None = Field(default=None, description="As in `sbatch`. Left out, the site's default.")
    qos: Line | None = Field(default=None, description="As in `sbatch`. Left out, the site's default.")
    time: str | None = Field(
        default=None,
        description="Each job's limit, in any of SLURM's forms. Left out, the plan's, within the partition's.",
    )
    nodes: Count | None = Field(
        default=None,
        description="The nodes of each job. Left out, the fewest that hold the solve, and one for later stages.",
    )
    ranks_per_node: Count | None = Field(
        default=None, description="The MPI ranks on each node. Left out, the fewest that are nearly the fastest."
    )
    memory: str | None = Field(
        default=None, description='The memory of each node, such as `"200GB"`. Left out, the plan\'s.'
    )
    gpus_per_node: Count | None = Field(
        default=None,
        description='The GPUs on each node of the solve, one for each rank. Left out, none, unless `device = "gpu"`.',
    )
    gpu_memory: str | None = Field(
        default=None, description="The memory of one GPU, for the plan. Left out, a guess from its type in SLURM."
    )
    modules: OneOrMore[Line] = Field(default=(), description="The modules that each script loads first.")
    launcher: Line | None = Field(
        default=None,
        description='What starts the ranks: `"mpirun"`, `"srun"` (with PMIx), `"none"`, or a whole command such as '
        '`"srun --mpi=cray_shasta"`, in which `{ranks}`, `{ranks_per_node}` and `{nodes}` are filled in. '
        'Left out, `"mpirun"`, or `"none"` without mpi4py.',
    )
    options: OneOrMore[Line] = Field(default=(), description='More `sbatch` options, such as `["--constraint=zen5"]`.')
    warning: Count | None = Field(
        default=None,
        description="How many seconds before its limit a job stops. Left out, 300 or a quarter of the limit.",
    )
    array_limit: Count | None = Field(default=None, description="The most tasks of a sweep that run at once.")

    @field_validator("launcher")
    @classmethod
    def _a_command(cls, launcher: str | None) -> str | None:
        if launcher is None:
            return None
        if launcher.lower() in LAUNCHERS:
            return launcher.lower()
        try:
            shlex.split(launcher)
        except ValueError:
            raise ValueError(f"{launcher!r} has an unclosed quote. Write it as you would in a shell.") from None
        for name in re.findall(r"\{(\w*)\}", launcher):
            if name not in _PLACEHOLDERS:
                raise ValueError(f"{{{name}}} cannot be filled in. {suggestion(name, list(_PLACEHOLDERS))}")
        return launcher

    @field_validator("account", "partition", "qos", "time", mode="before")
    @classmethod
    def _numbers_are_text(cls, value: object) -> object:
        """Accounts are often numbers, and TOML reads a bare 04:00:00 as a time of day."""
        return str(value) if isinstance(value, int) or hasattr(value, "isoformat") else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for size in filter(None, (self.memory, self.gpu_memory)):
            parse_size(size)
        if self.time is not None and parse_time(self.time) < 60:
            raise ValueError(f'time = "{self.time}" is under a minute. Write hours like "04:00:00".')
        if self.time and self.warning and self.warning >= parse_time(self.time):
            raise ValueError("warning, in seconds before the time limit, must be shorter than time.")
        for option in self.options:
            if not re.match(r"--[a-z][a-z-]*(=|$)", option):
                raise ValueError(f'options holds sbatch options like "--constraint=zen5", not {option!r}.')
        return self
