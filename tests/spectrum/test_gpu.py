"""The GPU's code on a machine without one, through a stand-in for CuPy."""

import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError
from mpiscar.spectrum import devices
from mpiscar.spectrum.density import KernelPolynomial
from mpiscar.spectrum.linalg import gpu_product
from mpiscar.spectrum.plan.schedule import schedule
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.request import Machine
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import describe, make_plan
from tests.spectrum import stand_in_gpu
from tests.spectrum.linalg.test_product import check_product


@pytest.fixture
def cupy(monkeypatch):
    for name, module in stand_in_gpu.modules().items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setattr(devices, "_CHECK_DIMENSION", 20)
    yield
    gpu_product._step_kernel.cache_clear()
    devices.probe_gpu.cache_clear()


@pytest.fixture(autouse=True)
def _not_yet_probed():
    devices.probe_gpu.cache_clear()


@pytest.mark.parametrize("is_complex", [False, True])
def test_the_kernels_arithmetic(cupy, is_complex):
    check_product(lambda rows, signs: gpu_product.GpuProduct(rows, signs=signs), is_complex=is_complex)


REAL = {"name": "pxp", "n": 9}
COMPLEX = {"name": "custom", "n": 4, "terms": ["ZZ", ["XY - YX", 0.4], ["X", 0.8], ["Y", 0.3], ["Z", 0.5, [2]]]}


@pytest.mark.parametrize("method", ["filter", "dense"])
@pytest.mark.parametrize(("model", "window"), [(REAL, [1.5, 1.8]), (REAL, [-0.1, 0.1]), (COMPLEX, [-1, 2])])
def test_the_solver_runs_on_it(cupy, monkeypatch, model, window, method):
    copies = []
    get = stand_in_gpu.DeviceArray.get
    assert devices.find_gpu("gpu")
    monkeypatch.setattr(stand_in_gpu.DeviceArray, "get", lambda *a, **k: copies.append(1) or get(*a, **k))
    job = {"model": model, "spectrum": {"window": window, "method": method, "device": "gpu", "symmetries": "none"}}
    levels = np.linalg.eigvalsh(mpiscar.model(**model).matrix().toarray())
    found = mpiscar.run(job, until="diagonalize").table()["energy"]
    np.testing.assert_allclose(found, levels[(levels > window[0]) & (levels < window[1])], atol=1e-10)
    assert copies


def test_the_ends_of_a_spectrum_on_it(cupy):
    matrix = mpiscar.model(**REAL).matrix()
    bounds = KernelPolynomial(Problem(matrix, gpu=True)).density(32).bounds
    assert [bounds.lowest, bounds.highest] == pytest.approx(np.linalg.eigvalsh(matrix.toarray())[[0, -1]])


@pytest.mark.parametrize("operators", [{}, {"hop": "0Y0", "ones": "1"}], ids=["fidelity", "operators"])
@pytest.mark.parametrize("model", [REAL | {"n": 8, "boundary": "periodic"}, COMPLEX], ids=["real", "complex"])
def test_a_quench_runs_on_it(cupy, model, operators):
    quench = {"state": "10", "times": {"stop": 1, "count": 4}, "operators": operators, "entropy": bool(operators)}
    on_gpu, on_cpu = (
        mpiscar.run({"model": model, "quench": quench | {"device": device}}, until="quench").quench_table()
        for device in ("gpu", "cpu")
    )
    pd.testing.assert_frame_equal(on_gpu, on_cpu, atol=1e-10)
    assert gpu_product._step_kernel.cache_info().hits > 5


def test_a_gpu_that_gives_wrong_products_is_not_used(cupy, monkeypatch):
    entry = gpu_product.step_entry(8)
    monkeypatch.setattr(gpu_product, "step_entry", lambda lanes: lambda *arguments: np.float32(entry(*arguments)))
    assert devices.find_gpu("auto") is None
    with pytest.raises(InputError, match="gives wrong products"):
        devices.find_gpu("gpu")


def test_asking_for_a_gpu_where_there_is_none(monkeypatch):
    monkeypatch.setattr(devices, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="CuPy is not installed"):
        mpiscar.solve(mpiscar.model("pxp", n=8), device="gpu")


def test_the_plan_gives_each_gpu_a_rank_and_respects_its_memory():
    job = Job(model={"name": "pxp", "n": 38, "boundary": "periodic"}, spectrum={"target": 1.3, "blocks": {"k": 0}})
    machine = Machine(500e9, 1e12, ranks=8, ranks_per_node=8, gpus_per_node=2, gpu_memory=80e9)
    plan = make_plan(job, machine, SERIAL, rough=True)
    (groups,) = schedule(plan.tasks(), machine)
    assert [len(group) for group in groups] == [1, 1, 0, 0, 0, 0, 0, 0]
    assert "filter (GPU)" in describe(plan)
    small = make_plan(job, replace(machine, gpu_memory=1e9), SERIAL, rough=True)
    assert not any(task.gpu for task in small.tasks())
