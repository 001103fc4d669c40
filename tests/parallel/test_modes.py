"""Every Dask mode and every engine gives the same q, and a fault ends in a clear error or a right result."""

import shlex
import shutil
import subprocess
from contextlib import suppress

import psutil
import pytest

import mpiscar
from mpiscar.errors import MpiscarError
from mpiscar.parallel.dask import tls
from mpiscar.parallel.dask.pages import DaskPages
from mpiscar.parallel.dask.servers import local_cluster, quiet_dask
from mpiscar.store.results import read_journal
from tests.parallel.support import can_unshare, wait_for
from tests.qcnn.test_aer import needs_aer_mpi
from tests.support import cli, command, needs_slepc, write_job

needs_mounts = pytest.mark.skipif(not can_unshare("--mount"), reason="needs root, to mount a small disk")


def classify(arguments):
    mpiscar.run(arguments[1], arguments[3], until="classify")


@pytest.mark.parametrize("mode", ["threads", pytest.param("local", marks=pytest.mark.slow)])
def test_on_this_machine(solved, tmp_path, mode):
    classify(solved.copy(tmp_path, dask={"mode": mode}))
    solved.check(tmp_path)


@needs_slepc
def test_on_three_ranks(solved, tmp_path):
    log = cli(*solved.copy(tmp_path), ranks=3).stderr
    solved.check(tmp_path)
    assert log.count("dashboard at http://127.0.0.1:") == 1
    assert "mode mpi, workers 3" in log


def test_on_an_existing_scheduler(solved, tmp_path):
    credentials, pem = tls.new_credentials(), tmp_path / "cluster.pem"
    with quiet_dask(), local_cluster("127.0.0.1", credentials, DaskPages(), threads=1) as theirs:
        address = theirs.scheduler_address
        arguments = solved.copy(tmp_path, dask={"scheduler": address, "tls_ca_file": pem.name, "tls_cert": pem.name})
        pem.write_text("no key")
        with pytest.raises(MpiscarError, match=r"Cannot connect to the Dask scheduler.*credentials"):
            classify(arguments)
        pem.write_text(credentials)
        classify(arguments)
    solved.check(tmp_path)


def test_aer_agrees_with_the_native_engine(solved, tmp_path):
    classify(solved.copy(tmp_path, qcnn={"engine": "aer"}, dask={"mode": "serial"}))
    solved.check(tmp_path, atol=1e-5)


def aer_ranks(run):
    with suppress(psutil.Error):
        ranks = [child for child in run.children(recursive=True) if child.name().startswith("python")]
        return [rank for rank in ranks if any("mpiscar-aer-" in word for word in rank.cmdline())]
    return []


@needs_aer_mpi
@pytest.mark.slow
def test_aer_groups_under_mpirun_and_a_killed_rank_fails_its_batch_alone(solved, tmp_path):
    model = {"name": "xorx", "n": 9, "n_dw": [1, 2], "delta": 0.1}
    tables = {"model": model, "spectrum": {"symmetries": "none"}}
    qcnn = {"network": str(solved.network)}
    native = mpiscar.run(tables | {"qcnn": qcnn, "dask": {"mode": "serial"}}, tmp_path / "run", until="classify")
    expected = native.table()["q"]
    job = write_job(tmp_path, **tables, qcnn=qcnn | {"engine": "aer-mpi", "aer_ranks": 2})
    arguments = ("run", job, "--out", tmp_path / "run")

    with psutil.Popen(command(*arguments, ranks=2), stderr=subprocess.PIPE, stdin=subprocess.DEVNULL, text=True) as run:
        wait_for(lambda: aer_ranks(run))[-1].kill()
        log = run.stderr.read()
    assert run.returncode == 1
    assert log.count("An Aer MPI group failed") == 1
    assert "Traceback" not in log
    finished_batches = [entry for entry in read_journal(native.store.paths) if entry.stage == "classify"]
    assert len(finished_batches) == len(native.store.batches()) - 1

    cli(*arguments, ranks=2)
    finished = mpiscar.open_run(tmp_path / "run")
    assert finished.store.published["classify"]["engine"] == "aer-mpi"
    assert (finished.table()["q"] - expected).abs().max() < 1e-5


def test_a_damaged_chunk_is_redone(solved, tmp_path):
    arguments = solved.copy(tmp_path, dask={"mode": "serial"})
    chunk = max((tmp_path / "run").rglob("amplitudes/c.0.0"), key=lambda path: path.stat().st_size)
    chunk.write_bytes(b"\xff" + chunk.read_bytes()[1:-1] + b"\xff")
    classify(arguments)
    solved.check(tmp_path, atol=1e-6)


@needs_mounts
@pytest.mark.slow
def test_a_read_only_folder_and_a_full_disk_lose_nothing(solved, tmp_path):
    _, job, _, run = solved.copy(tmp_path)
    (tmp_path / "disk").mkdir()
    used = sum(-(-path.stat().st_size // 4096) * 4096 for path in run.rglob("*") if path.is_file())
    attempt = shlex.join(command("classify", job, "--out", "disk/run")) + '; echo "$?"'
    script = f"""
        mount -t tmpfs -o size={used + 64 * 1024} tmpfs disk && cp -r run disk/
        mount -o remount,ro disk; {attempt}
        mount -o remount,rw disk; {attempt}
        mount -o remount,size=100m disk; {attempt}
        cp -r disk/run finished
    """
    done = subprocess.run(["unshare", "--mount", "bash", "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.split() == ["2", "1", "0"], done.stderr
    assert "Read-only file system" in done.stderr
    assert "The disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    shutil.rmtree(run)
    (tmp_path / "finished").rename(run)
    solved.check(tmp_path)
