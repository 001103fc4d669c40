"""End a run with its summary, figures and page. They are drawn again only when what they show has changed."""

import hashlib
import json
import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiscar.files import write_atomically
from mpiscar.results.sweep import Sweep
from mpiscar.store.records import FORMAT_VERSION
from mpiscar.store.store import Store
from mpiscar.version import __version__
from mpiscar.workflow.context import Context
from mpiscar.workflow.ordering import stages_for
from mpiscar.workflow.stages import STAGES

if TYPE_CHECKING:
    from mpiscar.report.page import Section

log = logging.getLogger(__name__)

PAGE, SUMMARY, FIGURES = "report.html", "summary.txt", "figures"
_DRAWN = f"{FIGURES}/.drawn.json"
_SHOWN_TABLES = ("seed", "model", "spectrum", "analysis", "qcnn")

Files = dict[str, str | bytes]


def report_run(context: Context) -> None:
    store = context.store
    campaign = [(str(path), path.stat().st_mtime_ns) for path in sorted(context.paths.hardware.rglob("*.*"))]
    _publish(context.folder, [_inputs(store), campaign], lambda: _run_files(context))


def report_sweep(sweep: Sweep) -> None:
    """The same for a sweep whose points are all done."""
    inputs = [(point.values, _inputs(sweep[number].store)) for number, point in enumerate(sweep.points)]
    _publish(sweep.folder, inputs, lambda: _sweep_files(sweep))


def _inputs(store: Store) -> list[Any]:
    records = {name: record for name, record in store.published.items() if name != "report"}
    proofs = [store.slice_attributes(key)["count_proved"] for key in store.slices()]
    return [_shown(store.job), records, proofs]


def _shown(job: Mapping[str, Any]) -> dict[str, Any]:
    return {table: job[table] for table in _SHOWN_TABLES}


def _publish(folder: Path, inputs: Any, make: Callable[[], Files]) -> None:
    key = hashlib.sha256(json.dumps([__version__, inputs], sort_keys=True).encode()).hexdigest()
    old_key, old_files = None, []
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads((folder / _DRAWN).read_bytes())
        old_key, old_files = record["key"], [str(name) for name in record["files"]]
    if key != old_key or not all((folder / name).is_file() for name in (SUMMARY, *old_files)):
        log.info("report: drawing the figures")
        from matplotlib import style

        from mpiscar.report.style import RC

        with style.context(["default", RC]):
            files = make()
        (folder / _DRAWN).unlink(missing_ok=True)
        for path in (folder / FIGURES).glob("*"):
            if f"{FIGURES}/{path.name}" in set(old_files) - set(files):  # it shows an earlier job
                path.unlink()
        for name, content in files.items():
            write_atomically(folder / name, content)
        old_files = list(files)
        write_atomically(
            folder / _DRAWN, json.dumps({"format_version": FORMAT_VERSION, "key": key, "files": old_files})
        )
    print((folder / SUMMARY).read_text(encoding="utf-8"), end="")
    first_picture = [name for name in old_files if name.endswith(".png")][:1]
    shown = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
    print(f"  {'Report:':13}" + ", ".join(str(shown / name) for name in (PAGE, *first_picture)), flush=True)


def _files(title: str, warning: str | None, facts: dict[str, str], sections: "list[Section]", job: Any) -> Files:
    from mpiscar.report.page import Picture, render
    from mpiscar.report.summary import as_text

    files: Files = {SUMMARY: as_text(title, warning, facts)}
    for picture in (section for section in sections if isinstance(section, Picture)):
        files |= {f"{FIGURES}/{picture.name}.png": picture.png, f"{FIGURES}/{picture.name}.pdf": picture.pdf}
    return files | {PAGE: render(title, warning=warning, facts=facts, sections=sections, job=json.dumps(job, indent=2))}


def _run_files(context: Context) -> Files:
    from mpiscar.report import contents, summary
    from mpiscar.report.findings import Findings

    findings = Findings(context.job.model, context.stored)
    sections = contents.sections(findings)
    title, facts = summary.title(findings.model), summary.facts(findings)
    for stage in stages_for(context.job):
        facts |= stage.facts(context)
        sections += stage.sections(context)
    files = _files(title, findings.failure, facts, sections, _shown(context.store.job))
    return files | {"candidates.csv": findings.candidates.to_csv(index_label="row")}


def _sweep_files(sweep: Sweep) -> Files:
    from mpiscar.report import trends as contents
    from mpiscar.report.summary import model_name

    runs = [sweep[point] for point in range(len(sweep))]
    job, means = _shown(runs[0].store.job), sweep.summary()
    warning, facts = contents.facts([run.findings for run in runs])
    sections = contents.sections(means, list(job["analysis"]["operators"]))
    for stage in (stage for stage in STAGES.values() if stage.name in runs[0].store.published):
        sections += stage.sweep_sections(sweep)
    title = f"{model_name(job['model']['name'])}, swept over {', '.join(sweep.points[0].values)}"
    return _files(title, warning, facts, sections, {"first point": job})
