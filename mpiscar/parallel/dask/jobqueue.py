"""Workers as SLURM jobs of their own, through dask-jobqueue."""

import math
import shlex
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from dask_jobqueue.slurm import SLURMCluster, SLURMJob
from distributed.deploy.spec import ProcessInterface

from mpiscar.errors import MpiscarError
from mpiscar.parallel.dask import tls
from mpiscar.parallel.dask.pages import DaskPages
from mpiscar.parallel.dask.pools import WORKER_MODULE, Launch, Pool, worker_variables
from mpiscar.parallel.dask.servers import allow_connections, reachable_host, scheduler_options, starting_dask
from mpiscar.parallel.settings import DaskTable, SlurmTable, parse_time
from mpiscar.parallel.slurm import commands as slurm
from mpiscar.parallel.slurm.scripts import module_lines, shebang
from mpiscar.parallel.slurm.submission import LOGS
from mpiscar.spectrum.settings import parse_size

_DEFAULT_JOBS = 2
_DEFAULT_TIME = "01:00:00"
_BYTES_PER_THREAD = 4e9
_POLL_SECONDS = 10


class _Job(SLURMJob):
    """Hands its worker the credentials in sbatch's environment. dask-jobqueue would write them to the shared disk."""

    def __init__(self, *arguments: Any, credentials: str, **options: Any) -> None:
        super().__init__(*arguments, **options | {"security": None})
        self._credentials = credentials
        self.failure: MpiscarError | None = None  # kept for `revive`, since Dask would only log it

    async def start(self) -> None:
        try:
            self.job_id = slurm.submit(self.job_script(), variables=worker_variables(self._credentials))
        except MpiscarError as error:
            self.failure = error
        await ProcessInterface.start(self)

    async def close(self) -> None:
        await super().close()
        await ProcessInterface.close(self)  # Dask insists on this for a job that is still referred to


class _Cluster(SLURMCluster):
    def _get_worker_security(self, security: object) -> None:
        return None


def on_queued_jobs(launch: Launch, site: SlurmTable) -> Pool:
    """`dask.workers` jobs of `dask.threads` cores. One that ends, say at its time limit, is replaced."""
    slurm.require()
    jobs = launch.settings.workers or _DEFAULT_JOBS
    allow_connections(jobs)
    logs = launch.folder.resolve() / LOGS
    logs.mkdir(exist_ok=True)
    pages = DaskPages()
    with starting_dask():
        cluster = _new_cluster(launch.settings, site, pages, logs)
    client = launch.connect(cluster, pages)
    cluster.scale(jobs=jobs)
    asked = time.monotonic()

    def revive() -> int:
        nonlocal asked
        for job in list(cluster.workers.values()):
            if job.failure:
                raise MpiscarError(f"{job.failure} Check the [slurm] table.")
        if time.monotonic() < asked + _POLL_SECONDS or len(client.nthreads()) >= jobs:
            return 0
        asked = time.monotonic()
        return _replace_ended(cluster, jobs)

    return Pool(client, 1, revive, f"Their logs are in {logs}.")


def _new_cluster(settings: DaskTable, site: SlurmTable, pages: DaskPages, logs: Path) -> _Cluster:
    threads = settings.threads or 1
    credentials = tls.new_credentials()
    memory = parse_size(site.memory) if site.memory else threads * _BYTES_PER_THREAD
    host = reachable_host(settings.interface)
    return _Cluster(
        job_cls=_Job,  # type: ignore[arg-type]
        scheduler_options=scheduler_options(pages) | {"host": host, "port": 0},
        protocol="tls",
        security=tls.security(credentials),
        credentials=credentials,
        silence_logs=False,
        job_name="mpiscar-worker",
        cores=threads,
        processes=1,
        memory=f"{math.ceil(memory)}B",
        job_mem=slurm.memory_text(memory),
        walltime=slurm.limit_text(parse_time(site.time or _DEFAULT_TIME)),
        job_extra_directives=[
            slurm.option("chdir", logs),
            "--output=worker-%j.log",
            "--export=ALL",
            *slurm.site_options(site),
        ],
        job_directives_skip=["--mem="] if slurm.sets_memory(site) else [],
        shebang=shebang(site),
        job_script_prologue=module_lines(site),
        python=f"exec {shlex.quote(sys.executable)} -P",
        worker_command=WORKER_MODULE,
    )


def _replace_ended(cluster: _Cluster, jobs: int) -> int:
    """Returns how many jobs had left SLURM's queue."""
    names = {job.job_id: name for name, job in dict(cluster.workers).items() if job.job_id}
    with suppress(MpiscarError):  # a busy SLURM is asked again later
        alive = {job.number for job in slurm.queued(names)}
        for number in names.keys() - alive:
            cluster.worker_spec.pop(names[number], None)
    missing = jobs - len(cluster.worker_spec)
    cluster.scale(jobs=jobs)
    return missing
