"""New kinds of model and their symmetries, from a job to its table."""

import json
import subprocess
import sys

import numpy as np
import pytest

import mpiscar
from mpiscar.basis.sector import Sector
from mpiscar.workflow.job import Job
from tests.basis.random_models import random_model
from tests.brute_force import entropy, sector_hamiltonian
from tests.support import FAULTS, launcher, needs_slepc

QUIET = {"scars": {"discover": False}, "dask": {"mode": "serial"}}
RUN_JOBS = """
import json, sys, mpiscar
for number, job in enumerate(json.loads(sys.argv[1])):
    mpiscar.run(job, f"{sys.argv[2]}/{number}", until="analyze")
"""


def diagonalized(name):
    return mpiscar.run(Job.load(FAULTS / f"{name}.toml"), until="diagonalize")


def mean_ratio(statistics):
    return np.average(statistics["mean_ratio"], weights=statistics["ratios"])


def test_spin_1():
    energies = diagonalized("spin-1").table()["energy"]
    assert [energies[0], energies[1] - energies[0]] == pytest.approx([-8.617423181814, 0.720627362624], abs=1e-11)


def test_two_sites():
    assert diagonalized("two-sites").table()["energy"].tolist() == pytest.approx([0, 0], abs=1e-14)


def test_a_field_along_y():
    assert diagonalized("y-field").table()["energy"][0] == pytest.approx(-6.435647428300, abs=1e-11)


@pytest.mark.slow
def test_the_product_of_all_z():
    """The right values leave out 15% of the levels at each end."""
    ratios = {}
    for block, rows in diagonalized("z-parity").table().groupby("block"):
        gaps = np.diff(rows["energy"].to_numpy()[307:-307])
        ratios[block] = np.mean(np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1]))
    assert ratios == pytest.approx({"parity=+1": 0.541, "parity=-1": 0.537}, abs=5e-4)


def test_reflection_about_a_site():
    assert mean_ratio(diagonalized("site-reflection").level_statistics()) == pytest.approx(0.512, abs=0.007)
    model = Job.load(FAULTS / "site-reflection.toml").model.resized(16)
    table = mpiscar.run({"model": model}, until="diagonalize").table()
    assert len(table) == 2207
    assert table["basis_fixed"].all()


def test_total_spin():
    statistics = diagonalized("total-spin").level_statistics()
    assert mean_ratio(statistics.query("total_spin == 1")) == pytest.approx(0.54, abs=0.01)


def test_a_row_at_momentum_k_has_the_entropy_of_a_momentum_eigenstate():
    model = {"name": "pxp", "n": 16, "boundary": "periodic"}
    table = mpiscar.run({"model": model, "spectrum": {"blocks": [{"k": 1}]}, **QUIET}, until="analyze").table()
    assert table["entropy"][np.abs(table["energy"] + 0.2943) < 1e-4].tolist() == pytest.approx([2.395], abs=1e-3)


def test_the_residual_column_is_that_of_each_row_with_its_own_energy():
    model = mpiscar.model("custom", n=9, terms=["ZZ", ["X", 1e-9]])
    run = mpiscar.run({"model": model}, until="diagonalize")
    table = run.table()
    _, states = run.state(list(table.index))
    residuals = np.linalg.norm(model.matrix() @ states - states * table["energy"].to_numpy(), axis=0)
    np.testing.assert_allclose(residuals, table["residual"], atol=1e-13)


@pytest.mark.parametrize("keys", [{"name": "xorx", "n": 12, "n_dw": 2}, {"name": "pxp", "n": 14}])
def test_the_solver_lists_no_whole_sector(keys, monkeypatch):
    monkeypatch.delattr(Sector, "configurations")
    run = mpiscar.run({"model": keys, "spectrum": {"target": 1.4, "count": 8}}, until="diagonalize")
    assert len(run.table()) == 8


def check_run(run):
    """All blocks together give the spectrum, and each row is an eigenstate with the entropy of its vector."""
    model, table = run.model.build(), run.table()
    matrix = sector_hamiltonian(model, model.sector())
    np.testing.assert_allclose(table["energy"], np.linalg.eigvalsh(matrix), atol=1e-9)
    configurations, states = run.state(list(table.index))
    np.testing.assert_allclose(states.conj().T @ states, np.eye(len(table)), atol=1e-9)
    np.testing.assert_allclose(matrix @ states, states * table["energy"].to_numpy(), atol=1e-8)
    expected = [entropy(model.lattice, configurations, state, model.n // 2) for state in states.T]
    np.testing.assert_allclose(table["entropy"], expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_random_models_agree_with_brute_force(seed):
    check_run(mpiscar.run({"model": random_model(seed), **QUIET}, until="analyze"))


@needs_slepc
@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 3])
def test_random_models_agree_with_brute_force_on_several_ranks(ranks, tmp_path):
    methods = ["auto", "shift-invert", "filter"] * 2
    jobs = [
        {"model": random_model(100 * ranks + number), "spectrum": {"method": method}, **QUIET}
        for number, method in enumerate(methods)
    ]
    subprocess.run([*launcher(ranks), sys.executable, "-c", RUN_JOBS, json.dumps(jobs), tmp_path], check=True)
    for number in range(len(jobs)):
        check_run(mpiscar.open_run(tmp_path / str(number)))


SHARE_A_BASIS = """
import numpy as np, mpiscar
from mpiscar.basis import block
from mpiscar.parallel.mpi.world import world
from mpiscar.spectrum.blocks import block_labels
from mpiscar.spectrum.degenerate import Anchors
comm = world()
model = mpiscar.model("pxp", n=18).build()
symmetry = block_labels(model, model.sector())[0]
alone = block.Block.build(model.sector(), symmetry)
block._WORDS_AT_ONCE = 100
shared = block.Block.build(model.sector(), symmetry, comm=comm)
assert np.array_equal(shared.words, alone.words) and np.array_equal(shared.weights, alone.weights)
rows = comm.rows(shared.dimension)
assert np.allclose(Anchors.of(model, shared, rows, comm).scars, Anchors.of(model, alone, rows).scars)
comm.barrier()
if comm.rank == 0:
    shared.weights[0] = 7
comm.barrier()
assert (shared.weights[0, 0] == 7) == (comm.rank < 2)
"""


@needs_slepc
@pytest.mark.slow
def test_the_ranks_of_a_node_list_one_basis_and_share_it(monkeypatch):
    monkeypatch.setenv("MPISCAR_RANKS_PER_NODE", "2")
    subprocess.run([*launcher(3), sys.executable, "-m", "mpi4py", "-c", SHARE_A_BASIS], check=True)
