"""Load the user's own presets, columns, stages and methods, before the commands are made."""

import os
from pathlib import Path

from mpiscar.errors import InputError

VARIABLE = "MPISCAR_EXTENSIONS"
"""Python files, separated by colons. No job file and no stored run can name code to be executed."""


def load_extensions() -> None:
    """The files are run and not imported, so Dask sends what they define to its workers whole."""
    files = [Path(name).expanduser().resolve() for name in os.environ.get(VARIABLE, "").split(os.pathsep) if name]
    if files:
        os.environ[VARIABLE] = os.pathsep.join(map(str, files))  # a batch job may start in another folder
    for file in files:
        _run_file(file)


def _run_file(file: Path) -> None:
    import runpy
    import traceback

    if not file.is_file():
        raise InputError(f"{VARIABLE} names {file}, which is no file. Correct it, or unset it.")
    try:
        runpy.run_path(str(file))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(f"The extension {place} failed with {type(error).__name__}: {error}") from None
