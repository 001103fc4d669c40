"""Campaigns on fakes: hardware.py [shipped_jobs] [scores] [other_scars] [against_aer]."""

import sys
import tempfile
from pathlib import Path

from harness import best_time, measure, print_header, print_row
from qiskit import transpile
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel

from mpiscar.hardware import actions as hardware
from mpiscar.hardware.campaign import CircuitKey
from mpiscar.hardware.fakes.density import outcome_probabilities
from mpiscar.hardware.fakes.noise import ChainNoise
from mpiscar.hardware.fakes.simulation import fake_backend
from mpiscar.workflow.job import Job

JOBS = Path(__file__).parents[2] / "jobs"
CASES = [("fake_fez", seed) for seed in range(3)] + [
    (f"fake_{name}", 0) for name in ("torino", "kingston", "marrakesh", "pittsburgh")
]


def shipped_jobs():
    print_header("job", "submit and collect, s", "peak MB")
    for name in ("hardware", "hardware-pauli"):
        with tempfile.TemporaryDirectory() as out:
            arguments = [JOBS / f"{name}.toml", "--out", out]
            runs = [
                measure(["mpiscar", "hardware", *words, *arguments]) for words in (["submit"], ["collect", "--wait"])
            ]
        print_row(name, sum(run.seconds for run in runs), max(run.megabytes for run in runs))


def scores():
    aims = ("perfect input", "linear in r", "power of F", "no noise", "whole circuit")
    print_header("backend", "seed", "S_1", "controls' mean", "highest control", *aims)
    shipped = Job.load(JOBS / "hardware.toml")
    for backend, seed in CASES:
        settings = shipped.hardware.model_copy(update={"backend": backend})
        job = shipped.model_copy(update={"seed": seed, "hardware": settings})
        with tempfile.TemporaryDirectory() as out:
            hardware.submit(job, Path(out))
            results = hardware.results(job, Path(out))
        raw = results.outcomes[0]
        fits = {name: fit["scar"].zero_noise.value for name, fit in raw.fits.items()}
        highest = max(p1.value for state, p1 in raw.p1.items() if state != "scar")
        values = [results.scar_p1, results.control_p1, highest, raw.perfect_input["scar"], fits["fold"]]
        values += [fits["fidelity"], results.noiseless[max(results.noiseless)]["scar"], fits["circuit_fold"]]
        print_row(backend, seed, *(f"{value:.3f}" for value in values))


def other_scars():
    print_header("model", "n", "scar", "CZs to prepare", "scar's P1", "highest control", "gap", "gap that plan expects")
    for name, n, scar in (("pxp", 10, 2), ("pxp", 12, 1), ("pxp", 12, 2), ("pxp", 14, 2), ("xorx", 12, 2)):
        unfolded = {"scar": scar, "folds": [0], "circuit_folds": [0], "checkpoints": 1}
        job = Job(model={"name": name, "n": n}, hardware=unfolded)
        with tempfile.TemporaryDirectory() as out:
            hardware.submit(job, Path(out))
            results = hardware.results(job, Path(out))
            expected = hardware.plan(job, Path(out)).expected_gap
        highest = max(p1.value for state, p1 in results.outcomes[0].p1.items() if state != "scar")
        values = [results.scar_p1, highest, results.scar_p1 - highest, expected]
        print_row(name, n, scar, results.two_qubit_gates["preparation"], *(f"{value:.3f}" for value in values))


def against_aer():
    """One circuit, scheduled by Qiskit for Aer, with the backend's whole noise model."""
    with tempfile.TemporaryDirectory() as out:
        campaign = hardware.plan(Job.load(JOBS / "hardware.toml"), Path(out))
    backend, circuit = fake_backend("fake_fez"), campaign.circuit(CircuitKey("fold", 0))
    noise = ChainNoise(backend, campaign.chain)
    scheduled = transpile(circuit, backend, optimization_level=0, layout_method="trivial", scheduling_method="alap")
    bare = scheduled.copy_empty_like()
    for step in scheduled.data[: max(i for i, step in enumerate(scheduled.data) if step.name == "barrier")]:
        if scheduled.find_bit(step.qubits[0]).index in campaign.chain:
            bare.append(step)
    bare.save_probabilities([campaign.output])
    aer = AerSimulator(method="density_matrix", noise_model=NoiseModel.from_backend(backend), max_parallel_threads=1)
    result = aer.run(bare, shots=1).result()
    zero, one = result.data()["probabilities"]
    print_header("simulator", "P1", "ms a circuit")
    p1 = (noise.readout(campaign.output) @ [1, 0, 0, zero - one])[1]
    print_row("Aer, density matrix", f"{p1:.8f}", 1000 * result.results[0].time_taken)
    p1 = outcome_probabilities(circuit, noise)[0, 1]
    print_row("mpiscar", f"{p1:.8f}", 1000 * best_time(lambda: outcome_probabilities(circuit, noise)))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (shipped_jobs, scores, other_scars, against_aer)}
    for name in sys.argv[1:] or tables:
        tables[name]()
        print()
