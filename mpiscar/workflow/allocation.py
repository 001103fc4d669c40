"""`mpiscar doctor` inside a SLURM allocation: the launcher, the shared folder, its lock and Dask, between real nodes.

The doctor launches this module on every rank, and rank 0 prints a line of JSON for each finding.
"""

import json
import os
import shlex
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, nullcontext, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, STDOUT
from typing import Literal, NamedTuple

from mpiscar.communicator import Communicator
from mpiscar.errors import InputError, MpiscarError
from mpiscar.files import exclusive_lock
from mpiscar.parallel.mpi.groups import last_words
from mpiscar.parallel.mpi.launcher import users_environment
from mpiscar.parallel.mpi.world import failing_together, world
from mpiscar.parallel.settings import DaskTable, SlurmTable, launch_command
from mpiscar.text import counted

_LAUNCHERS = ("mpirun", "srun", "srun --mpi=pmi2", "srun --mpi=cray_shasta", "mpiexec -n {ranks}")
_LAUNCH_SECONDS = 300
_CACHE_SECONDS = 70  # NFS may remember for 60 s that a file did not exist
_CONNECT_SECONDS = 3
_MARK = "mpiscar-doctor "  # launchers print lines of their own


class Finding(NamedTuple):
    """`detail` says what was found, or what to do."""

    part: str
    verdict: Literal["ok", "missing", "broken"]
    detail: str


def examine_allocation(folder: Path, slurm: SlurmTable, dask: DaskTable) -> Iterator[Finding]:
    """Try the job's launcher, and then the usual ones, until one starts a single MPI world on all the nodes."""
    nodes = int(os.environ.get("SLURM_JOB_NUM_NODES", 1))
    ranks = int(os.environ.get("SLURM_NTASKS", nodes))
    if ranks == 1:
        yield Finding("launcher", "missing", "this allocation has one task. Try `salloc --nodes=2 mpiscar doctor`.")
        return
    own = slurm.launcher if slurm.launcher and slurm.launcher != "none" else "mpirun"
    failures = []
    with tempfile.TemporaryDirectory(prefix=".mpiscar-doctor-", dir=folder) as scratch:
        for launcher in dict.fromkeys([own, *_LAUNCHERS]):
            command = launch_command(launcher, nodes=nodes, ranks_per_node=ranks // nodes)
            try:
                spread, *findings = _launch(command, [scratch, str(nodes), dask.interface or ""])
            except MpiscarError as error:
                failures.append(f"`{shlex.join(command)}` fails ({error})")
                continue
            if failures:
                yield Finding("launcher", "broken", f'{failures[0]}. Set slurm.launcher = "{launcher}", which works.')
            else:
                yield spread._replace(detail=f"`{shlex.join(command)}` started {spread.detail}")
            yield from findings
            return
    yield Finding("launcher", "broken", f"{failures[0]}, and so do the usual others. Set slurm.launcher to the site's.")


def _launch(launcher: list[str], arguments: list[str]) -> list[Finding]:
    command = [*launcher, sys.executable, "-P", "-m", __name__, *arguments]
    environment = users_environment() | {"SLURM_OVERLAP": "1"}  # an interactive shell holds the tasks already
    try:
        process = subprocess.Popen(
            command, env=environment, stdin=DEVNULL, stdout=PIPE, stderr=STDOUT, errors="replace"
        )
    except OSError as error:
        raise MpiscarError(error.strerror) from None
    try:
        output, _ = process.communicate(timeout=_LAUNCH_SECONDS)
    except subprocess.TimeoutExpired:
        process.terminate()  # unlike a kill, this lets the launcher end its ranks
        output = f"{process.communicate()[0]}\nTimeoutError: no answer in {_LAUNCH_SECONDS} s"
    lines = [line.partition(_MARK)[2] for line in output.splitlines() if _MARK in line]
    findings = [Finding(*json.loads(line)) for line in lines]
    if not findings:
        raise MpiscarError(last_words(output).rstrip("."))
    if process.returncode:
        findings.append(Finding("nodes", "broken", f"the checks ended early: {last_words(output)}"))
    return findings


def _findings(comm: Communicator, scratch: Path, nodes: int, interface: str | None) -> Iterator[Finding]:
    """Collective."""
    hosts = comm.allgather(socket.gethostname())
    if comm.size == 1 or len(set(hosts)) < nodes:
        raise InputError(f"it starts {counted(comm.size, 'rank')} on {len(set(hosts))} of the {nodes} nodes")
    yield Finding("launcher", "ok", f"{comm.size} ranks on {counted(len(set(hosts)), 'node')}")
    shared = _shared_folder(comm, scratch)
    yield shared
    if shared.verdict == "ok":
        yield _lock(comm, scratch)
    yield _dask(comm, scratch, interface)


def _hosts_where(comm: Communicator, condition: bool) -> str:
    return ", ".join(sorted(set(filter(None, comm.allgather(socket.gethostname() if condition else "")))))


def _shared_folder(comm: Communicator, scratch: Path) -> Finding:
    deadline = time.monotonic() + _CACHE_SECONDS
    while scratch.parent.is_dir() and not scratch.is_dir() and time.monotonic() < deadline:
        time.sleep(0.5)
    blind = _hosts_where(comm, not os.access(scratch, os.W_OK))
    if blind:
        return Finding("folder", "broken", f"{blind} cannot write to {scratch.parent}. Give --out a shared folder.")
    return Finding("folder", "ok", f"every node can write to {scratch.parent}")


def _lock(comm: Communicator, scratch: Path) -> Finding:
    """Rank 0 holds the lock, and every other rank must be refused it."""
    with ExitStack() as stack:
        refusal = comm.bcast(_take(stack, scratch) if comm.rank == 0 else None)
        if refusal:
            return Finding("lock", "broken", refusal)
        with ExitStack() as attempt:
            intruders = _hosts_where(comm, comm.rank > 0 and not _take(attempt, scratch))
    if intruders:
        return Finding("lock", "broken", f"it does not keep out {intruders}. Give --out another file system.")
    return Finding("lock", "ok", "while one rank holds it, all the others are refused")


def _take(stack: ExitStack, scratch: Path) -> str | None:
    """Returns why the lock could not be taken, if so."""
    try:
        stack.enter_context(exclusive_lock(scratch / "lock"))
    except InputError as error:
        return str(error)
    return None


def _dask(comm: Communicator, scratch: Path, interface: str | None) -> Finding:
    from mpiscar.parallel.dask.servers import network_addresses
    from mpiscar.parallel.dask.workers import open_workers

    if not _all_reach_rank_0(comm, interface):
        names = comm.bcast(list(network_addresses()))
        working = [name for name in names if _all_reach_rank_0(comm, name)]
        remedy = f'Set dask.interface = "{working[0]}".' if working else 'A firewall? Set dask.mode = "local".'
        return Finding("network", "broken", f"Dask's scheduler cannot be reached from every node. {remedy}")
    with open_workers(comm, DaskTable(interface=interface, dashboard_port=0), SlurmTable(), scratch) as workers:
        if workers:
            list(workers.map(abs, range(comm.size), name="doctor"))
    return Finding("network", "ok", f"{comm.size} Dask workers joined their scheduler over TLS, and ran tasks")


def _all_reach_rank_0(comm: Communicator, interface: str | None) -> bool:
    """Dask itself would try for minutes."""
    from mpiscar.parallel.dask.servers import reachable_host

    with ExitStack() as stack:
        address = None
        if comm.rank == 0:
            with suppress(InputError, OSError):
                server = socket.create_server((reachable_host(interface), 0), backlog=comm.size)
                address = stack.enter_context(server).getsockname()
        address = comm.bcast(address)
        reached = False
        if address:
            with suppress(OSError), socket.create_connection(address, _CONNECT_SECONDS):
                reached = True
        return all(comm.allgather(reached))


def _main(scratch: str, nodes: str, interface: str) -> None:
    def report(error: BaseException) -> int:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        return 1

    comm = world()
    with failing_together(comm, report) if comm.size > 1 else nullcontext():
        for finding in _findings(comm, Path(scratch), int(nodes), interface or None):
            if comm.rank == 0:
                print(_MARK + json.dumps(finding), flush=True)


if __name__ == "__main__":
    _main(*sys.argv[1:])
