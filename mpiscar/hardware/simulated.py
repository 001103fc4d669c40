"""Campaigns on fake backends: the Sampler's own preprocessing, then shots drawn from the density matrix."""

import logging

import numpy as np
from qiskit.providers import BackendV2
from qiskit_ibm_runtime import fake_provider
from qiskit_ibm_runtime.executor_sampler.prepare import prepare
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.options_models import SamplerOptions

from mpiscar.errors import InputError
from mpiscar.hardware.amplify import REGISTER
from mpiscar.hardware.campaign import Campaign, Parcel, Point, Variant
from mpiscar.hardware.density import outcome_probabilities
from mpiscar.hardware.ledger import Counts, Folder
from mpiscar.hardware.noise import ChainNoise
from mpiscar.parallel.stopping import check_stop
from mpiscar.settings import suggestion

log = logging.getLogger(__name__)


FAKES = {fake.backend_name: fake for fake in vars(fake_provider).values() if hasattr(fake, "props_filename")}


def fake_backend(name: str) -> BackendV2:
    if name not in FAKES:
        raise InputError(f"[hardware] backend: there is no '{name}'. {suggestion(name, sorted(FAKES))}")
    return FAKES[name]()


def snapshot_of(device: str) -> BackendV2:
    """The fake of a real device, or a Heron where the client ships none."""
    return FAKES.get(device.replace("ibm_", "fake_"), fake_provider.FakeFez)()


def perfect_input_values(campaign: Campaign, backend: BackendV2) -> dict[str, float]:
    """What the extrapolations of the preparation aim at: P1 with noise only after the preparation."""
    noise = ChainNoise(backend, campaign.chain)
    circuits = {state: campaign.circuit(Point("fold", 0, state)) for state in campaign.preparations}
    return {
        state: float(outcome_probabilities(circuit, noise, perfect_input=True)[0, 1])
        for state, circuit in circuits.items()
    }


def simulate(folder: Folder, campaign: Campaign, backend: BackendV2) -> None:
    """Save the counts of each parcel that has none. The caller holds the folder's lock.

    A fake does not drift, so its groups share a circuit's probabilities and its twirls. Each group draws its
    own shots and its own Pauli realisations.
    """
    noise = ChainNoise(backend, campaign.chain)
    shared: dict[tuple[Variant, Point], np.ndarray] = {}
    for parcel in campaign.parcels:
        if folder.collected(parcel):
            continue
        check_stop()
        counts = {}
        for point in parcel.points:
            if (probabilities := shared.get((parcel.variant, point))) is None:
                probabilities = _probabilities(campaign, parcel, point, backend, noise)
            if point.sweep != "pauli":
                shared[parcel.variant, point] = probabilities
            rng = campaign.random(parcel, point, f"shots {parcel.variant.twirling} {parcel.variant.decoupling}")
            drawn = rng.multinomial(campaign.settings.shots // len(probabilities), probabilities).sum(axis=0)
            bits = len(drawn).bit_length() - 1
            counts[point.label] = {f"{outcome:0{bits}b}": int(drawn[outcome]) for outcome in drawn.nonzero()[0]}
        Counts(counts=counts).save(folder.counts_file(parcel))
        log.info("Simulated %s on %s", parcel.name, backend.name)


def _probabilities(
    campaign: Campaign, parcel: Parcel, point: Point, backend: BackendV2, noise: ChainNoise
) -> np.ndarray:
    """A row of probabilities for each realisation or twirl of the circuit that a device would be sent."""
    options = SamplerOptions(**campaign.sampler_options(parcel))
    (item,) = prepare([campaign.pub(parcel, point)], options, backend=backend)[0].items
    if not parcel.variant.twirling:
        return outcome_probabilities(item.circuit, noise, np.atleast_2d(item.circuit_arguments))
    rng = campaign.random(parcel if point.sweep == "pauli" else campaign.parcels[0], point, "twirls")
    twirls = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, rng)
    angles = twirls["parameter_values"].reshape(-1, item.circuit.num_parameters)
    probabilities = outcome_probabilities(item.circuit, noise, angles.astype(float))
    flipped = twirls[f"measurement_flips.{REGISTER}"].reshape(len(angles), -1)
    masks = flipped @ (1 << np.arange(flipped.shape[1]))
    return np.take_along_axis(probabilities, np.arange(probabilities.shape[1]) ^ masks[:, None], axis=1)
