"""A whole job, and reading one from a file."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import (
    ConfigDict,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from mpiscar.analysis.settings import AnalysisTable
from mpiscar.dynamics.settings import QuenchTable
from mpiscar.errors import InputError
from mpiscar.hardware.settings import HardwareTable
from mpiscar.models import ModelTable
from mpiscar.models.table import table_for
from mpiscar.parallel.settings import DaskTable, SlurmTable
from mpiscar.qcnn.settings import QcnnTable
from mpiscar.scars.settings import ScarsTable
from mpiscar.settings import Table, explained, validated
from mpiscar.spectrum.settings import SpectrumTable
from mpiscar.store.settings import StorageTable
from mpiscar.workflow.stage import Stage
from mpiscar.workflow.stages import STAGES
from mpiscar.workflow.sweeps.settings import SweepTable, substituted

MAX_FILE_BYTES = 10_000_000
_NOT_SWEPT = ("dask", "slurm", "hardware", "sweep")


def default_folder(job_file: str | Path) -> Path:
    return Path("runs") / Path(job_file).stem


class _RaisingInputErrors(type(Table)):  # type: ignore[misc]
    """Makes `Job(...)` fail as a job file does. Overriding `__init__` would lose the folder that paths start from."""

    def __call__(cls, *arguments: Any, **tables: Any) -> Any:
        if arguments:
            raise InputError("Job takes its tables by name, as in Job(model=...). Job.load(path) reads a file.")
        try:
            return super().__call__(**tables)
        except ValidationError as error:
            raise explained(error, "job") from None


class Job(Table, metaclass=_RaisingInputErrors):
    """The tables of a job file, checked. In Python, each may be given as a dictionary.

    >>> job = mpiscar.Job(model={"name": "pxp", "n": 10}, sweep={"model.n": [10, 12]})
    >>> [point.model.n for point in job.points()]
    [10, 12]
    """

    model_config = ConfigDict(extra="allow")  # the tables of added stages

    seed: int = Field(
        0, ge=0, lt=2**63, description="The seed of training and of sampling. Eigenstates do not depend on it."
    )
    model: SerializeAsAny[ModelTable] = Field(description="The Hamiltonian and its sectors: see [models](models.md).")
    spectrum: SpectrumTable = Field(
        default_factory=SpectrumTable.model_construct,
        description="Which levels to find, and how: see [below](#spectrum).",
    )
    storage: StorageTable = Field(
        default_factory=StorageTable.model_construct,
        description="Which eigenvectors stay on disk: see [below](#storage).",
    )
    analysis: AnalysisTable = Field(
        default_factory=AnalysisTable.model_construct, description="Further columns: see [below](#analysis)."
    )
    qcnn: QcnnTable = Field(
        default_factory=QcnnTable.model_construct,
        description="The network and its engine: see [below](#qcnn).",
    )
    scars: ScarsTable = Field(
        default_factory=ScarsTable.model_construct,
        description="The search for scars that the job does not name: see [below](#scars).",
    )
    quench: QuenchTable | None = Field(None, description="A time evolution: see [below](#quench).")
    hardware: HardwareTable | None = Field(None, description="A campaign on an IBM device: see [below](#hardware).")
    dask: DaskTable = Field(
        default_factory=DaskTable, description="The workers of the stages after the solver: see [below](#dask)."
    )
    slurm: SlurmTable = Field(
        default_factory=SlurmTable, description="What `mpiscar submit` asks for: see [below](#slurm)."
    )
    sweep: SweepTable | None = Field(None, description="Lists of values for other keys: see [below](#sweep).")
    _points: list["Job"]

    @field_validator("model", mode="before")
    @classmethod
    def _by_name(cls, model: Any) -> Any:
        return table_for(model).model_validate(model) if isinstance(model, Mapping) else model

    @model_validator(mode="after")
    def _blocks_exist(self) -> Self:
        if wanted := self.spectrum.request().blocks:
            from mpiscar.basis.selection import find_symmetries  # it loads numba

            model = self.model.build()
            for sector in model.sectors:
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

    @classmethod
    def added_tables(cls) -> dict[str, type[Table]]:
        return {
            name: stage.settings for name, stage in STAGES.items() if stage.settings and name not in cls.model_fields
        }

    def settings_of(self, stage: Stage) -> Any:
        """The table that a stage added through `Stage.settings`, with its defaults if the job has none."""
        if stage.settings is None:
            raise InputError(f"The stage '{stage.name}' has no table of its own. Give its class `settings`.")
        return getattr(self, stage.name, None) or validated(stage.settings, {}, source=stage.name)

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
        """Read a job file. Paths in it start from its own folder."""
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"Give the path of a job file, and not {path!r}.")
        path = Path(path).expanduser()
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
                f"{path} is not valid TOML: {error}. Text needs straight double quotes, spaces must be plain, "
                "and decimals need a point with a digit on each side."
            ) from None
        return validated(cls, data, source=str(path), folder=path.parent)
