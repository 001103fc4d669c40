"""The presets' effective models, under the names that the manual gives them. The code is in `mpiscar.models`."""

import sys

from mpiscar.models import EFFECTIVE_MODELS

for _module in EFFECTIVE_MODELS:
    _name = _module.__name__.rpartition(".")[2]
    globals()[_name] = _module
    sys.modules[f"{__name__}.{_name}"] = _module  # so that `import mpiscar.chains.NAME` works too
