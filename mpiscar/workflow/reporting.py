"""End a run with its summary, figures and page. They are drawn again only when what they show has changed."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpiscar.files import digest, write_atomically
from mpiscar.parallel.dask.workers import Workers
from mpiscar.progress.steps import portion, track
from mpiscar.report.stamp import Stamp
from mpiscar.results.run import Run
from mpiscar.results.sweep import Sweep
from mpiscar.store.paths import RunPaths
from mpiscar.store.store import Store
from mpiscar.text import path_text, values_text
from mpiscar.version import __version__
from mpiscar.workflow.context import Context
from mpiscar.workflow.ordering import stages_for
from mpiscar.workflow.stages import STAGES

if TYPE_CHECKING:
    from mpiscar.report.findings import Findings
    from mpiscar.report.page import Contents, Section

log = logging.getLogger(__name__)

_PORTRAITS_SHARE = 0.9  # of the stage, whose page is still to be packed after them
_SHOWN_TABLES = ("seed", "model", "spectrum", "storage", "analysis", "scars", "qcnn", "quench")


def report_run(context: Context) -> None:
    campaign = [(str(path), path.stat().st_mtime_ns) for path in sorted(context.paths.hardware.rglob("*.*"))]
    tables = [context.paths.scars, context.paths.candidates]
    _publish(context.paths, [_inputs(context.store), campaign], lambda: _of_run(context), tables)


def report_sweep(sweep: Sweep) -> None:
    """The same for a sweep whose points are all done."""
    inputs = [(point.values, _inputs(sweep[number].store)) for number, point in enumerate(sweep.points)]
    _publish(RunPaths(sweep.folder), inputs, lambda: _of_sweep(sweep))


def _inputs(store: Store) -> list[Any]:
    records = {name: record for name, record in store.published.items() if name != "report"}
    proofs = [store.slice_attributes(key)["count_proved"] for key in store.slices()]
    return [_shown(store.job), records, proofs]


def _shown(job: Mapping[str, Any]) -> dict[str, Any]:
    return {table: job[table] for table in _SHOWN_TABLES if job.get(table) is not None}


def _publish(paths: RunPaths, inputs: Any, make: "Callable[[], Contents]", tables: Sequence[Path] = ()) -> None:
    """`tables` are the files that `make` writes itself."""
    key = digest(__version__, inputs)
    stamp = Stamp.read(paths.report)
    figures = [paths.figures / name for name in stamp.figures]
    if stamp.key != key or not all(path.is_file() for path in (paths.summary, *tables, *figures)):
        log.info("report: drawing the figures")
        stamp = _write(paths, key, make, earlier=stamp)
    print(paths.summary.read_text(encoding="utf-8"), end="")
    shown = [paths.report, *(paths.figures / name for name in stamp.figures[:1])]
    print(f"  {'Report:':13}" + ", ".join(path_text(path) for path in shown), flush=True)


def _write(paths: RunPaths, key: str, make: "Callable[[], Contents]", *, earlier: Stamp) -> Stamp:
    """The page goes first and comes last, since its stamp says that the other files are up to date."""
    from matplotlib import style

    from mpiscar.report.page import render
    from mpiscar.report.style import RC
    from mpiscar.report.summary import as_text

    with style.context(["default", RC]):
        contents = make()
    figures = contents.figure_files()
    stamp = Stamp(key, list(figures))
    for path in paths.figures.glob("*"):
        if path.name in earlier.figures and path.name not in figures:  # it shows an earlier job
            path.unlink()
    paths.report.unlink(missing_ok=True)
    for name, content in figures.items():
        write_atomically(paths.figures / name, content)
    write_atomically(paths.summary, as_text(contents.title, contents.warning, contents.facts))
    write_atomically(paths.report, render(contents) + stamp.comment())
    return stamp


def _of_run(context: Context) -> "Contents":
    from mpiscar.report import contents
    from mpiscar.report.findings import Findings

    findings = Findings(context.job.model, context.stored)
    facts: dict[str, str] = {}
    figures: list[Section] = [*contents.pictures(findings)]
    for stage in stages_for(context.job):
        facts |= stage.facts(context)
        figures += stage.sections(context)
    write_atomically(context.paths.scars, findings.scars.scars().to_csv(index=False))
    write_atomically(context.paths.candidates, findings.candidates.to_csv(index_label="row"))
    with portion(_PORTRAITS_SHARE):
        return _page(findings, findings.model.describe(), context.workers, figures=figures, facts=facts)


def _page(
    findings: "Findings",
    title: str,
    workers: Workers | None = None,
    *,
    figures: "Sequence[Section]",
    facts: Mapping[str, str],
    share: float = 1.0,
) -> "Contents":
    """A run's page, or a point's within that of its sweep."""
    from mpiscar.report import contents, summary
    from mpiscar.report.page import Contents
    from mpiscar.workflow.portraits import portray

    measure = partial(portray, findings.stored, workers)
    return Contents(
        title=title,
        verdict=contents.verdict(findings),
        warning=findings.failure,
        facts=summary.facts(findings) | dict(facts),
        sections=contents.sections(findings, measure, figures=figures, facts=facts, share=share),
        settings=json.dumps(_shown(findings.stored.store.job), indent=2),
    )


def _of_sweep(sweep: Sweep) -> "Contents":
    from mpiscar.report import sweep as of_sweep
    from mpiscar.report.page import Contents

    points = [run.findings for run in sweep]
    first = sweep[0]
    stages = [stage for stage in STAGES.values() if stage.name in first.store.published]
    of_stages = [section for stage in stages for section in stage.sweep_sections(sweep)]
    shown = points[: of_sweep.MOST_PAGES]
    share = of_sweep.share_of_each(len(shown))
    pages = [
        _page(point, _title(sweep, number), figures=(), facts=_point_facts(sweep[number], number), share=share)
        for number, point in track([*enumerate(shown)], "pages")
    ]
    return Contents(
        title=f"{first.model.title}, swept over {', '.join(sweep.points[0].values)}",
        verdict=of_sweep.verdict(points),
        warning=of_sweep.warning(points),
        facts=of_sweep.facts(points),
        sections=of_sweep.sections(points, sweep.means(), sweep.summary(), of_stages),
        settings=json.dumps({"first point": _shown(first.store.job)}, indent=2),
        points=pages,
    )


def _point_facts(run: Run, number: int) -> dict[str, str]:
    from mpiscar.workflow import quenching

    facts = quenching.facts(run) if "quench" in run.store.published else {}
    return facts | {"Figures": f"`mpiscar report JOB --point {number}` draws this point's, on a page in its own folder"}


def _title(sweep: Sweep, point: int) -> str:
    return f"{sweep[point].model.title}, point {point}: {values_text(sweep.points[point].values)}"
