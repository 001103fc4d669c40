"""The [dask] and [slurm] tables: where the work runs. Neither changes a result."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from mpiscar.settings import JobPath, Lower, OneOrMore, Table
from mpiscar.spectrum.settings import parse_size

_TIME = re.compile(r"(?:(\d+)-)?(\d+)(?::([0-5]?\d))?(?::([0-5]?\d))?", re.ASCII)


def parse_time(text: str) -> int:
    """Seconds, from any of SLURM's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S."""
    if not (match := _TIME.fullmatch(text)):
        raise ValueError(f'{text!r} is not a SLURM time. Write it like "04:00:00" or "2-12:00:00".')
    days, *parts = match.groups()
    units = (3600, 60, 1) if days or parts[2] else (60, 1, 0)
    return 86400 * int(days or 0) + sum(unit * int(part or 0) for unit, part in zip(units, parts, strict=True))


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError(f"{text!r} must be one line of text. Correct it, or leave the key out.")
    return text.strip()


Line = Annotated[str, AfterValidator(_one_line)]
Count = Annotated[int, Field(ge=1, le=100_000)]


class DaskTable(Table):
    mode: Lower[Literal["auto", "mpi", "local", "threads", "srun", "slurm", "existing", "serial"]] = "auto"
    workers: Count | None = None
    threads: Count | None = None
    interface: Line | None = None
    dashboard_port: int = Field(default=8787, ge=0, le=65535)
    performance_report: bool = False
    scheduler: Line | None = None
    tls_ca_file: JobPath | None = None
    tls_cert: JobPath | None = None
    tls_key: JobPath | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mode == "existing" and not self.scheduler:
            raise ValueError('mode = "existing" needs the address, as in scheduler = "tls://node17:8786".')
        if self.scheduler and self.mode not in ("auto", "existing"):
            raise ValueError(f'mode = "{self.mode}" starts its own scheduler. Leave out either mode or scheduler.')
        if self.scheduler and not re.fullmatch(r"((tcp|tls)://)?[^/\s]+:\d+", self.scheduler):
            raise ValueError(f'scheduler must look like "tls://node17:8786", not {self.scheduler!r}.')
        if (self.tls_ca_file or self.tls_cert or self.tls_key) and not (
            self.scheduler and self.tls_ca_file and self.tls_cert
        ):
            raise ValueError("TLS files are for an existing scheduler. Give scheduler, tls_ca_file and tls_cert.")
        return self


class SlurmTable(Table):
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    time: str | None = None
    nodes: Count | None = None
    ranks_per_node: Count | None = None
    memory: str | None = None
    modules: OneOrMore[Line] = ()
    launcher: Lower[Literal["mpirun", "srun", "none"]] | None = None
    options: OneOrMore[Line] = ()
    warning: Count | None = None
    array_limit: Count | None = None

    @field_validator("account", "partition", "qos", "time", mode="before")
    @classmethod
    def _numbers_are_text(cls, value: object) -> object:
        """Accounts are often numbers, and TOML reads a bare 04:00:00 as a time of day."""
        return str(value) if isinstance(value, int) or hasattr(value, "isoformat") else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.memory:
            parse_size(self.memory)
        if self.time is not None and parse_time(self.time) < 60:
            raise ValueError(f'time = "{self.time}" is under a minute. Write hours like "04:00:00".')
        if self.time and self.warning and self.warning >= parse_time(self.time):
            raise ValueError("warning, in seconds before the time limit, must be shorter than time.")
        for option in self.options:
            if not re.match(r"--[a-z][a-z-]*(=|$)", option):
                raise ValueError(f'options holds sbatch options like "--constraint=zen5", not {option!r}.')
        return self
