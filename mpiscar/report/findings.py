"""What a run found, in the form that the summary, the figures and the page all read."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mpiscar.analysis.level_statistics import EDGE, at_edge, spacing_ratios
from mpiscar.analysis.matching import matched_medians
from mpiscar.errors import InputError
from mpiscar.models.table import ModelTable
from mpiscar.store.table import StoredStates


@dataclass(frozen=True, eq=False)
class Findings:
    model: ModelTable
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

    def spacing_ratios(self, edge: float = EDGE) -> dict[tuple[int, str], np.ndarray]:
        """For each (sector, block). No spacing reaches across levels that the table lacks."""
        stored, runs = self.stored, dict[tuple[int, str], list[np.ndarray]]()
        listed, plans = np.isin(np.arange(len(stored.energies)), stored.rows), stored.store.plans
        bounds = np.searchsorted(stored.slice_numbers, np.arange(len(stored.keys) + 1))
        levels = np.where(listed, stored.energies, np.nan)  # NaN marks a break
        for key, start, stop in zip(stored.keys, bounds, bounds[1:], strict=False):
            slices = plans[key.sector].slices
            parts = runs.setdefault((key.sector, key.block), [])
            parts += [np.full(int(slices[key.index - 1][1] != slices[key.index][0]), np.nan), levels[start:stop]]
        return {
            block: spacing_ratios(_between_breaks(np.concatenate(parts)), plans[block[0]].bounds, edge=edge)
            for block, parts in runs.items()
        }

    @property
    def mean_spacing_ratio(self) -> float:
        """Over all blocks. NaN where there are too few levels."""
        ratios = np.concatenate([np.empty(0), *self.spacing_ratios().values()])
        return float(ratios.mean()) if len(ratios) else np.nan

    def level_statistics(self, edge: float = EDGE) -> pd.DataFrame:
        """The mean spacing ratio of each block that has some, with its standard error."""
        rows = [
            (*block, len(ratios), ratios.mean(), ratios.std(ddof=1) / np.sqrt(len(ratios)))
            for block, ratios in self.spacing_ratios(edge).items()
            if len(ratios) > 1
        ]
        return pd.DataFrame(rows, columns=["sector", "block", "ratios", "mean_ratio", "error"])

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


def _between_breaks(levels: np.ndarray) -> list[np.ndarray]:
    return [levels[run] for run in np.ma.clump_unmasked(np.ma.masked_invalid(levels))] if len(levels) else []
