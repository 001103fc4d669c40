"""The record, in a run's folder, of the SLURM jobs that were last submitted for it."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mpiscar.errors import MpiscarError
from mpiscar.files import read_json, write_json

LOGS = "slurm"

_FORMAT_VERSION = 2
_RECORD = f"{LOGS}/jobs.json"


@dataclass(frozen=True)
class Submission:
    """`jobs` gives each script's job number."""

    jobs: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Submission | None":
        """No work depends on the record, so one that cannot be read counts as none."""
        with suppress(MpiscarError, OSError, ValueError, KeyError, TypeError, AttributeError):
            record = read_json(folder / _RECORD, newest=_FORMAT_VERSION)
            return cls({name: str(int(number)) for name, number in record["jobs"].items()})
        return None

    def write(self, folder: Path) -> None:
        write_json(folder / _RECORD, {"jobs": self.jobs}, version=_FORMAT_VERSION)
