"""Products on threads, ranks and simulated nodes, against dense linear algebra."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.polynomial.chebyshev import chebval, chebvander
from scipy import sparse

from mpiscar.communicator import SERIAL
from mpiscar.spectrum.linalg import cpu_product
from mpiscar.spectrum.linalg.columns_apart import ColumnProduct
from mpiscar.spectrum.linalg.cpu_product import CpuProduct
from mpiscar.spectrum.linalg.product import Series
from tests.support import ROOT, launcher, needs_slepc

DIMENSION = 61


def check_product(make, comm=SERIAL, *, is_complex, plain=True):
    """`make(rows of the matrix, rows of the signs)` builds the product under test."""
    random = np.random.default_rng(3)
    signs = random.choice([-1.0, 1.0], DIMENSION)
    entries = random.normal(size=(DIMENSION, DIMENSION)) * (random.random((DIMENSION, DIMENSION)) < 0.1)
    entries = entries * np.exp(1j * random.random(entries.shape)) if is_complex else entries
    matrix = (entries + entries.conj().T) * (signs[:, None] != signs)
    energies, vectors = np.linalg.eigh(matrix)
    columns = random.normal(size=(DIMENSION, 11)) + 1j * random.normal(size=(DIMENSION, 11))
    own = slice(comm.rows(DIMENSION).start, comm.rows(DIMENSION).stop)
    product = make(sparse.csr_array(matrix[own]), signs[own])

    coefficients = random.normal(size=19)
    even = coefficients * (np.arange(19) % 2 == 0)
    for series, inputs in [
        (Series(coefficients, 0.3, 9.0), columns),
        (Series(coefficients, 0.3, 9.0), columns.real[:, :1]),
        (Series(even, 0.0, 9.0, even=True), columns * (signs > 0)[:, None]),
    ]:
        values = chebval((energies - series.centre) / series.radius, series.coefficients)
        expected = (vectors * values) @ vectors.conj().T @ inputs
        valid = (signs[own] > 0) | (not series.even)
        np.testing.assert_allclose(product.series(series, inputs[own])[valid], expected[own][valid], atol=1e-11)
    if not plain:
        return
    np.testing.assert_allclose(product @ columns[own], (matrix @ columns)[own], atol=1e-12)

    start = columns[:, : product.lanes] if is_complex else columns.real[:, : product.lanes]
    real_rows = np.stack([start[own].real, start[own].imag], axis=1).reshape(-1, product.lanes)
    moments = product.moments(real_rows if is_complex else start[own], 0.3, 9.0)
    weights = np.sum(np.abs(vectors.conj().T @ start) ** 2, axis=1)
    moments.up_to(4)
    np.testing.assert_allclose(moments.up_to(10), weights @ chebvander((energies - 0.3) / 9, 9), atol=1e-9)


@pytest.mark.parametrize("is_complex", [False, True])
@pytest.mark.parametrize(("threads", "lanes", "reorder"), [(1, 8, True), (3, 8, True), (2, 1, False)])
def test_threads(monkeypatch, threads, lanes, reorder, is_complex):
    monkeypatch.setattr(cpu_product, "thread_count", lambda: threads)
    monkeypatch.setattr(cpu_product, "_NONZEROS_PER_THREAD", 1)
    monkeypatch.setattr(cpu_product, "_WORK_TO_WAKE_THREADS", 0)
    check_product(
        lambda rows, signs: CpuProduct(rows, signs=signs, lanes=lanes, reorder=reorder), is_complex=is_complex
    )


def check_on_ranks():
    from mpi4py import MPI

    from mpiscar.communicator import NODE_SIZE_VARIABLE, Communicator

    for node_size in (3, 2, 1):
        os.environ[NODE_SIZE_VARIABLE] = str(node_size)
        comm = Communicator(MPI.COMM_WORLD)
        for is_complex in (False, True):
            for kind in (CpuProduct, ColumnProduct):
                check_product(
                    lambda rows, signs, kind=kind, comm=comm: kind(rows, comm, signs=signs),
                    comm,
                    is_complex=is_complex,
                    plain=kind is CpuProduct,
                )
        assert len(comm.node_starts()) - 1 == -(-3 // node_size)


@needs_slepc
def test_ranks_on_one_two_and_three_nodes():
    program = "from tests.spectrum.linalg.test_product import check_on_ranks; check_on_ranks()"
    subprocess.run([*launcher(3), sys.executable, "-m", "mpi4py", "-c", program], cwd=ROOT, check=True, timeout=200)
