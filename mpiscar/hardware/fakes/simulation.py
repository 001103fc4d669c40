"""Campaigns on fake backends: the Sampler's own preprocessing, then shots drawn from the density matrix."""

import logging

import numpy as np
from qiskit.providers import BackendV2
from qiskit_ibm_runtime import fake_provider
from qiskit_ibm_runtime.executor_sampler.prepare import prepare
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.options_models import SamplerOptions

from mpiscar.errors import InputError, suggestion
from mpiscar.hardware.campaign import Campaign, CircuitKey, PlannedJob, Suppression
from mpiscar.hardware.circuits.amplify import REGISTER
from mpiscar.hardware.fakes.density import outcome_probabilities
from mpiscar.hardware.fakes.noise import ChainNoise
from mpiscar.hardware.folder import CampaignFolder, Counts
from mpiscar.parallel.stopping import check_stop
from mpiscar.progress.steps import track

log = logging.getLogger(__name__)


FAKES = {fake.backend_name: fake for fake in vars(fake_provider).values() if hasattr(fake, "props_filename")}


def fake_backend(name: str) -> BackendV2:
    if name not in FAKES:
        raise InputError(f"[hardware] backend: there is no '{name}'. {suggestion(name, sorted(FAKES))}")
    return FAKES[name]()


def snapshot_of(device: str) -> BackendV2:
    """The fake of a real device, or a Heron where the client ships none."""
    return FAKES.get(device.replace("ibm_", "fake_"), fake_provider.FakeFez)()


def perfect_input_values(campaign: Campaign, noise: ChainNoise) -> dict[str, float]:
    """What the extrapolations of the preparation aim at: P1 with noise only after the preparation."""
    circuits = {state: campaign.circuit(CircuitKey("fold", 0, state)) for state in campaign.preparations}
    return {
        state: float(outcome_probabilities(circuit, noise, perfect_input=True)[0, 1])
        for state, circuit in circuits.items()
    }


def simulate(folder: CampaignFolder, campaign: Campaign, backend: BackendV2, noise: ChainNoise) -> None:
    """Save the counts of each job that has none. The caller holds the folder's lock.

    A fake does not drift, so its groups share a circuit's probabilities and its twirls. Each group draws its
    own shots and its own Pauli realisations.
    """
    shared: dict[tuple[Suppression, CircuitKey], np.ndarray] = {}
    for planned in track([planned for planned in campaign.jobs if not folder.collected(planned)], "jobs"):
        check_stop()
        counts = {}
        for key in planned.circuits:
            probabilities = shared.get((planned.suppression, key))
            if probabilities is None:
                probabilities = _probabilities(campaign, planned, key, backend, noise)
            if key.series != "pauli":
                shared[planned.suppression, key] = probabilities
            twirling, decoupling = planned.suppression
            rng = campaign.random(planned, key, f"shots {twirling} {decoupling}")
            counts[key.label] = _draw_counts(probabilities, campaign.settings.shots, rng)
        Counts(counts=counts).save(folder.counts_file(planned))
        log.info("Simulated %s on %s", planned.name, backend.name)


def _draw_counts(probabilities: np.ndarray, shots: int, rng: np.random.Generator) -> dict[str, int]:
    """The rows of `probabilities` share the shots."""
    drawn = rng.multinomial(shots // len(probabilities), probabilities).sum(axis=0)
    bits = len(drawn).bit_length() - 1
    return {f"{outcome:0{bits}b}": int(drawn[outcome]) for outcome in drawn.nonzero()[0]}


def _probabilities(
    campaign: Campaign, planned: PlannedJob, key: CircuitKey, backend: BackendV2, noise: ChainNoise
) -> np.ndarray:
    """A row of probabilities for each realisation or twirl of the circuit that a device would be sent."""
    options = SamplerOptions(**campaign.sampler_options(planned))
    (item,) = prepare([campaign.pub(planned, key)], options, backend=backend)[0].items
    if not planned.suppression.twirling:
        return outcome_probabilities(item.circuit, noise, np.atleast_2d(item.circuit_arguments))
    rng = campaign.random(planned if key.series == "pauli" else campaign.jobs[0], key, "twirls")
    twirls = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, rng)
    angles = twirls["parameter_values"].reshape(-1, item.circuit.num_parameters)
    probabilities = outcome_probabilities(item.circuit, noise, angles.astype(float))
    flipped = twirls[f"measurement_flips.{REGISTER}"].reshape(len(angles), -1)
    masks = flipped @ (1 << np.arange(flipped.shape[1]))
    return np.take_along_axis(probabilities, np.arange(probabilities.shape[1]) ^ masks[:, None], axis=1)
