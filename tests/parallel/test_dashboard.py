"""Who can see the dashboard, and what it shows. MPISCAR_SCREENSHOT names a file for the guide's picture."""

import logging
import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from tests.parallel.support import workers_in
from tests.support import command, write_job

LINK = re.compile(r"http://127\.0\.0\.1:\d+/[\w-]{32}/status")
ROUTES = ["/status", "/json/identity.json", "/metrics", "/health", "/statics/css/base.css"]
ROUTES += ["/static/js/bokeh.min.js", "/info/main/workers.html", "/"]
WEBSOCKET = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}

# The progress bars are drawn on a canvas, so their names and finished tasks are read from the data behind them.
BARS = """Object.fromEntries((window.Bokeh?.documents ?? []).flatMap(document => [...document._all_models.values()])
    .filter(model => model.data?.["show-name"])
    .flatMap(model => [...model.data["show-name"]].map((name, i) => [name, model.data.memory[i]])))"""


def status_of(port, path, headers=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=200)
    connection.request("GET", path, headers=headers or {})
    with connection.getresponse() as response:
        return response.status


def test_every_route_needs_the_secret_of_this_run(tmp_path, caplog, capfd):
    caplog.set_level(logging.INFO, "mpiscar")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy_port = taken.getsockname()[1]
        with workers_in(tmp_path, dashboard_port=busy_port, performance_report=True) as workers:
            assert workers.count
            link = urlsplit(LINK.search(caplog.text)[0])
            secret = link.path.split("/")[1]
            assert link.port != busy_port
            assert f"-L {link.port}:127.0.0.1:{link.port}" in caplog.text
            assert [route for route in ROUTES if status_of(link.port, f"/{secret}{route}") != 200] == []
            assert status_of(link.port, f"/{secret}/eventstream", WEBSOCKET) == 101
            assert status_of(link.port, "/sitemap.json") == 403
            for prefix in ("", f"/{secret[:-1]}", f"/{secret}x", "/" + "x" * len(secret)):
                assert {status_of(link.port, prefix + route) for route in ROUTES} == {403}
                assert {
                    status_of(link.port, prefix + route, WEBSOCKET) for route in ("/status/ws", "/eventstream")
                } == {403}
    with workers_in(tmp_path) as workers:
        assert workers.count
    assert len({urlsplit(link).path for link in LINK.findall(caplog.text)}) == 2
    assert secret not in (tmp_path / "dask-performance.html").read_text()
    assert capfd.readouterr().err == ""


def test_a_log_that_others_can_read_gets_the_name_of_a_private_file(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "mpiscar")
    monkeypatch.setattr("mpiscar.parallel.dask.dashboard.log_is_private", lambda *_, **__: False)
    with workers_in(tmp_path) as workers:
        assert workers.count
        (file,) = tmp_path.iterdir()
        assert file.stat().st_mode & 0o777 == 0o600
        link = urlsplit(file.read_text().strip())
        assert status_of(link.port, link.path.replace("/status", "/health")) == 200
    assert str(file) in caplog.text
    assert not LINK.search(caplog.text)
    assert not file.exists()


# An open page's plots are updated in the middle of a stage's import of pandas.
HALF_IMPORTED = """
import sys, urllib.request
from mpiscar.parallel.dask import servers, tls

def update_a_plot(event, arguments):
    if event == "import" and arguments[0] == "pandas.core.api":
        ColumnDataSource({"time": []}).stream({"time": [0]})

dashboard = servers.Dashboard()
with servers.quiet_dask(), servers.local_cluster("127.0.0.1", tls.new_credentials(), dashboard):
    print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(dashboard.link).status)
    from bokeh.models import ColumnDataSource
    sys.addaudithook(update_a_plot)
    import pandas
"""


def test_an_open_page_never_meets_a_half_imported_pandas():
    done = subprocess.run([sys.executable, "-c", HALF_IMPORTED], capture_output=True, text=True, timeout=200)
    assert (done.stdout, done.stderr) == ("200\n", "")


@contextmanager
def watched(job):
    """Run a job with its dashboard open in Chromium. Yields the page and the process."""
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("needs chromium on the PATH")
    offline = ["--disable-background-networking", "--disable-component-update", "--no-proxy-server"]
    offline.append("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium, args=offline) as browser,
        subprocess.Popen(command("run", job), cwd=job.parent, stderr=subprocess.PIPE, text=True) as run,
    ):
        try:
            page = browser.new_page(viewport={"width": 1300, "height": 700})
            link = next(found[0] for found in map(LINK.search, run.stderr) if found)
            page.goto(link, timeout=120_000)
            yield page, run
        finally:
            run.kill()


@pytest.mark.browser
def test_the_dashboard_shows_our_tasks_and_may_stay_open_to_the_end(tmp_path):
    screenshot = os.environ.get("MPISCAR_SCREENSHOT")
    qcnn = {"steps": 40, "restarts": 400 if screenshot else 40}
    job = write_job(tmp_path, model={"name": "xorx", "n": 12}, qcnn=qcnn, dask={"dashboard_port": 0})
    with watched(job) as (page, run):
        page.wait_for_function(f"{BARS}.train >= 3", timeout=200_000)
        for name in ("Workers", "Info"):  # the menu's links must keep the secret
            link = page.get_by_role("link", name=name, exact=True).first.evaluate("link => link.href")
            assert page.request.get(link).ok
        if screenshot:
            page.wait_for_timeout(12_000)
            page.screenshot(path=screenshot)
        log = run.stderr.read()
        assert run.wait() == 0, log
    assert not re.search(r"Traceback|Error|Warning|was destroyed", log), log
