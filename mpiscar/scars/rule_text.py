"""A rule, written as the terms of a job. Each term is positive and annihilates the scars."""

import json

import numpy as np

from mpiscar.qcnn.placement import SiteBasis, Sites
from mpiscar.scars.rule import Rule, rule_windows

_NEGLIGIBLE = 1e-7
_DECIMALS = 12
_MOST_KETS = 4  # in a state that is written as operator strings. It takes their square in strings
_KET_BRAS = {"00": "0", "11": "1", "10": "+", "01": "-"}


def rule_text(rule: Rule, allowed: SiteBasis) -> str | None:
    """`terms = [...]`, without what narrower terms imply and the patterns that are not among those `allowed`.

    None if that leaves nothing.
    """
    lattice = allowed.lattice
    terms = []
    for width, kernels in rule.kernels.items():
        places = rule_windows(lattice, width)
        for place, kernel in enumerate(kernels):
            sites = places if rule.uniform else [places[place]]
            seen = np.unique([allowed.patterns(each) for each in sites])
            implied = [np.delete(np.eye(len(kernel)), seen, axis=1), *_narrower(rule, allowed, places[place])]
            new = _complement(kernel, np.hstack(implied))
            if new.shape[1]:
                terms += _as_strings(new, lattice.levels, sites, rule.uniform) or [_as_matrix(new, sites)]
    return "terms = [\n" + "".join(f"    {term},\n" for term in terms) + "]" if terms else None


def _narrower(rule: Rule, allowed: SiteBasis, sites: Sites) -> list[np.ndarray]:
    """The kernels of the two windows that lack the last and the first of these sites, on all of them."""
    if len(sites) == 1:
        return []
    places = rule_windows(allowed.lattice, len(sites) - 1)
    identity = np.eye(allowed.lattice.levels)
    kernels = rule.kernels[len(sites) - 1]
    implied = []
    if sites[:-1] in places:
        implied.append(np.kron(kernels[0 if rule.uniform else places.index(sites[:-1])], identity))
    if sites[1:] in places:
        implied.append(np.kron(identity, kernels[0 if rule.uniform else places.index(sites[1:])]))
    return implied


def _complement(kernel: np.ndarray, implied: np.ndarray) -> np.ndarray:
    """Orthonormal columns for the part of the kernel that is orthogonal to those `implied`."""
    overlaps = kernel.conj().T @ implied
    weights, combinations = np.linalg.eigh(overlaps @ overlaps.conj().T)
    return kernel @ combinations[:, weights < _NEGLIGIBLE]


def _echelon(columns: np.ndarray) -> np.ndarray:
    """Rows with the same span, and with as many zeros as Gauss-Jordan elimination makes."""
    rows = columns.T.copy()
    for done in range(len(rows)):
        pivot = np.argmax(np.abs(rows[done:]).max(axis=0) > _NEGLIGIBLE)
        best = done + int(np.argmax(np.abs(rows[done:, pivot])))
        rows[[done, best]] = rows[[best, done]]
        leading = rows[done] / rows[done, pivot]
        rows -= np.outer(rows[:, pivot], leading)
        rows[done] = leading
    return rows


def _as_strings(columns: np.ndarray, levels: int, sites: list[Sites], everywhere: bool) -> list[str] | None:
    """|v><v| for each state v, where all are short sums of spin-1/2 patterns with the signs + and -."""
    rows = _echelon(columns)
    signs = rows.real.round().clip(-1, 1)
    if levels != 2 or np.abs(rows - signs).max() > _NEGLIGIBLE or np.count_nonzero(signs, axis=1).max() > _MOST_KETS:
        return None
    width = len(sites[0])
    if width == 1 and np.count_nonzero(signs) > 1:  # "+ + -" would be hard to read
        return None
    terms = []
    for row in signs:
        kets = [(f"{pattern:0{width}b}", row[pattern]) for pattern in np.flatnonzero(row)]
        strings = [
            f"{'+' if left * right > 0 else '-'} {''.join(_KET_BRAS[a + b] for a, b in zip(ket, bra, strict=True))}"
            for ket, left in kets
            for bra, right in kets
        ]
        place = "" if everywhere else f", sites = {json.dumps(sites)}"
        terms.append(f'{{operators = "{" ".join(strings).removeprefix("+ ")}"{place}}}')
    return terms


def _as_matrix(columns: np.ndarray, sites: list[Sites]) -> str:
    projector = (columns @ columns.conj().T).round(_DECIMALS) + 0.0
    imaginary = f", imaginary = {_numbers(projector.imag)}" if projector.imag.any() else ""
    return f"{{matrix = {_numbers(projector.real)}{imaginary}, sites = {json.dumps(sites)}}}"


def _numbers(matrix: np.ndarray) -> str:
    return json.dumps([[value or 0 for value in row] for row in matrix.tolist()])
