"""The README's and the tutorial's commands, run as they are written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import mpiscar
from mpiscar.workflow.job import Job
from tests.support import ROOT, needs_slepc

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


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
    assert (tmp_path / "runs/xorx/figures/fig2.png").stat().st_size


def test_the_readmes_python_finds_the_first_scar(tmp_path):
    (code,) = (code for language, code, _ in blocks("README.md") if language == "python")
    assert "1.332409" in execute("python", code, tmp_path).splitlines()[1]


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    outputs = []
    for language, code, name in blocks("docs/tutorial.md"):
        if name:
            (tmp_path / name).write_text(code)
        else:
            outputs.append(execute(language, code, tmp_path))
    assert len(pd.read_csv(tmp_path / "xorx.csv")) == 1024
    assert "01" * 10 in outputs[-3]
    assert "'height': 0.756" in outputs[-2]
    assert (tmp_path / "revivals.png").exists()
    ring = mpiscar.open_run(tmp_path / "runs/ring").table()
    assert ring["entropy"][ring["reference_overlap"].idxmax()] < 0.6 * ring["entropy"].median()
    assert len(outputs[-1].splitlines()) == 3


@pytest.mark.slow
def test_the_python_reference(tmp_path):
    code = "".join(code for _, code, _ in blocks("docs/python.md"))
    assert execute("python", code + "print(len(table), matrix.shape)", tmp_path) == "100 (924, 924)\n"


def test_the_job_reference_loads(tmp_path):
    (tmp_path / "job.toml").write_text(blocks("docs/jobs.md")[0][1])
    assert len(Job.load(tmp_path / "job.toml").model.build().terms) == 4


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
