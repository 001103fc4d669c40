"""A quench to t = 30, with an operator at 301 times, against QuSpin and SLEPc's MFN; and the largest rings.

python scripts/benchmarks/quench.py [CASE ...]      the comparison, by default of all cases
python scripts/benchmarks/quench.py --route "lanczos_full on 1" [CASE ...]      the same, without the trials
python scripts/benchmarks/quench.py reach [N ...]   the PXP rings of 36 and 40

Every figure is a process of its own, and short ones are the best of three. QuSpin gets the block that mpiscar finds,
named by hand. Each of its routes is tried up to t = 10, on one thread and on all, and the fastest then does the whole
quench. analysis.py says how to install QuSpin.
"""

import json
import os
import sys
import time
from itertools import product

import numpy as np
from harness import measure, print_header, print_row
from threadpoolctl import threadpool_limits

STEP, STEPS, TRIAL_STEPS = 0.1, 300, 100
MFN_STEPS = 4
REPEATED_SECONDS = 10
CHECKS_OFF = {"check_herm": False, "check_symm": False, "check_pcon": False}
LANCZOS_VECTORS = 100
LANCZOS_TOLERANCE = 1e-11


def ring(n):
    return {"name": "pxp", "n": n, "boundary": "periodic"}, "10", "01 + 10"


# Each case is a model, a state and an operator.
CASES = {
    "pxp-28": ring(28),
    "pxp-32": ring(32),
    "ssh-24": ({"name": "ssh", "n": 24}, "1001", "ZZ"),
    "spin1-14": ({"name": "custom", "n": 14, "spin": 1, "terms": ["XX + YY", ["XIIX + YIIY", 0.1]]}, "20", "ZZ"),
}


def with_mpiscar(case):
    import pandas  # noqa: F401

    from mpiscar import model, quench

    started = time.perf_counter()
    keys, state, operator = CASES[case]
    table = quench(model(**keys), state, STEP * np.arange(STEPS + 1), {"value": operator})
    seconds = time.perf_counter() - started
    return {"values": table["value"].tolist(), "seconds": seconds, "dimension": table.attrs["dimension"]}


def blockaded_basis(n):
    """The strings with no adjacent 1s, even under translation by two sites and under reflection about a site."""
    import numba
    from quspin.basis.user import map_sig_32, user_basis
    from quspin_rules import next_blockaded, op

    @numba.cfunc(map_sig_32)
    def translated(string, n, _sign, _):
        state = np.int64(string)
        return (state << 2 | state >> n - 2) & (1 << n) - 1

    @numba.cfunc(map_sig_32)
    def reflected(string, n, _sign, _):
        x = np.int64(string)
        x = (x >> 1 & 0x55555555) | (x & 0x55555555) << 1
        x = (x >> 2 & 0x33333333) | (x & 0x33333333) << 2
        x = (x >> 4 & 0x0F0F0F0F) | (x & 0x0F0F0F0F) << 4
        x = (x >> 8 & 0x00FF00FF) | (x & 0x00FF00FF) << 8
        x = (x >> 16 | (x & 0xFFFF) << 16) >> 32 - n
        return (x << 1 | x >> n - 1) & (1 << n) - 1

    strings = round(((1 + 5**0.5) / 2) ** n)
    none = np.zeros(1, np.uint32)
    steps = {"Np": (), "next_state": next_blockaded, "next_state_args": none}
    steps |= {"get_Ns_pcon": lambda *_: strings, "get_s0_pcon": lambda *_: 0}
    return user_basis(
        np.uint32,
        n,
        {"op": op, "op_args": none},
        allowed_ops=set("xz"),
        sps=2,
        pcon_dict=steps,
        Ns_block_est=2 * strings // n,
        T_block=(translated, n // 2, 0, none),
        P_block=(reflected, 2, 0, none),
    )


def quspin_problem(case):
    """H, the diagonal of the operator, and the state."""
    from quspin.basis import spin_basis_1d
    from quspin.operators import hamiltonian

    keys, pattern, _ = CASES[case]
    n = keys["n"]
    string = pattern * (n // len(pattern))
    if keys["name"] == "pxp":
        basis = blockaded_basis(n)
        terms = [["x", [[1.0, i] for i in range(n)]]]
        operator, constant = [["zz", [[-0.5, i, (i + 1) % n] for i in range(n)]]], n / 2
    else:
        if keys["name"] == "ssh":
            basis = spin_basis_1d(n, Nup=n // 2, pblock=1, pauli=False)
            hops = [[(1.5, 1.0)[i % 2], i, i + 1] for i in range(n - 1)] + [[-0.1, i, i + 3] for i in range(n - 3)]
        else:
            basis = spin_basis_1d(n, S="1", Nup=n, pzblock=1)
            hops = [[0.5, i, i + 1] for i in range(n - 1)] + [[0.05, i, i + 3] for i in range(n - 3)]
        terms = [["+-", hops], ["-+", hops]]
        operator, constant = [["zz", [[4.0 if basis.sps == 2 else 1.0, i, i + 1] for i in range(n - 1)]]], 0
    state = np.zeros(basis.Ns, complex)
    state[np.flatnonzero(basis.states == int(string, basis.sps)).item()] = 1
    matrix, observable = (hamiltonian(t, [], basis=basis, dtype=np.float64, **CHECKS_OFF) for t in (terms, operator))
    return matrix, observable.tocsr().diagonal() + constant, state


def by_taylor(matrix, state, steps):
    from quspin.tools.evolution import expm_multiply_parallel

    step = expm_multiply_parallel(matrix.tocsr(), a=-1j * STEP)
    work = np.empty(2 * len(state), complex)
    for _ in range(steps):
        yield step.dot(state, work_array=work, overwrite_v=True)


def by_lanczos(matrix, state, steps):
    """Each Krylov space serves as many times as it is accurate for, through one matrix product."""
    from quspin.tools.lanczos import lanczos_full

    space = np.empty((LANCZOS_VECTORS, len(state)), complex)
    while steps:
        energies, vectors, space = lanczos_full(matrix, state, LANCZOS_VECTORS, full_ortho=False, out=space)
        phases = np.exp(-1j * STEP * np.outer(np.arange(1, steps + 1), energies))
        coordinates = (phases * vectors[0]) @ vectors.T
        accurate = int(np.cumprod(np.abs(coordinates[:, -1]) < LANCZOS_TOLERANCE).sum())
        states = coordinates[:accurate] @ space
        yield from states
        state = states[-1]
        steps -= accurate


def by_runge_kutta(matrix, state, steps):
    yield from matrix.evolve(state, 0, STEP * np.arange(1, steps + 1), iterate=True, atol=1e-12, rtol=1e-12)


ROUTES = {"lanczos_full": by_lanczos, "expm_multiply_parallel": by_taylor, "evolve": by_runge_kutta}


def means(states, diagonal):
    """Without BLAS, whose idle threads would spin on the cores that QuSpin's need."""
    return [float(np.einsum("i,i", state.real**2 + state.imag**2, diagonal)) for state in states]


def try_quspin(case):
    """The seconds of each route, on one thread and on all."""
    import quspin.tools.evolution  # noqa: F401

    matrix, diagonal, state = quspin_problem(case)
    seconds = {}
    for (name, route), threads in product(ROUTES.items(), {1, os.cpu_count()}):
        with threadpool_limits(threads):
            started = time.perf_counter()
            for reached in route(matrix, state.copy(), TRIAL_STEPS):
                means([reached], diagonal)
                if time.perf_counter() - started > min(seconds.values(), default=np.inf):
                    break
            seconds[f"{name} on {threads}"] = time.perf_counter() - started
    return seconds


def with_quspin(case, choice):
    route, threads = choice.split(" on ")
    import quspin.operators
    import quspin.tools.evolution  # noqa: F401

    started = time.perf_counter()
    matrix, diagonal, state = quspin_problem(case)
    with threadpool_limits(int(threads)):
        values = means([state], diagonal) + means(ROUTES[route](matrix, state, STEPS), diagonal)
    return {"values": values, "seconds": time.perf_counter() - started}


def with_mfn(case):
    """On mpiscar's matrix, whose building is not timed, in the real form that a real PETSc needs. All steps cost
    the same, so the time of a few is scaled up.
    """
    from scipy import sparse

    import mpiscar
    from mpiscar.dynamics.settings import QuenchTable
    from mpiscar.dynamics.space import Space
    from mpiscar.parallel.mpi.world import world
    from mpiscar.results.quench import quench_of
    from mpiscar.spectrum.linalg.mumps import slepc

    comm = world()
    petsc, library = slepc()
    keys, state, _ = CASES[case]
    quench = quench_of(mpiscar.model(**keys), QuenchTable(state=state))
    space = Space(quench.occupied(), quench.drive.hamiltonians, comm)
    rows = sparse.kron(space.matrix([quench.model.operator]), [[0, 1.0], [-1.0, 0]], "csr")
    rows.eliminate_zeros()
    sizes = (rows.shape[0], rows.shape[1])
    arrays = (rows.indptr.astype(petsc.IntType), rows.indices.astype(petsc.IntType), rows.data)
    matrix = petsc.Mat().createAIJ((sizes, sizes), csr=arrays, comm=comm.mpi)
    solver = library.MFN().create(comm.mpi)
    solver.setOperator(matrix)
    solver.getFN().setType("exp")
    solver.getFN().setScale(STEP)
    solver.setTolerances(1e-12)
    source, target = matrix.createVecs()
    source.array[0::2] = space.initial.real
    started = time.perf_counter()
    for _ in range(MFN_STEPS):
        solver.solve(source, target)
        source, target = target, source
    seconds = (time.perf_counter() - started) * STEPS / MFN_STEPS
    return {"seconds": seconds} if comm.rank == 0 else None


def on_ring(n):
    import mpiscar

    keys, state, operator = ring(int(n))
    operators = {"walls": operator} if keys["n"] < 40 else None
    table = mpiscar.quench(mpiscar.model(**keys), state, STEP * np.arange(STEPS + 1), operators)
    return table.attrs | {"measured": ", ".join(table.columns[1:])}


def apart(function, *arguments, launcher=()):
    """A call in a process of its own: its measurement, and what it returned."""
    done = measure([*launcher, sys.executable, __file__, "--call", function.__name__, *arguments])
    return done, json.loads(next(line for line in done.output.splitlines() if line.startswith("{")))


def best_apart(function, *arguments):
    runs = [apart(function, *arguments)]
    if runs[0][0].seconds < REPEATED_SECONDS:
        runs += [apart(function, *arguments) for _ in range(2)]
    return min(runs, key=lambda run: run[0].seconds)


def compare(cases, chosen=None):
    """Times are those of whole processes. The second ratio leaves out the imports, but no other set-up."""
    mpirun = ["mpirun", "-n", os.cpu_count(), "--oversubscribe", "-x", "OMP_NUM_THREADS=1"]
    apart(on_ring, 12)  # compiles the kernels
    titles = ("mpiscar, s", "QuSpin, s", "its route, and threads", "ratio", "without imports", "difference", "MFN, s")
    print_header("case", "dimension", *titles)
    for case in cases:
        ours, found = best_apart(with_mpiscar, case)
        trials = {chosen: 0} if chosen else apart(try_quspin, case)[1]
        route = min(trials, key=trials.get)
        theirs, expected = best_apart(with_quspin, case, route)
        ratios = (theirs.seconds / ours.seconds, expected["seconds"] / found["seconds"])
        difference = f"{np.abs(np.subtract(found['values'], expected['values'])).max():.0e}"
        mfn = apart(with_mfn, case, launcher=mpirun)[1]["seconds"]
        print_row(case, f"{found['dimension']:,}", ours.seconds, theirs.seconds, route, *ratios, difference, mfn)


def reach(sizes):
    print_header("PXP ring", "dimension", "measured", "seconds", "peak MB", "period", "first revival")
    for n in sizes:
        done, found = apart(on_ring, n)
        revival = found["revival"]
        cells = (found["measured"], done.seconds, done.megabytes, revival["period"], revival["height"])
        print_row(n, f"{found['dimension']:,}", *cells)


if __name__ == "__main__":
    words = sys.argv[1:]
    if words[:1] == ["--call"]:
        result = globals()[words[1]](*words[2:])
        if result:
            print(json.dumps(result))
    elif words[:1] == ["reach"]:
        reach(words[1:] or [36, 40])
    elif words[:1] == ["--route"]:
        compare(words[2:] or CASES, words[1])
    else:
        compare(words or CASES)
