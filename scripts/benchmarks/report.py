"""The report of real runs: the time to make it, its size, and how soon it answers in Chromium.

    scripts/with-env python scripts/benchmarks/report.py [--out FOLDER] [CASE...]

It needs Chromium and Playwright. The largest run takes some minutes, and --out keeps it for the next time.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path

from harness import measure, print_header, print_row
from playwright.sync_api import sync_playwright

JOBS = Path(__file__).parent.parent.parent / "jobs"
CASES = {
    "paper": (JOBS / "xorx.toml").read_text(),
    "first": (JOBS / "first.toml").read_text(),
    "sweep": """
        model = {name = "xorx", n = 10}
        qcnn = {steps = 100, restarts = 1}
        sweep = {"model.delta" = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6], "model.J" = [0.6, 0.7, 0.8, 0.9, 1.0]}
    """,
    "large": """
        [model]
        name = "custom"
        n = 17
        boundary = "periodic"
        particles = [3, 4, 5, 6, 7, 8, 9, 11]
        terms = ["+- + -+", ["ZZ", 0.4], ["+I- + -I+", 0.6], ["ZIZ", 0.2], ["111", 0.5]]
    """,
}
AFTER_PAINTING = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(done))))"


def actions(page):
    def conditions():
        page.get_by_label("conditions").fill("entropy > 0.5, energy < 9")
        page.get_by_label("conditions").press("Enter")

    return [
        page.locator(".states").get_by_role("button", name="entropy").click,
        conditions,
        page.locator(".states tbody tr").last.click,
        lambda: page.get_by_label("y axis").last.select_option("sz_mean"),
        page.get_by_role("button", name="Reset").click,
    ]


def seconds_until_painted(page, action):
    started = time.perf_counter()
    action()
    page.evaluate(AFTER_PAINTING)
    return time.perf_counter() - started


def in_browser(browser, report, *, is_sweep):
    """The seconds until the plots stand, and those of the slowest action."""

    def load():
        page.goto(report.as_uri() + ("#point-0" if is_sweep else ""))
        page.wait_for_selector("[data-ready]")

    page = browser.new_page(viewport={"width": 1400, "height": 1000})
    loading = seconds_until_painted(page, load)
    slowest = max(seconds_until_painted(page, action) for action in actions(page))
    page.close()
    return loading, slowest


def time_case(name, folder):
    job = folder / f"{name}.toml"
    job.write_text(CASES[name])
    run = folder / name
    measure(["mpiscar", "run", job, "--out", run])
    (run / "summary.txt").unlink()
    drawing = measure(["mpiscar", "report", job, "--out", run])
    states = measure(["mpiscar", "table", run]).output.count("\n") - 1
    report = run / "report.html"
    with sync_playwright() as driver, driver.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        seconds = in_browser(browser, report, is_sweep=name == "sweep")
    print_row(name, f"{states:,}", drawing.seconds, drawing.megabytes, report.stat().st_size / 1e6, *seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="*", default=list(CASES), help=" ".join(CASES))
    parser.add_argument("--out", type=Path)
    arguments = parser.parse_args()
    print_header("Run", "States", "`mpiscar report`, s", "MB", "Page, MB", "Opens, s", "Slowest action, s")
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.out or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.cases:
            time_case(name, folder)


if __name__ == "__main__":
    main()
