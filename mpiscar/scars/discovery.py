"""The search: check the scars that a model names, and find those that it does not."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from mpiscar.basis.model import Model
from mpiscar.basis.sector import Sector
from mpiscar.scars.anchoring import anchor
from mpiscar.scars.eigenstates import DenseEigenstates, Eigenstates
from mpiscar.scars.exact import EXACT_EDGE_SHARE, ExactSearch
from mpiscar.scars.named import apply, mean_value
from mpiscar.scars.probes import Probes
from mpiscar.scars.rank import Windows
from mpiscar.scars.records import Discovery, Tower
from mpiscar.scars.revivals import ProductState, pattern_of
from mpiscar.scars.towers import NO_OVERLAP, Peak, find_peaks, reference_spectrum, scar_levels
from mpiscar.text import counted

INTEGRABLE = "the model is integrable: it conserves a sum of operators on three or four neighbouring sites"

_LOCALISED = 0.4  # of a random state's window entropy: the most that the middle of a localised spectrum has
_MIDDLE_EDGE_SHARE = 0.25
_FEWEST_FOR_A_BACKGROUND = 20
_WHOLE_WEIGHT = 1 - 1e-10
_SAME_TOWER = 0.5  # of a reviving state's scars. If more belong to an earlier tower, it adds nothing
_VARIANCE = 1e-12  # of the spectrum's squared radius: the most that a given state may have, and be an eigenstate


def search(eigenstates: Eigenstates, probes: Probes, *, discover: bool = True, suspect: int | None = None) -> Discovery:
    """The towers of scars among some eigenstates. Degenerate levels may turn, so that the scars become states.

    Args:
        eigenstates: all of a model's, or some.
        probes: of the same model.
        discover: whether to look for scars that the model does not name.
        suspect: a product state to try besides the periodic ones.

    >>> import mpiscar
    >>> model = mpiscar.model("custom", n=12, frozen=[1, 12], walls=[4, 6], terms=["0X1 + 1X0", ("Z", 0.3)]).build()
    >>> (tower,) = search(DenseEigenstates(model), Probes(model)).towers
    >>> tower.kind, len(tower.found), round(tower.spacing, 9)
    ('exact', 2, 0.6)
    """
    model = eigenstates.model
    given = [probes.reference] if probes.reference and not probes.reference.fault else []
    if not (discover or given or model.has_exact_scars):
        return Discovery(rejected=_rejected(eigenstates, probes))
    windows = Windows(eigenstates)
    discover = discover and bool(eigenstates.in_bulk(EXACT_EDGE_SHARE).any())
    unknown = _unknown(probes, suspect) if discover else []
    exact = ExactSearch(eigenstates, windows, _anchored(model, unknown))

    has_lead = bool(given or unknown or exact.states or exact.suspects or (discover and exact.degenerate_levels))
    obstacle = _obstacle(eigenstates, windows, probes, has_lead=has_lead)
    if not obstacle and not exact.are_rare():
        obstacle = "many states obey local rules, so the model conserves something that was not found"

    skipped = []
    if discover and not obstacle:
        exact.add_low_ranks()
        exact.add_hidden()
        skipped = exact.skipped + (
            ["product states, since the model is too large and cannot be shortened"]
            if probes.reviving_states is None
            else []
        )
    towers = exact.towers(complete=discover and not obstacle)
    taken = list(exact.states)
    reviving = given + ([] if obstacle else unknown)
    for state in reviving:
        tower = _revival_tower(eigenstates, state, towers, taken, is_given=state in given)
        if tower:
            towers.append(tower)
            taken += tower.states
    if reviving and not any(tower.reference for tower in towers):
        pattern = pattern_of(model.lattice, reviving[0].configuration)
        skipped.append(f"the scars of the state {pattern}, which revives: they lie outside the levels solved for")
    return Discovery(towers=towers, obstacle=obstacle, rejected=_rejected(eigenstates, probes), skipped=skipped)


@lru_cache(maxsize=2)
def search_whole(probes: Probes) -> tuple[Eigenstates, Discovery]:
    """Solve and search `probes.solvable`, which must exist."""
    assert probes.solvable is not None
    eigenstates = DenseEigenstates(probes.solvable)
    return eigenstates, search(eigenstates, Probes(probes.solvable))


def _unknown(probes: Probes, suspect: int | None) -> list[ProductState]:
    """The product states that revive, other than the model's own reference state."""
    states = list(probes.reviving_states or ())
    if suspect is not None and all(state.configuration != suspect for state in states):
        states += filter(None, [probes.examine(suspect)])
    own = probes.reference and probes.reference.configuration
    return [state for state in states if not state.fault and state.configuration != own]


def _anchored(model: Model, states: Sequence[ProductState]) -> list[int]:
    """The solver put the model's own reference state first in each level, and there it stays."""
    own = [] if model.reference is None else [model.reference]
    return own + [state.configuration for state in states]


def _obstacle(eigenstates: Eigenstates, windows: Windows, probes: Probes, *, has_lead: bool) -> str | None:
    """Why the model is not thermal in the first place. The costly tests are made only if something may be a scar."""
    in_middle = eigenstates.in_bulk(_MIDDLE_EDGE_SHARE)
    shares = [np.zeros(0)]
    for series in eigenstates.series:
        if in_middle[series.states].any():
            shares.append(windows.relative_entropies(series, series.states[in_middle[series.states]]))
    has_background = sum(map(len, shares)) >= _FEWEST_FOR_A_BACKGROUND
    share = np.median(np.concatenate(shares)) if has_background else 1.0
    if share < _LOCALISED:
        return f"the model is localised: in the middle of its spectrum a window has {share:.0%} of the thermal entropy"
    if not has_lead:
        return None
    if not has_background and not eigenstates.whole and probes.solvable:
        obstacle = search_whole(probes)[1].obstacle
        if obstacle:
            return obstacle
    return INTEGRABLE if probes.is_integrable else None


def _revival_tower(
    eigenstates: Eigenstates, state: ProductState, towers: list[Tower], taken: list[int], *, is_given: bool
) -> Tower | None:
    """The level of largest overlap under each peak of a reviving state, less the scars that are `taken`."""
    model = eigenstates.model
    (sector,) = [sector for sector in model.sectors if state.configuration in sector]
    inside = np.flatnonzero(eigenstates.sectors == sector.label)
    if not len(inside):
        return None
    overlaps = eigenstates.columns["reference_weight"] if is_given else eigenstates.overlaps(state.configuration)
    quenched = model if is_given else replace(model, reference=state.configuration, towers=None)
    peaks = _peaks(quenched, sector, eigenstates.energies[inside], overlaps[inside])
    levels = scar_levels(
        peaks,
        eigenstates.energies[inside],
        eigenstates.levels[inside],
        overlaps[inside],
        tolerance=eigenstates.bounds[sector.label].tolerance,
        covers=partial(eigenstates.covers, sector.label),
    )
    earlier = {eigenstates.levels[s] for tower in towers if tower.reference for s in tower.states}
    if not levels or len(earlier.intersection(levels)) > _SAME_TOWER * len(levels):
        return None
    if not is_given:
        nothing = np.zeros((sector.dimension, 0))
        for level in levels:
            anchor(eigenstates, sector, level, nothing, kept=taken, references=_anchored(model, [state]))
        overlaps = eigenstates.overlaps(state.configuration)
    members = np.setdiff1d(np.flatnonzero(np.isin(eigenstates.levels, levels) & (overlaps > NO_OVERLAP)), taken)
    states = tuple(members[np.argsort(eigenstates.energies[members], kind="stable")].tolist())
    thermal = {s for series in eigenstates.series if series.can_be_thermal for s in series.states.tolist()}
    pattern = pattern_of(model.lattice, state.configuration)
    return Tower(
        name=f"revivals of {pattern}",
        kind="approximate",
        states=states,
        found=() if is_given else states,
        convincing=tuple(s for s in states if s in thermal),
        spacing=float(np.median(np.diff([peak.energy for peak in peaks]))) if len(peaks) > 1 else None,
        reference=pattern,
        fidelity=state.fidelity,
        period=state.period,
    )


def _peaks(model: Model, sector: Sector, energies: np.ndarray, overlaps: np.ndarray) -> list[Peak]:
    """States that hold all of the reference state give its spectral function for nothing."""
    if overlaps.sum() < _WHOLE_WEIGHT:
        return find_peaks(model, sector, *reference_spectrum(model, sector))
    order = np.argsort(energies)
    present = order[overlaps[order] > NO_OVERLAP]
    return find_peaks(model, sector, energies[present], overlaps[present])


def _rejected(eigenstates: Eigenstates, probes: Probes) -> list[str]:
    model = eigenstates.model
    reasons = []
    if probes.reference and probes.reference.fault:
        pattern = pattern_of(model.lattice, probes.reference.configuration)
        reasons.append(f"the reference state {pattern} {probes.reference.fault}")
    failures = 0
    for label, bounds in eigenstates.bounds.items() if model.has_exact_scars else ():
        sector = model.sector(label)
        for scar in model.exact_scars(sector).T:
            state = sector.configurations()[scar != 0], scar[scar != 0]
            variance = np.sum(np.abs(apply(model.operator, state)[1]) ** 2) - mean_value(model.operator, state) ** 2
            failures += variance > _VARIANCE * bounds.radius**2
    if failures:
        reasons.append(f"{counted(int(failures), 'state')} that the job gives as exact cannot be an eigenstate of H")
    return reasons
