"""Quenches against scipy's expm on the full Hilbert space."""

import json
import subprocess
import sys
from functools import reduce

import numpy as np
import pytest
from scipy import linalg, optimize

import mpiscar
from mpiscar.analysis.entanglement import Bipartition
from mpiscar.dynamics import propagator
from mpiscar.dynamics.quench import evolve
from mpiscar.dynamics.settings import QuenchTable
from mpiscar.errors import InputError
from mpiscar.results.quench import quench_of
from tests.analysis.test_entanglement import plain_entropy
from tests.brute_force import on_sites, string_operator
from tests.runs import analysed
from tests.support import ROOT, launcher, needs_slepc

RING = {"name": "pxp", "n": 12, "boundary": "periodic"}


def dense(terms, n, levels):
    total = np.zeros((levels**n,) * 2, complex)
    for term in terms:
        matrix = np.array(term["matrix"]) + 1j * np.array(term["imaginary"])
        total += sum(on_sites(matrix, sites, n, levels).toarray() for sites in term["sites"])
    return total


def random_case(seed):
    """Keywords of `mpiscar.quench`, as JSON values. Terms and states often keep a symmetry or a charge."""
    rng = np.random.default_rng(seed)
    levels = int(rng.choice([2, 2, 3]))
    n = 6 if levels == 2 else 4
    is_ring, is_complex, conserves, mirrors = rng.random(4) < 0.5
    bonds = [[site, site % n + 1] for site in range(1, n + is_ring)]
    charge = np.add.outer(np.arange(levels), np.arange(levels)).ravel()

    def term(sites, *, symmetric=True):
        matrix = rng.normal(size=(levels**2, levels**2, 2)) @ [1, 1j * (is_complex or not symmetric)]
        if symmetric:
            matrix = (matrix + matrix.conj().T) * (np.equal.outer(charge, charge) if conserves else 1) / 2
        if symmetric and mirrors:
            matrix += on_sites(matrix, [2, 1], 2, levels).toarray()
        return {"matrix": matrix.real.tolist(), "imaginary": matrix.imag.tolist(), "sites": sites}

    model = {"name": "custom", "n": n, "levels": levels, "boundary": "ring" if is_ring else "open"}
    model["terms"] = [term(bonds)]
    cell = rng.normal(size=(int(rng.choice([1, 2, n])), levels, 2)) @ [1, 1j]
    pattern = "".join(map(str, rng.integers(levels, size=2)))
    states = [pattern, [[str(a) for a in site] for site in cell], {"10": 1, "01": "-1" if seed % 2 else "0.5j"}]
    case = {"model": model, "state": states[seed % 3], "times": rng.uniform(-2, 9, 5).tolist()}
    if seed % 4:
        case |= {"operators": {"a": term(bonds), "b": term([[3, 1]], symmetric=False)}, "entropy": [1, 3]}
        case["profiles"] = {"p": term(bonds, symmetric=False)}
    if seed % 5 < 2:
        durations = [0.7, 0, 0.4]
        case["drive"] = [{"terms": [term(bonds[:: rng.integers(1, 3)])], "duration": d} for d in durations]
        case |= {"repeat": bool(seed % 5), "times": [0, 0.7, 3 * 1.1, *np.abs(case["times"])]}
    return case


def plain_state(state, n, levels):
    if isinstance(state, list):
        vector = reduce(np.kron, [[complex(a) for a in site] for site in state] * (n // len(state)))
    else:
        vector = np.zeros(levels**n, complex)
        for pattern, amplitude in ({state: 1} if isinstance(state, str) else state).items():
            vector[int(pattern * (n // 2), levels)] = complex(amplitude)
    return vector / np.linalg.norm(vector)


def plain_quench(case):
    n, levels = case["model"]["n"], case["model"]["levels"]
    static = dense(case["model"]["terms"], n, levels)
    start = plain_state(case["state"], n, levels)
    steps = [(dense(step["terms"], n, levels), step["duration"]) for step in case.get("drive", [])]
    steps = steps * 20 if case.get("repeat") else [*steps, (0, np.inf)]
    operators = {name: dense([term], n, levels) for name, term in case.get("operators", {}).items()}
    for name, term in case.get("profiles", {}).items():
        operators |= {f"{name}_{bond[0]}": dense([term | {"sites": [bond]}], n, levels) for bond in term["sites"]}
    rows = []
    for time in case["times"]:
        state, left = start, time
        for added, duration in steps:
            state = linalg.expm(-1j * (min(left, duration) * (static + added) if duration else added)) @ state
            left -= duration
            if left < -1e-9:
                break
        row = {"time": time, "fidelity": abs(np.vdot(start, state)) ** 2}
        row |= {name: np.vdot(state, operator @ state).real for name, operator in operators.items()}
        if "entropy" in case:
            row["entropy"] = plain_entropy(np.arange(levels**n), state, n, case["entropy"], levels)
        rows.append(row)
    return rows


def assert_same(rows, expected):
    for row, right in zip(rows, expected, strict=True):
        assert list(row) == list(right)
        assert row == pytest.approx(right, abs=1e-10)


@pytest.mark.parametrize("seed", range(30))
def test_random_models_states_and_drives(seed):
    case = random_case(seed)
    table = mpiscar.quench(**case)
    assert_same(table.to_dict("records"), plain_quench(case))
    assert table.attrs["error_bound"] < 1e-11


@needs_slepc
@pytest.mark.parametrize(
    ("ranks", "ranks_per_node"),
    [(2, 2), pytest.param(3, 3, marks=pytest.mark.slow), pytest.param(3, 2, marks=pytest.mark.slow)],
)
def test_on_several_ranks(ranks, ranks_per_node, tmp_path, monkeypatch):
    cases = [random_case(seed) for seed in range(30, 40)]
    hop = {"matrix": np.diag([0, 1, 0], 1) + np.diag([0, 1, 0], -1), "imaginary": np.zeros((4, 4))}
    hop = {key: value.tolist() for key, value in hop.items()} | {"sites": [[1, 2], [2, 3], [3, 4], [4, 5], [1, 4]]}
    current = {"matrix": [[0, 0], [0, 1]], "imaginary": [[0, 1], [0, 0]], "sites": [[2]]}
    chiral = {"name": "custom", "n": 6, "levels": 2, "terms": [hop]}
    cases.append({"model": chiral, "state": "10", "times": [1.0, 9.0], "operators": {"a": current}, "entropy": [1, 3]})
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    program = (
        "import json, mpiscar; from mpi4py import MPI\n"
        "tables = [mpiscar.quench(**case) for case in json.load(open('cases.json'))]\n"
        "found = [(table.to_dict('records'), table.attrs['thermal']) for table in tables]\n"
        "json.dump(found, open(f'{MPI.COMM_WORLD.rank}.json', 'w'))"
    )
    monkeypatch.setenv("MPISCAR_RANKS_PER_NODE", str(ranks_per_node))
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=":")
    subprocess.run([*launcher(ranks), sys.executable, "-c", program], cwd=tmp_path, check=True, timeout=200)
    found = json.loads((tmp_path / f"{ranks - 1}.json").read_text())
    for case, (rows, thermal) in zip(cases, found, strict=True):
        assert_same(rows, plain_quench(case))
        assert thermal == pytest.approx(mpiscar.quench(**case).attrs["thermal"], abs=1e-6)


def test_the_published_value_on_the_pxp_ring_in_only_the_states_block():
    table = mpiscar.quench(RING, "10", [10], {"walls": ["01 + 10", 1 / 12]})
    assert table["walls"][0] == pytest.approx(0.729654713140784, abs=1e-11)
    assert table.attrs["dimension"] < 322 / 6


def test_a_state_over_several_sectors_keeps_the_coherence_between_them():
    terms = ["XX + YY", ["ZZ", 0.4], ["Z", 0.7]]
    keys = {"name": "custom", "n": 6, "boundary": "ring", "terms": terms}
    arguments = ([[1, 1], [1, -1j]], [0.3, 4.0], {"x": ["X", 1, 1], "zz": "ZZ"}, True)
    apart = mpiscar.quench(keys | {"particles": list(range(7))}, *arguments)
    whole = mpiscar.quench(keys, *arguments)
    assert abs(whole["x"][0]) > 0.1
    assert_same(apart.to_dict("records"), whole.to_dict("records"))
    assert apart.attrs["thermal"]["zz"] == pytest.approx(whole.attrs["thermal"]["zz"], abs=0.02)


def test_the_nematic_state_of_spin_1_revives_perfectly_in_half_of_the_space():
    model = {"name": "custom", "n": 6, "spin": 1, "terms": ["XX + YY", ["Z", 0.8]]}
    raising = {"matrix": [[0, 0, 1], [0, 0, 0], [1, 0, 0]], "sites": [[1]]}
    times = np.linspace(0, 9, 181)
    table = mpiscar.quench(model, [[1, 0, 1], [1, 0, -1]], times, {"nematic": raising})
    assert table["fidelity"].to_numpy() == pytest.approx(np.cos(0.8 * times) ** 12, abs=1e-11)
    assert table["nematic"].to_numpy() == pytest.approx(np.cos(1.6 * times), abs=1e-11)
    assert table.attrs["revival"] == pytest.approx({"period": np.pi / 0.8, "height": 1, "decay_time": None}, abs=1e-3)
    assert table.attrs["dimension"] <= 365


def test_vectors_and_rows_of_a_run():
    model = mpiscar.model(**RING | {"n": 10})
    run = analysed(model, until="diagonalize")
    times, rows = np.linspace(0, 7, 9), [3, 40, 41, 100]
    expected = run.fidelity(times, rows)
    vector = sum(run.state(row)[1] for row in rows)
    full = np.zeros(2**10, complex)
    full[model.basis()] = 3 * vector
    for state in (
        vector,
        full,
        (model.basis(), vector),
        run.state(rows),
        (run, rows),
        {"run": run.folder, "rows": rows},
    ):
        assert mpiscar.quench(model, state, times)["fidelity"].to_numpy() == pytest.approx(expected, abs=1e-9)
    assert run.quench(times, vector) == pytest.approx(expected, abs=1e-9)


def test_a_product_state_is_projected_only_on_request():
    model = mpiscar.model(**RING)
    with pytest.raises(InputError, match="project = true"):
        mpiscar.quench(model, [[1, 0.5]], [1])
    projected = mpiscar.quench(model, [[1, 0.5]], [1], project=True)
    assert projected["fidelity"][0] == pytest.approx(
        mpiscar.quench(model, 0.5 ** np.bitwise_count(model.basis()).astype(float), [1])["fidelity"][0], abs=1e-12
    )


@pytest.mark.parametrize("operators", [None, {"z": "Z"}])
def test_the_bound_holds_at_long_times_and_when_the_bandwidth_is_misjudged(operators, monkeypatch):
    monkeypatch.setattr(propagator, "_MARGIN", 0.6)
    model = mpiscar.model("custom", n=7, terms=["ZZ", ["X", 0.9], ["Z", {"uniform": [0, 1]}]])
    energies, vectors = np.linalg.eigh(model.matrix().toarray())
    times = np.array([0.5, 700.0])
    expected = np.abs(np.exp(-1j * np.outer(times, energies)) @ vectors[0] ** 2) ** 2
    assert mpiscar.quench(model, "0", times, operators)["fidelity"].to_numpy() == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("memory", [1, 4e4, 1e9])
def test_the_memory_at_hand_changes_no_result(memory):
    """It decides how many times each series serves."""
    model = mpiscar.model("custom", n=7, terms=["ZZ", ["X", 0.9], ["Z", {"uniform": [0, 1]}]])
    times = np.r_[np.linspace(-4, 20, 61), 170.0]
    quench = quench_of(model, QuenchTable(state="0", times=times, operators={"z": ["Z", 1, 1]}))
    energies, vectors = np.linalg.eigh(model.matrix().toarray())
    states = (np.exp(-1j * np.outer(times, energies)) * vectors[0]) @ vectors.T
    expected = abs(states) ** 2 @ np.repeat([-1, 1], 64)
    assert evolve(quench, workspace_bytes=memory).columns["z"] == pytest.approx(expected, abs=1e-11)


@pytest.mark.parametrize("state", ["10", "01", "100", {"100000": 1, "101010": -2}, {"10": 1, "0": 1}])
@pytest.mark.parametrize("terms", [["0X0"], ["XX + YY"], [["X", {"uniform": [0, 1]}], "ZXZ"]])
def test_a_state_on_one_sublattice_keeps_its_phases_in_real_arithmetic(terms, state):
    model = mpiscar.model("custom", n=6, boundary="ring", terms=terms)
    times = np.linspace(-3, 40, 70)
    strings = {"y": "Y", "current": "XY", "hop": "XX", "z": "Z"}
    table = mpiscar.quench(model, state, times, {name: [string, 1, 2] for name, string in strings.items()}, [1, 4])
    start = np.zeros(64)
    for pattern, amplitude in ({state: 1} if isinstance(state, str) else state).items():
        start[int(pattern * (6 // len(pattern)), 2)] = amplitude
    energies, vectors = np.linalg.eigh(model.matrix().toarray())
    states = (np.exp(-1j * np.outer(times, energies)) * (start @ vectors)) @ vectors.T / np.linalg.norm(start)
    for name, string in strings.items():
        expected = np.vecdot(states, states @ string_operator(string, 2, 6).T).real
        assert table[name].to_numpy() == pytest.approx(expected, abs=1e-11)
    assert table["entropy"][69] == pytest.approx(plain_entropy(np.arange(64), states[69], 6, [1, 4]), abs=1e-10)


def test_an_eigenstate_stays_and_shows_no_revival():
    table = mpiscar.quench({"name": "xorx", "n": 6, "n_dw": 0}, "0", operators={"z": "Z"}, entropy=True)
    assert table[["fidelity", "z", "entropy"]].to_numpy() == pytest.approx(np.tile([1, -6, 0], (301, 1)), abs=1e-10)
    assert table.attrs["revival"] is None
    assert table.attrs["thermal"] == pytest.approx({"z": -6, "entropy": 0})


@pytest.mark.parametrize(("n", "tolerance"), [(7, 0.005), (10, 0.1)])
def test_thermal_values_are_those_of_the_gibbs_state_at_the_same_energy(n, tolerance):
    model = mpiscar.model("custom", n=n, terms=["ZZ", ["X", 0.9], ["Z", {"uniform": [0.5, 1]}]])
    found = mpiscar.quench(model, "0", [1], {"x": "X"}).attrs
    energies, vectors = np.linalg.eigh(model.matrix().toarray())
    energy = model.matrix()[0, 0]
    beta = optimize.brentq(lambda beta: np.average(energies, weights=np.exp(-beta * energies)) - energy, -5, 5)
    x = np.vecdot(vectors, mpiscar.model("custom", n=n, terms=["X"]).matrix() @ vectors, axis=0)
    assert [found["energy"], found["beta"]] == pytest.approx([energy, beta], abs=tolerance / 5)
    assert found["thermal"]["x"] == pytest.approx(np.average(x, weights=np.exp(-beta * energies)), abs=tolerance)


def test_a_temperature_that_changes_nothing_is_not_made_up():
    found = mpiscar.quench({"name": "custom", "n": 6, "terms": [["ZZ", 0.3]]}, [[1, 2]], [1], {"zz": "ZZ"}).attrs
    assert found["beta"] == 0
    assert found["thermal"]["zz"] == pytest.approx(5 * 0.6**2)


def test_a_kicked_chain_doubles_its_period():
    drive = [{"duration": 1}, {"terms": [["X", np.pi / 2]], "duration": 0}]
    table = mpiscar.quench({"name": "custom", "n": 6, "terms": ["ZZ"]}, "1", range(6), {"z": "Z"}, drive=drive)
    assert table["z"].to_numpy() == pytest.approx([6, -6] * 3, abs=1e-11)
    assert table.attrs["thermal"]["z"] == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"model": "pxp"}, "mpiscar.model"),
        ({"state": "11"}, "none of the model's sectors"),
        ({"state": "102"}, "0s and 1s"),
        ({"state": 10}, "pattern in quotes"),
        ({"state": [1, 0]}, "322 configurations"),
        ({"state": np.zeros(322)}, "is zero"),
        ({"state": np.full(322, np.nan)}, "finite"),
        ({"state": [[1, 0, 0]]}, "2 amplitudes for each"),
        ({"state": [[1, "one"]]}, "no amplitude"),
        ({"state": {"10": 1, "11": 1}}, "A share 0.5"),
        ({"times": []}, "from 1 to"),
        ({"times": "soon"}, "real numbers"),
        ({"times": np.array([1j])}, "real numbers"),
        ({"times": [np.inf]}, "finite"),
        ({"times": {"stop": 3, "steps": 4}}, "unknown key"),
        ({"times": [1e9]}, "Keep the times below"),
        ({"times": [1e300], "drive": [{"duration": 1e-9}, {"duration": 0}]}, "Keep the times below"),
        ({"operators": {"time": "Z"}}, "column of its own"),
        ({"operators": {"z_1": "Z"}, "profiles": {"z": "Z"}}, "two columns"),
        ({"operators": "Z"}, "dictionary"),
        ({"entropy": [13]}, "no site 13"),
        ({"drive": [{"terms": "X", "duration": 1}]}, r"drive\[1\].*leaves its sector"),
        ({"drive": [{"terms": "Z", "duration": 0}]}, "takes no time"),
        ({"drive": [{"terms": "Z", "duration": 1}, {"duration": 1}], "times": [-1]}, "negative"),
        ({"model": RING | {"n": 60}}, "limit"),
    ],
)
def test_bad_input_names_the_remedy(keys, message):
    with pytest.raises(InputError, match=message):
        mpiscar.quench(**{"model": RING, "times": [1.0]} | keys)


@pytest.mark.parametrize(
    ("keys", "state", "is_real"),
    [
        ({"n": 8, "boundary": "periodic", "blockade": True, "terms": ["0X0"]}, "10", True),
        ({"n": 8, "terms": ["+- + -+", ("+II- + -II+", 0.4)], "particles": 4}, "1100", True),
        ({"n": 4, "spin": 1, "terms": ["XX + YY"]}, "20", True),
        ({"n": 8, "terms": ["ZXZ", ("X", 0.4)]}, {"10": 1, "01": "0.5j"}, False),
        ({"n": 8, "terms": ["ZZ", ("X", 0.4)]}, "10", False),
    ],
)
def test_the_entropy_is_that_of_a_real_state_where_phases_on_the_sites_make_one(monkeypatch, keys, state, is_real):
    kinds = []
    entropy = Bipartition.entropy
    monkeypatch.setattr(Bipartition, "entropy", lambda cut, rows: kinds.append(rows.dtype.kind) or entropy(cut, rows))
    model = mpiscar.model("custom", **keys)
    n, levels = model.n, model.build().lattice.levels
    table = mpiscar.quench(model, state, [0.7, 3.1], entropy=[1, 2, 4])
    patterns = {state: 1} if isinstance(state, str) else state
    start = sum(complex(a) * (model.basis() == int(p * (n // len(p)), levels)) for p, a in patterns.items())
    for time, found in zip(table["time"], table["entropy"], strict=True):
        evolved = linalg.expm(-1j * time * model.matrix().toarray()) @ start / np.linalg.norm(start)
        assert found == pytest.approx(plain_entropy(model.basis(), evolved, n, [1, 2, 4], levels), abs=1e-9)
    assert kinds[1:3] == ["f" if is_real else "c"] * 2  # the first call only tries the region
