"""The `[storage]` table: which eigenvectors stay on disk."""

from typing import Literal

from pydantic import Field

from mpiscar.settings import Lower, Table


class StorageTable(Table):
    vectors: Lower[Literal["all", "scars"]] = Field(
        "all",
        description='`"scars"` keeps the vectors only of scars, of candidates and of a sample of the rest. '
        "The table keeps every state.",
    )
    sample: float = Field(0.01, ge=0, le=1, description='The share of the other states that `"scars"` keeps.')
