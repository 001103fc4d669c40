"""A run in a few sentences. The terminal and the page show the same ones."""

from collections.abc import Mapping
from typing import Any

from mpiscar.report.findings import Findings
from mpiscar.text import counted


def classifier(network: Mapping[str, Any]) -> str:
    kind = f"sliding QCNN on {network['sites']} sites" if network["classifier"] == "sliding" else "whole-chain QCNN"
    return f"{kind} ({network['angles']} angles, {network['engine']} engine)"


def facts(findings: Findings) -> dict[str, str]:
    """Labelled sentences, after any failure."""
    lines = {"Eigenstates": _eigenstates(findings), "Classifier": _classifier(findings)}
    lines["Known scars"] = _known_scars(findings)
    if held_out := findings.network.get("held_out"):
        scars = ", ".join("{q:.4f} in sector {sector}".format(**scar) for scar in held_out)
        lines["Held out"] = f"scars that training never saw have q = {scars}"
    if findings.network and not findings.failure:
        lines["Candidates"] = _candidates(findings)
    return lines


def as_text(title: str, warning: str | None, facts: Mapping[str, str]) -> str:
    lines = [f"  {label + ':':13}{text}" for label, text in facts.items()]
    return "\n".join([*filter(None, [warning]), title, *lines]) + "\n"


def _eigenstates(findings: Findings) -> str:
    table, unproved = findings.table, findings.unproved_slices
    if not len(table):
        return "none"
    text = f"{len(table):,} in {counted(table['sector'].nunique(), 'sector')}; "
    text += f"counts not proved in {unproved} of {len(findings.stored.keys)} slices" if unproved else "counts proved"
    if arbitrary := len(table) - len(findings.states):
        text += f"; {arbitrary:,} with an arbitrary basis in a degenerate level are left out below"
    return text


def _classifier(findings: Findings) -> str:
    if not (network := findings.network):
        return "none" if not len(findings.table) else "none, since the model names no scars to learn from"
    text, training = f"{classifier(network)}, marking q > {network['threshold']:g}", network["training"]
    if "loss" in training:
        text += f"; loss {training['loss']:.3f}"
    if training.get("n", findings.model.build().n) != findings.model.build().n:
        text += f", trained at n = {training['n']}"
    return text


def _known_scars(findings: Findings) -> str:
    scars = findings.states[findings.states["known_scar"]]
    if not len(scars):
        return "none in the table"
    if not findings.network or findings.failure:
        return f"{len(scars):,}"
    return f"{len(scars):,}, of which {scars['marked'].sum():,} marked; lowest q {scars['q'].min():.4f}"


def _candidates(findings: Findings) -> str:
    candidates, others = findings.candidates, int((~findings.states["known_scar"]).sum())
    if not len(candidates):
        return f"none among {counted(others, 'other state')}"
    text = f"{len(candidates):,} of {counted(others, 'other state')} marked ({len(candidates) / others:.1%})"
    if len(matched := candidates.dropna(subset="matched_entropy")):
        lower = (matched["entropy"] < matched["matched_entropy"]).sum()
        text += f"; {lower:,} of the {len(matched):,} with unmarked neighbours have less entropy than those"
    return text
