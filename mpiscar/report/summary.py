"""A run in a few sentences. The terminal and the page show the same ones."""

from collections.abc import Mapping
from typing import Any

from mpiscar.report.findings import Findings
from mpiscar.text import counted

LABEL_WIDTH = 13


def classifier(network: Mapping[str, Any]) -> str:
    kind = f"sliding QCNN on {network['sites']} sites" if network["classifier"] == "sliding" else "whole-chain QCNN"
    return f"{kind} ({network['angles']} angles, {network['engine']} engine)"


def facts(findings: Findings) -> dict[str, str]:
    """Labelled sentences: the verdict with its reason, what stands behind it, and then what was solved and how."""
    return findings.scars.facts() | methods(findings)


def methods(findings: Findings) -> dict[str, str]:
    """What was solved, and what the classifier is and marked."""
    lines = {"Eigenstates": _eigenstates(findings), "Classifier": _classifier(findings)}
    if not findings.has_scores:
        return lines
    lines["Marked"] = marked(findings)
    held_out = findings.network.get("held_out")
    if held_out:
        scars = ", ".join("{q:.4f} in sector {sector}".format(**scar) for scar in held_out)
        lines["Held out"] = f"scars that training never saw have q = {scars}"
    return lines


def as_text(title: str, warning: str | None, facts: Mapping[str, str]) -> str:
    """The later lines of a fact are not indented, so that they can be pasted into a job as they stand."""
    lines = [f"  {label + ':':<{LABEL_WIDTH - 1}} {text}" for label, text in facts.items()]
    if warning:
        lines.insert(1, f"  {'Warning:':{LABEL_WIDTH}}{warning}")
    return "\n".join([title, *lines]) + "\n"


def unsolved_clause(count: int) -> str:
    """What follows a count of eigenstates where the job leaves so many out."""
    return f"; {count:,} more lie outside the blocks and energies that the job asks for" if count else ""


def _eigenstates(findings: Findings) -> str:
    table = findings.table
    unproved = findings.unproved_slices
    if not len(table):
        return "none"
    text = f"{len(table):,} in {counted(table['sector'].nunique(), 'sector')}; "
    text += f"counts not proved in {unproved} of {len(findings.stored.keys)} slices" if unproved else "counts proved"
    text += unsolved_clause(findings.unsolved)
    arbitrary = len(table) - len(findings.states)
    if arbitrary:
        text += f"; figures and marks leave out {counted(arbitrary, 'arbitrary vector')} of degenerate levels"
    return text


def _classifier(findings: Findings) -> str:
    network = findings.network
    if not network:
        return "none, since there are no scars to learn from" if len(findings.table) else "none"
    training = network["training"]
    text = f"{classifier(network)}, marking q > {network['threshold']:g}"
    if "loss" in training:
        text += f"; loss {training['loss']:.3f}"
    n = findings.model.build().n
    if training.get("n", n) != n:
        text += f", trained at n = {training['n']}"
    return text


def marked(findings: Findings) -> str:
    states = findings.states
    scars = states[states["known_scar"]]
    others = states[~states["scar"]]
    text = f"{others['marked'].sum():,} of {counted(len(others), 'state')} that are no scars"
    if not len(scars):
        return text
    of_scars = f"{scars['marked'].sum():,} of {counted(len(scars), 'known scar')}"
    return f"{of_scars} (lowest q {scars['q'].min():.4f}), and {text}"
