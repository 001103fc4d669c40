"""A sweep as the Python API shows it."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiscar.errors import MpiscarError
from mpiscar.files import visible
from mpiscar.results.run import Run
from mpiscar.store.manifest import Manifest
from mpiscar.store.paths import RunPaths

if TYPE_CHECKING:
    import pandas as pd

SEED_KEYS = ("seed", "model.disorder_seed")
_NOT_AVERAGED = ("residual", "sector", "block", "degeneracy", "basis_fixed", "classifier")


class Sweep:
    """Read-only and lazy. `sweep[i]` is the run of point i, whose swept keys are `sweep.points[i].values`."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        self.points = Manifest.read(self.folder).points

    def __repr__(self) -> str:
        return f"<Sweep of {len(self)} points in {self.folder}>"

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, point: int) -> Run:
        if not visible(RunPaths(self.points[point].folder).store):
            raise MpiscarError(f"Point {point} of {self.folder} has not run yet. Running the job again resumes it.")
        return Run(self.points[point].folder)

    def table(self) -> "pd.DataFrame":
        """The rows of every point, after its number and a column for each swept key."""
        import pandas as pd

        tables = [pd.DataFrame(self._labels(i) | self[i].stored.table()) for i in range(len(self))]
        return pd.concat(tables, ignore_index=True)

    def summary(self) -> "pd.DataFrame":
        """A row for each setting of the keys other than seeds: means over its states, with errors over the seeds.

        Each `X_error` is the standard error of the seeds' means of X, and empty for a single seed. States whose
        basis is arbitrary are left out.
        """
        import pandas as pd

        rows = []
        for i in range(len(self)):
            run = self[i]
            table = run.table()
            fixed = table[table["basis_fixed"].astype(bool)].drop(columns=list(_NOT_AVERAGED), errors="ignore")
            rows.append(self._labels(i) | {"states": len(table), **fixed.astype(float).mean()})
            rows[-1]["spacing_ratio"] = run.findings.mean_spacing_ratio
        means = pd.DataFrame(rows).drop(columns=["point", *SEED_KEYS], errors="ignore")
        keys = [key for key in self.points[0].values if key not in SEED_KEYS]
        groups = means.groupby(keys or (lambda _: 0), sort=False, dropna=False)
        summary = groups.size().to_frame("seeds")
        for column in means.columns.drop(keys):
            summary[column], summary[f"{column}_error"] = groups[column].mean(), groups[column].sem()
        return summary.reset_index(drop=not keys)

    def _labels(self, point: int) -> dict[str, Any]:
        return {"point": point} | {key: _cell(value) for key, value in self.points[point].values.items()}


def _cell(value: Any) -> Any:
    """Lists become JSON. So does text that a spreadsheet would take for a formula, such as "+- + -+"."""
    plain = isinstance(value, int | float) or (isinstance(value, str) and value[:1].isalnum())
    return value if plain else json.dumps(value)
