"""SLURM's commands: submitting, and asking about jobs."""

import math
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from mpiscar.errors import InputError, MpiscarError
from mpiscar.parallel.mpi.launcher import users_environment
from mpiscar.parallel.settings import SlurmTable

_CONFIGURATIONS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")
_JOB_VARIABLES = ("SLURM_", "SLURMD_", "SRUN_", "CUDA_VISIBLE_DEVICES")
_CLIENT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT")
_MEMORY_OPTIONS = ("--mem", "--mem-per-cpu", "--mem-per-gpu")


@dataclass(frozen=True)
class QueuedJob:
    """A line of squeue. For an array, `number` is the array's."""

    number: str
    state: str
    reason: str
    time_left: str


def call(*command: str, script: str = "", timeout: float = 60, environment: Mapping[str, str] | None = None) -> str:
    require(command[0])
    try:
        done = subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            timeout=timeout,
            env=environment or users_environment(),
        )
    except subprocess.TimeoutExpired:
        raise MpiscarError(f"SLURM did not answer {command[0]} within {timeout:g} s. Try again later.") from None
    if done.returncode:
        words = re.sub(rf"{command[0]}: (error: |fatal: )?", "", done.stderr).strip().replace("\n", "; ")
        raise MpiscarError(f"{command[0]} failed: {words.rstrip('.')}.")
    return done.stdout


def is_set_up(program: str = "sinfo") -> bool:
    """A system package with no configuration would keep each command waiting while it searched the network for one."""
    path = shutil.which(program)
    if not path:
        return False
    named = {"SLURM_CONF", "SLURM_CONF_SERVER"} & os.environ.keys()
    packaged = Path(path).resolve().parent == Path("/usr/bin")
    return not packaged or bool(named) or any(Path(file).exists() for file in _CONFIGURATIONS)


def require(program: str = "sbatch") -> None:
    if not is_set_up(program):
        raise InputError(
            f"No SLURM cluster is set up on this machine: it needs {program} on the PATH, and a slurm.conf or "
            "SLURM_CONF_SERVER. Log in to the cluster, or use `mpiscar run` with the default dask.mode."
        )


def submit(script: str, *, after: str | None = None, variables: Mapping[str, str] | None = None) -> str:
    """Returns the job's number. It is cancelled if job `after` fails, rather than left waiting for ever."""
    dependency = [f"--dependency=afterok:{after}", "--kill-on-invalid-dep=yes"] if after else []
    environment = _outside_any_job(users_environment()) | dict(variables or {})
    answer = call("sbatch", "--parsable", *dependency, script=script, environment=environment)
    return answer.split()[-1].partition(";")[0]


def _outside_any_job(environment: dict[str, str]) -> dict[str, str]:
    """A new job would inherit the variables of the one that we are in, and its srun dies of two memory requests."""
    if "SLURM_JOB_ID" not in environment:
        return environment
    return {
        name: value
        for name, value in environment.items()
        if name in _CLIENT_VARIABLES or not name.startswith(_JOB_VARIABLES)
    }


def queued(numbers: Collection[str], *, timeout: float = 60) -> list[QueuedJob]:
    """Those of the jobs that have not ended."""
    if not numbers:
        return []
    try:
        lines = call("squeue", "--noheader", f"--jobs={','.join(numbers)}", "--format=%F|%T|%r|%L", timeout=timeout)
    except MpiscarError as error:
        if "Invalid job id" in str(error):  # its answer for a single job that it has forgotten
            return []
        raise
    return [QueuedJob(*line.split("|")) for line in lines.splitlines()]


def option(name: str, value: object) -> str:
    """An option for an #SBATCH line. sbatch splits these itself, and no shell sees them."""
    text = str(value)
    if not text.isprintable():
        raise InputError(f"SLURM cannot take {text!r} for --{name}, since it is not one line of text. Rename it.")
    if re.fullmatch(r"[\w@%+=:,./-]+", text, re.ASCII):
        return f"--{name}={text}"
    escaped = re.sub(r'(["\\])', r"\\\1", text)
    return f'--{name}="{escaped}"'


def site_options(settings: SlurmTable) -> list[str]:
    """What every job of a run is submitted with. They come last, so the user's own win."""
    named = {"partition": settings.partition, "account": settings.account, "qos": settings.qos}
    options = [option(name, value) for name, value in named.items() if value]
    for text in settings.options:
        name, _, value = text.partition("=")
        options.append(option(name.removeprefix("--"), value) if value else name)
    return options


def sets_memory(settings: SlurmTable) -> bool:
    """Whether the user's own options ask for memory. sbatch refuses two ways of asking."""
    return any(text.partition("=")[0] in _MEMORY_OPTIONS for text in settings.options)


def sets_gpus(settings: SlurmTable) -> bool:
    return any(text.startswith(("--gres=gpu", "--gpus")) for text in settings.options)


def memory_text(size: float) -> str:
    return f"{math.ceil(size / 2**20)}M"


def limit_text(seconds: float) -> str:
    hours, minutes = divmod(math.ceil(seconds / 60), 60)
    return f"{hours:02}:{minutes:02}:00"
