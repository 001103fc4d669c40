"""The figures that any model has. Each function gives None where the run has nothing to show in it."""

import numpy as np

from mpiscar.analysis import level_statistics as levels
from mpiscar.analysis.dynamics import fidelity, quench
from mpiscar.analysis.matching import distinct_partners
from mpiscar.report import style
from mpiscar.report.findings import Findings
from mpiscar.report.style import Plate

QUICK_DIMENSION = 400_000
"""The report builds a sector's matrix only up to this size, which takes a few seconds."""

_FEWEST_RATIOS = 50
_MAX_EXTRAS = 6


def entropy_and_participation(findings: Findings) -> Plate:
    figure, _, titles = style.by_sector(findings.states, findings.model, ["entropy", "participation_ratio"])
    caption = "Scar-like states lie below the band of thermal entropies, and above that of participation ratios."
    return Plate("Entropy and participation ratio", caption, style.finish(figure, titles))


def scores(findings: Findings) -> Plate | None:
    if not findings.network:
        return None
    figure, grid = style.panels(1, 2, sharey=True)
    for axes, x in zip(grid.flat, ("energy", "entropy_deficit"), strict=True):
        style.scatter(axes, findings.evidence, findings.model, "q", x)
        axes.axhline(findings.network["threshold"], color="black", ls=":", lw=1, label="threshold")
    caption = (
        "The output q of each state, in all sectors. In (b), which leaves out the spectrum's edges, the network "
        "picks what is at the top and the entropy ranking what is on the right."
    )
    return Plate("What the network adds", caption, style.finish(figure))


def revivals(findings: Findings) -> Plate | None:
    states, model = findings.states, findings.model.build()
    energies = states["energy"].to_numpy()
    scars, marked = (np.flatnonzero(states[column]) for column in ("known_scar", "candidate"))
    others = np.flatnonzero(~states["known_scar"] & ~states["marked"])
    if max(len(scars), len(marked)) < 2 or np.ptp(energies) < 1e-9 * np.abs(energies).max(initial=1e-300):
        return None
    times = np.linspace(0, 4.5 * revival_period(energies, scars), 541)
    curves = [
        ("known scars", scars, style.BLUE, "--"),
        ("other marked states", marked, style.RED, "-"),
        ("unmarked states", others, style.GREEN, "-."),
        ("unmarked, matched in energy", distinct_partners(energies, marked, others), "black", ":"),
    ]
    quenched = [s for s in model.sectors if model.reference is not None and model.reference in s]
    quenched = [sector for sector in quenched if sector.dimension <= QUICK_DIMENSION]
    figure, grid = style.panels(1, 1 + len(quenched), sharey=True)
    for name, members, colour, dashes in curves:
        if len(members) > 1:
            grid[0, 0].plot(times, fidelity(energies[members], times), dashes, color=colour, label=name)
    if quenched and model.reference is not None:
        grid[0, 1].plot(times, quench(model, model.reference, times), color=style.PURPLE, label="reference state")
    for axes in grid.flat:
        axes.set(xlabel=style.label("time", findings.model), ylabel="fidelity F(t)", ylim=(0, 1.03))
    caption = (
        "Equal superpositions of the table's eigenstates. Such a revival depends on the energies alone, so the "
        "dotted control replaces each marked state by an unmarked one of nearly the same energy."
    )
    titles = ["superpositions of eigenstates", "quench, by Krylov evolution"]
    return Plate("Revivals", caption, style.finish(figure, titles))


def revival_period(energies: np.ndarray, scars: np.ndarray) -> float:
    """From the typical spacing of the scars, or without one from the spread of all the energies."""
    gaps = np.diff(energies[scars])
    gaps = gaps[gaps > 0.03 * np.ptp(energies) / max(1, len(scars) / 10)]
    return float(2 * np.pi / (np.median(gaps) if len(gaps) else energies.std()))


def level_spacings(findings: Findings) -> Plate | None:
    ratios = np.concatenate(list(findings.spacing_ratios().values()))
    if len(ratios) < _FEWEST_RATIOS:
        return None
    figure, ((axes,),) = style.panels(1, 1)
    density, edges = np.histogram(ratios, int(np.clip(len(ratios) ** 0.4, 5, 40)), (0, 1), density=True)
    axes.stairs(density, edges, fill=True, color="#cccccc", label=f"this run: mean {ratios.mean():.3f}")
    r = np.linspace(0, 1, 101)
    axes.plot(r, levels.goe_density(r), color=style.BLUE, label=f"GOE: {levels.GOE:.3f}")
    axes.plot(r, levels.poisson_density(r), "--", color=style.RED, label=f"Poisson: {levels.POISSON:.3f}")
    axes.set(xlabel="ratio r of consecutive level spacings", ylabel="probability density", xlim=(0, 1))
    caption = (
        f"{len(ratios):,} ratios, taken within each symmetry block, without zero modes or the spectrum's edges. "
        "Scars are exceptions only in a chain that is otherwise chaotic, as GOE statistics indicate."
    )
    return Plate("Level statistics", caption, style.finish(figure))


def extra_columns(findings: Findings) -> Plate | None:
    settings = findings.stored.store.job["analysis"]
    columns = [*settings["operators"], *(f"entropy_{cut}" for cut in dict.fromkeys(settings["cuts"]))][:_MAX_EXTRAS]
    if not columns:
        return None
    figure, _, titles = style.by_sector(findings.states, findings.model, columns)
    return Plate("Observables", "The columns that the job's [analysis] table adds.", style.finish(figure, titles))
