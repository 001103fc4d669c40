"""Who can see the dashboard, and what it shows."""

import logging
import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest

from mpiscar.parallel.dashboard.link import Dashboard
from mpiscar.progress.model import Progress
from mpiscar.workflow.status import describe
from tests.parallel.support import wait_for, workers_in
from tests.support import chromium, command, write_job

LINK = re.compile(r"http://127\.0\.0\.1:\d+/[\w-]{32}/status")
ROUTES = ["/status", "/progress", "/dask/status", "/json/identity.json", "/metrics", "/health", "/statics/css/base.css"]
ROUTES += ["/static/js/bokeh.min.js", "/info/main/workers.html", "/"]
WEBSOCKET = {
    "Upgrade": "websocket",
    "Connection": "Upgrade",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@contextmanager
def workers_with_dashboard(folder, port=0, **settings):
    with (
        Dashboard(Progress({}).snapshot, "run", folder, port=port, single_node=True) as dashboard,
        workers_in(folder, dashboard, **settings) as workers,
    ):
        yield workers


def status_of(port, path, headers=None):
    connection = HTTPConnection("127.0.0.1", port, timeout=200)
    connection.request("GET", path, headers=headers or {})
    with connection.getresponse() as response:
        return response.status


def test_every_route_needs_the_secret_of_this_run(tmp_path, caplog, capfd):
    caplog.set_level(logging.INFO, "mpiscar")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy_port = taken.getsockname()[1]
        with workers_with_dashboard(tmp_path, busy_port, performance_report=True) as workers:
            assert workers.count
            link = urlsplit(LINK.search(caplog.text)[0])
            secret = link.path.split("/")[1]
            assert link.port != busy_port
            assert f"-L {link.port}:127.0.0.1:{link.port}" in caplog.text
            assert [route for route in ROUTES if status_of(link.port, f"/{secret}{route}") != 200] == []
            assert status_of(link.port, f"/{secret}/eventstream", WEBSOCKET) == 101
            assert status_of(link.port, "/sitemap.json") == 403
            own_port = workers._pool.client.cluster.scheduler.http_server.port
            assert {status_of(own_port, prefix + route) for prefix in ("", f"/{secret}") for route in ROUTES} == {403}
            for prefix in ("", f"/{secret[:-1]}", f"/{secret}x", "/" + "x" * len(secret)):
                assert {status_of(link.port, prefix + route) for route in ROUTES} == {403}
                assert {
                    status_of(link.port, prefix + route, WEBSOCKET) for route in ("/status/ws", "/eventstream")
                } == {403}
    with workers_with_dashboard(tmp_path) as workers:
        assert workers.count
    assert len({urlsplit(link).path for link in LINK.findall(caplog.text)}) == 2
    assert secret not in (tmp_path / "dask-performance.html").read_text()
    assert capfd.readouterr().err == ""


def test_a_log_that_others_can_read_gets_the_name_of_a_private_file(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO, "mpiscar")
    monkeypatch.setattr("mpiscar.parallel.dashboard.link.log_is_private", lambda *_, **__: False)
    with workers_with_dashboard(tmp_path) as workers:
        assert workers.count
        (file,) = tmp_path.iterdir()
        assert file.stat().st_mode & 0o777 == 0o600
        link = urlsplit(file.read_text().strip())
        assert status_of(link.port, link.path.replace("/status", "/health")) == 200
    assert str(file) in caplog.text
    assert not LINK.search(caplog.text)
    assert not file.exists()


def test_one_link_outlasts_its_schedulers_and_leaves_no_port_open(tmp_path, caplog):
    caplog.set_level(logging.INFO, "mpiscar")
    with Dashboard(Progress({}).snapshot, "run", tmp_path, port=0, single_node=True) as dashboard:
        dashboard.open()
        link = urlsplit(LINK.search(caplog.text)[0])
        health = link.path.replace("/status", "/health")
        for _ in range(2):
            assert (status_of(link.port, link.path), status_of(link.port, health)) == (200, 503)
            with workers_in(tmp_path, dashboard) as workers:
                assert workers.count
                assert status_of(link.port, health) == 200
    assert len(LINK.findall(caplog.text)) == 1
    listening = [each.laddr.port for each in psutil.Process().net_connections() if each.status == "LISTEN"]
    assert link.port not in listening


# An open page's plots are updated in the middle of a stage's import of pandas.
HALF_IMPORTED = """
import sys, urllib.request
from mpiscar.parallel.dask import servers, tls

def update_a_plot(event, arguments):
    if event == "import" and arguments[0] == "pandas.core.api":
        ColumnDataSource({"time": []}).stream({"time": [0]})

pages = servers.DaskPages()
with servers.quiet_dask(), servers.local_cluster("127.0.0.1", tls.new_credentials(), pages):
    link = f"http://127.0.0.1:{pages.port}{pages.prefix}status"
    print(urllib.request.build_opener(urllib.request.ProxyHandler({})).open(link).status)
    from bokeh.models import ColumnDataSource
    sys.addaudithook(update_a_plot)
    import pandas
"""


def test_an_open_page_never_meets_a_half_imported_pandas():
    done = subprocess.run([sys.executable, "-c", HALF_IMPORTED], capture_output=True, text=True, timeout=200)
    assert (done.stdout, done.stderr) == ("200\n", "")


@contextmanager
def watched(job, **variables):
    """Run a job with its dashboard open in Chromium. Yields the page and the process."""
    with (
        chromium() as browser,
        subprocess.Popen(
            command("run", job), cwd=job.parent, env=os.environ | variables, stderr=subprocess.PIPE, text=True
        ) as run,
    ):
        try:
            page = browser.new_page(viewport={"width": 1300, "height": 620})
            link = next(found[0] for found in map(LINK.search, run.stderr) if found)
            page.goto(link, timeout=120_000)
            yield page, run
        finally:
            run.kill()


# It holds the run in the solver, and then after so many real steps of training, until a file of that name is there.
# Its clock takes each of those steps for a second, so that training is nearly all of the run on any machine.
HOLD = """
import pathlib, time
from mpiscar.parallel import task_steps
from mpiscar.progress.model import Progress
from mpiscar.qcnn.training import restarts
from mpiscar.qcnn.training.trainer import Trainer
from mpiscar.workflow import solving

calls = {"slice": 0, "step": 0}

def counted(function, name, holds):
    def call(*arguments):
        while calls[name] in holds and not pathlib.Path(f"{name} {calls[name]}").exists():
            time.sleep(0.05)
        calls[name] += 1
        return function(*arguments)

    return call

task_steps.REPORT_SECONDS = 0
restarts.ROUND_SECONDS = 0.3
solving._store_slice = counted(solving._store_slice, "slice", [3])
Trainer._step = counted(Trainer._step, "step", [150, 500, 850])
Progress.__init__.__kwdefaults__["clock"] = lambda: calls["step"]
"""

# Notes every value that any bar takes.
RECORD = """() => {
    window.bars = {};
    new MutationObserver(changes => changes.forEach(({target}) => (bars[target.ariaLabel] ??= []).push(target.value)))
        .observe(document.body, {subtree: true, attributeFilter: ["value"]});
}"""

TASKS_DRAWN = """(window.Bokeh?.documents ?? []).flatMap(document => [...document._all_models.values()])
    .some(model => [...(model.data?.name ?? [])].includes("train"))"""


@pytest.mark.browser
def test_the_bar_follows_the_real_steps_of_a_run_to_its_report(tmp_path):
    (tmp_path / "hold.py").write_text(HOLD)
    tables = {"qcnn": {"steps": 200}, "dask": {"dashboard_port": 0, "threads": 1}}  # four restarts and the test
    job = write_job(tmp_path, model={"name": "xorx", "n": 12}, **tables)
    with watched(job, MPISCAR_EXTENSIONS="hold.py") as (page, run):
        page.set_default_timeout(200_000)
        page.evaluate(RECORD)
        whole = page.get_by_label("The whole run")

        page.get_by_text("3 of 11 slices").wait_for()  # before Dask has started
        stages = ["diagonalize", "search", "analyze", "known", "train", "classify", "report"]
        assert page.locator("#stages th").all_inner_texts() == stages
        (tmp_path / "slice 3").touch()

        for steps in (150, 500, 850):
            page.get_by_text(f"{steps} of 1,000 steps").wait_for()
            assert page.get_by_label("train").evaluate("bar => bar.position") == pytest.approx(steps / 1000)
            percent = whole.evaluate("bar => bar.value")
            assert percent == pytest.approx(steps / 10, abs=5)
            assert page.inner_text("#percent") == f"{percent}%"
            minutes = re.fullmatch(r"about (\d+) min left", page.inner_text("#timing"))[1]
            assert int(minutes) == pytest.approx((1000 - steps) / 60, rel=0.25)
            line = f"progress: {percent}%, about {minutes} min left; train: {steps} of 1,000 steps"
            wait_for(lambda line=line: line in describe(tmp_path / "runs/job"))
            page.frames[1].wait_for_function("window.Bokeh?.documents.length" if steps == 150 else TASKS_DRAWN)
            for name in ("workers", "its own status page"):
                assert page.request.get(page.get_by_role("link", name=name).evaluate("link => link.href")).ok
            (tmp_path / f"step {steps}").touch()

        log = run.stderr.read()
        assert run.wait() == 0, log
        page.get_by_text("The report is runs/job/report.html").wait_for()
        bars = page.evaluate("bars")
        assert set(bars) == {"The whole run", *stages}
        assert all(values == sorted(values) for values in bars.values())
        assert bars["The whole run"][-1] == 100
    assert log.endswith("The report is runs/job/report.html\n")
    assert not re.search(r"Traceback|Error|Warning|was destroyed", log), log
