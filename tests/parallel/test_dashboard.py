"""The live dashboard, in headless Chromium. MPISCAR_SCREENSHOT names a file for the guide's picture."""

import os
import re
import shutil
import signal
import subprocess

import pytest

from tests.support import command, write_job

pytestmark = pytest.mark.browser

# The progress bars are drawn on a canvas, so their names and finished tasks are read from the data behind them.
BARS = """Object.fromEntries((window.Bokeh?.documents ?? []).flatMap(document => [...document._all_models.values()])
    .filter(model => model.data?.["show-name"])
    .flatMap(model => [...model.data["show-name"]].map((name, i) => [name, model.data.memory[i]])))"""


def test_the_dashboard_shows_our_tasks_as_they_run(tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    model, qcnn = {"name": "xorx", "n": 12, "delta": 0.1}, {"steps": 40, "restarts": 1000}
    job = write_job(tmp_path, model=model, qcnn=qcnn, dask={"mode": "local", "dashboard_port": 0})
    offline = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=offline) as browser,
        subprocess.Popen(command("run", job), cwd=tmp_path, stderr=subprocess.PIPE, text=True) as run,
    ):
        try:
            link = next(found[0] for line in run.stderr if (found := re.search(r"http://127\S+", line)))
            page = browser.new_page(viewport={"width": 1300, "height": 700})
            page.goto(link, timeout=120_000)
            page.wait_for_function(f"{BARS}.train >= 3", timeout=200_000)
            assert set(page.evaluate(BARS)) <= {"analyze", "train"}
            if screenshot := os.environ.get("MPISCAR_SCREENSHOT"):
                page.wait_for_timeout(12_000)
                page.screenshot(path=screenshot)
        finally:
            run.send_signal(signal.SIGUSR1)
            log = run.stderr.read()
    assert run.returncode == 75, log
