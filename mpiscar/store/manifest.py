"""A sweep's folder: a list of its points, each of which is an ordinary run."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpiscar.errors import StoreError
from mpiscar.files import write_atomically
from mpiscar.store.records import FORMAT_VERSION, require_known_format

MANIFEST_NAME = "sweep.json"


@dataclass(frozen=True)
class Point:
    values: dict[str, Any]
    folder: Path

    @classmethod
    def of(cls, sweep_folder: Path, values: dict[str, Any]) -> "Point":
        """Named by its values, not its place in the lists, so that a sweep can be extended."""
        plain = json.loads(json.dumps(values), parse_int=float)  # 1 and 1.0 are one value
        digest = hashlib.sha256(json.dumps([plain, values.get("seed")], sort_keys=True).encode()).hexdigest()[:8]
        words = (f"{key.rpartition('.')[2]}={plain[key]}".removesuffix(".0") for key in sorted(plain))
        label = re.sub(r"[^\w.=,+-]", "", ",".join(words), flags=re.ASCII)[:80]
        return cls(values, sweep_folder / "points" / f"{label}-{digest}")


@dataclass(frozen=True)
class Manifest:
    """`identity` is the unswept job's model and selection of levels."""

    identity: dict[str, Any]
    points: list[Point]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        try:
            record = json.loads((folder / MANIFEST_NAME).read_bytes())
            require_known_format(record["format_version"], folder)
            return cls(record["identity"], [Point(p["values"], folder / p["folder"]) for p in record["points"]])
        except (json.JSONDecodeError, UnicodeDecodeError, KeyError, TypeError):
            raise StoreError(f"{folder / MANIFEST_NAME} is damaged. Delete it and run the job again.") from None

    def record(self) -> dict[str, Any]:
        points = [{"values": point.values, "folder": f"points/{point.folder.name}"} for point in self.points]
        return json.loads(json.dumps({"identity": self.identity, "points": points}))

    def write(self, folder: Path) -> None:
        write_atomically(
            folder / MANIFEST_NAME, json.dumps({"format_version": FORMAT_VERSION, **self.record()}, indent=1)
        )


def is_sweep(folder: str | Path) -> bool:
    return (Path(folder) / MANIFEST_NAME).is_file()
