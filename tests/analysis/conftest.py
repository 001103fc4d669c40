import pytest

from tests.analysis.runs import analysed


@pytest.fixture(scope="session")
def xorx_run():
    return analysed({"name": "xorx", "n": 12})


@pytest.fixture(scope="session")
def pxp_run():
    return analysed({"name": "pxp", "n": 12})
