"""Campaigns on fakes, through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest
from qiskit.quantum_info import Statevector
from typer.testing import CliRunner

import mpiscar
from mpiscar.errors import InputError
from mpiscar.hardware import actions as hardware
from mpiscar.hardware.circuits.amplify import assemble, two_qubit_gates
from mpiscar.hardware.commands import app
from mpiscar.hardware.figures import figures
from mpiscar.workflow.job import Job

JOBS = Path(__file__).parents[3] / "jobs"
FAKE = {"backend": "Fake-Manila", "instance": None, "budget_seconds": None}


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_the_papers_protocol_on_a_heron(tmp_path):
    run = (JOBS / "hardware.toml", "--out", tmp_path / "run")
    command("submit", *run)
    assert "fake_fez (simulated)" in command("collect", *run, "--wait")
    status = json.loads(command("status", *run, "--json"), parse_constant=pytest.fail)
    assert status["complete"] and status["shots_collected"] == json.loads(command("plan", *run, "--json"))["shots"]
    assert list(status["noiseless"].values())[-1]["scar"] >= 0.99
    assert status["scar_p1"] >= 0.85 and status["scar_p1"] - status["control_p1"] >= 0.4
    for outcome in status["outcomes"]:
        assert outcome["groups"] == list(range(1, 13))
        fits = {name: fit["scar"]["zero_noise"]["value"] for name, fit in outcome["fits"].items()}
        assert fits["fold"] == pytest.approx(outcome["perfect_input"]["scar"], abs=0.02)
        assert fits["fidelity"] == pytest.approx(outcome["perfect_input"]["scar"], abs=0.02)
        assert fits["circuit_fold"] == pytest.approx(1, abs=0.03)
        along_training = [row["p1"]["scar"]["value"] for row in outcome["sweeps"]["checkpoint"]]
        assert along_training[0] < 0.3 < 0.85 < along_training[-1]
    binomial = np.sqrt(status["scar_p1"] * (1 - status["scar_p1"]) / 10_000)
    assert 0.4 * binomial < np.std(status["outcomes"][0]["by_group"]["scar"]) < 1.8 * binomial
    assert all(
        (tmp_path / "run/hardware" / name).stat().st_size
        for name in ("hardware-training.png", "hardware-mitigation.png")
    )


@pytest.mark.slow
def test_every_sweep_axis(bench):
    axes = {"twirling": [True, False], "twirls": 4, "decoupling": ["XY4", "none"]}
    paulis = {"pauli_rates": [0.03], "pauli_realisations": 50}
    run = bench.write(**FAKE, **axes, **paulis, groups=1, shots=20_000)
    hardware.submit(*run)
    results = hardware.results(*run)
    assert len({outcome.label for outcome in results.outcomes}) == 8
    plain = results.outcomes[0]
    assert plain.label == "raw" and plain.p1["scar"].value == results.scar_p1
    for outcome in results.outcomes:
        assert outcome.p1["scar"].value == pytest.approx(results.scar_p1, abs=0.06)
        folded, pauli = (outcome.sweeps[series][0].input_fidelity.value for series in ("fold", "pauli"))
        assert 0.97**10 - 0.12 < pauli / folded < 0.95  # ten slots, and some errors do no harm
    drawn = figures(results)
    assert len(drawn) == 9 and all("fake_manila (simulated)" in f.figure.get_suptitle() for f in drawn.values())


def test_an_interrupted_simulation_resumes_with_the_same_counts(bench):
    run = bench.write(**FAKE)
    hardware.submit(*run)
    counts = [bench.read(f"counts/g0{group}j1.json") for group in (1, 2)]
    (bench.out / "hardware/counts/g02j1.json").unlink()
    assert hardware.results(*run).outcomes[0].groups == [1, 3]
    hardware.collect(*run)
    assert bench.read("counts/g02j1.json") == counts[1] != counts[0]


def test_a_single_shot_still_gives_a_summary_and_figures(bench):
    bench.write(**FAKE, groups=1, shots=1, folds=[1], readout_correction=True)
    command("submit", bench.file, "--out", bench.out)
    assert "1 collected" in command("collect", bench.file, "--out", bench.out)
    assert bench.read("results.json")["outcomes"][0]["sweeps"]["fold"][0]["p1"]["scar"]["error"] is None


def test_a_changed_protocol_is_refused_and_a_changed_analysis_is_not(bench):
    hardware.submit(*bench.write(**FAKE, folds=[1, 2], shots=2000))
    with pytest.raises(InputError, match="shots = 2000, not 50"):
        hardware.submit(*bench.write(**FAKE, folds=[1, 2], shots=50))
    results = hardware.results(*bench.write(**FAKE, folds=[1, 2], shots=2000, fit_max_fold=1))
    assert [row.fitted for row in results.outcomes[0].sweeps["fold"]] == [True, True, False]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"backend": "fake_fes"}, "Did you mean 'fake_fez'"),
        ({"n": 8}, "no line of 6 working qubits"),
        ({"n": 16}, "takes 6 to 14 sites"),
        ({"pauli_rates": 0.1}, "multiple of pauli_realisations"),
        ({"twirling": True}, "multiple of twirls"),
        ({"folds": [-1]}, "folds"),
        ({"model": "pxp", "n": 7}, "names none"),
        ({"row": 3}, "Run `mpiscar diagonalize` first"),
        ({"row": 3, "scar": 2}, "Keep one"),
        ({"token": "secret"}, "unknown key 'token'"),
    ],
)
def test_bad_input_is_named(bench, keys, message):
    with pytest.raises(InputError, match=message):
        hardware.submit(*bench.write(**FAKE | keys))


def test_commands_before_submit_say_so(bench):
    for function in (hardware.refresh, hardware.collect, hardware.cancel):
        with pytest.raises(InputError, match="holds no campaign"):
            function(*bench.write(**FAKE))


def test_the_shipped_device_job_plans_but_cannot_spend(tmp_path):
    job = Job.load(JOBS / "hardware-device.toml")
    assert sum(planned.seconds for planned in hardware.plan(job, tmp_path).jobs) < 550
    with pytest.raises(InputError, match="must set instance and budget_seconds"):
        hardware.submit(job, tmp_path)


@pytest.mark.slow
def test_the_shipped_pauli_job(tmp_path):
    job = Job.load(JOBS / "hardware-pauli.toml")
    job = job.model_copy(update={"hardware": job.hardware.model_copy(update={"groups": 3})})
    hardware.submit(job, tmp_path)
    outcome = hardware.results(job, tmp_path).outcomes[0]
    assert outcome.fits["fidelity"]["scar"].points > 5
    assert outcome.fits["fidelity"]["scar"].zero_noise.value == pytest.approx(outcome.perfect_input["scar"], abs=0.02)


@pytest.mark.slow
def test_a_run_simulates_the_campaign_and_reports_it(bench):
    bench.write(**FAKE)
    mpiscar.run(bench.file, out=bench.out)
    assert (bench.out / "figures/hardware-mitigation.png").exists() and "On hardware" in (
        bench.out / "report.html"
    ).read_text()


def test_training_follows_the_hardware_preset(tmp_path):
    qcnn = {"preset": "hardware", "convolutions": 2, "steps": 20}
    job = Job(model={"name": "xorx", "n": 6}, hardware={"backend": "fake_manila"}, qcnn=qcnn)
    campaign = hardware.plan(job, tmp_path)
    assert campaign.final_step == 20 and two_qubit_gates(campaign.networks[20]) == 3 * 3


@pytest.mark.parametrize(("model", "scar"), [("pxp", 2), pytest.param("xorx", 2, marks=pytest.mark.slow)])
def test_other_scars_stand_out_on_a_heron(bench, model, scar):
    run = bench.write(**FAKE | {"backend": "fake_fez"}, model=model, n=10, scar=scar, shots=4000, random_controls=2)
    hardware.submit(*run)
    p1 = {state: estimate.value for state, estimate in hardware.results(*run).outcomes[0].p1.items()}
    gap = p1.pop("scar") - max(p1.values())
    planned = json.loads(command("plan", bench.file, "--out", bench.out, "--json"))
    assert gap >= 0.3
    assert 0.6 * gap < planned["expected_gap"] < gap + 0.02
    assert not planned["drowned"]


def test_the_plan_says_when_noise_would_drown_the_scar(bench):
    bench.write(**FAKE | {"backend": "fake_melbourne"}, n=12, scar=2, shots=4000)
    assert "NOISE MAY DROWN IT" in command("plan", bench.file, "--out", bench.out)


def test_a_scar_that_the_run_found_is_prepared(tmp_path):
    tables = {"model": {"name": "pxp", "n": 6}, "dask": {"mode": "serial"}}
    energies = mpiscar.run(tables, tmp_path, until="diagonalize").table()["energy"]
    row = int((energies - np.sqrt(2)).abs().idxmin())
    job = Job(**tables, hardware={"backend": "fake_manila", "row": row, "checkpoints": 1})
    campaign = hardware.plan(job, tmp_path)
    local = [
        gate._replace(qubits=tuple(map(campaign.chain.index, gate.qubits))) for gate in campaign.preparations["scar"]
    ]
    circuit = assemble([local], chain=range(4), measured=[0], device_qubits=4).remove_final_measurements(inplace=False)
    model = job.model.build()
    prepared = Statevector(circuit.reverse_bits()).data[model.sector().configurations() >> 1]
    assert abs(prepared @ model.exact_scars(model.sector())[:, 1]) == pytest.approx(1)


@pytest.mark.parametrize(("keys", "message"), [({"scar": 9}, "has 2 exact scars"), ({"n": 8}, "no line of 6")])
def test_a_run_refuses_a_bad_campaign_before_it_solves(bench, keys, message):
    bench.write(**FAKE | keys)
    with pytest.raises(InputError, match=message):
        mpiscar.run(bench.file, out=bench.out)
    assert not bench.out.exists()
