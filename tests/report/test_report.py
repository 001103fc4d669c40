import os
import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mpiscar
from mpiscar.report import summary
from mpiscar.report.findings import Findings
from mpiscar.workflow.job import Job
from tests.support import ROOT

QUICK = {"dask": {"mode": "serial"}, "qcnn": {"steps": 150, "restarts": 1}}
XORX = QUICK | {"model": {"name": "xorx", "n": 12, "delta": 0.5}}
NO_SCARS = {"name": "custom", "n": 5, "terms": ["ZZ", ["X", 0.9], ["Z", 0.8]]}


def figures(run):
    return {path.name for path in (run.folder / "figures").glob("[!.]*")}


def text(run, name="report.html"):
    return (run.folder / name).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def xorx(tmp_path_factory):
    return mpiscar.run(XORX, tmp_path_factory.mktemp("xorx"))


def test_the_page_stands_alone_and_leads_with_the_verdict(xorx):
    page = text(xorx)
    assert xorx.verdict == "scars"
    assert text(xorx, "summary.txt").splitlines()[1].split(maxsplit=1) == ["Verdict:", f"scars. {xorx.reason}"]
    assert page.index("Verdict:</strong> scars.") < page.index("<dl>")
    assert re.findall("<h2>(.*?)</h2>", page)[:2] == ["Towers of scars", f"Scars ({len(xorx.scars())})"]
    assert "whole-chain QCNN" in page and "counts proved" in page
    assert "<script" not in page and "http" not in re.sub('"data:.*?"', "", page)
    assert {f"figures/{name}" for name in figures(xorx)} == set(re.findall('href="(figures.*?)"', page))
    assert {f"fig{number}.{kind}" for number in (2, 3, 5, 6, 9) for kind in ("png", "pdf")} <= figures(xorx)


def test_the_tables_are_those_of_the_api(xorx):
    pd.testing.assert_frame_equal(pd.read_csv(xorx.folder / "scars.csv"), xorx.scars(), check_dtype=False)
    assert list(pd.read_csv(xorx.folder / "candidates.csv")["row"]) == list(xorx.candidates().index)
    assert xorx.entropy(rows=xorx.scars()) == pytest.approx(xorx.scars()["entropy"].to_numpy())


def test_plot_draws_each_state_once(xorx):
    axes = xorx.plot("sz_mean", sector=2, ax=Figure().subplots())
    drawn = {tuple(point) for line in axes.lines for point in line.get_xydata()}
    assert drawn == set(xorx.table().query("sector == 2")[["energy", "sz_mean"]].itertuples(index=False, name=None))
    assert axes.get_xlabel() == "energy E (units of $J$)"


def test_a_rerun_prints_the_summary_and_redraws_only_after_a_change(tmp_path, capsys):
    job = QUICK | {"model": NO_SCARS}
    run = mpiscar.run(job | {"analysis": {"cuts": 2}}, tmp_path)
    first, written = capsys.readouterr().out, (tmp_path / "report.html").stat().st_mtime_ns
    assert "no scars to learn from" in first and run.verdict != "scars" and run.scars().empty and "QCNN" not in first
    assert "observables.png" in figures(run)

    mpiscar.run(job | {"analysis": {"cuts": 2}}, tmp_path)
    assert capsys.readouterr().out == first
    assert (tmp_path / "report.html").stat().st_mtime_ns == written

    (tmp_path / "figures/mine.png").write_text("a user's own")
    before = figures(run)
    assert figures(mpiscar.run(job, tmp_path)) == before - {"observables.png", "observables.pdf"}
    (tmp_path / "figures/fig2.png").unlink()
    assert "fig2.png" in figures(mpiscar.run(job, tmp_path))


def test_a_failed_network_is_a_warning_and_marks_nothing(tmp_path, capsys):
    run = mpiscar.run({**XORX, "model": {"name": "xorx", "n": 8}, "qcnn": {"steps": 0, "restarts": 1}}, tmp_path)
    summary = capsys.readouterr().out
    assert "The network failed" in summary.splitlines()[2] and "Marked" not in summary
    assert 'class="warning"' in text(run) and not run.findings.states["marked"].any()


def test_values_in_an_arbitrary_basis_change_nothing():
    run = mpiscar.run(QUICK | {"model": {"name": "pxp", "n": 12}, "qcnn": {"steps": 60, "restarts": 1}})
    assert "fig12.png" in figures(run)
    table = run.table()
    arbitrary = ~table["basis_fixed"]
    spaces = run.findings.degenerate_spaces()
    assert arbitrary.any() and not set(run.findings.states.index) & set(table.index[arbitrary])
    assert len(table.query("abs(energy) < 1e-9")) == 8 and spaces["energy"].abs().max() < 1e-9
    for _, space in spaces.iterrows():
        level = table[(table["block"] == space["block"]) & (table["energy"].abs() < 1e-9)]
        assert [space["degeneracy"], space["mean_q"], space["reference_overlap"]] == pytest.approx(
            [len(level), level["q"].mean(), level["reference_overlap"].sum()]
        )
    scrambled = Findings(run.model, run.stored)
    table.loc[arbitrary, ["entropy", "q"]], table.loc[arbitrary, "marked"] = 0.999, True
    vars(scrambled)["table"] = table
    assert summary.facts(scrambled) == summary.facts(run.findings)
    pd.testing.assert_frame_equal(scrambled.states, run.findings.states)


@pytest.mark.parametrize(
    "tables",
    [
        {"model": {"name": "xorx", "n": 4, "n_dw": 0}},
        {"model": {"name": "pxp", "n": 8}, "spectrum": {"target": 1.3, "count": 1}},
        {"model": {"name": "custom", "n": 4, "terms": [["Z", 0.0]]}},
    ],
    ids=["one state", "one row", "all degenerate"],
)
def test_tiny_tables(tmp_path, tables):
    run = mpiscar.run(QUICK | tables | {"qcnn": {"steps": 20, "restarts": 1}}, tmp_path)
    rows = len(run.table())
    assert f"Eigenstates: {rows} in 1 sector" in text(run, "summary.txt")
    assert ("fig3.png" in figures(run)) == (run.model.name == "pxp")  # a quench needs no eigenstates
    assert ("fig2.png" in figures(run)) == bool(run.table()["basis_fixed"].any())


def test_a_sweep_has_a_page_with_its_means(tmp_path, capsys):
    model = NO_SCARS | {"terms": [*NO_SCARS["terms"], ["Z", {"uniform": [-1, 1]}]]}
    swept = {"model.terms.1.operators": ["ZZ", "+- + -+"], "model.disorder_seed": [0, 1], "keep_vectors": False}
    sweep = mpiscar.run(QUICK | {"model": model, "sweep": swept}, tmp_path)
    assert "4, with 128 eigenstates; counts proved" in capsys.readouterr().out
    assert figures(sweep) == {"sweep.png", "sweep.pdf"}
    means = [sweep[point].table()["entropy"].mean() for point in (0, 1)]
    assert f"<td>{np.mean(means):#.4g}</td><td>{np.ptp(means) / 2:.2g}</td>" in text(sweep)


def test_text_stays_text():
    from mpiscar.report.page import Contents, Listing, render

    text = "<b>&"
    listing = Listing(text, text, pd.DataFrame({"a": [text]}), {"a": (text, "")})
    page = render(Contents(text, text, {text: text}, [[listing]], text))
    assert text not in page and page.count("&lt;b&gt;&amp;") == 10


@pytest.mark.parametrize("job", sorted((ROOT / "jobs/paper").glob("*.toml")), ids=lambda path: path.stem)
def test_the_papers_jobs_are_valid(job):
    assert Job.load(job).model.n == 12


@pytest.mark.browser
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_a_browser_shows_every_figure_with_no_other_file(xorx, tmp_path):
    probe = "<script>onload = () => document.title = [...document.images].filter(i => i.naturalWidth).length</script>"
    (tmp_path / "page.html").write_text(text(xorx) + probe, encoding="utf-8")
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-first-run", f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *flags, "--dump-dom", (tmp_path / "page.html").as_uri()]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert f"<title>{len(figures(xorx)) // 2}</title>" in shown
