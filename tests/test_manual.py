"""The manual's examples run as they are written, its links lead somewhere, and its table of columns is true."""

import io
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pandas as pd
import pytest

import mpiscar
from mpiscar.workflow.job import Job
from tests.runs import analysed
from tests.support import ROOT, needs_slepc

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    """(language, code, the file that the text before it says to save it as)."""
    found = re.findall(r"(?:`(\S+)`:\n\n)?```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    return [(language, code, name) for name, language, code in found]


def execute(language, code, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    program = ["bash", "-ec"] if language == "sh" else [sys.executable, "-c"]
    done = subprocess.run([*program, code], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def follow(page, folder):
    """Save the page's files and run its code, in order, but for what needs the checkout. Gives what each printed."""
    outputs = []
    for language, code, name in blocks(page):
        if name:
            (folder / name).write_text(code)
        elif language != "toml" and not code.startswith("scripts/"):
            outputs.append(execute(language, code, folder))
    return outputs


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """(the file, the anchor) of each link that stays inside the repository."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


@needs_slepc
def test_the_readmes_first_command_takes_a_long_chain_through_the_whole_pipeline(tmp_path):
    main_job, tests = blocks("README.md")[0][1].splitlines()
    assert tests == "scripts/with-env pytest"
    for name in ("scripts", "jobs"):
        (tmp_path / name).symlink_to(ROOT / name)
    execute("sh", main_job.replace("scripts/", f"'{ROOT}'/scripts/"), tmp_path)

    run = mpiscar.open_run(tmp_path / "runs/first")
    assert {run.store.slice_attributes(key)["method"] for key in run.store.slices()} == {"shift-invert"}
    (scar,) = run.table().query("known_scar and marked")["energy"]
    assert scar == pytest.approx(0.1 * (2 * 3 - 20) + (20 - 1 - 4 * 3))
    assert run.verdict == "scars"


def test_the_papers_job_reproduces_the_papers_result(tmp_path):
    table = mpiscar.run(ROOT / "jobs/xorx.toml", tmp_path / "runs/xorx").table()
    scars, others = table.query("known_scar"), table.query("not known_scar")
    assert (len(table), len(scars)) == (1024, 6)
    assert scars["q"].min() > 0.99
    assert (1 - scars["q"].mean() + others["q"].mean()) / 2 <= 0.14
    assert others["marked"].mean() < 0.1
    for sector in (2, 3):
        medians = table.query(f"sector == {sector}").groupby("marked").median(numeric_only=True)
        assert medians["entropy"][True] < medians["entropy"][False]
        assert medians["participation_ratio"][True] > medians["participation_ratio"][False]
    assert (tmp_path / "runs/xorx/figures/entropy.png").stat().st_size


def test_the_readmes_python_finds_the_tower_unaided(tmp_path):
    (code,) = (code for language, code, _ in blocks("README.md") if language == "python")
    verdict, _, *rows = execute("python", code, tmp_path).splitlines()
    assert verdict == "scars"
    energies = [float(row.split()[1]) for row in rows]
    assert energies == pytest.approx([0.1 * (2 * m - 12) + (12 - 1 - 4 * m) for m in range(5, -1, -1)])


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    summary, _, _, scar, quench, ising = follow("docs/tutorial.md", tmp_path)
    (shown,) = re.findall(r"```\n(  Verdict.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL)
    assert " ".join(shown.split()) in " ".join(summary.split())
    assert len(pd.read_csv(tmp_path / "xorx.csv")) == 1024
    assert "01" * 10 in scar
    ring = mpiscar.open_run(tmp_path / "runs/ring").table()
    assert ring["entropy"][ring["reference_overlap"].idxmax()] < 0.6 * ring["entropy"].median()
    assert "'height': 0.756" in quench
    assert (tmp_path / "revivals.png").exists()
    assert re.search(r"Verdict: +none", ising)


@pytest.mark.slow
def test_how_to_write_a_model(tmp_path):
    (summary,) = follow("docs/how-to/model.md", tmp_path)
    assert "3 exact scars (found)" in summary


@pytest.mark.slow
def test_how_to_sweep(tmp_path):
    (output,) = follow("docs/how-to/sweep.md", tmp_path)
    summary = pd.read_csv(io.StringIO(output))
    assert summary["seeds"].tolist() == [4, 4]
    assert summary["entropy"].is_monotonic_decreasing


@pytest.mark.slow
def test_how_to_follow_a_quench(tmp_path):
    follow("docs/how-to/quench.md", tmp_path)
    assert pd.read_csv(tmp_path / "runs/neel/quench.csv")["walls"][0] == pytest.approx(20)
    assert (tmp_path / "runs/neel/figures/quench.png").exists()


@pytest.mark.slow
def test_how_to_measure(tmp_path):
    assert "GOE" in follow("docs/how-to/measure.md", tmp_path)[-1]
    assert {"entropy_3", "correlation"} < set(mpiscar.open_run(tmp_path / "runs/columns").table())


@pytest.mark.slow
def test_how_to_reuse_a_network(tmp_path):
    follow("docs/how-to/classifier.md", tmp_path)
    table = mpiscar.open_run(tmp_path / "runs/long").table()
    assert table["known_scar"][table["q"].idxmax()]


@pytest.mark.slow
def test_the_python_reference(tmp_path):
    code = "".join(code for _, code, _ in blocks("docs/reference/python.md"))
    assert execute("python", code + "print(len(table), matrix.shape)", tmp_path) == "100 (924, 924)\n"


def test_every_job_in_the_manual_loads():
    jobs = [tomllib.loads(code) for page in PAGES for language, code, _ in blocks(page) if language == "toml"]
    assert jobs
    for tables in jobs:
        assert Job(**{"model": {"name": "xorx", "n": 8}} | tables).model.build().terms


def test_the_table_of_columns_lists_what_runs_give_and_nothing_else():
    given = {(place, as_listed(name)) for place, frame in frames_with_every_column() for name in frame}
    of_states = {name for place, name in given if place == "states"}
    inherited = {(place, name) for place in ("candidates", "summary") for name in of_states}
    assert listed_columns() == given - inherited


def frames_with_every_column():
    """(its name in the manual, a frame)."""
    operators = {"own": "Z"}
    xorx = analysed(
        {"name": "xorx", "n": 10},
        until="classify",
        analysis={"cuts": [3], "operators": operators},
        qcnn={"sliding_sites": 4, "steps": 100, "restarts": 2},
        storage={"vectors": "scars"},
    )
    yield "states", xorx.table()
    yield "scars", xorx.scars()
    yield "towers", xorx.towers()
    yield "candidates", xorx.candidates()
    heisenberg = {"name": "custom", "n": 8, "particles": 4, "terms": ["XX + YY + ZZ"]}
    fragmented = {"name": "custom", "n": 10, "terms": ["+--+ + -++-", ("ZZ", 0.3), ("ZIZ", 0.2)]}
    for model in (heisenberg, fragmented):
        run = analysed(model, until="diagonalize")
        yield "states", run.table()
        yield "levels", run.level_statistics()
    sweep = analysed({"name": "pxp", "n": 8}, sweep={"seed": [0]})
    yield "states", sweep[0].table()
    yield "summary", sweep.summary()
    yield "a sweep's tables", sweep.table().drop(columns=["seed", *sweep[0].table()])
    yield "quench", mpiscar.quench(sweep[0].model, None, [0], operators, True, profiles=operators)


def as_listed(name):
    name = re.sub(r".+_error$", "NAME_error", name)
    name = re.sub(r"^own", "NAME", name)
    return re.sub(r"_\d+$", "_N", name)


def listed_columns():
    rows = re.findall(r"^\| (`.*?) \| (.*?) \|", (ROOT / "docs/reference/columns.md").read_text(), re.MULTILINE)
    return {
        (place, name.strip("`")) for names, places in rows for name in names.split(", ") for place in places.split(", ")
    }


@each_page
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    assert set(others) <= {target for target, _ in links(readme)}


def test_the_paths_that_the_manual_names_exist():
    manual = "".join(page.read_text() for page in PAGES if page.name != "CHANGELOG.md")
    paths = re.findall(r"(?<![\w/.-])(?:jobs|scripts|tests|mpiscar)/[\w/.-]*\w", manual)
    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_the_code_names_exist():
    files = [
        file for pattern in ("mpiscar/**/*.py", "scripts/**/*.py", "jobs/**/*.toml") for file in ROOT.glob(pattern)
    ]
    pages = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert pages
    assert [page for page in pages if not (ROOT / page).exists()] == []
