import ast
import pickle
import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest

import mpiscar
from mpiscar.errors import InputError
from mpiscar.models import MODELS, Lattice, Model, ModelTable, Sector, preset
from mpiscar.workflow.job import Job
from tests.support import ROOT


def words_in_code(path):
    """The line and text of each name and string, leaving out docstrings."""
    tree = ast.parse(path.read_text())
    prose = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if id(node) not in prose and hasattr(node, "lineno"):
            yield from ((node.lineno, value) for _, value in ast.iter_fields(node) if isinstance(value, str))


def test_no_presets_name_appears_in_code_outside_models():
    names = "|".join(re.escape(name).replace(r"\-", ".?") for name in MODELS)
    pattern = re.compile(f"(?<![a-z])({names})(?![a-z]| -N )", re.IGNORECASE)  # `ssh -N` is the command
    found = [
        f"{path.relative_to(ROOT)}:{line}"
        for path in (ROOT / "mpiscar").rglob("*.py")
        if path.parent.name != "models"
        for line, text in words_in_code(path)
        if pattern.search(text)
    ]
    assert not found


@pytest.mark.parametrize("name", MODELS)
def test_each_template_is_a_job_of_its_preset(name):
    job = Job(**tomllib.loads(MODELS[name].template))
    assert type(job.model) is MODELS[name].settings
    assert pickle.loads(pickle.dumps(job.model.build())) == job.model.build()  # as ranks and workers get it


def test_a_preset_from_outside_is_solved():
    @preset("ising")
    class Ising(ModelTable):
        title = "Ising ring"
        field: float = 1.0

        def define(self):
            lattice = Lattice(self.n, ring=True)
            terms = (lattice.term("ZZ", -1), lattice.term("X", -self.field))
            return Model(self.name, lattice, terms, (Sector(lattice),))

    try:
        table = mpiscar.model("ising", n=6)
        assert repr(table) == "<Ising ring, n = 6, field = 1; dimension 64>"
        assert np.linalg.eigvalsh(table.matrix().toarray())[0] == pytest.approx(-2 / np.sin(np.pi / 12))
        assert Job(**tomllib.loads(MODELS["ising"].template)).model.n == 12
    finally:
        MODELS.remove("ising")
    with pytest.raises(InputError, match="no model 'ising'"):
        mpiscar.model("ising", n=6)


def test_a_resized_model_keeps_its_filling():
    assert mpiscar.model("xorx", n=24, n_dw=6).resized(12).n_dw == (3,)
    assert mpiscar.model("ssh", n=24, particles=5).resized(12).build().sector().label == 6
    assert mpiscar.model("custom", n=24, particles=8, terms=["Z"]).resized(12).particles == (4,)


def test_the_manuals_effective_models_import_in_both_ways():
    code = (
        "import mpiscar.chains.effective_xorx; from mpiscar.chains import effective_pxp; "
        "from mpiscar.chains.effective_xorx import BOUND_STATES; "
        "print(*mpiscar.chains.effective_xorx.BOUND_STATES, effective_pxp.quasimodes.__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "ferro antiferro quasimodes\n"
