"""A few numbers that tell whether a preset still defines the Hamiltonian that a run was solved for.

A job's keys say so only while the preset's code stays the same, and a user may edit their own.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mpiscar.basis.model import Model

_PROBES = 32  # configurations, so that each term acts on some of them
_PRIME = 1_000_003  # keeps the arguments of the cosines small enough to be exact
_TOLERANCE = 1e-11


def fingerprint(model: Model, configurations: list[int] | None = None) -> dict[str, Any]:
    """|H v| and <u|H|v> for fixed irregular states u and v, where v lies on a few `configurations`."""
    if configurations is None:
        configurations = max(model.sectors, key=lambda sector: sector.dimension).sample(_PROBES).tolist()
    probes = np.array(configurations, np.int64)
    reached, amplitudes = model.operator.apply(probes, np.sin(1.0 + probes % _PRIME))
    element = complex(np.cos(reached % _PRIME) @ amplitudes)
    return {
        "configurations": configurations,
        "values": [float(np.linalg.norm(amplitudes)), element.real, element.imag],
        "dimensions": [int(sector.dimension) for sector in model.sectors],
        "reference": None if model.reference is None else int(model.reference),
    }


def has_changed(model: Model, stored: Mapping[str, Any]) -> bool:
    now = fingerprint(model, stored["configurations"])
    if (now["dimensions"], now["reference"]) != (stored["dimensions"], stored["reference"]):
        return True
    return not np.allclose(now["values"], stored["values"], rtol=0, atol=_TOLERANCE * stored["values"][0])
