import json
import re
from dataclasses import replace
from functools import partial
from math import comb

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import mpiscar
from mpiscar.report import contents, general, summary
from mpiscar.report.findings import Findings
from mpiscar.report.page import Contents, Facts, Listing, Verdict, render
from mpiscar.report.sweep import share_of_each
from mpiscar.workflow import portraits
from mpiscar.workflow.job import Job
from tests.report.support import NO_SCARS, QUICK, XORX, page_data, page_table, point_pages
from tests.runs import analysed
from tests.support import ROOT


def figures(run):
    return {path.name for path in (run.folder / "figures").glob("[!.]*")}


def text(run, name="report.html"):
    return (run.folder / name).read_text(encoding="utf-8")


def test_the_page_stands_alone_and_leads_with_the_verdict(xorx):
    page = text(xorx)
    assert xorx.verdict == "scars"
    assert text(xorx, "summary.txt").splitlines()[1].split(maxsplit=1) == ["Verdict:", f"scars. {xorx.reason}"]
    assert page.index("Verdict: scars.") < page.index(xorx.reason) < page.index("<dl>")
    headings = ["Towers of scars", f"Scars ({len(xorx.scars())})", f"Candidates ({len(xorx.candidates())})"]
    assert re.findall("<h2>(.*?)</h2>", page)[:3] == headings
    assert "hole-chain QCNN" in page and "counts proved" in page
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:href|src)="(.{5})', page))
    assert len(xorx.table()) == 1024 and len(page.encode()) < 3e6
    names = ("entropy", "scores", "revivals", "levels", "magnetisation", "bound-states", "single-wall")
    assert figures(xorx) == {f"{name}.{kind}" for name in names for kind in ("png", "pdf")}


def test_the_best_candidate_is_named(xorx):
    best = xorx.candidates().iloc[0]
    assert best["significance"] == xorx.candidates()["significance"].max()
    assert f"Best:        row {best.name}, at E = {best['energy']:.4f}" in text(xorx, "summary.txt")
    assert f"Row {best.name}, at E = {best['energy']:.4f}" in text(xorx)


@pytest.mark.parametrize(
    ("rank", "among", "outcome"),
    [(1, 400, "passed"), (20, 400, "passed"), (21, 400, "failed"), (200, 400, "failed"), (1, 10, "inconclusive")],
)
def test_a_network_passes_only_where_guessing_would_not(xorx, monkeypatch, rank, among, outcome):
    test = {"how": "they were held out", "ranks": [{"q": rank, "entropy": 1, "among": among}]}
    monkeypatch.setitem(xorx.store.published["classify"], "test", test)
    assert Findings(xorx.model, xorx.stored).scars.network_test()[0] == outcome


@pytest.mark.parametrize(("threshold", "answer"), [(0.5, "Yes, as far as"), (0.1, "Only in part"), (1, "Only in part")])
def test_a_network_that_passes_must_also_mark_well(xorx, threshold, answer):
    findings = Findings(xorx.model, xorx.stored)
    vars(findings)["table"] = xorx.table().eval(f"marked = q > {threshold}")
    assert contents._answers(findings).sentences["Can the classifier be trusted?"].startswith(answer)


def test_no_sector_is_left_out(xorx):
    sectors = xorx.findings.sectors()
    assert sectors["dimension"].tolist() == sectors["states"].tolist() == [comb(11, 2 * m) for m in range(6)]
    assert sectors["scars"].tolist() == [1] * 6 and sectors["candidates"].sum() == len(xorx.candidates())
    figure = general.entropy_and_participation(xorx.findings).figure
    drawn = {tuple(point) for axes in figure.axes[:3] for line in axes.lines for point in line.get_xydata()}
    assert drawn == set(xorx.table()[["energy", "entropy"]].itertuples(index=False, name=None))


def test_a_sector_with_no_level_in_the_window_is_listed():
    run = analysed({"name": "xorx", "n": 8, "n_dw": [0, 2]}, spectrum={"window": [-2.0, 0.0]})
    assert run.findings.sectors().set_index("sector")["states"].to_dict() == {0: 0, 2: len(run.table())}


def test_none_speaks_only_of_the_blocks_that_were_solved(tmp_path):
    """The chain's scar lies in the other block."""
    model = {"name": "spin1-xy", "n": 7, "particles": 6}
    job = QUICK | {"model": model, "spectrum": {"blocks": [{"reflection": -1}]}, "qcnn": {"steps": 0, "restarts": 1}}
    run = mpiscar.run(job, tmp_path)
    assert run.verdict == "none" and "The 172 levels that were solved for, of 357," in run.reason
    assert "185 more lie outside" in text(run, "summary.txt") and "leaves out 185 more" in text(run)


def test_small_couplings_get_more_decimals(tmp_path):
    model = {"name": "xorx", "n": 8, "n_dw": 2, "lambda": 1e-7, "J": 1e-7, "delta": 1e-8}
    run = mpiscar.run(QUICK | {"model": model, "qcnn": {"steps": 0, "restarts": 1}}, tmp_path)
    assert "<td>-0.00000014000</td>" in text(run) and "at E = -1.4e-07" in text(run)
    assert page_table(page_data(text(run)))["energy"].to_numpy() == pytest.approx(run.table()["energy"], abs=1e-13)


def test_a_sweep_of_a_thousand_points_fits(xorx):
    findings = xorx.findings
    portray = partial(portraits.portray, findings.stored, None)
    sections = contents.sections(findings, portray, figures=(), facts={}, share=share_of_each(1000))
    point = Contents("", contents.verdict(findings), None, {}, sections, json.dumps(xorx.store.job, indent=2))
    empty, with_point = (len(render(replace(point, sections=[*sections[:1]], points=own))) for own in ([], [point]))
    assert empty + 1000 * (with_point - empty) < 14e6


def test_each_term_is_explained_once_and_before_the_next_part(xorx):
    body = re.sub("<script.*?</script>|<pre>.*?</pre>", "", text(xorx).partition("<body>")[2], flags=re.DOTALL)
    explained = re.findall("<dfn>(.*?)\\.</dfn>", body)
    assert len(explained) == len(set(explained))
    for word, name in [("annihilate", "Exact scar"), ("sigma", "Significance"), ("GOE", "Spacing ratio")]:
        first = re.search(word, re.sub('"data:.*?"', lambda found: " " * len(found[0]), body)).start()
        assert "<h2>" not in body[first : body.index(f"<dfn>{name}.")]
    assert "Quasimode" not in explained and "Seed" not in explained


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
    assert "None was trained" in text(run) and "No state here is a scar" in text(run) and "Best" not in first
    assert "observables.png" in figures(run)

    mpiscar.run(job | {"analysis": {"cuts": 2}}, tmp_path)
    assert capsys.readouterr().out == first
    assert (tmp_path / "report.html").stat().st_mtime_ns == written

    (tmp_path / "figures/mine.png").write_text("a user's own")
    before = figures(run)
    assert figures(mpiscar.run(job, tmp_path)) == before - {"observables.png", "observables.pdf"}
    (tmp_path / "figures/entropy.png").unlink()
    assert "entropy.png" in figures(mpiscar.run(job, tmp_path))


def test_a_failed_network_is_a_warning_and_marks_nothing(tmp_path, capsys):
    run = mpiscar.run({**XORX, "model": {"name": "xorx", "n": 8}, "qcnn": {"steps": 0, "restarts": 1}}, tmp_path)
    summary = capsys.readouterr().out
    assert "The network failed" in summary.splitlines()[2] and "Marked" not in summary
    assert 'class="warning"' in text(run) and not run.findings.states["marked"].any()
    assert "No: it failed to learn" in text(run) and "<button>q</button>" not in text(run)
    assert "scores.png" not in figures(run) and "q" not in page_table(page_data(text(run)))


def test_values_in_an_arbitrary_basis_change_nothing():
    run = mpiscar.run(QUICK | {"model": {"name": "pxp", "n": 12}, "qcnn": {"steps": 60, "restarts": 1}})
    assert "towers.png" in figures(run)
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
    assert ("revivals.png" in figures(run)) == (run.model.name == "pxp")  # a quench needs no eigenstates
    assert ("entropy.png" in figures(run)) == bool(run.table()["basis_fixed"].any())


def test_a_sweep_has_a_page_with_its_means(tmp_path, capsys):
    model = NO_SCARS | {"terms": [*NO_SCARS["terms"], ["Z", {"uniform": [-1, 1]}]]}
    swept = {"model.terms.1.operators": ["ZZ", "+- + -+"], "model.disorder_seed": [0, 1], "keep_vectors": False}
    sweep = mpiscar.run(QUICK | {"model": model, "sweep": swept}, tmp_path)
    assert "4, with 128 eigenstates; counts proved" in capsys.readouterr().out
    assert figures(sweep) == {"sweep.png", "sweep.pdf"}
    means = [sweep[point].table()["entropy"].mean() for point in (0, 1)]
    assert f"<td>{np.mean(means):#.4g} ± {np.ptp(means) / 2:.2g}</td>" in text(sweep)
    for run, page in zip(sweep, point_pages(text(sweep)), strict=True):
        assert f"Verdict: {run.verdict}." in page and "among the 32 eigenstates" in page
        assert "The run kept no vectors" in page


def test_text_stays_text():
    text = "<b>&"
    listing = Listing(text, text, pd.DataFrame({"a": [text]}), {"a": (text, "")})
    sections = [[listing], Facts(text, {text: text})]
    page = render(Contents(text, Verdict("none", text, text), text, {}, sections, text))
    assert text not in page and page.count("&lt;b&gt;&amp;") == 13


@pytest.mark.parametrize("job", sorted((ROOT / "jobs/paper").glob("*.toml")), ids=lambda path: path.stem)
def test_the_papers_jobs_are_valid(job):
    assert Job.load(job).model.n == 12
