"""Every method, in one process, against outside values and dense LAPACK."""

import gc

import numpy as np
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.spectrum.linalg import mumps
from mpiscar.spectrum.linalg.krylov import KrylovBasis
from mpiscar.spectrum.methods import METHODS as REGISTRY
from mpiscar.spectrum.problem import Problem
from mpiscar.workflow.verify import verify
from tests.support import EXPECTED_SPECTRA, needs_slepc

SLEPC_METHODS = [pytest.param(method, marks=needs_slepc) for method in ("shift-invert", "krylov-schur")]
ITERATIVE = [*SLEPC_METHODS, "filter"]
METHODS = ["dense", *ITERATIVE]


def solve(model, **spectrum):
    run = mpiscar.run({"model": model, "spectrum": spectrum}, until="diagonalize")
    verify(run.folder, SERIAL)
    return run


def levels(model):
    return np.linalg.eigvalsh(mpiscar.model(**model).matrix().toarray())


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", EXPECTED_SPECTRA, ids=lambda case: case["name"])
def test_windows_match_quspin(case, method):
    run = solve(case["model"], window=case["window"], method=method)
    energies = run.table()["energy"].to_numpy()
    np.testing.assert_allclose(energies, case["energies"], atol=1e-9, rtol=0)
    for expected in case["states"]:
        configurations, amplitudes = run.state(np.abs(energies - expected["energy"]).argmin())
        assert len(configurations) == case["dimension"]
        assert np.sum(amplitudes**4) == pytest.approx(expected["participation_ratio"], abs=1e-6)
    proved = {run.store.slice_attributes(key)["count_proved"] for key in run.store.slices()}
    assert proved == {method != "filter"}


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize("twist", [0, 0.3], ids=["real", "complex"])
def test_each_method_solves_an_ordinary_window_with_no_other_taking_over(method, twist):
    """A method that gave wrong vectors would be rescued by another, and only be slow."""
    model = {"name": "custom", "n": 10, "terms": ["ZZ", ["X", 0.9], ["Z", 0.8], ["XY - YX", twist]]}
    run = solve(model, window=(0.5, 0.8), method=method, symmetries="none")
    assert len(run.table()) == np.sum(np.abs(levels(model) - 0.65) < 0.15)
    assert {run.store.slice_attributes(key)["method"] for key in run.store.slices()} == {method}


@pytest.mark.parametrize("method", ["filter", SLEPC_METHODS[0]])
def test_a_krylov_basis_is_freed_without_the_garbage_collector(method):
    gc.collect()
    gc.disable()
    try:
        solve({"name": "pxp", "n": 14}, target=1.1, count=10, method=method)
        assert not any(type(each) is KrylovBasis for each in gc.get_objects())
    finally:
        gc.enable()


@pytest.mark.parametrize("method", ITERATIVE)
@pytest.mark.parametrize("symmetries", ["auto", "none"])
def test_a_target_on_the_zero_modes_gives_every_copy(method, symmetries):
    table = solve({"name": "pxp", "n": 18}, target=0, count=5, method=method, symmetries=symmetries).table()
    assert len(table) == 34
    assert np.abs(table["energy"]).max() < 1e-10


@pytest.mark.parametrize("method", [SLEPC_METHODS[0], "filter"])
def test_all_seventy_zero_modes_of_ssh(method):
    table = solve({"name": "ssh", "n": 16}, target=0, count=1, method=method).table()
    assert len(table) == 70
    assert np.abs(table["energy"]).max() < 1e-10


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("window", [(0, 0), (0, np.sqrt(2)), (-np.sqrt(2), 0.5)])
def test_an_edge_on_a_level_includes_it(method, window):
    model = {"name": "pxp", "n": 14}
    expected = levels(model)
    expected = expected[(window[0] - 1e-10 < expected) & (expected < window[1] + 1e-10)]
    np.testing.assert_allclose(solve(model, window=window, method=method).table()["energy"], expected, atol=1e-10)


@pytest.mark.parametrize("method", ["auto", SLEPC_METHODS[0], "filter"])
@pytest.mark.parametrize("seed", range(6))
def test_count_gives_the_nearest_levels_of_random_models(method, seed):
    random = np.random.default_rng(seed)
    a, b = random.uniform(0.2, 2, 2).tolist()
    model = [
        {"name": "xorx", "n": 13, "n_dw": 3, "lambda": a, "delta": b * (seed > 0)},
        {"name": "pxp", "n": 14, "omega": a, "boundary": "periodic"},
        {"name": "ssh", "n": 12, "J_o": a, "J_nn": b},
    ][seed % 3]
    expected, count = levels(model), int(random.integers(1, 150))
    target = float(random.choice([*random.choice(expected, 2), expected[0] - 1]))
    distances = np.abs(expected - target)
    table = solve(model, target=target, count=count, method=method).table()
    np.testing.assert_allclose(table["energy"], expected[distances < np.sort(distances)[count - 1] + 1e-10], atol=1e-9)


@pytest.mark.parametrize("method", ["dense", SLEPC_METHODS[0], "filter"])
@pytest.mark.parametrize(
    "model",
    [{"name": "pxp", "n": 14}, {"name": "ssh", "n": 10}, {"name": "pxp", "n": 8, "boundary": "periodic"}],
    ids=["slices", "mirrored blocks", "twin blocks"],
)
def test_slices_and_their_copies_make_up_the_whole_spectrum(monkeypatch, method, model):
    monkeypatch.setattr("mpiscar.spectrum.plan.planner._SLICE_LEVELS", (40,))
    for kind in REGISTRY.values():
        monkeypatch.setattr(kind, "slice_levels", 40)
    np.testing.assert_allclose(solve(model, method=method).table()["energy"], levels(model), atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "couplings",
    [(0, 0.1, 1), (0, 0, 1), (0, 0, 0), (1e-6, 1e-7, 1e-6), (1e6, 1e5, 1e6), (1, 0.1, 1e6), (1e-6, 0.1, 1)],
    ids=str,
)
def test_diagonal_and_badly_scaled_matrices(method, couplings):
    model = {"name": "xorx", "n": 10, "n_dw": 2, **dict(zip(("lambda", "delta", "J"), couplings, strict=True))}
    expected = levels(model)
    energies = solve(model, method=method).table()["energy"]
    np.testing.assert_allclose(energies, expected, atol=1e-11 * np.abs(expected).max(), rtol=0)


def test_a_poor_survey_only_costs_another_round(monkeypatch):
    monkeypatch.setattr("mpiscar.spectrum.plan.slices.with_margin", lambda count: count / 4)
    model = {"name": "ssh", "n": 12}
    run, expected = solve(model, target=1.0, count=80, method="filter"), levels(model)
    assert len(run.store.plans[6].slices) > 1
    np.testing.assert_allclose(run.table()["energy"], np.sort(expected[np.argsort(abs(expected - 1))[:80]]), atol=1e-9)


@pytest.mark.parametrize("method", [SLEPC_METHODS[0], "filter"])
def test_a_small_basis_restarts_and_still_converges(monkeypatch, method):
    monkeypatch.setattr("mpiscar.spectrum.plan.choice._BASIS_SIZES", (330 if method == "filter" else 200,))
    restarts = []
    restart = KrylovBasis.restart
    monkeypatch.setattr(KrylovBasis, "restart", lambda *arguments: restarts.append(restart(*arguments)))
    case = EXPECTED_SPECTRA[-1]
    energies = solve(case["model"], window=case["window"], method=method, symmetries="none").table()["energy"]
    np.testing.assert_allclose(energies, case["energies"], atol=1e-9)
    assert restarts


@needs_slepc
def test_mumps_is_given_more_workspace_when_it_runs_out(monkeypatch):
    monkeypatch.setattr(mumps, "_SLACKS", (0, *mumps._SLACKS))  # with some orderings the usual slack is enough
    table = mpiscar.model("pxp", n=18)
    factorization = mumps.Factorization(Problem(table.matrix()))
    factorization.factor(1.1)  # an analysis that foresees no delayed pivots
    assert factorization.factor(1e-3, pivoting=mumps.DEFAULT_PIVOTING) == (2584 - 34) // 2 + 34
    assert factorization._slacks[0] > mumps._SLACKS[0]
    factorization.close()


@needs_slepc
def test_petsc_options_reach_krylov_schur(capfd):
    solve({"name": "pxp", "n": 10}, window=(1, 2), method="krylov-schur", petsc_options="-eps_converged_reason")
    mumps.slepc()[0].Options().delValue("eps_converged_reason")
    mumps.slepc()[0].Viewer.STDOUT(mumps.slepc()[0].COMM_SELF).flush()
    assert "CONVERGED_TOL" in capfd.readouterr().out


@pytest.mark.parametrize(
    "model",
    [{"name": "pxp", "n": 14}, {"name": "ssh", "n": 8}, {"name": "xorx", "n": 10, "n_dw": 2, "delta": 0}],
    ids=lambda model: model["name"],
)
def test_fixed_states_do_not_depend_on_the_method(model):
    dense, filtered = (solve(model, method=method) for method in ("dense", "filter"))
    table, labels = dense.table(), ["sector", "block", "degeneracy", "basis_fixed"]
    assert table[labels].equals(filtered.table()[labels])
    assert (table["basis_fixed"] & (table["degeneracy"] > 1)).any()
    assert not table["basis_fixed"].all()
    for row in table.index[table["basis_fixed"] & (table["degeneracy"] > 1)]:
        np.testing.assert_allclose(dense.state(row)[1], filtered.state(row)[1], atol=1e-7)
