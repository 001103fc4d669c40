"""A stage of one's own: the thermal energy at a temperature that the job's [thermal] table sets."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from pydantic import Field

import mpiscar
from mpiscar.report.page import Listing


class ThermalTable(mpiscar.Table):
    beta: float = Field(1.0, gt=0, description="The inverse temperature.")


@dataclass(frozen=True, kw_only=True)
class ThermalRecord(mpiscar.Record):
    stage = "thermal"
    energy: float


class Thermal(mpiscar.Stage):
    name = "thermal"
    help = "Find the thermal energy."
    settings = ThermalTable

    def run(self, context):
        energies = context.run.table()["energy"]
        weights = np.exp(-context.job.settings_of(self).beta * (energies - energies.min()))
        return ThermalRecord(energy=np.average(energies, weights=weights))

    def facts(self, context):
        return {"Thermal": f"E = {context.store.record(ThermalRecord).energy:.4f}"}

    def sweep_sections(self, sweep):
        frame = sweep.gather(lambda run: pd.DataFrame({"E": [run.store.record(ThermalRecord).energy]}))
        return [[Listing("Thermal energies", "", frame, {"point": ("point", "d"), "E": ("E", ".4f")})]]


mpiscar.STAGES.add(Thermal())
