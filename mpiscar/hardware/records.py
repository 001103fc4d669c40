"""The campaign's files: versioned JSON, replaced atomically and validated when read."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from mpiscar.errors import StoreError
from mpiscar.files import write_atomically


class Stored(BaseModel):
    format_version: Literal[1] = 1

    def save(self, path: Path, *, indent: int | None = None) -> None:
        write_atomically(path, self.model_dump_json(indent=indent) + "\n")

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            problem = error.errors()[0]
            place = ".".join(map(str, problem["loc"])) or "its text"
            raise StoreError(
                f"{path} is damaged, or from another version of mpiscar ({place}: {problem['msg']}). "
                "Restore it from a backup. A ledger or a counts file may instead be moved away: "
                "`mpiscar hardware collect` then fetches it again."
            ) from None
