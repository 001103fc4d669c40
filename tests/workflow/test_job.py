import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpiscar.errors import InputError
from mpiscar.settings import validated
from mpiscar.workflow.job import Job
from tests.support import ROOT

CLEAN = '[model]\nname = "xorx"\nn = 12\nn_dw = [2]\ndelta = 0.1\nJ = 1.0\n[spectrum]\nmethod = "shift-invert"\n'


def load(tmp_path, content):
    path = tmp_path / "a job é.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Job.load(path)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN.replace("1.0", "1").replace("0.1", "1e-1").replace("12", "12.0"),
        CLEAN.replace("[2]", "2").replace("shift-invert", "Shift_Invert").replace('"xorx"', '" XorX "'),
        CLEAN.replace("[2]", "[2, 2]").replace("0.1", '"0.1"'),
    ],
)
def test_files_as_people_save_them_mean_the_same(tmp_path, content):
    assert load(tmp_path, content).record() == load(tmp_path, CLEAN).record()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("delta", "detla", "unknown key 'detla'. Did you mean 'delta'"),
        ("[spectrum]", "[spectra]", "Did you mean 'spectrum'"),
        ("delta", "omega", "unknown key 'omega'"),
        ('"xorx"', '"xor"', "Did you mean 'xorx'"),
        ('name = "xorx"', "", "name is missing"),
        ("n = 12", "", "model.n: this is required"),
        ("n = 12", "n = 0", "model.n: .* 2"),
        ("n = 12", "n = 1000", "model.n: .* 62"),
        ("n = 12", "n = 12.5", "model.n"),
        ("n = 12", "n = true", "cannot be true or false"),
        ("n = 12", "n = 12\nN = 14", "given twice"),
        ("[2]", "[6]", "from 0 to 5"),
        ("[2]", "[]", "model.n_dw"),
        ("0.1", "nan", "model.delta: .*finite"),
        ("0.1", "-inf", "model.delta: .*finite"),
        ("0.1", "1e300", "out of range"),
        ("0.1", "0,1", "not valid TOML.*line 5"),
        ("0.1", '0.1\nterms = [["Z", nan]]', r"terms\[1\].coupling.*finite"),
        ('"shift-invert"', '"lanczos"', "spectrum.method: .*Choose from .*filter"),
        ("[spectrum]", "[spectrum]\nwindow = [2, 1]", r"reversed. Write window = \[1.0, 2.0\]"),
        ("[spectrum]", "[spectrum]\nwindow = [1, 2]\ntarget = 1", "not both"),
        ("[spectrum]", "[spectrum]\ncount = 5", "count needs a target"),
        ("[spectrum]", '[spectrum]\ntarget = "middle"', "spectrum.target"),
        ("[spectrum]", "[spectrum]\nmemory = 16", "with a unit"),
        ("[spectrum]", "[spectrum]\nblocks = [{flip = 1}]", "no spin-flip label"),
        ("[spectrum]", "[sweep]\nmodel.detla = [1, 2]\n[spectrum]", "Did you mean 'delta'"),
        ("[spectrum]", "[sweep]\nmodel.n = [12, 3]\n[spectrum]", r"at \{'model.n': 3\}"),
        ("[spectrum]", "[sweep]\nmodel.delta = 0.2\n[spectrum]", "needs a list"),
        ("[spectrum]", "[sweep]\nseed = {range = 1000000000000}\n[spectrum]", "the limit is 10,000"),
    ],
)
def test_bad_jobs_name_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN.replace(old, new))


def test_unreadable_files_name_the_cause(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load(tmp_path, CLEAN.encode("utf-16"))
    for path in (tmp_path, tmp_path / "absent.toml"):
        with pytest.raises(InputError, match="Cannot read the job file"):
            Job.load(path)


SHIPPED = sorted((ROOT / "jobs").rglob("*.toml"))


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_shipped_jobs_are_valid_and_survive_their_own_record(path):
    record = json.loads(json.dumps(Job.load(path).record()))
    assert validated(Job, record, source="record").record() == record


SCALARS = st.one_of(
    st.integers(-2, 9), st.floats(), st.booleans(), st.sampled_from(["", "01", "ZZ", "+- + -+", "scars", "periodic"])
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["operators", "coupling", "sites", "repeat", "k", "01", "range"]), inner, max_size=2
        )
    ),
    max_leaves=5,
)
KEYS = {
    "model": ["n", "terms", "n_dw", "boundary", "particles", "frozen", "reference", "scars", "raising", "vacuum", "J"],
    "spectrum": ["window", "target", "count", "blocks", "memory", "prove"],
    "sweep": ["seed", "model.n", "model.terms.1.coupling", "model.n.x", "spectrum.window", "values", "keep_vectors"],
}


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.sampled_from(["xorx", "pxp", "ssh", "custom"]), st.sampled_from(list(KEYS)), st.data())
def test_any_value_is_accepted_or_refused_with_a_message(name, table, data):
    job = {"model": {"name": name, "n": 6, "terms": ["ZZ"]}}
    job[table] = job.get(table, {}) | {data.draw(st.sampled_from(KEYS[table])): data.draw(VALUES)}
    try:
        accepted = validated(Job, job, source="job")
    except InputError as error:
        assert str(error).startswith("job: ")
    else:
        assert validated(Job, accepted.record(), source="job").identity() == accepted.identity()
