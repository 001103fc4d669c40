"""One rank of an Aer MPI group, run as a module with the arguments RANKS [FOLDER]. Without a folder it only checks."""

import json
import math
import os
import sys
import traceback
from pathlib import Path

import numpy as np

from mpiscar.parallel.mpi.groups import end_with_parent
from mpiscar.parallel.mpi.launcher import launched_rank
from mpiscar.qcnn.engines import aer
from mpiscar.qcnn.network import Network
from mpiscar.qcnn.placement import Noise


def main(ranks: str, folder: str | None = None) -> None:
    import mpi4py

    if launched_rank() == 0:
        end_with_parent()
    mpi4py.rc(initialize=False, finalize=True)  # Aer starts MPI on import, and never finalises it
    import mpi4py.MPI

    _require_shared_state(int(ranks))
    if folder:
        _score(Path(folder))


def _require_shared_state(ranks: int) -> None:
    """A stock Aer, or one built for another MPI, would run the whole circuit on each rank without complaint."""
    from qiskit import QuantumCircuit

    circuit = QuantumCircuit(2 + math.ceil(math.log2(ranks)))
    circuit.h(circuit.qubits)
    circuit.measure_all()
    found = aer.simulate([circuit], method="statevector", blocking_enable=True, blocking_qubits=2).metadata
    if "num_mpi_processes" not in found:
        raise RuntimeError("this Aer was built without MPI")
    if found["num_mpi_processes"] != ranks:
        raise RuntimeError(f"Aer sees {found['num_mpi_processes']} of {ranks} ranks, so it belongs to another MPI")


def _score(folder: Path) -> None:
    request = json.loads((folder / "request.json").read_text())
    stored = np.load(folder / "states.npz")
    register = aer.Register(request["qubits"], stored["indices"], stored["places"])
    noise = Noise(**request["noise"]) if request["noise"] else None
    network = Network.load(folder / "network.json")
    q = aer.register_scores(network, register, stored["states"], noise=noise, **request["options"])
    if launched_rank() == 0:
        np.save(folder / "scores.npy", q)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Exception:
        traceback.print_exc()
        os._exit(1)  # finalising MPI would wait for the other ranks, which wait for this one
