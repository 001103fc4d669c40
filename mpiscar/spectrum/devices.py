"""Where products run: on cores, or on a GPU that has passed a check against them."""

import os
import socket
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from mpiscar.communicator import SERIAL, Communicator
from mpiscar.errors import InputError

if TYPE_CHECKING:
    from scipy import sparse

    from mpiscar.spectrum.linalg.product import Product

_LOCAL_RANK_VARIABLES = ("OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID")
_CHECK_DIMENSION = 300
_CHECK_DEGREE = 20  # long enough to go through a CUDA graph


@dataclass(frozen=True)
class Gpu:
    """This rank's GPU, with its free bytes, and how many GPUs this process can see."""

    name: str
    memory: float
    count: int = 1
    serial: str = ""  # its host and its place on the bus


def make_product(
    matrix: "sparse.csr_array",
    comm: Communicator = SERIAL,
    *,
    gpu: bool = False,
    signs: np.ndarray | None = None,
    lanes: int = 8,
    reorder: bool = True,
) -> "Product":
    """The product with a matrix of which this rank holds the rows `comm.rows(dimension)`.

    Args:
        matrix: Real or complex rows, with sorted or unsorted columns.
        comm: The ranks that share the rows. A GPU takes a whole matrix, so with `gpu` there must be one.
        gpu: Whether to use the GPU that `find_gpu` chose.
        signs: +1 or -1 for each row, where the matrix only links rows of opposite signs.
        lanes: How many real vectors go through the matrix together: 1, 2, 4 or 8.
        reorder: Whether to keep a copy of the matrix in an order that suits caches.

    >>> from scipy import sparse
    >>> make_product(sparse.csr_array([[0.0, 2.0], [2.0, 0.0]])) @ np.array([[1.0], [0.0]])
    array([[0.],
           [2.]])
    """
    if gpu:
        from mpiscar.spectrum.linalg.gpu_product import GpuProduct

        assert comm.size == 1
        return GpuProduct(matrix, signs=signs, lanes=lanes, reorder=reorder)
    from mpiscar.spectrum.linalg.cpu_product import CpuProduct

    return CpuProduct(matrix, comm, signs=signs, lanes=lanes, reorder=reorder)


def find_gpu(device: str) -> Gpu | None:
    """The GPU for the setting "auto", "cpu" or "gpu". Only "gpu" makes it an error to have none that works."""
    if device == "cpu":
        return None
    found = probe_gpu()
    if isinstance(found, Gpu):
        return found
    if device == "gpu":
        raise InputError(f'device = "gpu" cannot be met: {found} Or set device = "cpu".')
    return None


@cache
def probe_gpu() -> Gpu | str:
    """Choose this rank's GPU and check it, or say why there is none. The ranks of a node take its GPUs in turn."""
    if not find_spec("cupy"):
        return "CuPy is not installed. Install mpiscar's extra `gpu`, or the CuPy for your CUDA."
    try:
        import cupy

        runtime = cupy.cuda.runtime
        count = runtime.getDeviceCount()
        local_rank = next((int(os.environ[name]) for name in _LOCAL_RANK_VARIABLES if name in os.environ), 0)
        number = local_rank % count
        runtime.setDevice(number)
        name = runtime.getDeviceProperties(number)["name"].decode()
        serial = f"{socket.gethostname()} {runtime.deviceGetPCIBusId(number)}"
        if not _agrees_with_cpu():
            return f"the {name} gives wrong products. Check its driver and CuPy's version."
        return Gpu(name, float(runtime.memGetInfo()[0]), count, serial)
    except Exception as error:  # a missing driver, library or compiler each raise an error of their own
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        return f"CuPy cannot use a GPU here ({cause}). Ask the scheduler for one, and check the driver."


def _agrees_with_cpu() -> bool:
    from scipy import sparse

    from mpiscar.spectrum.linalg.product import Series

    random = np.random.default_rng(0)
    entries = random.normal(size=(_CHECK_DIMENSION, _CHECK_DIMENSION))
    entries *= np.abs(entries) > 2
    matrix = sparse.csr_array(entries + entries.T)
    series = Series(random.normal(size=_CHECK_DEGREE), 0.1, float(abs(matrix).sum(axis=1).max()))
    columns = random.normal(size=(_CHECK_DIMENSION, 8))
    on_gpu, on_cpu = (make_product(matrix, gpu=gpu).series(series, columns) for gpu in (True, False))
    return bool(np.allclose(on_gpu, on_cpu, rtol=0, atol=1e-11))
