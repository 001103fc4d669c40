"""The train and classify stages, through the Python API."""

import logging
from dataclasses import replace

import numpy as np
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError, MpiscarError, Stopped
from mpiscar.qcnn.engines import native
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.training import restarts
from mpiscar.qcnn.training.trainer import Quality
from mpiscar.qcnn.training.training_set import TrainingSet
from mpiscar.workflow import scoring, teacher, training
from mpiscar.workflow.stages.train import Train
from mpiscar.workflow.verify import verify
from tests.qcnn.reference import qiskit_scores, with_random_angles
from tests.support import FAULTS, ROOT

XORX = {"name": "xorx", "n": 8}
RING = {"name": "pxp", "n": 8, "boundary": "periodic"}
QUICK = {"steps": 150, "restarts": 2, "preprocessing": 1, "convolutions": 2}


def job(model=XORX, seed=0, spectrum=None, **qcnn):
    return mpiscar.Job(seed=seed, model=model, spectrum=spectrum or {}, qcnn=QUICK | qcnn, dask={"mode": "serial"})


def classified(folder, *arguments, **keys):
    return mpiscar.run(job(*arguments, **keys), out=folder, until="classify")


def assert_agrees_with_qiskit(run, every=1):
    table, model = run.table(), run.model.build()
    for row in range(0, len(table), every):
        configurations, amplitudes = run.state(row)
        expected = qiskit_scores(run.classifier(), model.n, configurations, amplitudes[:, None], model.lattice.ring)
        assert table.q[row] == pytest.approx(expected[0], abs=1e-5)


@pytest.fixture(autouse=True)
def short_teachers(monkeypatch):
    monkeypatch.setattr(teacher, "SHORT_SITES", 8)


def test_the_table_holds_qiskits_q_and_the_recorded_loss(tmp_path):
    run = classified(tmp_path)
    table, network = run.table(), run.classifier()
    assert_agrees_with_qiskit(run, every=3)
    assert set(table.classifier) == {"whole-chain"}
    assert table.marked.equals(table.q > 0.5)
    loss = (1 - table.q[table.known_scar].mean() + table.q[~table.known_scar].mean()) / 2
    assert network.training["loss"] == pytest.approx(loss, abs=1e-5)
    assert run.store.published["classify"]["failure"] is None
    assert (tmp_path / "network.qasm").read_text() == network.to_qasm()


@pytest.mark.parametrize(
    "model",
    [RING, RING | {"n": 7}, {"name": "pxp", "n": 9}, {"name": "ssh", "n": 6}, XORX | {"n_dw": 1}],
    ids=lambda model: f"{model['name']}{model['n']}",
)
def test_sliding_q_is_qiskits_in_every_symmetry_block(tmp_path, model):
    run = classified(tmp_path, model, sliding_sites=3, ancillas=1, steps=30, restarts=1, convolutions=1)
    assert_agrees_with_qiskit(run)
    assert set(run.table().classifier) == {"sliding"}
    assert run.table().marked.equals(run.table().q > run.classifier().threshold)


@pytest.mark.parametrize("sliding_sites", [0, 2])
def test_q_is_qiskits_on_a_ring_of_spins_1(tmp_path, sliding_sites):
    run = classified(
        tmp_path, {"name": "aklt", "n": 4, "boundary": "periodic"}, sliding_sites=sliding_sites, steps=10, restarts=1
    )
    table = run.table()
    for row in range(0, len(table), 9):
        configurations, amplitudes = run.state(row)
        expected = qiskit_scores(run.classifier(), 4, configurations, amplitudes[:, None], True, levels=3)
        assert table.q[row] == pytest.approx(expected[0], abs=1e-5)


def test_a_chain_that_cannot_be_shortened_learns_its_stored_scars(tmp_path, monkeypatch):
    model = RING | {"n": 10, "reference": "1010101010"}
    solved = classified(tmp_path / "solved", model, sliding_sites=4, steps=0)
    monkeypatch.setattr(teacher, "SHORT_DIMENSION", 10)
    stored = classified(tmp_path / "stored", model, sliding_sites=4, steps=0)
    table = stored.table()
    taught = table.known_scar & (table.energy.abs() < 0.8 * table.energy.max())
    assert stored.classifier().training["mean_scar_q"] == pytest.approx(table.q[taught].mean(), abs=1e-5)
    assert stored.classifier().threshold == pytest.approx(solved.classifier().threshold, abs=1e-3)


def test_scores_are_kept_per_network_and_never_stale(tmp_path, caplog):
    first = classified(tmp_path).table()
    assert "q" not in mpiscar.run(job(seed=1), out=tmp_path, until="train").table()
    assert not np.allclose(classified(tmp_path, seed=1).table().q, first.q)
    with caplog.at_level(logging.INFO, "mpiscar"):
        caplog.clear()
        assert classified(tmp_path).table().equals(first)
    assert not [line for line in caplog.messages if line.startswith(("train", "classify")) and "done" not in line]
    assert "diagonalize: the eigenstates are already stored" in caplog.messages


def test_the_key_follows_only_what_training_depends_on(monkeypatch):
    def key(model=XORX, seed=0, **keys):
        run = mpiscar.run(job(model, seed, **{"steps": 0, "restarts": 1} | keys), until="train")
        return training.network_files(run.store)[0].name

    first = key()
    assert first == key(XORX | {"delta": 0.7, "J": 2}) == key(engine="aer")
    assert key(RING | {"n": 10}, sliding_sites=4) == key(RING | {"n": 9}, sliding_sites=4)
    ssh = {"name": "ssh", "n": 8}
    different = [first, key(seed=1), key(hold_out=2), key(XORX | {"n_dw": 2}), key(sliding_sites=4)]
    different += [key(ssh), key(ssh | {"J_o": 2}), key(preset="paper")]
    monkeypatch.setattr(Train, "version", Train.version + 1)
    different.append(key())
    assert len(set(different)) == len(different)


def test_stopped_training_resumes_to_the_same_network(tmp_path, monkeypatch, caplog):
    expected, advance, calls = classified(tmp_path / "straight", steps=20).classifier(), restarts._advance, []

    def stop_at_the_fifth(*arguments):
        calls.append(None)
        if len(calls) == 5:
            raise Stopped("stopped")
        return advance(*arguments)

    monkeypatch.setattr(restarts, "ROUND_SECONDS", 0)
    monkeypatch.setattr(restarts, "_advance", stop_at_the_fifth)
    with pytest.raises(Stopped):
        classified(tmp_path / "run", steps=20)
    (damaged,) = (tmp_path / "run/networks").glob("*.checkpoints/0-0-1.json")
    damaged.write_text(damaged.read_text().replace('"step": 5', '"step": 7'))
    with caplog.at_level(logging.INFO, "mpiscar"):
        assert classified(tmp_path / "run", steps=20).classifier() == expected
    assert "train: resuming after 15 of 60 steps" in caplog.messages


def test_a_flipped_bit_in_an_angle_fails_verify_and_is_trained_again(tmp_path):
    run = classified(tmp_path, steps=10)
    expected, (path,) = run.classifier(), training.network_files(run.store)
    text = bytearray(path.read_bytes())
    text[text.index(b".", text.index(b'"angles"')) + 2] ^= 1
    path.write_bytes(text)
    with pytest.raises(MpiscarError, match="damaged"):
        verify(tmp_path, SERIAL)
    assert classified(tmp_path, steps=10).classifier() == expected
    verify(tmp_path, SERIAL)


def test_a_network_that_learned_nothing_is_reported_wherever_it_is_used(tmp_path):
    run = classified(tmp_path / "a", steps=0)
    reused = classified(tmp_path / "b", network=tmp_path / "a/network.json")
    for each in (run, reused):
        assert "failed to learn" in each.store.published["classify"]["failure"]


def test_an_ensemble_gives_the_share_of_networks_that_mark_a_state(tmp_path):
    run = classified(tmp_path, ensemble=3)
    table, files = run.table(), training.network_files(run.store)
    marks = [classified(tmp_path, network=file).table().marked for file in files]
    assert np.allclose(table.agreement, np.mean(marks, axis=0))
    assert 0 < table.agreement[~table.known_scar].mean() < 0.5
    assert table.q.equals(classified(tmp_path).table().q)


def test_the_restarts_that_learned_vote_and_travel_with_the_file(tmp_path):
    run = classified(tmp_path / "a", steps=300, restarts=3)
    table, others = run.table(), run.classifier().with_role("restart")
    votes = table.filter(regex=r"^q(_\d)?$")
    assert votes.shape[1] == 1 + len(others) > 1
    assert np.allclose(table.agreement, (votes > 0.5).mean(axis=1))
    configurations, amplitudes = run.state(20)
    assert table.q_2[20] == pytest.approx(qiskit_scores(others[0], 8, configurations, amplitudes[:, None])[0], abs=1e-5)
    assert classified(tmp_path / "b", network=tmp_path / "a/network.json").table().agreement.equals(table.agreement)


def test_a_held_out_scar_is_scored_and_is_in_neither_class(tmp_path):
    run = classified(tmp_path, hold_out=2)
    table, notes = run.table(), run.classifier().training
    held = table.known_scar & (table.sector == 2)
    assert run.store.published["classify"]["held_out"] == [{"sector": 2, "q": table.q[held].item()}]
    assert notes["mean_scar_q"] == pytest.approx(table.q[table.known_scar & ~held].mean(), abs=1e-5)
    assert notes["mean_other_q"] == pytest.approx(table.q[~table.known_scar].mean(), abs=1e-5)


def test_a_large_state_is_cut_into_tasks(tmp_path, monkeypatch, caplog):
    network = with_random_angles(enhanced_qcnn(12, convolutions=1), np.random.default_rng(0))
    (tmp_path / "net.json").write_text(network.to_json())
    monkeypatch.setattr(native, "_CACHED_FLOATS", 0)
    monkeypatch.setattr(scoring, "LARGE_STATE_UPDATES", 0)
    monkeypatch.setattr(scoring, "TASK_UPDATES", 3e4)
    spectrum = {"target": 1.0, "count": 3}
    with caplog.at_level(logging.INFO, "mpiscar"):
        run = classified(tmp_path / "run", {"name": "pxp", "n": 12}, spectrum=spectrum, network=tmp_path / "net.json")
    assert any(line.endswith("4 to a state") for line in caplog.messages)
    assert_agrees_with_qiskit(run)


def test_a_model_without_scars_has_no_q(tmp_path):
    run = classified(tmp_path, {"name": "custom", "n": 4, "terms": [{"operators": "X"}, {"operators": "ZZ"}]})
    assert "q" not in run.table()
    with pytest.raises(InputError, match="has no network"):
        run.classifier()


@pytest.mark.parametrize(
    ("model", "keys", "complaint"),
    [
        (XORX, {"sliding_sites": 9}, "more than the chain's 8"),
        (XORX, {"hold_out": 7}, "sectors"),
        (XORX, {"network": "missing.json"}, "cannot read the network"),
        (XORX | {"n": 30, "n_dw": 1}, {"sliding_sites": 0}, "at most 22 qubits"),
        ({"name": "ssh", "n": 6}, {"sliding_sites": 0}, "none at n = 6"),
    ],
)
def test_a_job_that_cannot_be_classified_is_refused_before_solving(tmp_path, model, keys, complaint):
    with pytest.raises(InputError, match=complaint):
        classified(tmp_path / "run", model, **keys)
    assert not list(tmp_path.glob("run/states.zarr/sector*"))


def test_a_short_disordered_chain_runs_to_its_report(tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "SHORT_SITES", 18)
    record = mpiscar.Job.load(FAULTS / "short-disordered-ssh.toml").record()
    run = mpiscar.run(record | {"qcnn": {"steps": 5, "restarts": 1}, "dask": {"mode": "serial"}}, tmp_path)
    assert run.classifier().training["n"] == 12
    assert (tmp_path / "report.html").exists()


def test_a_window_without_the_scars_of_a_chain_that_cannot_be_shortened_trains_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(teacher, "SHORT_DIMENSION", 10)
    tables = job(RING | {"n": 10, "reference": "1010101010"}, spectrum={"window": [0.3, 0.9]}).record()
    assert "q" not in mpiscar.run(tables | {"scars": {"discover": False}}, tmp_path, until="classify").table()


def test_a_network_that_only_reads_the_energy_has_not_learned():
    sliding = TrainingSet(replace(enhanced_qcnn(4), sliding=True), {}, [])
    assert sliding.learned(Quality(0.7, 0.7, 0.2, mean_neighbour_q=0.3))
    assert not sliding.learned(Quality(0.7, 0.7, 0.2, mean_neighbour_q=0.69))


def shipped(name, seed=0, **qcnn):
    record = mpiscar.Job.load(ROOT / f"jobs/{name}.toml").record()
    return mpiscar.Job(**record | {"seed": seed, "qcnn": qcnn})


@pytest.mark.slow
def test_the_main_job_reproduces_the_papers_result_with_another_seed(tmp_path):
    run = mpiscar.run(shipped("xorx", seed=3), out=tmp_path)
    table = run.table()
    scars, others = table[table.known_scar], table[~table.known_scar]
    assert (len(scars), len(others)) == (6, 1018)
    assert scars.q.min() > 0.99
    assert (1 - scars.q.mean() + others.q.mean()) / 2 <= 0.14
    assert others.marked.mean() < 0.1
    for sector in (2, 3):
        medians = table[table.sector == sector].groupby("marked")[["entropy", "participation_ratio"]].median()
        assert medians.entropy[True] < medians.entropy[False]
        assert medians.participation_ratio[True] > medians.participation_ratio[False]
    assert_agrees_with_qiskit(run, every=200)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pxp", "ssh"])
def test_every_numerical_scar_is_marked_and_few_others(tmp_path, name):
    table = mpiscar.run({"model": {"name": name, "n": 12}}, out=tmp_path, until="classify").table()
    assert table.marked[table.known_scar].all()
    assert table.marked[~table.known_scar].mean() < 0.2
