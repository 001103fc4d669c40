"""The blocks of `models.py` in QuSpin, with their symmetries given by hand and its checks off.

    python quspin_blocks.py build|levels CASE SIZE [TARGET COUNT]

It prints the seconds that the block takes once all is compiled, or its levels nearest the target.
"""

import sys
import time

import numpy as np
from numba import carray, cfunc
from quspin.basis import spin_basis_1d, spin_basis_general
from quspin.basis.user import map_sig_64, next_state_sig_64, op_sig_64, user_basis
from quspin.operators import hamiltonian
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, splu

UNCHECKED = {"check_symm": False, "check_herm": False, "check_pcon": False}


def on_ring(n, coupling, *offsets):
    return [[coupling, *((site + offset) % n for offset in offsets)] for site in range(n)]


def spin_1(n, general):
    sites = np.arange(n)
    if general:
        maps = {"kblock": ((sites + 1) % n, 0), "pblock": (sites[::-1], 0), "zblock": (-sites - 1, 0)}
        basis = spin_basis_general(n, S="1", Nup=n, **maps)
    else:
        basis = spin_basis_1d(n, S="1", Nup=n, kblock=0, pblock=1, zblock=1)
    hops = on_ring(n, 0.5, 0, 1) + on_ring(n, 0.05, 0, 3)
    terms = [["+-", hops], ["-+", hops], ["zz", on_ring(n, 0.1, 0, 0)]]
    return hamiltonian(terms, [], basis=basis, dtype=np.float64, **UNCHECKED)


def complex_ring(n, general):
    if general:
        basis = spin_basis_general(n, Nup=n // 2, pauli=-1, kblock=((np.arange(n) + 1) % n, 1))
    else:
        basis = spin_basis_1d(n, Nup=n // 2, pauli=-1, kblock=1)
    terms = [
        ["+-", on_ring(n, 2 + 0.6j, 0, 1)],
        ["-+", on_ring(n, 2 - 0.6j, 0, 1)],
        ["zz", on_ring(n, 0.7, 0, 1)],
        ["+-z", on_ring(n, 0.8, 0, 1, 2)],
        ["-+z", on_ring(n, 0.8, 0, 1, 2)],
    ]
    return hamiltonian(terms, [], basis=basis, dtype=np.complex128, **UNCHECKED)


@cfunc(next_state_sig_64)
def next_unblocked(state, counter, n, neighbours):
    """The next larger state with no two neighbours excited, so that QuSpin never scans all 2^n."""
    for bit in range(n):
        higher = state >> np.uint64(bit) << np.uint64(bit)
        if not higher & (neighbours[bit] | np.uint64(1) << np.uint64(bit)):
            return higher | np.uint64(1) << np.uint64(bit)
    return state


@cfunc(map_sig_64)
def permuted(state, n, sign, moves):
    """`moves` holds their number, and then a mask and a rotation for each set of bits that move together."""
    image = np.uint64(0)
    for move in range(np.int64(moves[0])):
        bits = state & moves[1 + 2 * move]
        image |= bits << moves[2 + 2 * move] | bits >> (np.uint64(64) - moves[2 + 2 * move] & np.uint64(63))
    return image


@cfunc(op_sig_64)
def flip(result_pointer, symbol, site, n, neighbours):
    result = carray(result_pointer, 1)[0]
    if result.state & neighbours[site]:
        result.matrix_ele *= 0
    result.state ^= np.uint64(1) << np.uint64(site)
    return 0


def square_pxp(shape, general):
    grid = np.arange(shape[0] * shape[1]).reshape(shape)
    around = [np.roll(grid, step, axis).ravel() for step in (1, -1) for axis in (0, 1)]
    neighbours = np.bitwise_or.reduce(1 << np.array(around)).astype(np.uint64)
    images = {"kx": (around[0], shape[0]), "ky": (around[1], shape[1]), "px": (grid[::-1], 2), "py": (grid[:, ::-1], 2)}
    if shape[0] == shape[1]:
        images["pd"] = (grid.T, 2)
    maps = {}
    for name, (image, period) in images.items():
        shifts = (image.ravel() - grid.ravel()) % 64
        moves = [(int(np.sum(1 << grid.ravel()[shifts == shift])), shift) for shift in np.unique(shifts)]
        maps[name] = (permuted, period, 0, np.array([len(moves), *np.ravel(moves)], np.uint64))
    count = hard_squares(*shape)
    listing = {
        "Np": (),
        "next_state": next_unblocked,
        "next_state_args": neighbours,
        "get_Ns_pcon": lambda n, particles: count,
        "get_s0_pcon": lambda n, particles: 0,
    }
    operators = {"op": flip, "op_args": neighbours}
    basis = user_basis(
        np.uint64, grid.size, operators, allowed_ops={"x"}, sps=2, pcon_dict=listing, Ns_block_est=count // 100, **maps
    )
    return hamiltonian([["x", on_ring(grid.size, 1.0, 0)]], [], basis=basis, dtype=np.float64, **UNCHECKED)


def hard_squares(length, width):
    rows = np.array([row for row in range(1 << width) if not row & (row >> 1 | row << width - 1)])
    return int(np.trace(np.linalg.matrix_power((rows[:, None] & rows == 0).astype(int), length)))


def main(task, case, size, target=0, count=0):
    build = {"spin-1": spin_1, "complex": complex_ring, "square": square_pxp}[case]
    size = tuple(map(int, size.split("x"))) if case == "square" else int(size)
    if task == "build":
        seconds = []
        for general in (True,) if case == "square" else (True, False):  # its two kinds of basis for a chain
            started = time.perf_counter()
            matrix = build(size, general).tocsr()
            seconds.append(time.perf_counter() - started)
        print("block", min(seconds), matrix.shape[0], np.sum(np.abs(matrix.data) ** 2))
        return
    operator = build(size, general=True)
    shifted = (operator.tocsr() - float(target) * sparse.identity(operator.Ns)).tocsc()
    factor = splu(shifted, permc_spec="MMD_AT_PLUS_A", diag_pivot_thresh=0.001, options={"SymmetricMode": True})
    inverse = LinearOperator(shifted.shape, factor.solve, dtype=shifted.dtype)
    print("levels", *sorted(operator.eigsh(k=int(count), sigma=float(target), OPinv=inverse, tol=1e-10)[0]))


if __name__ == "__main__":
    main(*sys.argv[1:])
