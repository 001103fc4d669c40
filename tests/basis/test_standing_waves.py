import numpy as np

import mpiscar
from mpiscar.basis.block import Block
from mpiscar.basis.matrix import build_matrix
from mpiscar.basis.symmetry import Symmetry
from tests.brute_force import sector_hamiltonian


def test_the_blocks_of_format_1_are_real_and_split_the_hamiltonian():
    model = mpiscar.model("pxp", n=10, boundary="periodic").build()
    sector = model.sector()
    reflected = sector.index([int(f"{x:010b}"[::-1], 2) for x in sector.configurations()])
    total = 0
    for record in ({"cells": 10, "k": k, "reflection": parity} for k in range(6) for parity in (1, -1)):
        built = Block.build(sector, Symmetry.from_record(record))
        assert built.record() == record
        block = Block.restore(sector, record, built.arrays())
        basis = block.site_map.toarray()
        assert basis.dtype == float
        np.testing.assert_allclose(basis[reflected], record["reflection"] * basis, atol=1e-13)
        matrix = build_matrix(model.operator, block).toarray()
        np.testing.assert_allclose(sector_hamiltonian(model, sector) @ basis, basis @ matrix, atol=1e-13)
        total += np.sum(basis**2)
    assert round(total) == sector.dimension
