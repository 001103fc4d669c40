"""Small campaigns against the stand-in, and the check that every fault test ends with."""

import json
import subprocess
import sys
from pathlib import Path

from mpiscar.workflow.job import Job
from tests.hardware.stand_in import BACKEND, INSTANCE, TOKEN

SHOTS = 40
SMALL = {
    "backend": BACKEND,
    "instance": INSTANCE,
    "budget_seconds": 1000,
    "groups": 3,
    "shots": SHOTS,
    "folds": [0],
    "circuit_folds": [0],
    "checkpoints": 1,
    "random_controls": 1,
    "pilot": False,
}


class Bench:
    """A job file and its run folder."""

    def __init__(self, folder):
        self.file, self.out = folder / "job.toml", folder / "run"

    def write(self, n=6, model="xorx", **keys):
        keys = SMALL | {key.replace("__", "."): value for key, value in keys.items()}
        lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items() if value is not None]
        self.file.write_text("\n".join(["[model]", f'name = "{model}"', f"n = {n}", "[hardware]", *lines]))
        return Job.load(self.file), self.out

    def start(self, *command):
        """The command line in a process of its own, guarded like this one."""
        program = [sys.executable, str(Path(__file__).with_name("loopback.py")), "hardware", *command]
        arguments = [*program, str(self.file), "--out", str(self.out)]
        return subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    def read(self, name):
        return json.loads((self.out / "hardware" / name).read_text())

    def assert_counted_once(self, server, shots=SHOTS):
        """Each planned job holds exactly one job's shots, and the ledger knows of every job and every second."""
        names = [planned[0] for planned in self.read("campaign.json")["parcels"]]
        assert sorted(path.stem for path in (self.out / "hardware/counts").glob("*.json")) == sorted(names)
        for name in names:
            saved = self.read(f"counts/{name}.json")
            source = server.jobs[saved["job"]]
            assert f"-{name}-" in source.request["tags"][1]
            assert saved["counts"] == source.counts
            assert {sum(counts.values()) for counts in saved["counts"].values()} == {shots}
        jobs = [job for sent in self.read("ledger.json")["submissions"] for job in sent["jobs"]]
        assert sorted((job["id"], job["charged_seconds"]) for job in jobs) == sorted(
            (job.id, job.seconds) for job in server.jobs.values()
        )
        assert all(job.finished for job in server.jobs.values())
        assert not any(TOKEN.encode() in path.read_bytes() for path in self.out.rglob("*") if path.is_file())
