"""Workers as SLURM jobs of their own, through dask-jobqueue."""

import math
import os
import shlex
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed.deploy.spec import ProcessInterface

from mpiscar.errors import MpiscarError
from mpiscar.parallel.dask import tls
from mpiscar.parallel.dask.pools import WORKER_MODULE, Pool, connect
from mpiscar.parallel.dask.servers import OwnScheduler, reachable_host, scheduler_options
from mpiscar.parallel.mpi.launcher import users_environment
from mpiscar.parallel.settings import DaskTable, SlurmTable, parse_time
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.scripts import module_lines
from mpiscar.spectrum.settings import parse_size

_DEFAULT_JOBS = 2
_BYTES_PER_THREAD = 4e9
_POLL_SECONDS = 10


class _Job(SLURMJob):
    """Hands its worker the credentials in sbatch's environment. dask-jobqueue would write them to the shared disk."""

    def __init__(self, *arguments: Any, credentials: str, **options: Any) -> None:
        super().__init__(*arguments, **options | {"security": None})
        self._credentials = credentials

    async def start(self) -> None:
        # A failure is kept for `revive`, since Dask would only log it.
        self.failure: MpiscarError | None = None
        try:
            self.job_id = slurm.submit(self.job_script(), environment=_environment(self._credentials))
        except MpiscarError as error:
            self.failure = error
        await ProcessInterface.start(self)

    async def close(self) -> None:
        await super().close()
        await ProcessInterface.close(self)  # Dask insists on this for a job that is still referred to


class _Cluster(SLURMCluster):
    def _get_worker_security(self, security: object) -> None:
        return None


def _environment(credentials: str) -> dict[str, str]:
    """Without the variables of the job that we may be in, which would describe the wrong allocation."""
    kept = {
        name: value for name, value in users_environment().items() if not name.startswith("SLURM_") or "CONF" in name
    }
    return kept | {tls.VARIABLE: credentials, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}


def on_queued_jobs(stack: ExitStack, settings: DaskTable, site: SlurmTable, folder: Path) -> Pool:
    """`dask.workers` jobs of `dask.threads` cores. One that ends, say at its time limit, is replaced."""
    slurm.require()
    jobs, threads, credentials = settings.workers or _DEFAULT_JOBS, settings.threads or 1, tls.new_credentials()
    memory = parse_size(site.memory) if site.memory else threads * _BYTES_PER_THREAD
    logs = folder.resolve() / "slurm"
    logs.mkdir(exist_ok=True)
    options = scheduler_options(reachable_host(settings.interface), credentials, settings.dashboard_port)
    cluster = _Cluster(
        job_cls=_Job,  # type: ignore[arg-type]
        scheduler_cls=OwnScheduler,
        scheduler_options=options,
        security=options["security"],
        credentials=credentials,
        silence_logs=False,
        job_name="mpiscar-worker",
        cores=threads,
        processes=1,
        memory=f"{math.ceil(memory)}B",
        job_mem=f"{math.ceil(memory / 2**20)}M",
        walltime=slurm.limit_text(parse_time(site.time or "60")),
        job_extra_directives=[
            *(slurm.option("chdir", logs), "--output=worker-%j.log", "--export=ALL"),
            *slurm.site_options(site),
        ],
        shebang="#!/bin/bash -l" if site.modules else "#!/bin/bash",
        job_script_prologue=module_lines(site),
        python=f"exec {shlex.quote(sys.executable)} -P",
        worker_command=WORKER_MODULE,
    )
    stack.enter_context(cluster)
    client, asked = connect(stack, cluster.scheduler), time.monotonic()
    cluster.scale(jobs=jobs)

    def revive() -> int:
        nonlocal asked
        started = dict(cluster.workers)
        for failure in filter(None, (getattr(job, "failure", None) for job in started.values())):
            raise MpiscarError(f"{failure} Check the [slurm] table.")
        if time.monotonic() < asked + _POLL_SECONDS or len(cluster.scheduler.workers) >= jobs:
            return 0
        asked, ended = time.monotonic(), []
        with suppress(MpiscarError):  # a busy SLURM is asked again later
            numbers = {job.job_id: name for name, job in started.items() if job.job_id}
            alive = {job.number for job in slurm.queued(numbers)}
            ended = [name for number, name in numbers.items() if number not in alive]
        for name in ended:
            cluster.worker_spec.pop(name, None)
        missing = jobs - len(cluster.worker_spec)
        cluster.scale(jobs=jobs)
        return missing

    return Pool(client, cluster.scheduler, 1, revive, f"Their logs are in {logs}.")
