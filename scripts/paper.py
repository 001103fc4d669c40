"""Draw Figs. 2 to 7, 9 and 12 to 14 of Feng et al., and print the measured values that docs/benchmarks.md quotes.

scripts/with-env python scripts/paper.py [--out runs/paper]
"""

import argparse
import logging
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import style as matplotlib_style

import mpiscar
from mpiscar.models.effective_xorx import BOUND_STATES
from mpiscar.report import style, summary
from mpiscar.report.towers import broadening
from mpiscar.report.trends import trends
from mpiscar.scars.towers import NO_OVERLAP

JOBS = Path(__file__).parent.parent / "jobs" / "paper"

# The paper's number for each figure that a job's own report draws: (job, figure).
FROM_REPORTS = {
    2: ("xorx", "entropy"),
    3: ("xorx", "revivals"),
    5: ("xorx", "single-wall"),
    6: ("xorx", "magnetisation"),
    7: ("xorx-confined", "magnetisation"),
    9: ("xorx", "bound-states"),
    12: ("pxp", "towers"),
    13: ("ssh", "towers"),
}


def fig4(sweep):
    field, layers = "field Δ (units of $J$)", "convolution layers $n_l$"
    means = sweep.summary().rename(columns={"model.delta": field, "qcnn.convolutions": layers})
    figure = trends(means, [field, layers], ["marked"])
    figure.axes[0].set_ylim(bottom=0)
    return figure


def fig14(*sweeps):
    steps, angles = "training iterations", r"angles $n_\theta$"
    parts = [
        sweep.summary().assign(**{angles: [run.findings.network["angles"] for _, run in _points(sweep)]})
        for sweep in sweeps
    ]
    means = pd.concat(parts).rename(columns={"qcnn.steps": steps})
    figure = trends(means, [steps, angles], ["marked"], levels={"known scars alone": means["known_scar"].mean()})
    figure.axes[0].set_yscale("symlog", linthresh=0.01, linscale=0.4)
    figure.axes[0].set_yticks(ticks := [0, 0.01, 0.03, 0.1, 0.3, 1], map(str, ticks))
    figure.axes[0].set_ylim(-0.001, 1.1)
    return figure


def _points(sweep):
    return [(point, sweep[number]) for number, point in enumerate(sweep.points)]


def kind(states):
    return np.select([states["known_scar"], states["marked"]], ["scar", "marked"], "unmarked")


def print_xorx(run):
    model, states = run.model, run.findings.states
    scar_energies = states[states["known_scar"]].set_index("sector")["energy"]
    states = states.assign(kind=kind(states), from_scar=(states["energy"] - states["sector"].map(scar_energies)).abs())
    for name, state in BOUND_STATES.items():
        for m in (2, 3):
            band = state.band(
                np.linspace(0, np.pi, 401), model.n, m, lambda_=model.lambda_, delta=model.delta, J=model.J
            )
            inside = states[states["sector"] == m]
            gaps = np.hypot(*(inside[[c]].to_numpy() - getattr(band, c) for c in ("energy", "sz_mean")))
            states.loc[inside.index, f"from_{name}"] = gaps.min(axis=1)
    columns = ["entropy", "participation_ratio", "from_scar", "sz_mean", "sz_variance", "from_ferro", "from_antiferro"]
    groups = states[states["sector"].isin([2, 3])].groupby(["sector", "kind"])
    show("medians", groups[[*columns, "ferro_weight", "antiferro_weight"]].median().assign(states=groups.size()))
    show("the single wall", states.loc[states["sector"] == model.n // 2 - 1, ["energy", "entropy", "q", "marked"]])
    period = 2 * np.pi / abs(2 * model.delta - 4 * model.J)
    for name, members in states.groupby("kind"):
        peaks = [run.fidelity(period * (k + np.linspace(-0.25, 0.25, 101)), members).max() for k in (1, 2, 3)]
        print(f"{name}: largest F near 1, 2 and 3 periods of {period:.4f}:", np.round(peaks, 3))


def print_towers(run):
    states = run.findings.states
    states = states[states["reference_overlap"] > NO_OVERLAP]
    groups = states.assign(kind=kind(states)).groupby("kind")
    columns = [column for column in ("q", "entropy", "reference_overlap", "k_weight") if column in states]
    show("medians over the states of non-zero overlap", groups[columns].median().assign(states=groups.size()))
    for name, members in {"marked and scars": states[states["marked"]], **dict(list(groups))}.items():
        grid, density = run.density(broadening(run.findings), members, differences=True)
        peaks = 1 + np.flatnonzero((density[1:-1] > density[:-2]) & (density[1:-1] >= density[2:]))
        peaks = peaks[(grid[peaks] > 0) & (density[peaks] > 0.2 * density.max())][:6]
        print(f"{name}: differences peak at", {f"{grid[p]:.2f}": round(density[p]) for p in peaks})


def show(heading, frame):
    print(f"{heading}:\n{frame.to_string(float_format='{:.4g}'.format)}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("runs/paper"))
    out = parser.parse_args().out
    logging.getLogger("mpiscar").addHandler(logging.StreamHandler())
    logging.getLogger("mpiscar").setLevel(logging.INFO)

    runs = {}
    for job in sorted(JOBS.glob("*.toml")):
        print(f"\n## {job.stem}")
        run = runs[job.stem] = mpiscar.run(job, out=out / job.stem)
        if job.stem == "pxp-perturbed":
            for point, perturbed in _points(run):
                print(point.values, *summary.facts(perturbed.findings).values(), sep="\n  ")
                print_towers(perturbed)
        elif hasattr(run, "points"):
            means = run.summary()
            show("share marked", means[[*means.columns[: means.columns.get_loc("seeds")], "marked", "marked_error"]])
        else:
            (print_xorx if run.model.name == "xorx" else print_towers)(run)

    figures = out / "figures"
    figures.mkdir(exist_ok=True)
    with matplotlib_style.context(style.RC):
        drawn = {4: fig4(runs["xorx-fields"]), 14: fig14(runs["xorx-networks"], runs["xorx-deep"])}
        for suffix in ("png", "pdf"):
            for number, figure in drawn.items():
                figure.savefig(figures / f"fig{number}.{suffix}")
            for number, (job, name) in FROM_REPORTS.items():
                shutil.copyfile(out / job / "figures" / f"{name}.{suffix}", figures / f"fig{number}.{suffix}")
    print(f"\nThe figures are in {figures}")


if __name__ == "__main__":
    main()
