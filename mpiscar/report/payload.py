"""Data for the page's scripts, as compressed text that nothing in it can break out of. assets/payload.js reads it.

A payload is base64 of gzip of: a line of JSON, and then the bytes of the arrays that it names. Each array is stored
byte plane by byte plane, as Blosc's shuffle does, so that gzip finds the bytes that hardly vary side by side.
"""

import base64
import gzip
import json
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

DIGITS = 4
"""The significant digits that `shortened` keeps."""

_DROPPED_BITS = 9  # of float32's 23, which leaves an error of under a third of the last digit
_LEVEL = 4  # of gzip. Level 9 takes eight times as long, to save 2%


def encode(content: Any) -> str:
    """`content` is JSON values, among which there may be NumPy arrays. These arrive flat."""
    planes: list[bytes] = []

    def set_aside(array: np.ndarray) -> dict[str, Any]:
        flat = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel()
        reference = {"dtype": flat.dtype.name, "length": len(flat), "offset": sum(map(len, planes))}
        planes.append(flat.view(np.uint8).reshape(-1, flat.itemsize).T.tobytes())
        return reference

    header = json.dumps(content, default=set_aside, allow_nan=False).encode()
    return compressed(b"".join([header, b"\n", *planes]))


def compressed(content: bytes) -> str:
    return base64.b64encode(gzip.compress(content, _LEVEL, mtime=0)).decode()


def labelled(values: ArrayLike) -> dict[str, Any]:
    """Values that are no numbers, as the `labels` that occur, and the place of each of the `values` among them."""
    places, labels = pd.factorize(np.asarray(values, str), sort=True)
    return {"values": places.astype(np.int32), "labels": labels.tolist()}


def shortened(values: ArrayLike) -> np.ndarray:
    """Single-precision numbers that print as `values` do to `DIGITS` digits, and whose last bits are zeros.

    >>> [f"{value:.4g}" for value in shortened([9.87649, -1.5e-20, 0.0, np.nan])]
    ['9.876', '-1.5e-20', '0', 'nan']
    """
    values = np.asarray(values, float)
    with np.errstate(all="ignore"):
        unit = 10.0 ** (np.floor(np.log10(np.abs(values))) - (DIGITS - 1))
        rounded = np.round(values / unit) * unit
        single = np.where(np.isfinite(rounded), rounded, values).astype(np.float32)
    half = np.uint32(1 << _DROPPED_BITS - 1)
    return ((single.view(np.uint32) + half) >> _DROPPED_BITS << _DROPPED_BITS).view(np.float32)
