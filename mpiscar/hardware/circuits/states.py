"""The states that a campaign prepares: one scar, and controls that take the same gates.

Frozen sites get no qubit. Qubit 0 is the first free site, and the top bit of a configuration.
"""

from dataclasses import dataclass

import numpy as np

SCAR = "scar"

_MOSTLY_ORTHOGONAL = 0.06  # the weight that a control may have on the model's scars
_DRAWS = 200
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Scar:
    """Amplitudes over configurations of the qubits. `span` has orthonormal columns: all the scars known there."""

    name: str
    qubits: int
    configurations: np.ndarray
    amplitudes: np.ndarray
    span: np.ndarray

    def dense(self, amplitudes: np.ndarray) -> np.ndarray:
        """A state over the same configurations, with an axis for each qubit."""
        state = np.zeros(2**self.qubits, amplitudes.dtype)
        state[self.configurations] = amplitudes
        return state.reshape((2,) * self.qubits)

    def with_z_gates(self, qubits: tuple[int, ...]) -> np.ndarray:
        mask = sum(1 << (self.qubits - 1 - qubit) for qubit in qubits)
        is_odd = np.bitwise_count(self.configurations & mask) % 2 == 1
        return np.where(is_odd, -self.amplitudes, self.amplitudes)

    def weight_on_scars(self, amplitudes: np.ndarray) -> float:
        return float(np.linalg.norm(self.span.conj().T @ amplitudes) ** 2)


def sign_controls(scar: Scar, *, count: int, seed: int) -> dict[str, tuple[int, ...]]:
    """The qubits on which Z gates turn the scar into each control.

    A device applies Z for free, so these controls have the scar's very pulses, and no count in the Z basis tells
    them from it. One has Z on every second qubit, and `count` have it on a random half. A choice that would leave
    much of any scar is passed over.
    """
    controls = {}
    every_second = tuple(range(1, scar.qubits, 2))
    staggered = scar.with_z_gates(every_second)
    if scar.weight_on_scars(staggered) <= _MOSTLY_ORTHOGONAL:
        has_one_sign = abs(staggered.sum()) > np.abs(staggered).sum() - _ROUNDING
        controls["positive" if has_one_sign else "staggered"] = every_second
    rng = np.random.default_rng(seed)
    for number in range(1, count + 1):
        draws = [_random_half(scar.qubits, rng) for _ in range(_DRAWS)]
        fresh = [qubits for qubits in draws if qubits not in controls.values()] or draws
        controls[f"random-{number}"] = _least_scarred(scar, fresh)
    return controls


def _random_half(qubits: int, rng: np.random.Generator) -> tuple[int, ...]:
    return tuple(sorted(map(int, rng.choice(qubits, qubits // 2, replace=False))))


def _least_scarred(scar: Scar, choices: list[tuple[int, ...]]) -> tuple[int, ...]:
    """The first that is good enough, or else the best."""
    weights = []
    for qubits in choices:
        weights.append(scar.weight_on_scars(scar.with_z_gates(qubits)))
        if weights[-1] <= _MOSTLY_ORTHOGONAL:
            return qubits
    return choices[int(np.argmin(weights))]


def standing_wave(scar: Scar) -> np.ndarray | None:
    """For a scar of one magnon, the standing magnon that is nearest to it in momentum, and orthogonal to it."""
    present = np.abs(scar.amplitudes) > _ROUNDING
    if not np.array_equal(scar.configurations[present], 1 << np.arange(scar.qubits)):
        return None
    positions = np.arange(scar.qubits)[::-1]
    wave = np.zeros_like(scar.amplitudes)
    wave[present] = scar.amplitudes[present] * np.cos(np.pi * (positions + 0.5) / scar.qubits)
    wave /= np.linalg.norm(wave)
    return wave if scar.weight_on_scars(wave) <= _MOSTLY_ORTHOGONAL else None
