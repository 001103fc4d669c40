"""A whole job, and reading one from a file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SerializeAsAny, ValidationInfo, field_validator, model_validator

from mpiscar.analysis.settings import AnalysisTable
from mpiscar.basis.symmetry import find_symmetries
from mpiscar.dynamics.settings import QuenchTable
from mpiscar.errors import InputError
from mpiscar.hardware.settings import HardwareTable
from mpiscar.models import ModelTable
from mpiscar.models.table import table_for
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.qcnn.settings import QcnnTable
from mpiscar.scars.settings import ScarsTable
from mpiscar.settings import Table, validated
from mpiscar.spectrum.settings import SpectrumTable
from mpiscar.workflow.sweeps.settings import SweepTable, substituted

MAX_FILE_BYTES = 10_000_000
_NOT_SWEPT = ("dask", "slurm", "hardware", "sweep")


def default_folder(job_file: str | Path) -> Path:
    return Path("runs") / Path(job_file).stem


class Job(Table):
    """The tables of a job file. In Python, each may be given as a dictionary."""

    seed: int = Field(0, ge=0, lt=2**63)
    model: SerializeAsAny[ModelTable]
    spectrum: SpectrumTable = Field(default_factory=SpectrumTable.model_construct)
    analysis: AnalysisTable = Field(default_factory=AnalysisTable.model_construct)
    qcnn: QcnnTable = Field(default_factory=QcnnTable.model_construct)
    scars: ScarsTable = Field(default_factory=ScarsTable.model_construct)
    quench: QuenchTable | None = None
    hardware: HardwareTable | None = None
    dask: DaskTable = Field(default_factory=DaskTable)
    slurm: SlurmTable = Field(default_factory=SlurmTable)
    sweep: SweepTable | None = None
    _points: list["Job"]

    @field_validator("model", mode="before")
    @classmethod
    def _by_name(cls, model: Any) -> Any:
        return table_for(model).model_validate(model) if isinstance(model, Mapping) else model

    @model_validator(mode="after")
    def _blocks_exist(self) -> Self:
        model, wanted = self.model.build(), self.spectrum.request().blocks
        for sector in model.sectors if wanted else ():
            find_symmetries(model, sector, wanted)
        return self

    @model_validator(mode="after")
    def _hardware_suits_the_model(self) -> Self:
        if self.hardware:
            self.hardware.check_model(self.model)
        return self

    @model_validator(mode="after")
    def _points_are_valid(self, info: ValidationInfo) -> Self:
        if self.sweep and (self.hardware or any(key.split(".")[0] in _NOT_SWEPT for key in self.sweep.values)):
            raise ValueError(f"[sweep] cannot vary {', '.join(_NOT_SWEPT)}, nor stand beside [hardware]. Remove one.")
        base = {key: value for key, value in self.record().items() if key != "sweep"} if self.sweep else {}
        self._points = [
            validated(Job, substituted(base, values), source=f"sweep, at {values}", folder=info.context)
            for values in (self.sweep.combinations() if self.sweep else ())
        ]
        return self

    def points(self) -> list["Job"]:
        """The job of each of the sweep's combinations."""
        return self._points

    def identity(self) -> dict[str, Any]:
        """What decides the eigenstates. A run's folder takes only jobs that agree on it."""
        return {"model": self.model.record(), "spectrum": self.spectrum.selection()}

    @model_validator(mode="after")
    def _analysis_fits(self) -> Self:
        self.analysis.check(self.model.build().lattice)
        return self

    @classmethod
    def load(cls, path: str | Path) -> "Job":
        path = Path(path)
        try:
            with path.open("rb") as file:
                content = file.read(MAX_FILE_BYTES + 1)
            if len(content) > MAX_FILE_BYTES:
                raise InputError(f"{path} is over 10 MB, which is too large for a job file. Check the path.")
            data = tomllib.loads(content.decode("utf-8-sig"))
        except OSError as error:
            raise InputError(
                f"Cannot read the job file {path}: {error.strerror}. `mpiscar init > job.toml` makes one."
            ) from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"{path} is not valid TOML: {error}. Text needs straight double quotes, and decimals a point "
                "with a digit on each side."
            ) from None
        return validated(cls, data, source=str(path), folder=path.parent)
