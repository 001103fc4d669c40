"""Scores from Aer on a group of MPI ranks, which all work on the same state.

Aer's MPI build starts MPI when it is imported, so only the groups launched here ever see it. `aer_rank` is their
program.
"""

import json
import math
import os
import sys
import tempfile
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mpiscar.errors import InputError
from mpiscar.parallel.mpi.groups import GroupFailed, run_group
from mpiscar.parallel.mpi.launcher import launched_rank
from mpiscar.qcnn.engines import aer
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import Noise, SiteBasis

_REMEDY = 'Run scripts/build-aer-mpi from a checkout of mpiscar, or use engine = "aer" or "native".'


def build_folder() -> Path:
    """Where scripts/build-aer-mpi puts its build. Checkouts with the same Python and Aer share one."""
    if chosen := os.environ.get("MPISCAR_AER_MPI"):
        return Path(chosen).resolve()
    data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return data / "mpiscar" / f"aer-mpi-{metadata.version('qiskit-aer')}-{sys.implementation.cache_tag}"


def is_built() -> bool:
    return (build_folder() / "packages" / "qiskit_aer").is_dir()


def probe(ranks: int) -> None:
    """Raise unless a group of this size really shares a circuit."""
    if not is_built():
        raise InputError(
            f"The installed Aer has no MPI, so it cannot use {ranks} ranks, and {build_folder()} holds no build "
            f"that has. {_REMEDY}"
        )
    _probe(build_folder(), ranks)


@cache
def _probe(folder: Path, ranks: int) -> None:
    try:
        _launch(folder, ranks)
    except GroupFailed as failure:
        raise InputError(f"The Aer in {folder} does not run on {ranks} MPI ranks ({failure}). {_REMEDY}") from None


def blocking_qubits(qubits: int, ranks: int) -> int:
    """The largest chunks of which each rank gets one. Left to choose, Aer reports wrong numbers as a success."""
    if (blocking := qubits - math.ceil(math.log2(ranks))) < 2:
        raise InputError(f"{qubits} qubits can be shared by at most {2 ** (qubits - 2)} ranks. Lower qcnn.aer_ranks.")
    return blocking


def check(network: Network, n: int, *, ranks: int, shots: int | None = None, noise: Noise | None = None) -> None:
    blocking_qubits(aer.register_qubits(network, n), ranks)
    aer.check(network, n, shots=shots, noise=noise, ranks=ranks)
    if (ranks > 1 and not is_built()) or (is_built() and launched_rank() == 0):
        probe(ranks)


def scores(
    network: Network,
    basis: SiteBasis,
    states: NDArray,
    *,
    ranks: int,
    shots: int | None = None,
    noise: Noise | None = None,
    seed: int = 0,
) -> NDArray[np.float64]:
    """What `aer.scores` gives, from one launch on this node."""
    if not is_built():
        check(network, basis.lattice.n, ranks=ranks, shots=shots, noise=noise)
        return aer.scores(network, basis, states, shots=shots, noise=noise, seed=seed)
    register = aer.Register.of(network, basis)
    request = {
        "qubits": register.qubits,
        "noise": asdict(noise) if noise else None,
        "options": {"shots": shots, "seed": seed, "blocking_qubits": blocking_qubits(register.qubits, ranks)},
    }
    with tempfile.TemporaryDirectory(prefix="mpiscar-aer-") as name:
        folder = Path(name)
        (folder / "request.json").write_text(json.dumps(request))
        (folder / "network.json").write_text(network.to_json())
        np.savez(folder / "states.npz", indices=register.indices, places=register.places, states=states)
        try:
            _launch(build_folder(), ranks, name)
        except GroupFailed as failure:
            raise GroupFailed(
                f"An Aer MPI group failed ({failure}). Its batch was not saved, and the finished ones were: run the "
                "same command again. If a rank ran out of memory, lower qcnn.aer_ranks."
            ) from None
        return np.load(folder / "scores.npy")


def _launch(build: Path, ranks: int, *arguments: str) -> None:
    run_group(["-m", "mpiscar.qcnn.engines.aer_rank", str(ranks), *arguments], ranks, first_on_path=build / "packages")
