"""The record, in a run's folder, of the SLURM jobs that were last submitted for it."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mpiscar.files import write_atomically

LOGS = "slurm"

_FORMAT_VERSION = 1
_RECORD = f"{LOGS}/jobs.json"


@dataclass(frozen=True)
class Submission:
    """`jobs` gives each script's job number."""

    jobs: dict[str, str]

    @classmethod
    def read(cls, folder: Path) -> "Submission | None":
        """No work depends on the record, so one that cannot be read counts as none."""
        with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
            record = json.loads((folder / _RECORD).read_bytes())
            if record["format_version"] == _FORMAT_VERSION:
                return cls({name: str(int(number)) for name, number in record["jobs"].items()})
        return None

    def write(self, folder: Path) -> None:
        write_atomically(folder / _RECORD, json.dumps({"format_version": _FORMAT_VERSION, "jobs": self.jobs}))
