"""From a backend's calibration to a line of good qubits, and from a circuit to that line's own gates."""

import heapq
import math
from collections.abc import Sequence
from itertools import pairwise

from qiskit import QuantumCircuit, transpile
from qiskit.transpiler import Target, TranspilerError

from mpiscar.errors import InputError
from mpiscar.hardware.circuits.amplify import NATIVE, Gates, NativeGate

BEAM_WIDTH = 4000
BROKEN = 0.25  # calibrations give a gate that is out of service an error near 1
# What an unfolded circuit asks of each bond and qubit, roughly.
GATES_PER_BOND = 4
PULSES_PER_QUBIT = 12
DEPHASING_SECONDS = 0.5e-6
BUSY_SHARE = 0.5  # of a circuit's time; before it a qubit is in |0>, and after it the network has retired it
SPECTATOR_READOUT = 0.1  # only the echo reads the qubits besides the output


def _error(target: Target, name: str, qubits: tuple[int, ...]) -> float:
    if not target.instruction_supported(name, qubits):
        return math.inf
    error = getattr(target[name][qubits], "error", None) or 0.0
    return error if error < BROKEN else math.inf


def _dephasing_rate(target: Target, qubit: int) -> float:
    t2 = target.qubit_properties[qubit].t2 if target.qubit_properties else None
    return 1 / t2 if t2 else 0.0


def _qubit_cost(target: Target, qubit: int) -> float:
    return (
        PULSES_PER_QUBIT * _error(target, "sx", (qubit,))
        + SPECTATOR_READOUT * _error(target, "measure", (qubit,))
        + DEPHASING_SECONDS * _dephasing_rate(target, qubit)
    )


def _bond_errors(target: Target) -> dict[int, dict[int, float]]:
    """Each qubit's working neighbours, with the error of the gate between them."""
    bonds: dict[int, dict[int, float]] = {qubit: {} for qubit in range(target.num_qubits)}
    for name in sorted(NATIVE.intersection(target.operation_names)):
        for pair in target[name]:
            error = _error(target, name, pair)
            if len(pair) == 2 and math.isfinite(error):
                for first, second in (pair, pair[::-1]):
                    bonds[first][second] = min(error, bonds[first].get(second, math.inf))
    return bonds


def choose_chain(target: Target, wanted: tuple[int, ...] | None, length: int, *, output: int) -> tuple[int, ...]:
    """The user's own line of qubits, checked, or else the best."""
    if wanted is None:
        return best_chain(target, length, output=output)
    check_chain(target, wanted, length)
    return wanted


def best_chain(target: Target, length: int, *, output: int) -> tuple[int, ...]:
    """The line of qubits with the least summed error, by a beam search. `output` is the position read."""
    bonds = _bond_errors(target)
    costs = [_qubit_cost(target, qubit) for qubit in bonds]

    def cost(qubit: int, position: int) -> float:
        return costs[qubit] + (_error(target, "measure", (qubit,)) if position == output else 0.0)

    beam: list[tuple[float, tuple[int, ...]]] = [(cost(qubit, 0), (qubit,)) for qubit in bonds]
    for position in range(1, length):
        longer = (
            (total + GATES_PER_BOND * error + cost(qubit, position), (*chain, qubit))
            for total, chain in beam
            for qubit, error in bonds[chain[-1]].items()
            if qubit not in chain
        )
        beam = heapq.nsmallest(BEAM_WIDTH, longer)
    if not beam or math.isinf(beam[0][0]):
        raise InputError(
            f"the backend has no line of {length} working qubits with sx gates; lower [model] n or choose another"
        )
    return beam[0][1]


def check_chain(target: Target, chain: Sequence[int], length: int) -> None:
    bonds = _bond_errors(target)
    if not len(chain) == len(set(chain)) == length:
        raise InputError(f"[hardware] qubits must list {length} different qubits, one for each free site")
    for first, second in pairwise(chain):
        if second not in bonds.get(first, {}):
            raise InputError(
                f"[hardware] qubits: the backend has no working gate between {first} and {second}; "
                "list neighbours, or leave the key out to have them chosen"
            )


def to_native(circuit: QuantumCircuit, target: Target, chain: Sequence[int], *, merge: bool) -> Gates:
    """Transpile onto the chain, exactly and without swaps. `merge` resynthesises each run on a pair."""
    try:
        native = transpile(
            circuit,
            target=target,
            initial_layout=list(chain),
            routing_method="none",
            optimization_level=2 if merge else 1,
            approximation_degree=1.0,
            seed_transpiler=0,
        )
    except TranspilerError as error:  # as on devices that mix cx and ecr
        raise InputError(
            f"Qiskit cannot transpile onto qubits {list(chain)} ({error.message}). "
            "Set [hardware] qubits to another line, or choose another backend."
        ) from None
    foreign = set(native.count_ops()) - NATIVE
    if foreign:
        raise InputError(f"cannot fold this backend's {min(foreign)} gate; choose one with rz, sx, x and cz")
    return tuple(
        NativeGate(step.name, tuple(native.find_bit(qubit).index for qubit in step.qubits), *map(float, step.params))
        for step in native.data
    )


def check_instructions(circuit: QuantumCircuit, target: Target) -> None:
    """The Sampler posts anything, so a gate that the device lacks would fail only after the queue."""
    used = {(step.name, tuple(circuit.find_bit(q).index for q in step.qubits)) for step in circuit.data}
    for name, qubits in sorted(used):
        if name != "barrier" and math.isinf(_error(target, name, qubits)):
            raise InputError(
                f"the backend now has no working {name} on qubits {list(qubits)}; wait for its next "
                "calibration, or start a campaign on other qubits with a new --out"
            )


def chance_of_no_error(circuit: QuantumCircuit, target: Target, chain: Sequence[int]) -> float:
    """From the calibration: no gate or readout fails, and no qubit loses its phase while the circuit runs."""
    chance = 1.0
    for step in circuit.data:
        if step.name != "barrier":
            qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
            chance *= 1 - min(1.0, _error(target, step.name, qubits))
    gates = circuit.remove_final_measurements(inplace=False)
    busy_seconds = BUSY_SHARE * gates.estimate_duration(target)
    phase_flips = sum(busy_seconds * _dephasing_rate(target, qubit) / 2 for qubit in chain)
    return chance * math.exp(-phase_flips)
