"""From a model and a `[quench]` table to the quench, and from its curves to a DataFrame."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mpiscar.analysis.regions import checked_sites
from mpiscar.basis.model import Model
from mpiscar.basis.operator import Operator, expand
from mpiscar.communicator import SERIAL, Communicator
from mpiscar.dynamics.costs import choose_resources
from mpiscar.dynamics.drive import Drive, Step
from mpiscar.dynamics.quench import Curves, Quench, evolve
from mpiscar.dynamics.revivals import first_revival
from mpiscar.dynamics.settings import QuenchTable, StepTable, TimesTable
from mpiscar.dynamics.space import Space
from mpiscar.dynamics.states import SparseState
from mpiscar.errors import InputError
from mpiscar.models.table import ModelTable, model_table
from mpiscar.parallel.resources import describe_machine
from mpiscar.results.initial_state import from_python, from_settings
from mpiscar.settings import validated

if TYPE_CHECKING:
    import pandas as pd


def quench(
    model: ModelTable | Mapping[str, Any],
    state: Any = None,
    times: Any = None,
    operators: Mapping[str, Any] | None = None,
    entropy: bool | int | Sequence[int] = False,
    *,
    profiles: Mapping[str, Any] | None = None,
    drive: Sequence[Mapping[str, Any]] = (),
    repeat: bool = True,
    project: bool = False,
    device: str = "auto",
) -> "pd.DataFrame":
    """Evolve a state, psi(t) = exp(-i H t) psi, with an error below 1e-10. No eigenstate is solved for.

    Under mpirun, call it on every rank.

    Args:
        model: What `mpiscar.model` gives, or the keys of a `[model]` table.
        state: A pattern such as "10"; one-site states that repeat, as in [[1, 0], [1, 1]]; amplitudes of patterns,
            as in {"10": 1, "01": -1}; a vector over `model.basis()`; (configurations, amplitudes); or (run, rows)
            for their equal superposition. It is normalised. By default the model's reference state.
        times: Any real numbers, or {"stop": 30, "count": 301}, which is the default.
        operators: Names of columns, and for each an operator, written like a term and summed over the lattice.
        entropy: True for the entropy of sites 1 to floor(n/2), or a cut, or a list of sites.
        profiles: As `operators`, with a column NAME_i for each site i on which the operator starts.
        drive: Steps {"terms": [...], "duration": 0.5} that add to H in turn. One of duration 0 is a kick.
        repeat: Whether the drive is periodic.
        project: Whether to drop the state's part outside the model's sectors, in place of refusing it.
        device: "auto", "cpu" or "gpu".

    Returns:
        A row for each time, with `time`, `fidelity` = |<psi|psi(t)>|^2, Re <O> for each operator, and `entropy`.
        Its `attrs` hold the `revival` (period, height and decay time) and the `thermal` value of each column.

    >>> ring = mpiscar.model("pxp", n=12, boundary="periodic")
    >>> mpiscar.quench(ring, "10", [0, 10], {"walls": ("01 + 10", 1 / 12)})["walls"].round(6).tolist()
    [1.0, 0.729655]
    """
    from mpiscar.parallel.mpi.world import world

    if isinstance(model, Mapping):
        model = model_table(model, source="model")
    if not isinstance(model, ModelTable):
        raise InputError(f"The model must come from mpiscar.model(...), and not be a {type(model).__name__}.")
    keys = {"times": times, "operators": operators, "profiles": profiles, "entropy": entropy}
    keys |= {"drive": drive, "repeat": repeat, "project": project, "device": device}
    return run_quench(model, state, {key: value for key, value in keys.items() if value is not None}, world())


def run_quench(table: ModelTable, state: Any, keys: dict[str, Any], comm: Communicator = SERIAL) -> "pd.DataFrame":
    """Collective. `keys` are those of `[quench]`, and `state` may also be one of the forms that only Python has."""
    given = from_python(table.build(), state)
    settings = validated(QuenchTable, keys if given else keys | {"state": state}, source="quench")
    problem = quench_of(table, settings, given)
    resources = choose_resources(problem, describe_machine(comm, Path.cwd(), None), settings.device)
    curves = evolve(problem, comm, gpu=resources.gpu, workspace_bytes=resources.workspace_bytes)
    return frame({"time": problem.times, **curves.columns}, summary(problem, curves))


def quench_of(table: ModelTable, settings: QuenchTable, state: SparseState | None = None) -> Quench:
    """Whatever does not fit the model is refused."""
    model = table.build()
    state = (state or from_settings(model, settings)).within(model, project=settings.project)
    times = times_of(settings)
    drive = _drive(table, settings)
    if not drive.is_constant and times.min() < 0:
        raise InputError("quench.times: a drive starts at t = 0. Give no negative time.")
    entropy = None
    if settings.entropy:
        sites = checked_sites(model.n // 2 if settings.entropy is True else settings.entropy, model.n)
        entropy = partial(_entropy, sites)
    return Quench(model, state, times, drive, _operators(model, settings), entropy)


def times_of(settings: QuenchTable) -> np.ndarray:
    times = settings.times
    return np.linspace(times.start, times.stop, times.count) if isinstance(times, TimesTable) else np.array(times)


def summary(problem: Quench, curves: Curves) -> dict[str, Any]:
    """All that a quench found besides its curves, as JSON values. A decay time of None is infinite."""
    revival = first_revival(problem.times, curves.columns["fidelity"])
    thermal = curves.thermal
    return {
        "revival": revival and {key: value if math.isfinite(value) else None for key, value in asdict(revival).items()},
        "thermal": thermal.values if thermal else {},
        "energy": thermal and thermal.energy,
        "beta": thermal and thermal.beta,
        "error_bound": float(curves.error_bound),
        "dimension": curves.dimension,
    }


def frame(columns: Mapping[str, np.ndarray], found: Mapping[str, Any]) -> "pd.DataFrame":
    import pandas as pd

    table = pd.DataFrame(columns)
    table.attrs.update(found)
    return table


def _entropy(sites: tuple[int, ...], space: Space, amplitudes: np.ndarray) -> float:
    from mpiscar.analysis.entanglement import bipartition

    return bipartition(space.sites, sites).entropy(amplitudes[None, :]).item()


def _operators(model: Model, settings: QuenchTable) -> dict[str, Operator]:
    lattice = model.lattice
    terms = [(name, term.build(lattice, name)) for name, term in settings.operators.items()]
    for name, term in settings.profiles.items():
        placements = term.build(lattice, name).split()
        is_one_a_site = len({sites[0] for sites, _ in placements}) == len(placements)
        for sites, placement in placements:
            suffix = "_".join(map(str, sites[:1] if is_one_a_site else sites))
            terms.append((f"{name}_{suffix}", placement))
    operators = {}
    for name, built in terms:
        if name in operators:
            raise InputError(f"quench: two columns would be called {name!r}. Rename one, or list each site once.")
        operators[name] = expand([built], lattice)
    return operators


def _drive(table: ModelTable, settings: QuenchTable) -> Drive:
    static = table.build().operator
    steps = [_step(table, step, number) for number, step in enumerate(settings.drive, 1)]
    if not steps or not settings.repeat:
        return Drive((*steps, Step(static, math.inf)))
    if not any(step.duration for step in steps):
        raise InputError("quench.drive: a period takes no time. Add a step such as {duration = 1}, or repeat = false.")
    return Drive(tuple(steps)) if len(steps) > 1 else Drive.constant(steps[0].hamiltonian)


def _step(table: ModelTable, step: StepTable, number: int) -> Step:
    model = table.build()
    seed = f"{table.disorder_seed}/drive {number}"
    try:
        terms = tuple(term.build(model.lattice, f"{seed}/{index}") for index, term in enumerate(step.terms))
        added = replace(model, terms=terms).operator  # a model checks that it is Hermitian and keeps its sectors
    except InputError as error:
        raise InputError(f"quench.drive[{number}]: {error}") from None
    default = 1.0 if step.duration else 0.0
    return Step((default if step.static is None else step.static) * model.operator + added, step.duration)
