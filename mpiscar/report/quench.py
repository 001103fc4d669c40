"""A quench in the summary and on the page. Its table is a DataFrame, with what else was found in `attrs`."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from mpiscar.report import style
from mpiscar.report.preset import Preset
from mpiscar.report.style import CaptionedFigure
from mpiscar.text import counted, sentence

MAX_CURVES = 8
MAX_PROFILES = 4
_LABELS = {"fidelity": "fidelity F(t)", "entropy": "entropy (nats)"}


def facts(table: pd.DataFrame, settings: Mapping[str, Any]) -> dict[str, str]:
    """`settings` are the job's `[quench]` table."""
    found = table.attrs
    lines = {
        "Quench": f"{_setup(settings)}, at {len(table):,} times up to t = {table['time'].max():g}, in symmetry blocks "
        f"of {found['dimension']:,} states; {_revival(found['revival'])}"
    }
    curves = [name for name in _curves(table, settings) if name in found["thermal"]]
    if curves:
        late = table[table["time"] >= table["time"].median()]
        values = [f"{name} {found['thermal'][name]:z.3g} (late mean {late[name].mean():z.3g})" for name in curves]
        lines["Thermal"] = f"{_ensemble(found)}: {', '.join(values)}"
    return lines


def _setup(settings: Mapping[str, Any]) -> str:
    state = settings.get("state")
    start = f"the product state '{state}'" if isinstance(state, str) else "the job's initial state"
    drive = ", under the job's drive" if settings.get("drive") else ""
    return f"from {'the reference state' if state is None else start}{drive}"


def _revival(revival: Mapping[str, float] | None) -> str:
    if revival is None:
        return "the fidelity shows no revival"
    decay = f"decay in a time of {revival['decay_time']:.3g}" if revival["decay_time"] else "do not decay"
    return f"the fidelity returns to {revival['height']:.3f} at t = {revival['period']:.3f}, and its peaks {decay}"


def _ensemble(found: Mapping[str, float]) -> str:
    if found["energy"] is None:
        return "at infinite temperature"
    return f"at the state's energy {found['energy']:z.4f} (inverse temperature {found['beta']:z.2g})"


def _sites_of(table: pd.DataFrame, profile: str) -> list[str]:
    return [name for name in table if re.fullmatch(rf"{profile}(_\d+)+", name)]


def _curves(table: pd.DataFrame, settings: Mapping[str, Any]) -> list[str]:
    of_sites = {name for profile in settings.get("profiles", ()) for name in _sites_of(table, profile)}
    return [name for name in table.columns[1:] if name not in of_sites][:MAX_CURVES]


def figure(table: pd.DataFrame, model: Preset, settings: Mapping[str, Any]) -> CaptionedFigure:
    """A panel for each curve, with its thermal value, and a map for each profile."""
    table = table.sort_values("time")
    thermal = table.attrs["thermal"]
    curves = _curves(table, settings)
    maps = list(settings.get("profiles", ()))[:MAX_PROFILES]
    drawing, panels = style.two_abreast(len(curves) + len(maps))
    for axes, name in zip(panels, curves, strict=False):
        _curve(axes, table, name, model, color=style.BLUE)
        if name in thermal:
            axes.axhline(thermal[name], color="black", ls=":", lw=1, label="thermal value")
    style.finish(drawing)  # before the colour bars, which are no panels
    for axes, profile in zip(panels[len(curves) :], maps, strict=True):
        names = _sites_of(table, profile)
        places = [int(name.rpartition("_")[2]) for name in names]
        by_site = all(name == f"{profile}_{place}" for name, place in zip(names, places, strict=True))
        places = places if by_site else list(range(1, len(names) + 1))
        values = table[names].to_numpy().T[np.argsort(places)]
        image = axes.pcolormesh(table["time"], sorted(places), values, shading="nearest", rasterized=True)
        axes.set(xlabel=style.label("time", model), ylabel="site" if by_site else "place in the list")
        axes.yaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
        drawing.colorbar(image, ax=axes, label=profile)
    caption = sentence(f"{_setup(settings)}, {_revival(table.attrs['revival'])}")
    if thermal:
        caption += f" Dotted lines are the values that a thermalising system reaches, {_ensemble(table.attrs)}."
    return CaptionedFigure("Quench", caption, drawing)


def sweep_figure(tables: Mapping[str, pd.DataFrame], model: Preset, settings: Mapping[str, Any]) -> CaptionedFigure:
    """A line for each of some points, which `tables` names."""
    first = next(iter(tables.values()))
    curves = [name for name in _curves(first, settings) if all(name in table for table in tables.values())]
    drawing, panels = style.two_abreast(len(curves))
    for axes, name in zip(panels, curves, strict=True):
        for (label, table), look in zip(tables.items(), style.line_looks(), strict=False):
            _curve(axes, table.sort_values("time"), name, model, label=label, color=look["color"], ls=look["ls"])
    heights = [table.attrs["revival"]["height"] for table in tables.values() if table.attrs["revival"]]
    caption = f"Of the {counted(len(tables), 'point')} drawn, from point 0 on, {len(heights) or 'none'} show a revival"
    if heights:
        caption += f", whose fidelity is at most {max(heights):.3f} and at least {min(heights):.3f}"
    return CaptionedFigure("Quench", sentence(caption), style.finish(drawing))


def _curve(axes: Axes, table: pd.DataFrame, name: str, model: Preset, **look: object) -> None:
    axes.plot(table["time"], table[name], marker="o" if len(table) < 40 else "", ms=3, **look)  # type: ignore[arg-type]
    axes.set(xlabel=style.label("time", model), ylabel=_LABELS.get(name, name))
    if name == "fidelity":
        axes.set_ylim(0, 1.03)
