"""Sets of sites as users name them."""

from collections.abc import Iterable
from numbers import Integral
from typing import Any

from mpiscar.errors import InputError


def checked_sites(sites: Any, n: int) -> tuple[int, ...]:
    """The ascending sites of a list, or of a cut: sites 1 to that one.

    >>> checked_sites(3, n=8), checked_sites([7, 2], n=8)
    ((1, 2, 3), (2, 7))
    """
    if _is_whole(sites):
        if not 1 <= sites < n:
            raise InputError(f"A cut lies after one of the sites 1 to {n - 1}, not {sites}.")
        return tuple(range(1, int(sites) + 1))
    is_list = isinstance(sites, Iterable) and not isinstance(sites, str | bytes) and getattr(sites, "ndim", 1) == 1
    listed = list(sites) if is_list else []
    if not listed or not all(map(_is_whole, listed)):
        raise InputError(f"Give a cut, or a list of sites such as [1, 2, 5], not {sites!r}.")
    for site in listed:
        if not 1 <= site <= n:
            raise InputError(f"There is no site {site}. Sites are numbered from 1 to {n}.")
        if listed.count(site) > 1:
            raise InputError(f"Site {site} is listed twice. Keep one.")
    return tuple(sorted(map(int, listed)))


def _is_whole(value: Any) -> bool:
    if isinstance(value, float):
        return value.is_integer()
    return isinstance(value, Integral) and not isinstance(value, bool)
