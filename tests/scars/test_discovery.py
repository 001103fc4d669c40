"""The verdict and the scars, through the Python API. scripts/benchmarks/discovery.py has the larger sets."""

import numpy as np
import pytest

import mpiscar
from scripts.benchmarks import scar_models
from scripts.benchmarks.scar_models import custom, disordered, ring
from tests.basis.random_models import random_model
from tests.runs import analysed
from tests.support import FAULTS

XORX = custom(12, ["0X1 + 1X0", ("Z", 0.2), "ZZ"], frozen=[1, 12], walls=[2, 4, 6])
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("family", "keys"),
    [
        (scar_models.xorx, {}),
        (scar_models.embedded, {"n": 8}),
        (scar_models.pxp_open, {"n": 14}),
        (scar_models.pxp_ring, {"n": 14}),
        (scar_models.spin_1_xy, {"n": 7}),
        pytest.param(scar_models.onsager, {}, marks=SLOW),
        pytest.param(scar_models.embedded_on_a_graph, {}, marks=SLOW),
        pytest.param(scar_models.twisted_ferromagnet, {}, marks=SLOW),
    ],
)
def test_withheld_exact_scars_are_found_and_nothing_else_is_called_exact(family, keys):
    model, scars = family(np.random.default_rng(7), **keys)
    run = analysed(model)
    exact = run.scars().query("kind == 'exact'")
    weights = [weight for *_, weight in scar_models.weights_in_span(run, exact["row"], scars)]
    assert run.verdict == "scars"
    assert set(exact["source"]) == {"found"}
    assert weights == pytest.approx([1] * len(exact), abs=1e-7)
    assert run.table()["known_scar"][exact["row"]].all()


@SLOW
def test_both_helices_are_found_and_one_more_state_that_only_the_field_sees():
    model, scars = scar_models.helix(np.random.default_rng(7))
    run = analysed(model)
    exact = run.scars().query("kind == 'exact'").sort_values("energy")
    weights = [weight for *_, weight in scar_models.weights_in_span(run, exact["row"][:6], scars)]
    assert weights == pytest.approx([1] * 6, abs=1e-7)

    (other,) = exact[6:].itertuples()
    _, field = model["terms"][-1]
    assert other.energy == pytest.approx(field * (4 - 8), abs=1e-10)
    configurations, amplitudes = run.state(other.row)
    vector = np.zeros(2**12, complex)
    vector[configurations] = amplitudes
    assert np.linalg.matrix_rank(vector.reshape(64, 64), tol=1e-7) == 18  # four particles allow 29


def test_a_tower_has_its_spacing_and_its_rule():
    (tower,) = analysed(XORX).towers().itertuples()
    assert (tower.scars, tower.spacing) == (3, pytest.approx(4 - 2 * 0.2))
    assert '"11"' in tower.rule
    assert '"0010 + 0-+0 + 0+-0 + 0100"' in tower.rule


def test_a_level_that_was_turned_is_stored_and_stays_orthonormal(tmp_path):
    model = ring(12, ["0X0"], blockade=True)
    run = analysed(model, tmp_path)
    table = run.table()
    assert list(run.towers()["reference"].dropna()) == ["10", "100"]
    rows = table.index[table["energy"].abs() < 1e-9]
    states = np.column_stack([run.state(row)[1] for row in rows])
    np.testing.assert_allclose(states.conj().T @ states, np.eye(len(rows)), atol=1e-10)
    assert np.abs(run.model.matrix() @ states).max() < 1e-10
    np.testing.assert_allclose(run.entropy(6, rows), table["entropy"][rows], atol=1e-10)
    analysed(model, tmp_path, scars={"discover": False})
    assert (
        analysed(model, tmp_path).scars().drop(columns="significance").equals(run.scars().drop(columns="significance"))
    )


def test_the_reviving_state_of_the_ssh_chain_is_found_with_its_tower():
    run = analysed(custom(12, [("+- + -+", {"repeat": [1.5, 1.0]}), ("+II- + -II+", -0.1)], particles=6))
    assert list(run.towers()["reference"]) == ["1001"]
    np.testing.assert_allclose(run.scars().query("energy > 1e-9")["energy"], [3.248143, 6.425930, 9.654564], atol=1e-6)


def test_a_scar_that_is_barely_broken_is_an_outlier_and_not_exact():
    model, _ = scar_models.onsager(np.random.default_rng(0))
    run = analysed(model | {"particles": 6, "terms": [*model["terms"], disordered("Z", 1e-4)]})
    assert run.scars()[["kind", "tower"]].to_numpy().tolist() == [["approximate", "outliers"]]
    assert run.scars()["energy"][0] == pytest.approx(0, abs=1e-3)


@SLOW
def test_the_textbook_thermal_chain_has_no_scars(tmp_path):
    record = mpiscar.Job.load(FAULTS / "thermal-ising.toml").record()
    run = mpiscar.run(record | {"dask": {"mode": "serial"}}, tmp_path)
    assert (run.verdict, len(run.scars()), len(run.candidates())) == ("none", 0, 0)
    assert not run.table()["known_scar"].any()
    assert "edge of the spectrum" in (tmp_path / "summary.txt").read_text()


@pytest.mark.parametrize(
    "model",
    [
        ring(10, ["ZZ", ("X", 0.9045), ("Z", 0.809)], reference="10"),
        custom(12, ["XX + YY + ZZ", ("XIX + YIY + ZIZ", 0.7)], particles=6, reference="1100"),
    ],
)
def test_a_thermal_chain_has_none(model):
    run = analysed(model, until="classify")
    assert (run.verdict, len(run.scars()), len(run.candidates())) == ("none", 0, 0)
    assert "q" not in run.table()


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (ring(12, ["XX + YY", ("ZZ", 0.5)], particles=6), "integrable"),
        ({"name": "ssh", "n": 12, "J_nn": 0}, "integrable"),
        (custom(10, ["XX + YY + ZZ", disordered("Z", 16)], particles=5), "localised"),
        ({"name": "xorx", "n": 8}, "too few levels"),
    ],
)
def test_no_verdict_is_given_without_a_thermal_background(model, reason):
    run = analysed(model)
    assert run.verdict == "undecided"
    assert reason in run.store.published["known"]["reason"]
    assert "found" not in set(run.scars()["source"])
    assert run.candidates().empty


def test_a_window_between_the_peaks_of_a_reviving_state_does_not_say_none():
    run = analysed({"name": "ssh", "n": 12}, spectrum={"window": [0.1, 2.5]})
    assert (run.verdict, len(run.scars())) == ("undecided", 0)
    assert "1001" in run.store.published["known"]["skipped"][0]


@pytest.mark.parametrize("seed", range(8, 16))
def test_a_random_model_runs_through_and_has_no_scars(seed):
    run = analysed(random_model(seed), until="classify")
    assert run.verdict != "scars"
    assert run.scars().empty


def test_a_given_state_that_is_no_eigenstate_is_no_scar():
    run = analysed(custom(8, ["ZZ", ("X", 0.9), ("Z", 0.8)], scars=[{"1100": 1.0}]))
    assert run.scars().empty
    assert "cannot be an eigenstate" in run.store.published["known"]["rejected"][0]


def test_a_ferromagnets_multiplet_is_no_scar_even_if_the_job_gives_it():
    run = analysed(custom(12, ["XX + YY + ZZ", ("XIX + YIY + ZIZ", 0.7)], particles=5, raising=["+"]))
    assert (run.verdict, len(run.scars())) == ("none", 0)
    assert "the job gives 1 eigenstate" in run.store.published["known"]["rejected"][0]


def test_a_sweep_over_the_length_follows_the_tower(tmp_path):
    job = {"model": {"name": "xorx", "n": 11, "n_dw": [2, 3]}, "sweep": {"model.n": [11, 12]}}
    towers = mpiscar.run(job | {"dask": {"mode": "serial"}}, tmp_path, until="analyze").towers()
    assert towers[["model.n", "tower", "scars"]].to_numpy().tolist() == [[11, "exact 1", 2], [12, "exact 1", 2]]
    assert towers["mean_entropy"][1] == pytest.approx((0.954114 + 1.044558) / 2, abs=1e-6)


def test_found_scars_train_the_network_and_one_is_kept_for_a_test():
    run = analysed(XORX, until="classify", qcnn={"sliding_sites": 6, "steps": 200, "restarts": 2})
    table = run.table()
    assert table["marked"][run.scars()["row"]].all()
    assert table["marked"].mean() < 0.1
    assert [rank["q"] for rank in run.store.published["classify"]["test"]["ranks"]] == [1]
    candidates = run.candidates()
    assert len(candidates)
    assert candidates["significance"].is_monotonic_decreasing
    assert set(candidates["sector"]) <= {4, 6}


def test_a_long_chain_is_targeted_by_the_scars_of_a_short_one():
    run = analysed(XORX | {"n": 24, "frozen": [1, 24], "walls": 4}, spectrum={"target": "scars", "count": 1})
    assert run.verdict == "scars"
    assert run.scars()[["kind", "source"]].to_numpy().tolist() == [["exact", "found"]]
    assert run.scars()["energy"][0] == pytest.approx(0.2 * (4 - 24) + 24 - 1 - 8)


@SLOW
def test_a_long_ring_is_targeted_by_the_state_that_revives():
    spectrum = {"target": "scars", "count": 10, "blocks": [{"k": 0, "reflection": 1}]}
    scars = analysed(ring(24, ["0X0"], blockade=True), spectrum=spectrum).scars()
    assert np.isclose(scars["energy"], 2.6731, atol=5e-5).any()


def test_a_chain_whose_terms_list_their_sites_is_shortened_too():
    model, scars = scar_models.spin_1_xy(np.random.default_rng(0), n=11)
    run = analysed(model | {"particles": 4}, spectrum={"target": "scars", "count": 1})
    ((*_, weight),) = scar_models.weights_in_span(run, run.scars()["row"], scars)
    assert weight == pytest.approx(1)
