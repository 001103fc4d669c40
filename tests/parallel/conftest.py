import shutil

import numpy as np
import pytest

import mpiscar
from mpiscar.qcnn.layout import enhanced_qcnn
from tests.parallel.support import MODEL, Solved, local_slurm
from tests.qcnn.reference import with_random_angles


@pytest.fixture(scope="session")
def solved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("solved")
    network = folder / "network.json"
    network.write_text(with_random_angles(enhanced_qcnn(MODEL["n"]), np.random.default_rng(0)).to_json())
    job = {"model": MODEL, "qcnn": {"network": network}, "dask": {"mode": "serial"}}
    mpiscar.run(job, folder / "states", until="diagonalize")
    shutil.copytree(folder / "states", folder / "scored")
    q = mpiscar.run(job, folder / "scored", until="classify").table()["q"].to_numpy()
    assert q.std() > 1e-3
    return Solved(folder / "states", network, q)


@pytest.fixture
def slurm():
    with local_slurm("MaxArraySize=2") as cluster:
        yield cluster
