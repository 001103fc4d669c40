"""Compiled kernels are cached by all of their sources."""

import os
import subprocess
import sys

HELPER = "from mpiscar.jit import inline\n\nFACTOR = {factor}\n\n@inline\ndef helper(x):\n    return x + {offset}\n"
CALLER = (
    "from helper import FACTOR, helper\nfrom mpiscar.jit import kernel\n\n"
    "@kernel\ndef caller(x):\n    return FACTOR * helper(x)\n"
)


def call(folder, **variables):
    program = "from caller import caller; print(caller(1), sum(caller.stats.cache_hits.values()))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache"), "PYTHONDONTWRITEBYTECODE": "1"} | variables
    return subprocess.check_output([sys.executable, "-c", program], cwd=folder, env=environment, text=True).split()


def test_editing_a_helper_recompiles_its_callers(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "helper.py").write_text(HELPER.format(factor=2, offset=1))
    assert call(tmp_path) == ["4", "0"]
    assert call(tmp_path) == ["4", "1"]
    (tmp_path / "helper.py").write_text(HELPER.format(factor=3, offset=5))
    assert call(tmp_path) == ["18", "0"]


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    from mpiscar import jit

    monkeypatch.setattr(os, "access", lambda *_: False)
    monkeypatch.setattr(jit, "_cache_root", jit._cache_root.__wrapped__)
    assert jit._cache_root() is None
    assert jit.kernel(lambda x: x + 1)(1) == 2
