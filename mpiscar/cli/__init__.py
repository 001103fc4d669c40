"""The `mpiscar` command. Heavy libraries load inside the commands that use them."""

import atexit
import gc
import logging
import os
import sys
from contextlib import redirect_stdout

from mpiscar.api import GC_THRESHOLD
from mpiscar.cli.extensions import load_extensions
from mpiscar.cli.failures import report
from mpiscar.parallel.mpi.launcher import launched_rank, launched_size, prepare_process
from mpiscar.workflow.stages import STAGES

_TYPER_INTERRUPTED = 130  # what Typer makes of Ctrl-C, with no message


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)  # or Python's last collections would scan every module, for 0.2 s
    prepare_process()
    rank = launched_rank()
    try:
        load_extensions()
        collective = _is_collective(sys.argv[1:])
        if rank and not collective:
            return
        from mpiscar.parallel.stopping import listen_for_stop

        listen_for_stop()
        _log_progress(rank)
        if collective and launched_size() > 1:
            from mpiscar.parallel.mpi.world import failing_together, world

            with failing_together(world(), report), redirect_stdout(None if rank else sys.stdout):
                status = _run_command()
        else:
            status = _run_command()
        sys.stdout.flush()
    except BrokenPipeError:  # or Python's own flush at exit would complain
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    except (Exception, KeyboardInterrupt) as error:
        status = report(error, quiet=rank > 0)
    sys.exit(status)


def _run_command() -> int | None:
    """Returns its exit status."""
    from mpiscar.cli.commands import app

    status = app(standalone_mode=False)
    if status == _TYPER_INTERRUPTED:
        raise KeyboardInterrupt
    return status


def _is_collective(arguments: list[str]) -> bool:
    """Whether the command shares its work among all ranks. Under mpirun, rank 0 runs any other command alone."""
    stages = [stage.name for stage in STAGES.values() if stage.help]
    return bool(arguments) and arguments[0] in ("run", "plan", "verify", *stages)


def _log_progress(rank: int) -> None:
    logger = logging.getLogger("mpiscar")
    logger.addHandler(logging.StreamHandler())
    logger.propagate = False
    logger.setLevel(logging.ERROR if rank else logging.INFO)
    logging.getLogger("mpiscar.every_rank").setLevel(logging.INFO)
