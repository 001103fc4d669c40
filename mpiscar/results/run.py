"""A finished, or partly finished, run as the Python API shows it."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiscar.errors import InputError
from mpiscar.qcnn.records import Training
from mpiscar.results.analysis import RunAnalysis
from mpiscar.results.notebook import as_html
from mpiscar.store.identity import model_text
from mpiscar.store.store import Store

if TYPE_CHECKING:
    import pandas as pd

    from mpiscar.qcnn.network import Network
    from mpiscar.results.states import StoreAddress


class Run(RunAnalysis):
    """The eigenstates of a run, with all that its stages found. It is read-only and lazy, and never starts MPI.

    `mpiscar.solve`, `mpiscar.run` and `mpiscar.open_run` give one.
    """

    keep_alive: object = None  # the sweep of a point, whose temporary folder would go with it

    def __init__(self, folder: str | Path) -> None:
        self.store = Store(folder)
        self.folder = self.store.folder

    def __repr__(self) -> str:
        return f"<{self._heading()}>"

    def _repr_html_(self) -> str:
        return as_html(self._heading(), self.table)

    def _heading(self) -> str:
        done = ", ".join(self.store.published) or "nothing yet"
        return f"Run of {model_text(self.store.job['model'])}, in {self.folder}; done: {done}"

    def table(self) -> "pd.DataFrame":
        """A row for each eigenstate, by ascending energy, with the columns of the stages that have run.

        >>> run = mpiscar.solve(mpiscar.model("xorx", n=8, n_dw=2))
        >>> run.table().query("known_scar")[["sector", "energy"]].round(6).to_numpy().tolist()
        [[2.0, -1.4]]
        """
        import pandas as pd

        return pd.DataFrame(self.stored.table())

    def classifier(self) -> "Network":
        """The network that gives the table's q. It exports with `to_qiskit()`, `to_qasm()` and `to_json()`."""
        from mpiscar.qcnn.network import Network

        training = self.store.record(Training)
        if not training or not training.networks:
            raise InputError(f"{self.folder} has no network. Run `mpiscar train` on a model with known scars.")
        return Network.load(self.folder / training.networks[0])

    def state(self, row: Any) -> tuple[np.ndarray, np.ndarray]:
        """Eigenstates in the site basis, over their whole sector.

        Args:
            row: A row of the table or its number. Or several of one sector: numbers, a mask, or a part of the table.

        Returns:
            The sector's configurations, ascending, and the amplitudes on them: a vector for one row, and a column
            for each of several.

        >>> run = mpiscar.solve(mpiscar.model("pxp", n=6))
        >>> configurations, amplitudes = run.state([0, 1])
        >>> configurations.tolist(), amplitudes.shape
        ([0, 2, 4, 8, 10, 16, 18, 20], (8, 2))
        """
        from mpiscar.results.states import read_states

        is_table_row = hasattr(row, "name") and "energy" in getattr(row, "index", ())
        number = row.name if is_table_row else row
        single = np.ndim(number) == 0
        states = self.stored.rows[[self._row_number(number)]] if single else self._states(row)
        sectors = {self.stored.keys[number].sector for number in self.stored.slice_numbers[states]}
        if len(sectors) != 1:
            raise InputError(f"Give one or more rows of a single sector. These are of the sectors {sorted(sectors)}.")
        parts = list(read_states(self.stored, states, self._address))
        amplitudes = np.hstack([part.in_sites() for _, part in parts])
        amplitudes = amplitudes[:, np.argsort(np.concatenate([positions for positions, _ in parts]))]
        configurations = parts[0][1].block.sector.configurations().copy()
        return configurations, amplitudes[:, 0] if single else amplitudes

    def _row_number(self, row: Any) -> int:
        count = len(self.stored.rows)
        if isinstance(row, bool) or not isinstance(row, int | np.integer) or not -count <= row < count:
            raise InputError(f"There is no row {row!r}: the table has {count}, numbered from 0.")
        return int(row)

    @cached_property
    def _address(self) -> "StoreAddress":
        from mpiscar.results.states import StoreAddress

        return StoreAddress.of(self.store)
