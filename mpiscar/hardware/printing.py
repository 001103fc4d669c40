"""What the hardware commands print, and the results and figures that `collect` saves."""

import io
import math
from collections import Counter
from typing import Any

from pydantic_core import to_json

from mpiscar.files import write_atomically
from mpiscar.hardware.campaign import WITH_ECHO, Campaign
from mpiscar.hardware.circuits.amplify import two_qubit_gates
from mpiscar.hardware.circuits.states import SCAR
from mpiscar.hardware.mitigation.analysis import read_results
from mpiscar.hardware.mitigation.summary import Analysis, CampaignResults, Fit
from mpiscar.hardware.queue.costs import needs_pilot, pilot_for
from mpiscar.hardware.queue.status import CampaignStatus
from mpiscar.hardware.settings import HardwareTable
from mpiscar.text import table_text

_RESULTS_VERSION = 1
_SMALLEST_GAP = 0.1  # drift and coherent errors can shift P1 by about this much
_STANDARD_ERRORS = 5
# Each fit's name in the text, and the series that it is made from.
_FITS = {
    "fold": ("to r = -1/2, preparation", ("fold",)),
    "fidelity": ("to input fidelity 1", WITH_ECHO),
    "circuit_fold": ("to r = -1/2, whole circuit", ("circuit_fold",)),
}


def plan_record(campaign: Campaign, settings: HardwareTable) -> dict[str, Any]:
    jobs = campaign.jobs
    pilot_seconds = pilot_for(campaign, jobs[0]).seconds if settings.pilot and needs_pilot(jobs[0]) else 0
    return {
        "backend": settings.backend,
        "simulated": settings.simulated,
        "scar": campaign.scar_name,
        "qubits": campaign.chain,
        "preparation_two_qubit_gates": two_qubit_gates(campaign.preparations[SCAR]),
        "network_two_qubit_gates": two_qubit_gates(campaign.networks[campaign.final_step]),
        "noiseless": campaign.noiseless[campaign.final_step],
        "expected_gap": campaign.expected_gap,
        "drowned": is_drowned(campaign),
        "groups": settings.groups,
        "circuits": sum(len(planned.circuits) * planned.realisations for planned in jobs),
        "jobs": len(jobs),
        "shots": sum(len(planned.circuits) * settings.shots for planned in jobs),
        "qpu_seconds": math.ceil(sum(planned.seconds for planned in jobs) + pilot_seconds),
        "budget_seconds": settings.budget_seconds,
    }


def plan_text(campaign: Campaign, settings: HardwareTable) -> str:
    plan = plan_record(campaign, settings)
    qubits = " ".join(map(str, campaign.chain))
    gates = f"{plan['preparation_two_qubit_gates']} to prepare, {plan['network_two_qubit_gates']} in the network"
    return table_text(
        [
            ["backend", f"{settings.backend} (simulated)" if settings.simulated else settings.backend],
            ["scar", campaign.scar_name],
            ["qubits", f"{qubits} (output {campaign.output})"],
            ["two-qubit gates", gates],
            ["P1 without noise", ", ".join(f"{state} {q:.4f}" for state, q in plan["noiseless"].items())],
            ["with noise", _noise_text(campaign)],
            *([key, f"{plan[key]:,}"] for key in ("groups", "circuits", "jobs", "shots")),
            ["QPU seconds", _cost_text(plan["qpu_seconds"], settings)],
        ]
    )


def is_drowned(campaign: Campaign) -> bool:
    """Whether the scar's lead would be too small to believe, or to resolve with the campaign's shots."""
    if campaign.expected_gap is None:
        return False
    shot_noise = math.sqrt(0.5 / (campaign.settings.groups * campaign.settings.shots))  # of a difference, at most
    return campaign.expected_gap < max(_SMALLEST_GAP, _STANDARD_ERRORS * shot_noise)


def _noise_text(campaign: Campaign) -> str:
    if campaign.expected_gap is None:
        return "not estimated"
    text = f"the scar's P1 should lead every control's by about {campaign.expected_gap:.2f}"
    if is_drowned(campaign):
        return f"{text}: NOISE MAY DROWN IT. Use fewer sites, a simpler scar, a better device or more shots"
    return text


def _cost_text(seconds: int, settings: HardwareTable) -> str:
    if settings.simulated:
        return f"about {seconds:,} on a real device; this simulation spends none"
    if settings.budget_seconds is None:
        return f"about {seconds:,} (set [hardware] budget_seconds before submitting)"
    text = f"about {seconds:,} of a budget of {settings.budget_seconds:,g}"
    return f"{text}, which will stop the campaign early" if seconds > settings.budget_seconds else text


def status_record(status: CampaignStatus) -> dict[str, Any]:
    return _queue_record(status) | vars(_results(status))


def _results(status: CampaignStatus) -> CampaignResults:
    return read_results(status.folder, status.campaign, status.settings)


def _queue_record(status: CampaignStatus) -> dict[str, Any]:
    jobs = status.campaign.jobs
    collected = status.jobs("collected")
    shots = status.settings.shots
    return {
        "campaign": status.campaign.id,
        "complete": len(collected) == len(jobs),
        "cancelled": status.folder.cancelled,
        "jobs": dict(Counter(map(status.state, jobs))),
        "shots_planned": sum(len(planned.circuits) for planned in jobs) * shots,
        "shots_collected": sum(len(planned.circuits) for planned in collected) * shots,
        "submissions": len(status.ledger.submissions),
        "duplicates": status.duplicates,
        "charged_seconds": status.charged_seconds,
        "reserved_seconds": status.reserved_seconds,
        "budget_seconds": status.settings.budget_seconds,
    }


def status_text(status: CampaignStatus) -> str:
    queue = _queue_record(status)
    results = _results(status)
    jobs = ", ".join(f"{count} {state}" for state, count in queue["jobs"].items())
    rows = [
        ["backend", results.label],
        ["jobs", f"{jobs}; the campaign is cancelled" if queue["cancelled"] else jobs],
        ["shots", f"{queue['shots_collected']:,} of {queue['shots_planned']:,}"],
    ]
    if not results.simulated:
        budget = f", of a budget of {queue['budget_seconds']:,g}" if queue["budget_seconds"] else ""
        rows += [
            ["submissions", f"{queue['submissions']}, with {queue['duplicates']} duplicate jobs"],
            ["QPU seconds", f"{status.charged_seconds:,g} charged, {status.reserved_seconds:,g} held{budget}"],
        ]
    return "\n\n".join([table_text(rows), *(_analysis_text(results, analysis) for analysis in results.outcomes)])


def _analysis_text(results: CampaignResults, analysis: Analysis) -> str:
    rows = [["measured", *map(str, analysis.p1.values())]]
    for name, (title, sources) in _FITS.items():
        if sum(len(analysis.sweeps[series]) for series in sources) > 1:
            rows.append([title, *map(_fit_text, analysis.fits[name].values())])
    aims = {"perfect input (simulator)": analysis.perfect_input, "without noise": results.trained_noiseless}
    rows += [[name, *(f"{p1:.4f}" for p1 in values.values())] for name, values in aims.items() if values]
    text = table_text(rows, header=[f"P1, {analysis.label}, {len(analysis.groups)} groups", *analysis.p1])
    flagged = any(fit and fit.unphysical for fits in analysis.fits.values() for fit in fits.values())
    return f"{text}\n! outside [0, 1]" if flagged else text


def _fit_text(fit: Fit | None) -> str:
    if fit is None:
        return "no fit"
    return f"{fit.zero_noise} !" if fit.unphysical else str(fit.zero_noise)


def as_json(record: dict[str, Any]) -> str:
    return to_json(record, indent=1, inf_nan_mode="null").decode()


def save_results(status: CampaignStatus) -> None:
    """mpiscar never reads these files, so they carry no checksum."""
    from matplotlib import rc_context

    from mpiscar.hardware.figures import figures
    from mpiscar.report.style import RC

    results = _results(status)
    write_atomically(status.folder.results_file, as_json({"format_version": _RESULTS_VERSION, **vars(results)}))
    with rc_context(RC):
        for stem, drawn in figures(results).items():
            image = io.BytesIO()
            drawn.figure.savefig(image, format="png")
            write_atomically(status.folder.path / f"{stem}.png", image.getvalue())
