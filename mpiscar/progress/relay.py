"""Bring the other ranks' progress to rank 0, which may be busy with its own work or waiting inside an MPI call.

Each rank's news goes through a small file, on a thread. So no rank waits, and only one thread calls MPI.
"""

import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from mpiscar.progress.snapshot import post, read_posted

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from mpiscar.communicator import Communicator

News = TypeVar("News", bound="DataclassInstance")

RELAY_SECONDS = 0.5
_FILES_PER_SECOND = 100  # over all ranks, which spares a cluster's file system


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` every so many seconds, on a thread that has ended when this does."""
    is_over = threading.Event()

    def repeat() -> None:
        while not is_over.wait(seconds):
            action()

    thread = threading.Thread(target=repeat, name="progress", daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()


@contextmanager
def relayed(
    comm: "Communicator", folder: Path, own: Callable[[], News], hear: Callable[[list[News]], None]
) -> Iterator[None]:
    """Collective. On rank 0, `hear` gets the latest of what `own` gives on each other rank.

    It is called at the start, at the end, and now and then in between. The news is a dataclass of JSON values.
    """
    if comm.size == 1:
        yield
        return
    prefix = f"progress-{comm.bcast(uuid.uuid4().hex)}"
    latest = dict(enumerate(comm.gather(0, own()) or ()))
    path = folder / f"{prefix}-{comm.rank}.json"
    told = own()

    def tell() -> None:
        nonlocal told
        news = own()
        if news != told:
            with suppress(OSError):
                folder.mkdir(exist_ok=True)
            post(path, asdict(news))
            told = news

    def listen() -> None:
        with suppress(OSError):
            for file in folder.glob(f"{prefix}-*.json"):
                if record := read_posted(file):
                    latest[int(file.stem.rpartition("-")[2])] = type(told)(**record)
        hear([latest[rank] for rank in range(1, comm.size)])

    if comm.rank == 0:
        hear([latest[rank] for rank in range(1, comm.size)])
    try:
        with repeating(tell if comm.rank else listen, max(RELAY_SECONDS, comm.size / _FILES_PER_SECOND)):
            yield
            last = comm.allgather(own())  # a rank that is done waits here, while its last news travels
    finally:
        with suppress(OSError):
            path.unlink(missing_ok=True)
    if comm.rank == 0:
        hear(last[1:])
