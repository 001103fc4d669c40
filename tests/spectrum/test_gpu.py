"""The GPU's code on a machine without one: a stand-in for CuPy runs each of the kernel's threads in plain Python."""

import sys
from dataclasses import replace
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import mpiscar
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError
from mpiscar.spectrum import devices
from mpiscar.spectrum.linalg import gpu_product
from mpiscar.spectrum.plan.schedule import schedule
from mpiscar.spectrum.request import Machine
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import describe, make_plan
from tests.spectrum.linalg.test_product import check_product


class Stream:
    """Launches that are captured wait until their graph is launched."""

    captured = None

    def __init__(self, non_blocking):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def begin_capture(self):
        Stream.captured = []

    def end_capture(self):
        launches, Stream.captured = Stream.captured, None
        return SimpleNamespace(launch=lambda: [launch() for launch in launches])


def module(name, **members):
    made = ModuleType(name)
    vars(made).update(members, __spec__=ModuleSpec(name, None))
    return made


@pytest.fixture
def cupy(monkeypatch):
    jit = SimpleNamespace(blockIdx=SimpleNamespace(), blockDim=SimpleNamespace(), threadIdx=SimpleNamespace())

    def as_kernel(function):
        def launch(grid, block, arguments):
            def run():
                jit.blockDim.x = block[0]
                for thread in range(grid[0] * block[0]):
                    jit.blockIdx.x, jit.threadIdx.x = divmod(thread, block[0])
                    function(*arguments)

            run() if Stream.captured is None else Stream.captured.append(run)

        return launch

    jit.rawkernel = lambda device=False: (lambda function: function) if device else as_kernel
    runtime = SimpleNamespace(
        getDeviceCount=lambda: 1,
        setDevice=lambda number: None,
        getDeviceProperties=lambda number: {"name": b"stand-in"},
        deviceGetPCIBusId=str,
        memGetInfo=lambda: (8e9, 8e9),
    )
    arrays = {name: getattr(np, name) for name in np.__all__}
    stand_in = module("cupy", **arrays, cuda=SimpleNamespace(Stream=Stream, runtime=runtime))
    monkeypatch.setitem(sys.modules, "cupy", stand_in)
    monkeypatch.setitem(sys.modules, "cupyx", module("cupyx", jit=jit))
    monkeypatch.setattr(devices, "_CHECK_DIMENSION", 20)
    yield stand_in
    gpu_product._step_kernel.cache_clear()
    devices.probe_gpu.cache_clear()


@pytest.fixture(autouse=True)
def _not_yet_probed():
    devices.probe_gpu.cache_clear()


@pytest.mark.parametrize("is_complex", [False, True])
def test_the_kernels_arithmetic(cupy, is_complex):
    check_product(lambda rows, signs: gpu_product.GpuProduct(rows, signs=signs), is_complex=is_complex)


def test_the_filter_runs_on_it(cupy):
    model = {"name": "pxp", "n": 9}
    job = {"model": model, "spectrum": {"window": [1, 2], "method": "filter", "device": "gpu"}}
    levels = np.linalg.eigvalsh(mpiscar.model(**model).matrix().toarray())
    found = mpiscar.run(job, until="diagonalize").table()["energy"]
    np.testing.assert_allclose(found, levels[(levels > 1) & (levels < 2)], atol=1e-10)
    assert gpu_product._step_kernel.cache_info().hits > 2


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
