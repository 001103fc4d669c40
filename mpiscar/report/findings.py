"""What a run found, in the form that the summary, the figures and the page all read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mpiscar.analysis.columns import COLUMNS, STANDARD
from mpiscar.analysis.level_statistics import EDGE
from mpiscar.analysis.stored_levels import LevelSeries, level_series
from mpiscar.report.preset import Preset
from mpiscar.report.scars import ScarFindings
from mpiscar.store.table import StoredStates


@dataclass(frozen=True, eq=False)
class Findings:
    model: Preset
    stored: StoredStates

    @cached_property
    def table(self) -> pd.DataFrame:
        """The run's table. Its index numbers the rows, and every frame below keeps that index."""
        return pd.DataFrame(self.stored.table())

    @cached_property
    def scars(self) -> ScarFindings:
        return ScarFindings(self.stored, self.table)

    @cached_property
    def candidates(self) -> pd.DataFrame:
        return self.scars.candidates()

    @cached_property
    def is_scar(self) -> np.ndarray:
        """For each row of the table."""
        return self.table.index.isin(self.scars.scars()["row"])

    @cached_property
    def unsolved(self) -> int:
        """How many eigenstates of the job's sectors lie outside its blocks and energies."""
        return sum(sector.dimension for sector in self.model.build().sectors) - len(self.table)

    @cached_property
    def notable_rows(self) -> np.ndarray:
        """The rows of the scars, the most significant first, and then those of the candidates."""
        scars = self.scars.scars().sort_values("significance", ascending=False, kind="stable")
        return pd.unique(np.concatenate([scars["row"], self.candidates.index]).astype(int))

    @property
    def network(self) -> dict[str, Any]:
        """What training and classification recorded. Empty where no network has scored the states."""
        published = self.stored.store.published
        if not published.get("classify", {}).get("results"):
            return {}
        return published["train"] | published["classify"]

    @property
    def failure(self) -> str | None:
        return self.network.get("failure")

    @property
    def has_scores(self) -> bool:
        """Whether a network learned the scars. The output of one that failed is shown nowhere."""
        return bool(self.network) and not self.failure

    def shows(self, column: str) -> bool:
        return self.has_scores or column not in ("q", "agreement", "mean_q")

    @cached_property
    def states(self) -> pd.DataFrame:
        """The rows whose per-state values mean something. The marks of a network that failed do not.

        `scar` holds for the found scars too, and `known_scar` for those that the network learns.
        """
        states = self.table[self.table["basis_fixed"].astype(bool)]
        known = states.get("known_scar", False)
        is_judged = "significance" in states
        return states.assign(
            known_scar=known,
            scar=self.is_scar[states.index] if is_judged else known,
            marked=False if self.failure else states.get("marked", False),
            candidate=states.index.isin(self.candidates.index) if is_judged else False,
        )

    @cached_property
    def unproved_slices(self) -> int:
        store = self.stored.store
        return sum(not store.slice_attributes(key)["count_proved"] for key in self.stored.keys)

    @property
    def added_columns(self) -> list[str]:
        """The table's columns that came from outside the package, and from the job's `[analysis]` table."""
        settings = self.stored.store.job["analysis"]
        registered = [column.name for column in COLUMNS.values() if column not in STANDARD]
        names = [*registered, *settings["operators"], *(f"entropy_{cut}" for cut in settings["cuts"])]
        return [name for name in dict.fromkeys(names) if name in self.table]

    @cached_property
    def level_series(self) -> list[LevelSeries]:
        return level_series(self.stored)

    @property
    def mean_spacing_ratio(self) -> float:
        """Over all blocks. NaN where there are too few levels."""
        if not self.level_series:
            return np.nan
        return float(np.concatenate([series.ratios for series in self.level_series]).mean())

    def level_statistics(self, edge: float = EDGE) -> pd.DataFrame:
        """The mean spacing ratio of each series of levels, with its standard error and its random-matrix value."""
        rows = [
            {
                "sector": series.sector,
                "block": series.block,
                "fragment": series.fragment,
                "total_spin": series.total_spin,
                "ratios": len(series.ratios),
                "mean_ratio": series.ratios.mean(),
                "error": series.ratios.std(ddof=1) / np.sqrt(len(series.ratios)),
                "ensemble": series.ensemble.name,
                "expected": series.expected,
            }
            for series in (self.level_series if edge == EDGE else level_series(self.stored, edge=edge))
            if len(series.ratios) > 1
        ]
        labels = [name for name in ("fragment", "total_spin") if any(row[name] is not None for row in rows)]
        columns = ["sector", "block", *labels, "ratios", "mean_ratio", "error", "ensemble", "expected"]
        return pd.DataFrame(rows, columns=columns)

    def sectors(self) -> pd.DataFrame:
        """What each sector holds. Those with no row in the table are listed too."""
        table = self.table
        rows = table.index
        holds = {
            "states": True,
            "scars": self.is_scar,
            "tested": table["false_discovery_rate"].notna(),
            "candidates": rows.isin(self.candidates.index),
            "arbitrary_vectors": ~rows.isin(self.states.index),
        }
        if self.has_scores:
            holds["marked"] = rows.isin(self.states.index[self.states["marked"]])
        dimensions = pd.Series({sector.label: sector.dimension for sector in self.model.build().sectors})
        counts = pd.DataFrame(holds, rows).groupby(table["sector"]).sum().reindex(dimensions.index, fill_value=0)
        return counts.assign(dimension=dimensions).reset_index(names="sector")

    def degenerate_spaces(self) -> pd.DataFrame:
        """The levels with an arbitrary basis, by what does not depend on it: summed overlap and mean q."""
        wanted = ["sector", "block", "energy", "degeneracy", "reference_overlap", "q", "basis_fixed"]
        table = self.table.reindex(columns=wanted)
        table = table[table["degeneracy"] > 1]
        # Within a block the copies of a level stand together, so they are numbered by counting.
        alike = ["sector", "block", "degeneracy"]
        table = table.assign(level=table.groupby(alike).cumcount() // table["degeneracy"])
        levels = table.groupby([*alike, "level"], sort=False)
        spaces = levels.agg(energy=("energy", "mean"), mean_q=("q", "mean"), fixed=("basis_fixed", "sum"))
        spaces = spaces.assign(reference_overlap=levels["reference_overlap"].sum(min_count=1)).reset_index()
        return spaces[spaces["fixed"] < spaces["degeneracy"]].drop(columns="level")
