"""What a run found, in the form that the summary, the figures and the page all read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mpiscar.analysis.columns import COLUMNS, STANDARD
from mpiscar.analysis.level_statistics import EDGE, at_edge
from mpiscar.analysis.matching import matched_medians
from mpiscar.analysis.stored_levels import LevelSeries, level_series
from mpiscar.errors import InputError
from mpiscar.report.preset import Preset
from mpiscar.store.table import StoredStates


@dataclass(frozen=True, eq=False)
class Findings:
    model: Preset
    stored: StoredStates

    @cached_property
    def table(self) -> pd.DataFrame:
        """The run's table. Its index numbers the rows, and every frame below keeps that index."""
        return pd.DataFrame(self.stored.table())

    @property
    def network(self) -> dict[str, Any]:
        """What training and classification recorded. Empty where no network has scored the states."""
        published = self.stored.store.published
        return published["train"] | published["classify"] if published.get("classify", {}).get("results") else {}

    @property
    def failure(self) -> str | None:
        return self.network.get("failure")

    @cached_property
    def states(self) -> pd.DataFrame:
        """The rows whose per-state values mean something. The marks of a network that failed do not."""
        states = self.table[self.table["basis_fixed"].astype(bool)]
        known = states.get("known_scar", False)
        states = states.assign(known_scar=known, marked=not self.failure and states.get("marked", False))
        return states.assign(candidate=states["marked"] & ~states["known_scar"])

    @cached_property
    def evidence(self) -> pd.DataFrame:
        """`states`, set against their neighbours in energy within the same symmetry block.

        `matched_*` are medians over unmarked neighbours that are not known scars. `entropy_deficit` is the median
        entropy of all neighbours less the state's own, so it owes nothing to the network. `entropy_rank` orders the
        states that are not known scars by it, leaving out each sector's edges, where entropy is low in any model.
        """
        states = self.states
        if len(states) and "entropy" not in states:
            raise InputError("The run has no entropies yet. Run the job up to its analyze stage.")
        energies, groups = states["energy"].to_numpy(), states.groupby(["sector", "block"]).ngroup().to_numpy()
        values = states.reindex(columns=["entropy", "participation_ratio"]).to_numpy()
        special, everything = (states["marked"] | states["known_scar"]).to_numpy(bool), np.ones(len(states), bool)
        matched = matched_medians(energies, values, groups, special, ~special)
        deficit = matched_medians(energies, values[:, 0], groups, everything, everything) - values[:, 0]
        for label, plan in self.stored.store.plans.items():
            deficit[(states["sector"] == label).to_numpy() & at_edge(energies, plan.bounds)] = np.nan
        states = states.assign(
            matched_entropy=matched[:, 0], matched_participation_ratio=matched[:, 1], entropy_deficit=deficit
        )
        unknown = states[~states["known_scar"]]
        return states.assign(entropy_rank=unknown["entropy_deficit"].rank(ascending=False, method="first"))

    @cached_property
    def candidates(self) -> pd.DataFrame:
        """Marked states that are not known scars, by descending q."""
        marked = self.evidence[self.evidence["candidate"]].drop(columns="candidate")
        return marked.sort_values("q", ascending=False, kind="stable") if len(marked) else marked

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

    def degenerate_spaces(self) -> pd.DataFrame:
        """The levels with an arbitrary basis, by what does not depend on it: summed overlap and mean q."""
        table = self.table.reindex(columns=["sector", "block", "energy", "reference_overlap", "q", "basis_fixed"])
        degeneracy = self.table["degeneracy"]
        # Within a block the copies of a level stand together, so they are numbered by counting.
        level = table.groupby(["sector", "block", degeneracy]).cumcount() // degeneracy
        levels = table[degeneracy > 1].groupby(["sector", "block", degeneracy, level.rename("level")], sort=False)
        spaces = levels.agg(energy=("energy", "mean"), mean_q=("q", "mean"), fixed=("basis_fixed", "sum"))
        spaces = spaces.assign(reference_overlap=levels["reference_overlap"].sum(min_count=1)).reset_index()
        return spaces[spaces["fixed"] < spaces["degeneracy"]].drop(columns="level")
