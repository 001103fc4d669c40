"""Roughly how many seconds each of the package's stages takes, which is its weight in a run's progress.

The constants are fitted to runs on the solver's reference core (spectrum/rates.py). An error here only bends the bar:
a stage's measured pace takes over once it has begun. Each function imports what only its stage needs.
"""

import math
from typing import TYPE_CHECKING

from mpiscar.communicator import thread_count
from mpiscar.spectrum.rates import DENSE_SECONDS, Work
from mpiscar.workflow.job import Job
from mpiscar.workflow.stage import Workload

if TYPE_CHECKING:
    from mpiscar.qcnn.network import Network
    from mpiscar.qcnn.presets import TrainingPlan

_LEAST_SECONDS = 0.1  # to open the store and publish a record
_FIGURE_SECONDS = 0.7
_WORTH_AN_ESTIMATE = 10_000  # configurations. A smaller quench is over before its matrix is sampled

_USUAL_BLOCKS = 2  # of a sector, and so many for each site of a ring
_SPARSE_SECONDS = 2e-9  # for each level, times its block's dimension to the power 3/2
_STORING_SECONDS = 2e-8  # for each amplitude

_PROBE_SECONDS = 0.5  # to start Dask, and to try the model on a short chain
_SEARCH_SECONDS = 1.5e-9  # for each amplitude and site
_ANALYSIS_SECONDS = 2e-8  # for each amplitude
_ENTROPY_SECONDS = 5e-11  # for each state, times its sector's dimension to the power 3/2
_STATE_SECONDS = 1e-5  # for the statistics of each state

_GATE_STEP_SECONDS = 6e-6  # of training, for each gate
_AMPLITUDE_STEP_SECONDS = 3e-9  # and for each amplitude of its register
_SCORING_NETWORKS = 5  # the best restart, those that vote with it, and the test
_READOUT_SHARE = 3.0  # of a circuit, for each input of a sliding network
_SLIDING_SECONDS = 7e-9  # for each amplitude and network
_WINDOW_SECONDS = 2e-9  # and for each window
_CIRCUIT_SECONDS = 1.7e-10  # to score one state, for each gate and each amplitude of the register
_AER_SLOWDOWN = 30
_UNNAMED_SCAR_ODDS = 0.3  # until the verdict, a model that names no scar gets this part of the QCNN's weight

_REPORT_SECONDS = 2.0
_PORTRAIT_SECONDS = 3e-9  # for each amplitude
_CUT_SECONDS = 6.5e-9  # for each amplitude and site
_MOST_CUT_SECONDS = 6.5  # the page shows the cuts of fewer states where all would take longer
_POINT_SECONDS = 0.1  # for its part in a sweep's report


def quench(job: Job, load: Workload) -> float:
    from mpiscar.dynamics.costs import estimate
    from mpiscar.results.quench import quench_of
    from mpiscar.workflow.quenching import settings_of

    if sum(dimension for _, dimension in load.sectors) < _WORTH_AN_ESTIMATE:
        return _FIGURE_SECONDS
    costs = estimate(quench_of(job.model, settings_of(job)), load.ranks)
    return _FIGURE_SECONDS + Work(products=costs.seconds).seconds(load.ranks, thread_count())


def diagonalize(job: Job, load: Workload) -> float:
    """Until the planner has surveyed the blocks, which says far better."""
    model = job.model.build()
    blocks = _USUAL_BLOCKS * (model.n if model.lattice.ring else 1)
    seconds = 0.0
    for states, dimension in load.sectors:
        dense = blocks * DENSE_SECONDS * (dimension / blocks) ** 3
        sparse = states * _SPARSE_SECONDS * (dimension / blocks) ** 1.5
        seconds += min(dense, sparse)
    return _LEAST_SECONDS + (seconds + _STORING_SECONDS * load.amplitudes()) / load.ranks


def search(job: Job, load: Workload) -> float:
    return _PROBE_SECONDS + _SEARCH_SECONDS * job.model.n * load.amplitudes() / load.workers


def analyze(job: Job, load: Workload) -> float:
    seconds = _ANALYSIS_SECONDS * load.amplitudes() + _ENTROPY_SECONDS * load.amplitudes(1.5)
    return _LEAST_SECONDS + seconds / load.workers


def known(job: Job, load: Workload) -> float:
    return _LEAST_SECONDS + _STATE_SECONDS * load.states


def train(job: Job, load: Workload) -> float:
    if job.qcnn.network:
        return _LEAST_SECONDS
    plan, network = _likely_training(job)
    restarts = plan.restarts * job.qcnn.ensemble + 1  # one more is the test
    step = len(network.gates) * (_GATE_STEP_SECONDS + _AMPLITUDE_STEP_SECONDS * 2**network.qubits)
    seconds = math.ceil(restarts / load.workers) * plan.schedule.steps * step
    return _LEAST_SECONDS + _odds_of_a_network(job, load) * seconds


def classify(job: Job, load: Workload) -> float:
    from mpiscar.qcnn.network import Network

    lattice = job.model.build().lattice
    network = Network.load(job.qcnn.network[0]) if job.qcnn.network else _likely_training(job)[1]
    networks = len(job.qcnn.network) or max(job.qcnn.ensemble, _SCORING_NETWORKS)
    windows = lattice.n - network.sites + 1 if network.sliding and not lattice.ring else 1  # a ring's are all alike
    circuit = _CIRCUIT_SECONDS * len(network.gates) * 2**network.qubits
    if job.qcnn.engine != "native":
        seconds = _AER_SLOWDOWN * circuit * windows * load.states / load.workers
    elif network.sliding:
        readout = _READOUT_SHARE * circuit * 2**network.inputs  # each worker builds the operator
        sliding = (_SLIDING_SECONDS + _WINDOW_SECONDS * windows) * load.amplitudes()
        seconds = networks * (readout + sliding / load.workers)
    else:
        seconds = networks * circuit * load.states / load.workers
    return _LEAST_SECONDS + _odds_of_a_network(job, load) * seconds


def report(job: Job, load: Workload) -> float:
    cuts = min(_CUT_SECONDS * job.model.n * load.amplitudes(), _MOST_CUT_SECONDS)
    portraits = _PORTRAIT_SECONDS * load.amplitudes() + cuts
    if job.sweep:
        return _REPORT_SECONDS + len(job.points()) * _POINT_SECONDS + portraits
    return _REPORT_SECONDS + _STATE_SECONDS * load.states + portraits / load.workers


def _odds_of_a_network(job: Job, load: Workload) -> float:
    """A run that has found no scar in a part of the spectrum may still learn from those that its model names."""
    from mpiscar.scars.towers import names_towers

    model = job.model.build()
    if job.qcnn.network or load.has_scars or model.has_exact_scars or names_towers(model):
        return 1.0
    return _UNNAMED_SCAR_ODDS if load.has_scars is None else 0.0


def _likely_training(job: Job) -> "tuple[TrainingPlan, Network]":
    """Only the search can tell for sure which scars there are to learn, if any."""
    from mpiscar.qcnn.presets import training_plan
    from mpiscar.scars.towers import names_towers
    from mpiscar.workflow.recipe import wanted_window

    model = job.model.build()
    lattice = model.lattice
    window = wanted_window(job)
    plan = training_plan(
        job.qcnn, sliding=bool(window), exact_scars=not names_towers(model), frozen_sites=bool(lattice.frozen)
    )
    return plan, plan.network(window or lattice.n, site_qubits=lattice.bits)
