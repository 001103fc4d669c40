"""Every >>> example of the package, run in an empty folder with `mpiscar` and `np` at hand."""

import doctest
from importlib import import_module

import numpy as np
import pytest

import mpiscar
from tests.support import ROOT

MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted((ROOT / "mpiscar").rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("name", MODULES)
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"mpiscar": mpiscar, "np": np}
    results = doctest.testmod(import_module(name), extraglobs=names, optionflags=doctest.ELLIPSIS, verbose=False)
    assert results.attempted and not results.failed
