"""Where everything lies in a run's folder. docs/reference/store.md says what each file holds."""

from pathlib import Path


class RunPaths:
    """The paths of one run, or of a sweep as a whole."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = folder = Path(folder)
        self.store = folder / "states.zarr"

        self.lock = folder / ".lock"
        self.joining = folder / ".joining"  # the lock by which the tasks of a job array take turns to start
        self.progress = folder / ".progress.json"  # of the command that is running, or that stopped
        self.staging = folder / ".staging"  # emptied at each start
        self.unfinished = folder / ".unfinished"  # kept between starts: checkpoints, and batches of results

        self.networks = folder / "networks"
        self.network_json = folder / "network.json"
        self.network_qasm = folder / "network.qasm"

        self.report = folder / "report.html"
        self.summary = folder / "summary.txt"
        self.figures = folder / "figures"
        self.candidates = folder / "candidates.csv"
        self.scars = folder / "scars.csv"
        self.rules = folder / "rules.toml"
        self.quench = folder / "quench.csv"

        self.hardware = folder / "hardware"
        self.slurm = folder / "slurm"

        self.manifest = folder / "sweep.json"
        self.points = folder / "points"
        self.sweep_table = folder / "table.csv"
        self.towers = folder / "towers.csv"
        self.sweep_summary = folder / "summary.csv"

    @property
    def is_run(self) -> bool:
        return self.store.is_dir()

    @property
    def is_sweep(self) -> bool:
        return self.manifest.is_file()

    @property
    def outputs(self) -> list[Path]:
        """What a run would overwrite in a folder of the user's own."""
        networks = [self.networks, self.network_json, self.network_qasm]
        tables = [
            self.candidates,
            self.scars,
            self.rules,
            self.quench,
            self.towers,
            self.sweep_table,
            self.sweep_summary,
        ]
        return [self.report, self.figures, self.summary, *networks, *tables]
