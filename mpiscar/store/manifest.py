"""A sweep's folder: a list of its points, each of which is an ordinary run."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpiscar.errors import StoreError
from mpiscar.files import read_json, write_json
from mpiscar.store.paths import RunPaths
from mpiscar.store.records import FORMAT_VERSION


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
        return cls(values, RunPaths(sweep_folder).points / f"{label}-{digest}")


@dataclass(frozen=True)
class Manifest:
    """`identity` is the unswept job's model and selection of levels."""

    identity: dict[str, Any]
    points: list[Point]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        paths = RunPaths(folder)
        try:
            record = read_json(paths.manifest, newest=FORMAT_VERSION)
            points = [Point(point["values"], paths.points / Path(point["folder"]).name) for point in record["points"]]
            return cls(record["identity"], points)
        except (StoreError, KeyError, TypeError):
            raise StoreError(f"{paths.manifest} is damaged. Run the job again to mend it.") from None

    def record(self) -> dict[str, Any]:
        points = [{"values": point.values, "folder": f"points/{point.folder.name}"} for point in self.points]
        return json.loads(json.dumps({"identity": self.identity, "points": points}))

    def write(self, folder: Path) -> None:
        write_json(RunPaths(folder).manifest, self.record(), version=FORMAT_VERSION, indent=1)
