"""IBM's estimate of QPU time: 2 s for each job, and for each execution the repetition delay and the circuit."""

from qiskit.providers import BackendV2

JOB_SECONDS = 2.0
DEFAULT_REPETITION_DELAY = 250e-6

_SHORTEST_CIRCUIT_SECONDS = 100e-6  # IBM's rule of thumb is 350 us an execution, at the default delay


def repetition_delay(backend: BackendV2) -> float:
    """The seconds that the device waits between shots. Some wait 16 times as long as most."""
    return getattr(backend.configuration(), "default_rep_delay", None) or DEFAULT_REPETITION_DELAY


def execution_seconds(circuit_seconds: float, delay: float) -> float:
    return delay + max(circuit_seconds, _SHORTEST_CIRCUIT_SECONDS)
