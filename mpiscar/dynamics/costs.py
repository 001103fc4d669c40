"""What a quench will need, estimated from a sample of its matrix, and where it should run."""

import math
from dataclasses import dataclass

from mpiscar.basis.sampling import sample_block
from mpiscar.communicator import thread_count
from mpiscar.dynamics.quench import Quench
from mpiscar.errors import InputError
from mpiscar.spectrum.devices import find_gpu
from mpiscar.spectrum.request import Machine
from mpiscar.text import size_text

MAX_DIMENSION = 2**30 - 1
"""Columns are 32-bit numbers, and a complex matrix takes two for each state."""

_SMALL = 200_000  # configurations: they fit anywhere, and starting a GPU would take longer than they do
_VECTOR_BYTES = 16  # for each entry
_FIXED_VECTORS = 14  # the product's three, the state at its start and its last time, and the thermal state's
_FEWEST_SUMMING_VECTORS = 4
_REAL_ENTRY_BYTES = 12  # a value and its column
_COMPLEX_ENTRY_BYTES = 68  # with its real form, of four entries
_BASIS_BYTES = 40  # for each state, on every rank
_SITE_BYTES = 60  # for each configuration, on every rank: its map from the block, and its place in a tile
_ENTROPY_BYTES = 80  # for each configuration, on every thread
_SHARE_OF_MEMORY = 0.8

# Measured on one core of an AMD EPYC (Zen 5).
_SECONDS_PER_ENTRY = 1.0e-9  # of one product
_SECONDS_PER_BUILT_ENTRY = 60e-9
_SECONDS_PER_ENTROPY = 1.5e-10  # times the number of configurations to the power 3/2
_PRODUCTS_PER_PHASE = 1.5  # the series' tails add half


@dataclass(frozen=True)
class Costs:
    """`memory` is the least that a rank needs. `seconds` are those of one core."""

    dimension: int
    memory: float
    seconds: float


@dataclass(frozen=True)
class Resources:
    gpu: bool
    workspace_bytes: float


def estimate(quench: Quench, ranks: int = 1) -> Costs:
    """Times that are certainly too long are refused."""
    occupied = quench.occupied()
    dimension = 0.0
    entries = []
    spreads = []
    for step in quench.drive.steps:
        samples = [sample_block(step.hamiltonian, part.sector, part.symmetry) for part in occupied]
        dimension = max(1, sum(size for size, *_ in samples))
        entries.append(sum(size * per_row for size, per_row, *_ in samples))
        spreads.append(math.sqrt(max(0, *(variance for *_, variance in samples))))
    quench.phase(spreads)  # half of the bandwidth is at least the standard deviation of the energies

    is_real = all(part.symmetry.real for part in occupied) and all(s.hamiltonian.is_real for s in quench.drive.steps)
    matrix_bytes = sum(entries) * (_REAL_ENTRY_BYTES if is_real else _COMPLEX_ENTRY_BYTES)
    vectors = _FIXED_VECTORS + _FEWEST_SUMMING_VECTORS + len(quench.operators) / 2 if quench.needs_states else 6
    copies = 1 if ranks == 1 else 2  # several ranks move their rows to shared memory
    configurations = sum(part.sector.dimension for part in occupied)
    memory = (copies * matrix_bytes + vectors * _VECTOR_BYTES * dimension) / ranks + _BASIS_BYTES * dimension
    memory += (_SITE_BYTES + _ENTROPY_BYTES * thread_count()) * configurations if quench.entropy else 0

    # The extreme of so many Gaussian energies.
    radii = [spread * math.sqrt(2 * math.log(dimension + 1)) for spread in spreads]
    products = quench.phase(radii, refuse=False) * (_PRODUCTS_PER_PHASE if quench.needs_states else 0.5)
    seconds = products * max(entries) * _SECONDS_PER_ENTRY * (1 if is_real else 3)
    seconds += sum(entries) * _SECONDS_PER_BUILT_ENTRY
    seconds += len(quench.times) * configurations**1.5 * _SECONDS_PER_ENTROPY if quench.entropy else 0
    return Costs(round(dimension), memory, seconds)


def choose_resources(quench: Quench, machine: Machine, device: str) -> Resources:
    """Refuses a quench that cannot fit. `device` is "auto", "cpu" or "gpu"."""
    available = _SHARE_OF_MEMORY * machine.memory_per_rank
    if device == "gpu" and machine.ranks > 1:
        raise InputError('A quench takes one GPU and one rank. Run it without mpirun, or set device = "cpu".')
    if sum(sector.dimension for sector in quench.model.sectors) <= _SMALL:
        return Resources(device == "gpu" and bool(find_gpu(device)), available / 2)
    costs = estimate(quench, machine.ranks)
    if costs.dimension > MAX_DIMENSION:
        raise InputError(
            f"The quench moves in about {costs.dimension:,} states, and the limit is {MAX_DIMENSION:,}. Lower n, or "
            "choose a state with more symmetry."
        )
    if costs.memory > available:
        remedy = "Leave out the entropy, which needs every configuration" if quench.entropy else "Use more nodes"
        raise InputError(
            f"The quench moves in about {costs.dimension:,} states and needs {size_text(costs.memory)} on each rank, "
            f"of {size_text(available)} that it may use. {remedy}, or lower n."
        )
    gpu = find_gpu(device) if machine.ranks == 1 else None
    if gpu and costs.memory <= _SHARE_OF_MEMORY * gpu.memory:
        return Resources(True, _SHARE_OF_MEMORY * gpu.memory - costs.memory)
    if gpu and device == "gpu":
        raise InputError(
            f"The quench needs {size_text(costs.memory)}, and the {gpu.name} has {size_text(gpu.memory)}. "
            'Set device = "cpu", or lower n.'
        )
    return Resources(False, available - costs.memory)
