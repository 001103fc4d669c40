"""A sweep as the Python API shows it."""

import json
from collections.abc import Callable, Iterator
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiscar.errors import InputError, MpiscarError
from mpiscar.files import visible
from mpiscar.results.notebook import as_html
from mpiscar.results.run import Run
from mpiscar.scars.records import Judgement
from mpiscar.store.manifest import Manifest
from mpiscar.store.paths import RunPaths
from mpiscar.text import counted

if TYPE_CHECKING:
    import pandas as pd

SEED_KEYS = ("seed", "model.disorder_seed")
_NOT_AVERAGED = ("residual", "sector", "degeneracy", "basis_fixed", "fragment", "has_vector", "total_spin")


class Sweep:
    """The points of a sweep. `sweep[i]` is the run of point i, whose swept keys are `sweep.points[i].values`.

    It is read-only and lazy.

    >>> job = {"model": {"name": "xorx", "n": 6, "n_dw": 1}, "sweep": {"model.delta": [0.1, 0.2]}}
    >>> sweep = mpiscar.run(job, until="diagonalize")
    >>> sweep.points[1].values, len(sweep[1].table())
    ({'model.delta': 0.2}, 10)
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).resolve()
        self.points = Manifest.read(self.folder).points
        self._runs: list[Run] = []
        self._means: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return f"<{self._heading()}>"

    def _repr_html_(self) -> str:
        import pandas as pd

        return as_html(self._heading(), lambda: pd.DataFrame([point.values for point in self.points]))

    def _heading(self) -> str:
        return f"Sweep of {counted(len(self), 'point')} over {', '.join(self.points[0].values)}, in {self.folder}"

    def __len__(self) -> int:
        return len(self.points)

    def __iter__(self) -> Iterator[Run]:
        return (self[point] for point in range(len(self)))

    def __getitem__(self, point: int) -> Run:
        if not isinstance(point, Integral) or not -len(self) <= point < len(self):
            raise _NoSuchPoint(f"There is no point {point!r}: the sweep has {len(self)}, numbered from 0.")
        if self._runs:
            return self._runs[point]
        if not visible(RunPaths(self.points[point].folder).store):
            raise MpiscarError(f"Point {point} of {self.folder} has not run yet. Running the job again resumes it.")
        run = Run(self.points[point].folder)
        run.keep_alive = self
        return run

    def snapshot(self) -> "Sweep":
        """A copy that reads each point only once, which is quicker where several tables are wanted."""
        copy = Sweep(self.folder)
        copy._runs = list(self)
        return copy

    def gather(self, frame_of: "Callable[[Run], pd.DataFrame]") -> "pd.DataFrame":
        """Join a table of each point.

        Args:
            frame_of: Gives the table of one run.

        Returns:
            The rows of every point, after its number and a column for each swept key.
        """
        import pandas as pd

        frames = []
        for point, run in enumerate(self):
            frame = frame_of(run)
            frames.append(pd.concat([pd.DataFrame(self._labels(point), index=frame.index), frame], axis=1))
        return pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)

    def table(self) -> "pd.DataFrame":
        """Every state of every point."""
        return self.gather(Run.table)

    def scars(self) -> "pd.DataFrame":
        """The scars of every point."""
        return self.gather(Run.scars)

    def towers(self) -> "pd.DataFrame":
        """The towers of every point. A tower keeps its name from size to size, so a sweep over n follows it."""
        return self.gather(Run.towers)

    def quench(self) -> "pd.DataFrame":
        """The time series of every point's `[quench]`."""
        return self.gather(Run.quench_table)

    def means(self) -> "pd.DataFrame":
        """A row for each point: its swept keys, its number of `states`, their means, and its `verdict`."""
        import pandas as pd

        if self._means is None or not self._runs:
            self._means = pd.DataFrame([self._labels(point) | _means(run) for point, run in enumerate(self)])
        return self._means.copy()

    def summary(self) -> "pd.DataFrame":
        """A row for each setting of the keys other than seeds: means over its states, with errors over the seeds.

        Each `X_error` is the standard error of the seeds' means of X, and empty for a single seed. States whose
        basis is arbitrary are left out. `verdict` is that of all the seeds, or "undecided" where they differ.
        """
        import pandas as pd

        means = self.means().drop(columns=["point", *SEED_KEYS], errors="ignore")
        keys = [key for key in self.points[0].values if key not in SEED_KEYS]
        groups = means.groupby(keys or (lambda _: 0), sort=False, dropna=False)
        columns = {"seeds": groups.size()}
        if "verdict" in means:
            columns["verdict"] = groups["verdict"].agg(_joint_verdict)
        for column in means.columns.drop([*keys, "verdict"], errors="ignore"):
            columns[column] = groups[column].mean()
            columns[f"{column}_error"] = groups[column].sem()
        return pd.DataFrame(columns).reset_index(drop=not keys)

    def _labels(self, point: int) -> dict[str, Any]:
        return {"point": point} | {key: _cell(value) for key, value in self.points[point].values.items()}


class _NoSuchPoint(InputError, IndexError):
    pass


def _means(run: Run) -> dict[str, Any]:
    table = run.table()
    fixed = table[table["basis_fixed"].astype(bool)].drop(columns=list(_NOT_AVERAGED), errors="ignore")
    numbers = fixed.select_dtypes(["integer", "floating", "bool"]).astype(float)
    means = {"states": len(table), **numbers.mean(), "spacing_ratio": run.findings.mean_spacing_ratio}
    if has_verdict(run):
        means |= {"verdict": run.verdict, "scars": len(run.scars()), "with_scars": float(run.verdict == "scars")}
    return means


def has_verdict(run: Run) -> bool:
    return run.store.sealed and Judgement.stage in run.store.published


def _joint_verdict(verdicts: "pd.Series") -> str:
    return verdicts.iloc[0] if verdicts.nunique(dropna=False) == 1 else "undecided"


def _cell(value: Any) -> Any:
    """Lists become JSON. So does text that a spreadsheet would take for a formula, such as "+- + -+"."""
    plain = isinstance(value, int | float) or (isinstance(value, str) and value[:1].isalnum())
    return value if plain else json.dumps(value)
