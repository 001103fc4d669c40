import numpy as np
import pytest

from mpiscar.errors import InputError
from tests.analysis.test_entanglement import plain_entropy
from tests.basis.random_models import random_model
from tests.brute_force import string_operator
from tests.runs import analysed

RING = {"name": "pxp", "n": 10, "boundary": "periodic"}
EXTRAS = {"cuts": [1, 7], "operators": {"hop": "XX + YY", "lopsided": ["Z0X", [1.0, -2.0], [2, 10]]}}


@pytest.fixture(scope="module")
def ring():
    return analysed(RING, analysis=EXTRAS)


def test_every_column_agrees_with_the_full_state(ring):
    n, table = 10, ring.table()
    sz = sum(string_operator("Z", site, n) for site in range(1, n + 1))
    hop = sum(string_operator(string, site, n) for string in ("XX", "YY") for site in range(1, n + 1))
    lopsided = string_operator("Z0X", 2, n) - 2 * string_operator("Z0X", 10, n)
    for number, row in table.iloc[::3].iterrows():
        configurations, amplitudes = ring.state(number)
        psi = np.zeros(2**n, complex)
        psi[configurations] = amplitudes
        mean = np.vdot(psi, sz @ psi).real
        expected = {
            "entropy": plain_entropy(configurations, amplitudes, n, 5),
            "entropy_1": plain_entropy(configurations, amplitudes, n, 1),
            "entropy_7": plain_entropy(configurations, amplitudes, n, 7),
            "participation_ratio": np.sum(abs(psi) ** 4),
            "reference_overlap": abs(psi[0b1010101010]) ** 2,
            "sz_mean": mean,
            "sz_variance": np.linalg.norm(sz @ psi) ** 2 - mean**2,
            "hop": np.vdot(psi, hop @ psi).real,
            "lopsided": np.vdot(psi, lopsided @ psi).real,
        }
        assert row[list(expected)].to_dict() == pytest.approx(expected, abs=1e-10)


@pytest.mark.parametrize("seed", range(6))
def test_columns_on_any_levels_and_graph(seed):
    run = analysed(random_model(seed), scars={"discover": False})
    lattice, table = run.model.build().lattice, run.table()
    sites = [lattice.n, 1]
    for number, row in table.iloc[:: len(table) // 5 + 1].iterrows():
        configurations, amplitudes = run.state(number)
        state = (configurations, amplitudes, lattice.n)
        digits = np.array(np.unravel_index(configurations, [lattice.levels] * lattice.n))
        spins = digits[np.array(lattice.free_sites) - 1] - (lattice.levels - 1) / 2
        sz = spins.sum(axis=0) * (2 if lattice.levels == 2 else 1)
        assert row["sz_mean"] == pytest.approx(sz @ abs(amplitudes) ** 2, abs=1e-10)
        assert row["entropy"] == pytest.approx(plain_entropy(*state, lattice.n // 2, lattice.levels), abs=1e-10)
        assert run.entropy(sites, number) == pytest.approx([plain_entropy(*state, sites, lattice.levels)], abs=1e-10)


def test_the_notebook_methods_give_the_stored_columns_for_any_choice_of_rows(ring):
    table = ring.table()
    assert ring.entropy(7) == pytest.approx(table["entropy_7"], abs=1e-12)
    assert ring.entropy(1, [40, 3, 40, -1]) == pytest.approx(table["entropy_1"].to_numpy()[[40, 3, 40, -1]], abs=1e-12)
    high = table["energy"] > 2
    for rows in (high, table[high]):
        assert ring.expectation("XX + YY", rows=rows) == pytest.approx(table["hop"][high].to_numpy(), abs=1e-12)
    assert ring.entropy(3, []).shape == (0,)


def test_a_dask_client_gives_the_same(ring):
    from distributed import Client

    with Client(processes=False, n_workers=1, dashboard_address="127.0.0.1:0") as client:
        assert ring.entropy(7, client=client) == pytest.approx(ring.table()["entropy_7"], abs=1e-12)


@pytest.mark.parametrize(
    ("m", "energy", "strings", "entropy", "median_entropy", "median_ratio"),
    [
        (0, 9.8, 1, 0, 0, 1),
        (1, 6.0, 10, 0.693147, 1.305, 0.0448),
        (2, 2.2, 36, 0.954114, 2.166, 0.0092),
        (3, -1.6, 56, 1.044558, 2.309, 0.0067),
        (4, -5.4, 35, 0.990096, 1.633, 0.0164),
        (5, -9.2, 6, 0.693147, 0.561, 0.1262),
    ],
)
def test_the_xorx_tower_and_its_sectors(xorx_run, m, energy, strings, entropy, median_entropy, median_ratio):
    sector = xorx_run.table().query(f"sector == {m}")
    scar = sector.loc[(sector["energy"] - energy).abs().idxmin()]
    measured = scar[["energy", "entropy", "participation_ratio", "sz_mean", "sz_variance"]]
    assert list(measured) == pytest.approx([energy, entropy, 1 / strings, 2 * m - 10, 0], abs=1e-6)
    assert sector["entropy"].median() == pytest.approx(median_entropy, abs=1e-3)
    assert sector["participation_ratio"].median() == pytest.approx(median_ratio, abs=1e-4)
    assert sector["reference_overlap"].isna().all()


def test_the_overlap_is_zero_outside_the_references_sector():
    overlaps = analysed({"name": "ssh", "n": 8, "particles": [3, 4]}).table().groupby("sector")["reference_overlap"]
    assert list(overlaps.sum(min_count=1)) == pytest.approx([0, 1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("block", "expected"),
    [({"k": 0, "reflection": 1}, (2.6731, 0.0744, 1.670)), ({"k": 12, "reflection": -1}, (1.3387, 0.0904, 1.665))],
)
def test_the_24_site_ring_has_quspins_values(block, expected):
    spectrum = {"blocks": [block], "target": expected[0], "count": 20}
    table = analysed(RING | {"n": 24}, spectrum=spectrum).table()
    best = table.loc[table["reference_overlap"].idxmax(), ["energy", "reference_overlap", "entropy"]]
    assert list(best) == pytest.approx(expected, abs=6e-4)


def test_the_magnetisation_of_a_ring_at_fixed_filling_is_the_conserved_one():
    table = analysed({"name": "custom", "n": 8, "boundary": "ring", "particles": 3, "terms": ["XX + YY"]}).table()
    assert table["sz_mean"].to_numpy() == pytest.approx(-2)
    assert table["sz_variance"].to_numpy() == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        ({"cuts": [10]}, "sites 1 to 9, not 10"),
        ({"cuts": 0}, "sites 1 to 9, not 0"),
        ({"operators": {"energy": "Z"}}, "column of their own"),
        ({"operators": {"=SUM(A1)": "Z"}}, "names a column"),
        ({"operators": {"a": "PXP"}}, "0X0"),
        ({"operators": {"a": ["Z", 1, 11]}}, "does not fit"),
        ({"cut": 2}, "Did you mean 'cuts'"),
    ],
)
def test_bad_settings_are_refused_before_any_work(tmp_path, analysis, message):
    with pytest.raises(InputError, match=message):
        analysed(RING, tmp_path / "run", analysis=analysis)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.entropy(10), "sites 1 to 9"),
        (lambda run: run.entropy(2, [123]), "below 123"),
        (lambda run: run.plot("entrpy"), "Did you mean 'entropy'"),
        (lambda run: run.plot([1.0, 2.0]), "each of the 123 rows"),
        (lambda run: run.fidelity([1.0], []), "No state"),
        (lambda run: run.quench([1.0], "1"), "none of the model's sectors"),
        (lambda run: run.quench([1e9]), "Keep the times below"),
        (lambda run: run.density(0.0), "positive"),
        (lambda run: run.density("wide"), "positive"),
        (lambda run: run.entropy([1, 11]), "no site 11"),
        (lambda run: run.entropy([2, 2]), "listed twice"),
        (lambda run: run.entropy([[1, 2]]), "a list of sites"),
        (lambda run: run.entropy("half"), "a list of sites"),
        (lambda run: run.entropy(2, alpha=-1), "alpha must be"),
        (lambda run: run.entropy(2, "first"), "row numbers"),
        (lambda run: run.entropy(2, [0.5]), "row numbers"),
        (lambda run: run.entropy(2, [[0], [1, 2]]), "row numbers"),
        (lambda run: run.entropy(2, [True, False]), "a mask of that length"),
        (lambda run: run.entropy(2, client="dask"), "Dask Client"),
        (lambda run: run.mutual_information([1, 2], [2, 3]), "both regions"),
        (lambda run: run.expectation(3), "operators"),
        (lambda run: run.matrix_elements("Q"), "Use X"),
        (lambda run: run.to_mps([0, 1]), "one row"),
        (lambda run: run.to_mps(0, max_bond=0), "max_bond"),
        (lambda run: run.fidelity("soon"), "finite real"),
        (lambda run: run.level_statistics(edge="wide"), "edge must be"),
        (lambda run: run.plot(x=3), "no column 3"),
        (lambda run: run.plot(sector=7), "sectors"),
        (lambda run: run.plot(ax="left"), "Matplotlib axes"),
    ],
)
def test_bad_arguments_name_the_remedy(ring, call, message):
    with pytest.raises(InputError, match=message):
        call(ring)
