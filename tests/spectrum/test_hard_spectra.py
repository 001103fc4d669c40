"""Edges, gaps, clusters and degeneracies, and what the solver does when its plan turns out wrong."""

import tomllib

import numpy as np
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError, MpiscarError
from mpiscar.spectrum.linalg.lanczos import BlockLanczos
from mpiscar.spectrum.methods import METHODS, Cost, Method
from mpiscar.spectrum.methods.dense import Dense, diagonalize
from mpiscar.spectrum.methods.filter import Filter
from mpiscar.spectrum.plan import slices
from mpiscar.spectrum.problem import Eigenpairs
from mpiscar.spectrum.rates import Work
from mpiscar.workflow.verify import verify
from tests.basis.random_models import random_model
from tests.spectrum.adversarial import adversarial_job, check
from tests.support import FAULTS, needs_slepc

ITERATIVE = [pytest.param("shift-invert", marks=needs_slepc), "filter"]


def fault(name, **spectrum):
    job = tomllib.loads((FAULTS / f"{name}.toml").read_text())
    return job | {"spectrum": job.get("spectrum", {}) | spectrum}


def solved(job, out=None):
    run = mpiscar.run(job, out, until="diagonalize")
    verify(run.folder, SERIAL)
    return run


def energies(job):
    return np.sort(solved(job).table()["energy"].to_numpy())


def all_levels(model):
    return np.linalg.eigvalsh(mpiscar.model(**model).matrix().toarray())


def attribute(run, name):
    return {run.store.slice_attributes(key)[name] for key in run.store.slices()}


@pytest.fixture
def steps(monkeypatch):
    """The size that each Krylov basis reached: a measure of work that does not depend on the clock."""
    sizes, run = [], BlockLanczos.run

    def counted(lanczos):
        try:
            return run(lanczos)
        finally:
            sizes.append(lanczos._basis.size)

    monkeypatch.setattr(BlockLanczos, "run", counted)
    return sizes


@needs_slepc
@pytest.mark.parametrize("seed", [*range(14), *(pytest.param(s, marks=pytest.mark.slow) for s in range(14, 70))])
def test_adversarial_spectra(seed):
    check(*adversarial_job(seed, sites=(9, 10)))


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_lone_level_beside_a_band_is_not_missed(method):
    assert energies(fault("missed-level", method=method, symmetries="none")) == pytest.approx([2**-10], abs=1e-12)


def test_the_lowest_level_takes_a_short_basis(steps):
    assert energies(fault("lowest-level")) == pytest.approx([-6.911737145575], abs=1e-11)
    assert max(steps, default=0) < 500


@needs_slepc
def test_krylov_schur_finds_hundreds_of_zero_modes():
    job = fault("many-zero-modes")
    zero_modes = np.count_nonzero(np.abs(all_levels(job["model"])) < 1e-9)
    assert len(energies(job)) == zero_modes > 100


@needs_slepc
def test_a_target_between_two_clusters_solves_only_their_edges(steps):
    job = fault("target-in-a-gap")
    run = solved(job)
    assert len(run.stored.energies) < 600  # the two clusters hold thousands
    assert sum(steps) < 3000
    job["model"]["n"] = 14
    levels = all_levels(job["model"])
    distances = np.abs(levels - 2)
    np.testing.assert_allclose(energies(job), levels[distances < np.sort(distances)[99] + 1e-9], atol=1e-9)


@pytest.mark.parametrize("coupling", [5e-9, 1e-7])
def test_weakly_coupled_dimers_are_orthonormal(coupling):
    job = fault("weak-dimers")
    job["model"]["J_e"] = coupling
    np.testing.assert_allclose(energies(job), all_levels(job["model"]), atol=1e-9)


def test_too_little_memory_for_the_process_itself_is_called_that():
    with pytest.raises(InputError, match=r"Each process needs 250 MB .* the limit is 200 MB"):
        solved({"model": {"name": "xorx", "n": 20}, "spectrum": {"target": 1, "memory": "200MB"}})


@pytest.mark.parametrize("method", ["dense", *ITERATIVE])
def test_an_edge_that_hits_a_level_moves(monkeypatch, method):
    model = {"name": "xorx", "n": 11, "n_dw": 2}
    levels = all_levels(model)
    monkeypatch.setattr(slices, "_cuts", lambda low, high, *_: [low, levels[70], levels[140] + 1e-15, high])
    run = solved({"model": model, "spectrum": {"method": method, "symmetries": "none"}})
    np.testing.assert_allclose(run.table()["energy"], levels, atol=1e-10)
    edges = np.unique(run.store.plans[2].slices)
    assert np.abs(edges[:, None] - levels).min() > 1e-9


@pytest.mark.parametrize("method", ITERATIVE)
def test_a_slice_with_far_more_levels_than_planned_is_divided(monkeypatch, steps, method):
    monkeypatch.setattr("mpiscar.spectrum.plan.choice._BASIS_SIZES", (400,))
    monkeypatch.setattr(slices, "_cuts", lambda low, high, *_: [low, high])
    model = {"name": "pxp", "n": 16, "terms": [["Z", 0.1]]}
    run = solved({"model": model, "spectrum": {"window": [-3, 1], "method": method, "symmetries": "none"}})
    levels = all_levels(model)
    np.testing.assert_allclose(run.table()["energy"], levels[(levels > -3) & (levels < 1)], atol=1e-9)
    assert len(run.table()) > max(steps)
    assert attribute(run, "method") == {method}


def test_a_method_that_overruns_gives_way(monkeypatch):
    costs = Filter.costs.__func__

    def nearly_free(cls, *arguments):
        return [Cost(Work(), cost.spread_bytes, vectors=cost.vectors) for cost in costs(cls, *arguments)]

    monkeypatch.setattr(Filter, "costs", classmethod(nearly_free))
    monkeypatch.setattr("mpiscar.spectrum.slice_solver._SLACK_SECONDS", 0)
    monkeypatch.setattr("mpiscar.spectrum.plan.choice.ALWAYS_DENSE", 0)
    model = {"name": "xorx", "n": 12, "n_dw": 3}
    run, levels = solved({"model": model, "spectrum": {"target": 0.3, "count": 30}}), all_levels(model)
    np.testing.assert_allclose(run.table()["energy"], np.sort(levels[np.argsort(abs(levels - 0.3))[:30]]), atol=1e-9)
    assert "filter" not in attribute(run, "method")


def test_states_that_are_not_orthonormal_are_not_stored(monkeypatch, tmp_path):
    solve = Dense.solve

    def with_a_copy(method, *arguments):
        pairs = solve(method, *arguments)
        return Eigenpairs(pairs.energies, pairs.vectors * (1 + 1e-8))

    monkeypatch.setattr(Dense, "solve", with_a_copy)
    with pytest.raises(MpiscarError, match="orthonormal only to"):
        solved({"model": {"name": "xorx", "n": 8, "n_dw": 2}}, tmp_path)
    store = mpiscar.open_run(tmp_path).store
    assert not any(map(store.has_slice, store.slices()))


@needs_slepc
class TestAskingForAProofLater:
    def job(self, **spectrum):
        return {"model": {"name": "pxp", "n": 20}, "spectrum": {"target": 1.3, "count": 30} | spectrum}

    def test_the_proof_is_made_without_solving_again(self, tmp_path, steps):
        before = solved(self.job(method="filter"), tmp_path)
        assert attribute(before, "count_proved") == {False}
        steps.clear()
        after = solved(self.job(prove=True), tmp_path)
        assert (attribute(after, "count_proved"), attribute(after, "method"), steps) == ({True}, {"filter"}, [])

    def test_a_slice_that_lacks_a_level_is_solved_again(self, tmp_path, monkeypatch):
        expected = energies(self.job())
        solve = Filter.solve

        def one_short(method, *arguments):
            pairs = solve(method, *arguments)
            return Eigenpairs(np.delete(pairs.energies, 9), np.delete(pairs.vectors, 9, axis=1))

        monkeypatch.setattr(Filter, "solve", one_short)
        assert not np.allclose(solved(self.job(method="filter"), tmp_path).table()["energy"], expected)
        np.testing.assert_allclose(solved(self.job(prove=True), tmp_path).table()["energy"], expected, atol=1e-9)


@pytest.mark.parametrize("method", ["dense", *ITERATIVE, pytest.param("krylov-schur", marks=needs_slepc)])
def test_a_complex_hamiltonian(method):
    model = {"name": "custom", "n": 9, "terms": ["ZZ", ["XY - YX", 0.4], ["X", 0.8], ["Y", 0.3], ["Z", 0.5, [2]]]}
    run, levels = solved({"model": model, "spectrum": {"window": [-1, 1], "method": method}}), all_levels(model)
    np.testing.assert_allclose(run.table()["energy"], levels[abs(levels) < 1], atol=1e-9)
    assert np.iscomplexobj(run.state(0)[1])
    assert attribute(run, "count_proved") == {method != "filter"}


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize("seed", range(4))
def test_random_models_by_iteration(method, seed):
    model = random_model(seed)
    table = mpiscar.model(**model)
    levels = [np.linalg.eigvalsh(table.matrix(sector.label).toarray()) for sector in table.build().sectors]
    found = energies({"model": model, "spectrum": {"method": method}})
    np.testing.assert_allclose(found, np.sort(np.concatenate(levels)), atol=1e-8)


def test_exact_scars_are_stored_without_their_neighbours():
    run = solved(
        {"model": {"name": "xorx", "n": 20, "n_dw": 3}, "spectrum": {"target": "scars", "method": "exact-scars"}}
    )
    assert run.table()["energy"].tolist() == pytest.approx([0.1 * (6 - 20) + (20 - 1 - 12)])


def test_a_method_can_be_added_from_outside():
    class AllAtOnce(Method):
        name = "all-at-once"
        automatic = False
        spreads = False

        @classmethod
        def costs(cls, block, slices, request, resources):
            return [Cost(Work(serial=1), 24 * block.dimension**2)] * len(slices)

        def solve(self, low, high, monitor):
            return diagonalize(self.problem)

    METHODS.add(AllAtOnce)
    try:
        model = {"name": "pxp", "n": 10}
        run = solved({"model": model, "spectrum": {"method": "All_at_once"}})
    finally:
        METHODS.remove(AllAtOnce.name)
    np.testing.assert_allclose(run.table()["energy"], all_levels(model), atol=1e-12)
    assert attribute(run, "method") == {"all-at-once"}
