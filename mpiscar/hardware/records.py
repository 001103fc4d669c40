"""What the campaign's files share: each is one validated record, in versioned JSON."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from mpiscar.errors import StoreError
from mpiscar.files import read_json, write_json

FORMAT_VERSION = 2  # format 1 lacks the checksum, and the fields that have defaults

_REMEDY = (
    "Restore it from a backup. A ledger or a counts file may instead be moved away: "
    "`mpiscar hardware collect` then fetches it again."
)


class Record(BaseModel):
    model_config = ConfigDict(populate_by_name=True)

    def save(self, path: Path, *, indent: int | None = None) -> None:
        write_json(path, self.model_dump(mode="json", by_alias=True), version=FORMAT_VERSION, indent=indent)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate(read_json(path, newest=FORMAT_VERSION))
        except StoreError as error:
            raise StoreError(f"{error} {_REMEDY}") from None
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"]))
            raise StoreError(f"{path} is damaged ({place}: {problem['msg']}). {_REMEDY}") from None
