"""The [scars] table: whether to look for scars that the job does not name, and how sure a candidate must be."""

from pydantic import Field

from mpiscar.settings import Table


class ScarsTable(Table):
    discover: bool = Field(
        True, description="Whether to look for scars that the job does not name. Given scars are checked either way."
    )
    false_discovery_rate: float = Field(
        0.05, gt=0, le=0.5, description="The share of the candidates that may be expected to be thermal states."
    )
