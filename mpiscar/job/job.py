"""A whole job, and reading one from a file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from pydantic import Field, SerializeAsAny, field_validator, model_validator

from mpiscar.chains.symmetry import find_symmetries
from mpiscar.errors import InputError
from mpiscar.job.hardware import Hardware
from mpiscar.job.model import ModelTable, table_for
from mpiscar.job.qcnn import QcnnTable
from mpiscar.job.spectrum import SpectrumTable
from mpiscar.job.table import Table, validated

MAX_FILE_BYTES = 10_000_000


def default_folder(job_file: str | Path) -> Path:
    return Path("runs") / Path(job_file).stem


class Job(Table):
    """The tables of a job file. In Python, each may be given as a dictionary."""

    seed: int = Field(0, ge=0, lt=2**63)
    model: SerializeAsAny[ModelTable]
    spectrum: SpectrumTable = Field(default_factory=SpectrumTable)
    qcnn: QcnnTable = Field(default_factory=QcnnTable.model_construct)
    hardware: Hardware | None = None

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
                f"Cannot read the job file {path}: {error.strerror}. `mpiscar init xorx > job.toml` makes one."
            ) from None
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise InputError(
                f"{path} is not valid TOML: {error}. Text needs straight double quotes, and decimals a point "
                "with a digit on each side."
            ) from None
        return validated(cls, data, source=str(path), folder=path.parent)
