"""A finished, or partly finished, run as the Python API shows it."""

import operator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from mpiscar.errors import InputError
from mpiscar.results.analysis import RunAnalysis
from mpiscar.store.store import Store

if TYPE_CHECKING:
    import pandas as pd

    from mpiscar.basis.block import Block
    from mpiscar.qcnn.network import Network


class Run(RunAnalysis):
    """Read-only and lazy. It never starts MPI."""

    def __init__(self, folder: str | Path) -> None:
        self.store = Store(folder)
        self.folder = self.store.folder
        self._blocks: dict[tuple[int, str], Block] = {}

    def __repr__(self) -> str:
        model = self.store.job["model"]
        return f"<Run of {model['name']}, n = {model['n']}, in {self.folder}>"

    def table(self) -> "pd.DataFrame":
        """A row for each eigenstate, by ascending energy, with the columns of the stages that have run."""
        import pandas as pd

        return pd.DataFrame(self.stored.table())

    def classifier(self) -> "Network":
        """The network that gives the table's q. It exports with `to_qiskit()`, `to_qasm()` and `to_json()`."""
        from mpiscar.qcnn.network import Network

        if not self.store.published.get("train", {}).get("networks"):
            raise InputError(f"{self.folder} has no network. Run `mpiscar train` on a model with known scars.")
        return Network.load(self.folder / self.store.published["train"]["networks"][0])

    def state(self, row: "int | pd.Series") -> tuple[np.ndarray, np.ndarray]:
        """(configurations, amplitudes) of a row of the table, over its whole sector, in the site basis."""
        rows, number = self.stored.rows, operator.index(getattr(row, "name", row))
        if not -len(rows) <= number < len(rows):
            raise InputError(f"There is no row {number}: the table has {len(rows)}, numbered from 0.")
        batch = self.stored.locate(rows[number])
        key = batch.slice
        if (key.sector, key.block) not in self._blocks:
            if len(self._blocks) > 3:  # each holds a map as long as its sector
                self._blocks.clear()
            self._blocks[key.sector, key.block] = self.store.block(key, self.model.build().sector(key.sector))
        block = self._blocks[key.sector, key.block]
        return block.sector.configurations().copy(), block.to_sites(self.store.amplitudes(batch)[:, 0])
