"""What the hardware commands print, and the results and figures that `collect` saves."""

import io
import math
from collections import Counter
from typing import Any

from pydantic_core import to_json

from mpiscar.files import write_atomically
from mpiscar.hardware.amplify import two_qubit_gates
from mpiscar.hardware.campaign import Campaign
from mpiscar.hardware.progress import Progress
from mpiscar.hardware.results import read_results
from mpiscar.hardware.settings import Hardware
from mpiscar.hardware.states import SCAR
from mpiscar.hardware.summary import Fit, Outcome, Results

FIT_NAMES = {
    "fold": "to r = -1/2, preparation",
    "fidelity": "to input fidelity 1",
    "circuit_fold": "to r = -1/2, whole circuit",
}


def plan_record(campaign: Campaign, settings: Hardware) -> dict[str, Any]:
    parcels = campaign.parcels
    return {
        "backend": settings.backend,
        "simulated": settings.simulated,
        "qubits": campaign.chain,
        "preparation_two_qubit_gates": two_qubit_gates(campaign.preparations[SCAR]),
        "network_two_qubit_gates": two_qubit_gates(campaign.networks[campaign.final_step]),
        "noiseless": campaign.noiseless[campaign.final_step],
        "groups": settings.groups,
        "circuits": sum(len(parcel.points) * parcel.realisations for parcel in parcels),
        "jobs": len(parcels),
        "shots": sum(len(parcel.points) * settings.shots for parcel in parcels),
        "qpu_seconds": math.ceil(sum(parcel.seconds for parcel in parcels)),
        "budget_seconds": settings.budget_seconds,
    }


def plan_text(campaign: Campaign, settings: Hardware) -> str:
    plan = plan_record(campaign, settings)
    if settings.simulated:
        cost = "on a real device; this simulation spends none"
    elif settings.budget_seconds is None:
        cost = "(set [hardware] budget_seconds before submitting)"
    else:
        short = ", which will stop the campaign early" * (plan["qpu_seconds"] > settings.budget_seconds)
        cost = f"of a budget of {settings.budget_seconds:,g}{short}"
    gates = f"{plan['preparation_two_qubit_gates']} to prepare, {plan['network_two_qubit_gates']} in the network"
    return _table(
        [
            ["backend", settings.backend + " (simulated)" * settings.simulated],
            ["qubits", " ".join(map(str, campaign.chain)) + f" (output {campaign.output})"],
            ["two-qubit gates", gates],
            ["P1 without noise", ", ".join(f"{state} {q:.4f}" for state, q in plan["noiseless"].items())],
            *([key, f"{plan[key]:,}"] for key in ("groups", "circuits", "jobs", "shots")),
            ["QPU seconds", f"about {plan['qpu_seconds']:,} {cost}"],
        ]
    )


def status_record(progress: Progress) -> dict[str, Any]:
    return _status(progress, _results(progress))


def _results(progress: Progress) -> Results:
    return read_results(progress.folder, progress.campaign, progress.settings)


def _status(progress: Progress, results: Results) -> dict[str, Any]:
    parcels, collected = progress.campaign.parcels, progress.parcels("collected")
    return {
        "campaign": progress.campaign.id,
        "complete": len(collected) == len(parcels),
        "cancelled": progress.folder.cancelled,
        "jobs": dict(Counter(map(progress.stage, parcels))),
        "shots_planned": sum(len(parcel.points) for parcel in parcels) * results.shots,
        "shots_collected": sum(len(parcel.points) for parcel in collected) * results.shots,
        "submissions": len(progress.ledger.submissions),
        "duplicates": progress.duplicates,
        "charged_seconds": progress.charged_seconds,
        "reserved_seconds": progress.reserved_seconds,
        "budget_seconds": progress.settings.budget_seconds,
        **vars(results),
    }


def status_text(progress: Progress) -> str:
    status = _status(progress, results := _results(progress))
    jobs = ", ".join(f"{count} {stage}" for stage, count in status["jobs"].items())
    rows = [
        ["backend", results.label],
        ["jobs", jobs + "; the campaign is cancelled" * status["cancelled"]],
        ["shots", f"{status['shots_collected']:,} of {status['shots_planned']:,}"],
    ]
    if not results.simulated:
        budget = f", of a budget of {status['budget_seconds']:,g}" if status["budget_seconds"] else ""
        rows += [
            ["submissions", f"{status['submissions']}, with {status['duplicates']} duplicate jobs"],
            ["QPU seconds", f"{progress.charged_seconds:,g} charged, {progress.reserved_seconds:,g} held{budget}"],
        ]
    return "\n\n".join([_table(rows), *(_outcome_text(results, outcome) for outcome in results.outcomes)])


def as_json(record: dict[str, Any]) -> str:
    return to_json(record, indent=1, inf_nan_mode="null").decode()


def save_results(progress: Progress) -> None:
    from matplotlib import rc_context

    from mpiscar.hardware.figures import figures
    from mpiscar.report.style import RC

    folder, results = progress.folder, _results(progress)
    write_atomically(folder.path / "results.json", as_json({"format_version": 1, **vars(results)}))
    with rc_context(RC):
        for stem, figure in figures(results).items():
            figure.savefig(image := io.BytesIO(), format="png")
            write_atomically(folder.path / f"{stem}.png", image.getvalue())


def _outcome_text(results: Results, outcome: Outcome) -> str:
    rows = [
        [f"P1, {outcome.label}, {len(outcome.groups)} groups", *outcome.p1],
        ["measured", *map(str, outcome.p1.values())],
    ]
    for name, fits in outcome.fits.items():
        if len(outcome.sweeps.get(name, outcome.sweeps["fold"] + outcome.sweeps["pauli"])) > 1:
            rows.append([FIT_NAMES[name], *map(_fit_text, fits.values())])
    aims = {"perfect input (simulator)": outcome.perfect_input}
    aims["without noise"] = results.noiseless[max(results.noiseless)]
    rows += [[name, *(f"{p1:.4f}" for p1 in values.values())] for name, values in aims.items() if values]
    flagged = any(fit and fit.unphysical for fits in outcome.fits.values() for fit in fits.values())
    return _table(rows) + "\n! outside [0, 1]" * flagged


def _fit_text(fit: Fit | None) -> str:
    return "no fit" if fit is None else f"{fit.zero_noise}{' !' * fit.unphysical}"


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
