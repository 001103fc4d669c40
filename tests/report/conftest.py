import pytest

import mpiscar
from tests.report.support import XORX


@pytest.fixture(scope="session")
def xorx(tmp_path_factory):
    return mpiscar.run(XORX, tmp_path_factory.mktemp("xorx"))
