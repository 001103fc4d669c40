import numpy as np
import pytest

import mpiscar
from mpiscar.scars.named import mean_value
from mpiscar.scars.towers import scar_energies
from tests.runs import analysed


def known(model, **spectrum):
    """The energies of the scars that a job gives, and its run."""
    run = analysed(model, spectrum=spectrum, scars={"discover": False})
    return run.table().query("known_scar")["energy"], run


def winners_by_fixed_windows(table, towers):
    """The plain rule for short chains: the largest overlap in each of 2 towers + 1 equal windows."""
    energies, vectors = np.linalg.eigh(table.matrix().toarray())
    overlaps = vectors[table.basis() == table.build().reference][0] ** 2
    windows = np.round(energies / energies[-1] * towers)
    return [energies[np.argmax(overlaps * (windows == k))] for k in range(1, towers + 1)]


@pytest.mark.parametrize(
    ("keys", "towers"),
    [
        ({"name": "pxp", "n": 10}, 4),
        ({"name": "pxp", "n": 12}, 5),
        ({"name": "pxp", "n": 16}, 7),
        ({"name": "pxp", "n": 14, "boundary": "periodic"}, 7),
        ({"name": "ssh", "n": 8}, 2),
        ({"name": "ssh", "n": 12}, 3),
    ],
)
def test_known_scars_are_the_largest_overlaps_of_their_towers(keys, towers):
    energies, run = known(keys)
    exact = [np.sqrt(2)] if keys["name"] == "pxp" and "boundary" not in keys else []
    expected = np.unique(np.round(winners_by_fixed_windows(run.model, towers) + exact, 8))
    np.testing.assert_allclose(energies[energies > 1e-9], expected, atol=1e-7)
    np.testing.assert_allclose(energies[energies < -1e-9], -expected[::-1], atol=1e-7)


@pytest.mark.parametrize(("name", "weight"), [("pxp", 0.195154), ("ssh", 0.2153)])
def test_the_zero_mode_scars_hold_all_the_reference_weight_there(name, weight):
    energies, run = known({"name": name, "n": 12})
    states = [run.state(row) for row in energies.index[energies.abs() < 1e-9]]
    total = sum(amplitudes[strings == run.model.build().reference][0] ** 2 for strings, amplitudes in states)
    assert total == pytest.approx(weight, abs=5e-5)


def test_hidden_exact_scars_are_found_inside_degenerate_levels():
    energies, run = known({"name": "xorx", "n": 12, "delta": 0})
    np.testing.assert_allclose(energies, [11 - 4 * m for m in range(5, -1, -1)], atol=1e-10)
    assert run.table().loc[energies.index, "degeneracy"].max() > 1


def test_the_best_of_a_poor_window_is_no_scar():
    assert known({"name": "pxp", "n": 18}, window=(0.7, 1.1))[0].empty
    np.testing.assert_allclose(known({"name": "pxp", "n": 18}, window=(1.25, 1.4))[0], [1.332408993041207])


def test_target_scars_reaches_every_tower():
    energies, run = known({"name": "xorx", "n": 12}, target="scars", count=5)
    np.testing.assert_allclose(energies, [-9.2, -5.4, -1.6, 2.2, 6.0, 9.8], atol=1e-10)
    assert len(run.table()) == 26
    model = mpiscar.model("pxp", n=12).build()
    peaks = scar_energies(model, model.sectors[0])
    np.testing.assert_allclose(peaks[5:], [0, 1.3226, 2.7360, 4.0336, 5.2527, 6.321273], atol=1e-4)


def test_a_users_reference_state_finds_its_own_towers():
    ring = {"n": 12, "boundary": "periodic"}
    own, _ = known({"name": "custom", "blockade": True, "terms": ["0X0"], "reference": "10", **ring})
    np.testing.assert_allclose(own, known({"name": "pxp", **ring})[0], atol=1e-10)


@pytest.mark.parametrize(
    ("block", "energy", "overlap"),
    [({"k": 0, "reflection": 1}, 2.6731, 0.0744), ({"k": 12, "reflection": -1}, 1.3387, 0.0904)],
)
def test_the_24_site_ring_matches_quspin(block, energy, overlap):
    energies, run = known({"name": "pxp", "n": 24, "boundary": "periodic"}, window=(1, 3), blocks=[block])
    np.testing.assert_allclose(energies, [energy], atol=5e-5)
    configurations, amplitudes = run.state(energies.index[0])
    assert amplitudes[configurations == int("10" * 12, 2)][0] ** 2 == pytest.approx(overlap, abs=5e-5)


def test_the_first_scar_of_the_26_site_ring_matches_lin_and_motrunich():
    model = {"name": "pxp", "n": 26, "boundary": "periodic"}
    energies, run = known(model, target=-1.339, count=10, blocks=[{"k": 0, "reflection": 1}])
    np.testing.assert_allclose(energies, [-1.3386], atol=5e-5)
    occupation = mpiscar.model("custom", n=26, terms=[["1", 1 / 26]]).build().operator
    assert mean_value(occupation, run.state(energies.index[0])) == pytest.approx(0.3476, abs=5e-5)
