"""The page in Chromium. Every test opens a lone copy of the file, and fails on any request or script error."""

import dataclasses
import io
import shutil
import unicodedata
from math import comb

import numpy as np
import pytest
from pypdf import PdfReader

import mpiscar
from mpiscar.analysis.portraits import MAIN_CONFIGURATIONS
from mpiscar.report import contents, style
from mpiscar.report.findings import Findings
from mpiscar.report.page import Contents, render
from tests.report.support import QUICK
from tests.support import chromium

pytestmark = pytest.mark.browser

WIDE = {"viewport": {"width": 1400, "height": 1000}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
A4_PIXELS = 718  # less margins of 1 cm
MARKUP = "</script><img src=x onerror=alert(1)>"

DRAWN = """name => Bokeh.documents.flatMap(each => [...each.all_models])
    .filter(model => model.name === name).map(model => [[...model.data.x], [...model.data.y]])"""
ON_SCREEN = """([chart, x, y]) => {
    const view = [...Bokeh.index].find(view => chart.contains(view.el) && view.frame);
    const box = view.el.getBoundingClientRect();
    return [box.left + view.frame.x_scale.compute(x), box.top + view.frame.y_scale.compute(y)];
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    faults = []
    copy = tmp_path / "mailed.html"

    def visit(report, *, place="", ready=True, **options):
        shutil.copyfile(report, copy)
        page = browser.new_page(**WIDE | options)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith(copy.as_uri()) or faults.append(request.url))
        page.goto(copy.as_uri() + place)
        if ready:
            page.wait_for_selector("[data-ready]:visible", timeout=100_000)
        return page

    yield visit
    for context in browser.contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(visit, xorx):
    return visit(xorx.folder / "report.html")


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    model = {"name": "xorx", "n": 8, "n_dw": 2}
    swept = {"model.delta": [0.1, 0.4], "model.n": [8, 12]}
    job = QUICK | {"model": model, "sweep": swept, "qcnn": {"steps": 30, "restarts": 1}}
    return mpiscar.run(job, tmp_path_factory.mktemp("sweep"))


def cells(table, column=1):
    return table.locator(f"tbody td:nth-child({column})").all_inner_texts()


def listed_rows(page):
    return [int(text) for text in cells(page.locator(".states:visible"))]


def picked_row(page):
    return int(page.locator(".portrait h3:visible").inner_text().split()[1].strip(",").replace(",", ""))


def passing(page):
    return int(page.locator("output:visible").inner_text().split()[0].replace(",", ""))


def drawn_points(page, plot=0):
    sources = [page.evaluate(DRAWN, kind)[plot] for kind in ("scar", "candidate", "marked", "other", "arbitrary")]
    return sorted(point for xs, ys in sources for point in zip(xs, ys, strict=True))


def on_screen(page, x, y):
    """Where the first plot shows a point."""
    chart = page.locator(".plot .chart:visible").first
    chart.scroll_into_view_if_needed()
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate(ON_SCREEN, [chart.element_handle(), float(x), float(y)])


def wait_for_row(page, row):
    page.locator(".portrait h3:visible", has_text=f"Row {row},").wait_for()


def type_conditions(page, text):
    page.get_by_label("conditions").fill(text)
    page.get_by_label("conditions").press("Enter")


def test_a_lone_copy_has_every_figure_and_no_dead_link(page, xorx):
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    for link in page.evaluate("[...document.links].map(link => link.getAttribute('href'))"):
        assert link.startswith("data:") or page.locator(link).count() == 1
    with page.expect_download() as download:
        page.locator("#figure-entropy .download").click()
    assert download.value.path().read_bytes() == (xorx.folder / "figures/entropy.pdf").read_bytes()
    assert np.array(drawn_points(page)) == pytest.approx(xorx.table()[["energy", "entropy"]].to_numpy(), rel=1e-3)


def test_without_scripts_the_findings_remain(visit, xorx):
    page = visit(xorx.folder / "report.html", ready=False, java_script_enabled=False)
    assert xorx.reason in page.locator(".verdict").inner_text()
    assert cells(page.locator(".listing").first) == xorx.scars()["row"].astype(str).tolist()


def test_tables_sort_as_numbers_with_missing_values_last(page, xorx):
    scars = page.locator(".listing").first
    for ascending in (True, False):
        scars.get_by_role("button", name="significance").click()
        expected = xorx.scars().sort_values("significance", ascending=ascending)
        assert list(map(int, cells(scars)))[:3] == expected["row"].tolist()[:3]

    table = xorx.table()
    heading = page.locator(".states").get_by_role("button", name="q", exact=True)
    heading.click()
    assert table["q"][listed_rows(page)].to_numpy() == pytest.approx(np.sort(table["q"])[:15], rel=1e-3)
    heading.click()
    page.get_by_role("button", name="Next").click()
    assert table["q"][listed_rows(page)].to_numpy() == pytest.approx(np.sort(table["q"])[::-1][15:30], rel=1e-3)


def test_filters_act_on_the_table_and_on_both_plots(page, xorx):
    table = xorx.table()
    page.get_by_label("sector", exact=True).select_option("3")
    page.get_by_label("block", exact=True).select_option(label="reflection=-1")
    type_conditions(page, "Entropy<2 and energy >= -3")
    expected = table.query("sector == 3 and block == 'reflection=-1' and entropy < 2 and energy >= -3")
    assert passing(page) == len(expected) and listed_rows(page) == expected.index[:15].tolist()
    assert np.array(drawn_points(page, 1)) == pytest.approx(expected[["energy", "q"]].to_numpy(), rel=1e-3)

    for wrong, cause in [("entropie < 2", "no column"), ("entropy low", "a sign and a number")]:
        type_conditions(page, wrong)
        assert cause in page.get_by_role("alert").inner_text() and passing(page) == len(expected)
    type_conditions(page, "energy > 1e3")
    assert passing(page) == 0 and drawn_points(page) == []

    page.get_by_role("button", name="Reset").click()
    assert passing(page) == 1024
    for kind in ("candidates", "other marked states", "remaining states"):
        page.get_by_label(kind).uncheck()
    assert listed_rows(page) == xorx.scars()["row"].tolist()


def test_a_dragged_box_filters(page, xorx):
    page.mouse.move(*on_screen(page, -3, 1.3))
    page.mouse.down()
    page.mouse.move(*on_screen(page, 3, 0.7), steps=5)
    page.mouse.up()
    page.wait_for_function("document.querySelector('[aria-label=conditions]').value")
    conditions = page.get_by_label("conditions").input_value().split(", ")
    assert [float(condition.split()[2]) for condition in conditions] == pytest.approx([-3, 3, 0.7, 1.3], abs=0.15)
    inside = xorx.table().query(" and ".join(conditions))
    assert inside["known_scar"].sum() == 2 and listed_rows(page) == inside.index[:15].tolist()


def test_a_click_on_the_scar_shows_its_closed_form(page, xorx):
    """S_3 has equal weight on all configurations of three separate 1s among the ten inner sites."""
    scar = xorx.scars().query("sector == 3").iloc[0]
    page.mouse.click(*on_screen(page, scar["energy"], scar["entropy"]))
    wait_for_row(page, scar["row"])
    assert page.locator(".configurations td").all_inner_texts() == ["000000101010", f"{1 / comb(8, 3):.4g}", "56"]
    ((_, profile),) = page.evaluate(DRAWN, "profile")
    assert profile[:2] == pytest.approx([-1, 2 * comb(7, 2) / comb(8, 3) - 1], abs=0.005)
    ((_, entropies),) = page.evaluate(DRAWN, "cuts")
    assert entropies == pytest.approx([xorx.entropy(cut, int(scar["row"]))[0] for cut in range(1, 12)], abs=1e-3)
    assert page.locator("tr.picked td:first-child").all_inner_texts() == [str(scar["row"])] * 3
    assert [xs for xs, _ in page.evaluate(DRAWN, "picked")] == [pytest.approx([scar["energy"]])] * 2


def test_any_state_leads_to_its_numbers_and_its_neighbours(page, xorx):
    table = xorx.table()
    page.get_by_role("link", name="Show it.").click()
    best = xorx.candidates().index[0]
    wait_for_row(page, best)
    series = table[(table["sector"] == table["sector"][best]) & (table["block"] == table["block"][best])]
    nearest = sorted((series["energy"] - table["energy"][best]).abs().nsmallest(9).index)
    assert list(map(int, cells(page.locator(".neighbours")))) == nearest

    page.locator(".neighbours tbody td:nth-child(2)").first.click()
    wait_for_row(page, nearest[0])
    numbers = page.locator(".numbers")
    shown = dict(zip(numbers.locator("code").all_inner_texts(), cells(numbers, 2), strict=True))
    for name in ("energy", "residual", "entropy", "participation_ratio", "sz_mean", "q", "significance"):
        assert float(shown[name]) == pytest.approx(table[name][nearest[0]], rel=1e-3)
    assert nearest[0] in listed_rows(page)


def test_a_filter_takes_what_the_table_prints(page, xorx):
    energy = cells(page.locator(".states"), 2)[3]
    row = listed_rows(page)[3]
    type_conditions(page, f"energy = {energy}, participation ratio > 0")
    assert listed_rows(page) == [row]


def test_the_keyboard_keeps_its_place_and_back_returns(page):
    second, third = listed_rows(page)[1:3]
    page.locator(".states").get_by_role("link", name=str(second), exact=True).press("Enter")
    wait_for_row(page, second)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    wait_for_row(page, third)

    page.evaluate("scrollTo(0, 0)")
    page.get_by_label("contents").get_by_role("button", name="States by sector").click()
    page.wait_for_function("scrollY > 2000")
    page.go_back()
    page.wait_for_function("scrollY < 1000")


def test_any_column_can_be_an_axis(page, xorx):
    page.get_by_label("y axis").first.select_option("participation_ratio")
    page.get_by_label("x axis").first.select_option("sz_mean")
    scars = xorx.table().loc[xorx.scars()["row"]]
    scar = scars.iloc[2]
    page.wait_for_function("[...Bokeh.index].some(view => view.model.below?.[0].axis_label.includes('S_z'))")
    page.wait_for_function("Bokeh.documents.every(each => each.is_idle || !each.roots().length)")
    page.mouse.click(*on_screen(page, scar["sz_mean"], scar["participation_ratio"]))
    wait_for_row(page, scar.name)
    assert "participation ratio" in page.locator(".states thead").inner_text()


def test_a_phone_needs_no_zoom(visit, xorx):
    page = visit(xorx.folder / "report.html", **PHONE)
    assert page.evaluate("[document.documentElement.scrollWidth, visualViewport.scale]") == [360, 1]
    widths = page.evaluate("[...document.images].map(image => [image.width, image.naturalWidth])")
    font_pixels = style.RC["font.size"] / 72 * style.DOTS_PER_INCH
    assert min(font_pixels * shown / natural for shown, natural in widths) >= 10
    assert max(shown for shown, _ in widths) <= 360

    scar = xorx.scars().query("sector == 3").iloc[0]
    page.touchscreen.tap(*on_screen(page, scar["energy"], scar["entropy"]))
    wait_for_row(page, scar["row"])
    assert 0 <= page.locator(".portrait h3").bounding_box()["y"] < 740


@pytest.mark.parametrize("name", ["xorx", "sweep"])
def test_print_loses_no_column_and_no_row(visit, request, name):
    page = visit(request.getfixturevalue(name).folder / "report.html")
    pdf = PdfReader(io.BytesIO(page.pdf(format="A4")))
    printed = "".join("".join(sheet.extract_text().split()) for sheet in pdf.pages)
    printed = unicodedata.normalize("NFKC", printed)  # the "fl" of "reflection" is one letter there
    for row in page.locator(".listing tbody tr, .states tbody tr").all():
        assert all("".join(text.split()) in printed for text in row.locator("td").all_inner_texts())
    assert '"seed"' in printed

    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_PIXELS, "height": 1000})
    edges = page.evaluate(
        "[...document.querySelectorAll('table, img')].map(part => part.getBoundingClientRect().right)"
    )
    assert max(edges) <= A4_PIXELS


def test_a_sweep_leads_to_each_point(visit, sweep):
    page = visit(sweep.folder / "report.html")
    assert cells(page.locator(".listing").first, 4) == ["undecided", "scars"] * 2 == [run.verdict for run in sweep]
    page.mouse.click(*on_screen(page, 0.4, 12))
    page.wait_for_selector("#point-3 [data-ready]")
    assert page.locator("h1:visible").inner_text().endswith("point 3: model.delta = 0.4, model.n = 12")
    assert passing(page) == 330 and picked_row(page) == sweep[3].scars()["row"][0]

    page.get_by_role("link", name="Previous point").click()
    page.wait_for_selector("#point-2 [data-ready]")
    assert sweep[2].reason in page.locator(".verdict:visible").inner_text()
    page.locator(".states:visible tbody tr").first.click()
    wait_for_row(page, listed_rows(page)[0])
    page.get_by_role("link", name="All points").click()
    page.locator("#overview").get_by_role("link", name="0", exact=True).click()
    page.wait_for_selector("#point-0 [data-ready]")
    page.go_back()
    page.locator("h1:visible", has_text="swept over").wait_for()
    assert passing(visit(sweep.folder / "report.html", place="#point-1")) == 330


def page_of(findings, portray, folder):
    sections = contents.sections(findings, portray, figures=contents.pictures(findings), facts={}, share=1)
    page = Contents(MARKUP, contents.verdict(findings), None, {}, sections, MARKUP)
    whole = dataclasses.replace(page, points=[page] if len(findings.table) < 10_000 else [])
    (folder / "page.html").write_text(render(whole), encoding="utf-8")
    return folder / "page.html"


def noise(outlined, cut):
    """Portraits that hardly compress."""
    generator = np.random.default_rng(0)
    main = (len(outlined), MAIN_CONFIGURATIONS)
    return {
        "profile": generator.uniform(-1, 1, (len(outlined), 12)),
        "configurations": generator.integers(2**12, size=main),
        "weights": generator.random(main),
        "ties": generator.integers(1, 3, main),
        "entropies": generator.uniform(0, 4, (len(cut), 11)),
    }


def test_a_runs_text_stays_text(visit, xorx, tmp_path):
    findings = Findings(xorx.model, xorx.stored)
    vars(findings)["table"] = xorx.table().assign(block=MARKUP)
    page = visit(page_of(findings, noise, tmp_path), place="#point-0")
    assert page.locator("h1:visible").inner_text() == MARKUP == cells(page.locator(".states:visible"), 7)[0]
    assert page.locator("img[onerror]").count() == 0


def test_a_page_of_100_000_states_is_small_and_whole(visit, xorx, tmp_path):
    """The table is the small run's, with more rows drawn from it and blurred."""
    generator = np.random.default_rng(0)
    table = xorx.table()
    chosen = np.concatenate([table.index, generator.choice(table.index[~table["known_scar"]], 100_000 - len(table))])
    table = table.loc[chosen].reset_index(drop=True)
    blurred = table.select_dtypes(float).columns.drop("energy")
    table[blurred] *= generator.uniform(0.9, 1.1, (len(table), len(blurred)))
    table.loc[1024:, "energy"] = np.sort(generator.uniform(11, 20, len(table) - 1024))
    findings = Findings(xorx.model, dataclasses.replace(xorx.stored, rows=xorx.stored.rows[chosen]))
    vars(findings).update(table=table, scars=xorx.findings.scars, level_series=xorx.findings.level_series)

    report = page_of(findings, noise, tmp_path)
    assert report.stat().st_size < 15e6
    page = visit(report)
    assert passing(page) == 100_000
    type_conditions(page, "row > 99998")
    page.locator(".states tbody tr").click()
    wait_for_row(page, 99_999)
    assert page.locator(".configurations tbody tr").count() == MAIN_CONFIGURATIONS
