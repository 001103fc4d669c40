import numpy as np
import pytest

import mpiscar
from mpiscar.analysis.level_statistics import GOE, GUE
from mpiscar.report import general, levels, revivals, towers


def ratios_of(energies):
    gaps = np.diff(np.sort(energies))
    return np.minimum(gaps[1:], gaps[:-1]) / np.maximum(gaps[1:], gaps[:-1])


def random_matrix_levels(generator, size=1000):
    matrix = generator.normal(size=(size, size))
    return np.linalg.eigvalsh(matrix + matrix.T)


@pytest.mark.parametrize(
    ("levels_of", "ensemble", "words"),
    [
        (random_matrix_levels, GOE, "levels repel as a chaotic model's do"),
        (random_matrix_levels, GUE, "less than a chaotic model's do"),
        (lambda generator: generator.random(3000), GOE, "do not repel"),
        (
            lambda generator: np.concatenate([random_matrix_levels(generator) for _ in range(2)]),
            GOE,
            "do not repel",
        ),
        (lambda generator: np.cumsum(generator.random(3000) ** 6), GOE, "cluster more than either"),
        (lambda generator: np.arange(500) + 0.1 * generator.random(500), GOE, "more evenly spaced"),
        (lambda generator: np.cumsum([1, 5, 4, 1, 2]), GOE, "too large to tell"),
    ],
    ids=["GOE", "GOE for GUE", "Poisson", "two GOEs", "clusters", "ladder", "few"],
)
def test_only_chaotic_levels_are_called_so(levels_of, ensemble, words):
    assert words in levels.reading(ratios_of(levels_of(np.random.default_rng(0))), ensemble)


def test_the_short_pxp_chains_ratio_is_no_sign_of_chaos(pxp_run):
    caption = levels.level_spacings(pxp_run.findings).caption
    assert "is 0.419" in caption and "do not repel" in caption
    assert "too few levels to show that the other states are thermal" in pxp_run.reason


def test_captions_give_the_runs_own_numbers(xorx, pxp_run):
    table = xorx.table()
    scars = table.loc[xorx.scars()["row"]]
    assert f"is {scars['entropy'].median():.3g} for 6 scars" in general.entropy_and_participation(xorx.findings).caption
    marked = (table.drop(scars.index)["q"] > 0.5).sum()
    assert f"and {marked} of 1,018 states that are no scars" in general.scores(xorx.findings).caption
    assert f"known scars, 1.00 at t = {2 * np.pi / 3.8:.3g}" in revivals.revivals(xorx.findings).caption

    weight = pxp_run.table().loc[pxp_run.scars()["row"], "reference_overlap"].sum()
    assert f"has {weight:.0%} on" in towers.towers(pxp_run.findings).caption


def test_a_reference_state_without_scars_is_said_to_have_none():
    model = {"name": "custom", "n": 8, "terms": ["ZZ", ["X", 0.9], ["Z", 0.8]], "reference": "0010"}
    run = mpiscar.run({"model": model, "dask": {"mode": "serial"}}, until="analyze")
    assert "None is a scar" in towers.towers(run.findings).caption
