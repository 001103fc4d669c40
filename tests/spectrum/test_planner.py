from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mpiscar
from mpiscar.basis.block import Block
from mpiscar.communicator import SERIAL
from mpiscar.errors import InputError
from mpiscar.spectrum.density import KernelPolynomial
from mpiscar.spectrum.plan import slices
from mpiscar.spectrum.plan.schedule import schedule, totals
from mpiscar.spectrum.problem import Problem
from mpiscar.spectrum.request import Machine
from mpiscar.workflow.job import Job
from mpiscar.workflow.planning import describe, imagined, make_plan
from tests.support import needs_slepc

ROOMY = Machine(memory=16e9, disk=1e11)


def tasks(model, machine=ROOMY, **spectrum):
    return make_plan(Job(model=model, spectrum=spectrum), machine, SERIAL).tasks()


@pytest.fixture(scope="module")
def surveyed():
    matrix = mpiscar.model("pxp", n=17).matrix()
    return KernelPolynomial(Problem(matrix)).density(512), np.linalg.eigvalsh(matrix.toarray())


def test_the_survey_finds_the_ends_and_the_density(surveyed):
    density, levels = surveyed
    assert (density.bounds.lowest, density.bounds.highest) == pytest.approx((levels[0], levels[-1]), abs=1e-8)
    for energy in (-5, -2.2, -0.3, 0.3, 1, 4):
        assert density.below(energy) == pytest.approx(np.searchsorted(levels, energy), abs=25)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    st.lists(st.tuples(st.floats(-9, 9), st.floats(0, 12)), min_size=1, max_size=3), st.integers(20, 400), st.booleans()
)
def test_slices_tile_what_is_wanted(surveyed, windows, levels, chiral):
    density = surveyed[0]
    wanted = [slices.padded(low, low + width, density) for low, width in windows]
    first = slices.new_slices(wanted[:1], [], density, levels, chiral=chiral)
    cut = sorted(first + slices.new_slices(wanted, first, density, levels, chiral=chiral))
    assert slices.merged(cut) == slices.merged(wanted)
    assert all(low < high and low != 0 for low, high in cut)
    assert all(left[1] <= right[0] for left, right in pairwise(cut))


@needs_slepc
def test_auto_follows_size_proof_and_memory():
    def methods(model, **keys):
        return {task.method.name for task in tasks(model, **keys)}

    large = {"name": "pxp", "n": 24}
    assert methods({"name": "pxp", "n": 16}, window=(1, 1.1)) == {"dense"}
    assert methods({"name": "pxp", "n": 20}) == {"dense"}
    assert methods(large, window=(1.28, 1.32)) == {"shift-invert"}
    assert methods(large, window=(1.28, 1.32), machine=Machine(0.6e9, 1e11)) == {"filter"}
    spread = tasks(large, window=(1.28, 1.32), machine=Machine(0.7e9, 1e11, ranks=8, ranks_per_node=1))
    assert {(task.method.name, task.ranks > 1) for task in spread} == {("shift-invert", True)}
    with pytest.raises(InputError, match="shift-invert needs"):
        tasks(large, window=(1.28, 1.32), prove=True, machine=Machine(0.6e9, 1e11))


def test_symmetry_saves_solves():
    ring = tasks({"name": "pxp", "n": 12, "boundary": "periodic"})
    assert (len(ring), sum(len(task.outputs) for task in ring)) == (9, 14)
    assert len(tasks({"name": "ssh", "n": 10})) == 2


def test_groups_get_even_loads_of_neighbouring_slices():
    planned = tasks({"name": "xorx", "n": 17, "n_dw": 3}, window=(-2, 5), method="filter", symmetries="none")
    (groups,) = schedule(planned, Machine(16e9, 1e11, ranks=3, ranks_per_node=3))
    loads = [sum(task.seconds() for task in group) for group in groups]
    assert max(loads) < 1.3 * min(loads)
    assert sorted(task.low for group in groups for task in group) == [task.low for task in planned]
    assert sum(a.high != b.low for group in groups for a, b in pairwise(group)) <= 2


@pytest.mark.parametrize(
    ("model", "spectrum", "message"),
    [
        ({"name": "pxp", "n": 60}, {"target": 1}, "overflow 32-bit indices, and would need at least .* PB"),
        ({"name": "pxp", "n": 38}, {"target": 1}, "at least .* GB of memory"),
        ({"name": "pxp", "n": 28}, {}, "of disk"),
        ({"name": "pxp", "n": 28}, {"target": 1, "method": "dense"}, "The dense method would need"),
        ({"name": "pxp", "n": 11}, {"target": "scars"}, "neither at n = 11"),
    ],
)
def test_what_cannot_work_is_refused(model, spectrum, message):
    with pytest.raises(InputError, match=message):
        tasks(model, **spectrum)


@pytest.mark.parametrize("model", [{"n": 40, "boundary": "periodic"}, {"n": 42}], ids=["ring of 40", "open 42"])
def test_a_thousand_ranks_can_be_planned_without_building_a_block(monkeypatch, model):
    monkeypatch.delattr(Block, "build")
    job = Job(model={"name": "pxp"} | model, spectrum={"target": 1.3})
    machine = imagined(Machine(256e9, 0), 1024, None)
    plan = make_plan(job, machine, SERIAL, rough=True)
    assert totals(plan.tasks(), machine)[1] <= 8 * 256e9
    assert "1,024 ranks in 8 nodes" in describe(plan)


@needs_slepc
def test_ranks_copy_a_factor_where_they_can_count_a_windows_edges_side_by_side():
    two_ranks = replace(ROOMY, ranks=2, ranks_per_node=2)
    same = {"window": [0.9, 0.93], "symmetries": "none", "method": "shift-invert"}
    (proved,) = tasks({"name": "pxp", "n": 23}, two_ranks, **same)
    assert proved.copies_factor(2)
    (unproved,) = tasks({"name": "pxp", "n": 23}, two_ranks, prove=False, **same)
    assert not unproved.copies_factor(2)
