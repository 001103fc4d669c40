import os

# Tests run side by side, and the processes that they start inherit this.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe")  # more ranks than cores

import pytest

from tests.runs import analysed


@pytest.fixture(scope="session")
def xorx_run():
    return analysed({"name": "xorx", "n": 12})


@pytest.fixture(scope="session")
def pxp_run():
    return analysed({"name": "pxp", "n": 12})
