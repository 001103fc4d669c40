"""A Dask worker as a process of its own: python -m mpiscar.parallel.dask.worker_process ADDRESS.

It is started afresh, not by multiprocessing, so a user's script needs no `if __name__ == "__main__"`.
"""

import argparse
import asyncio
import os
import signal

from mpiscar.parallel.cores import ONE_THREAD


def main() -> None:
    for ignored in (signal.SIGINT, signal.SIGUSR1):  # the run decides when its workers end
        signal.signal(ignored, signal.SIG_IGN)
    os.environ.update(ONE_THREAD)
    parser = argparse.ArgumentParser()
    parser.add_argument("address")
    parser.add_argument("--nthreads", type=int, default=1)
    parser.add_argument("--name")
    arguments, _ = parser.parse_known_args()  # dask-jobqueue adds the options of Dask's own worker
    asyncio.run(_serve(arguments.address, arguments.nthreads, arguments.name))


async def _serve(address: str, threads: int, name: str | None) -> None:
    from mpiscar.parallel.dask import tls
    from mpiscar.parallel.dask.servers import new_worker, quiet_dask

    with quiet_dask():
        worker = await new_worker(address, os.environ.pop(tls.VARIABLE), threads=threads, name=name)
        while worker.status.name not in ("closing", "closed", "failed"):
            await asyncio.sleep(0.1)
    os._exit(0)  # the scheduler is gone, so nobody wants what a task may still be computing


if __name__ == "__main__":
    main()
