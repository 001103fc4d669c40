"""A job's chain at another length. What it says of single sites is kept at both ends, and cut from the middle."""

from dataclasses import dataclass
from typing import Any

from mpiscar.errors import InputError
from mpiscar.models.table import ModelTable


def resized(table: ModelTable, n: int, every_filling: bool = False) -> ModelTable | None:
    """The model on n sites, at the same filling or at all of them. None where there is no such model.

    >>> import mpiscar
    >>> bonds = {"operators": "ZZ", "sites": [[site, site % 12 + 1] for site in range(1, 13)]}
    >>> short = resized(mpiscar.model("custom", n=12, frozen=[1, 12], terms=[bonds]), 4)
    >>> short.frozen, short.terms[0].sites
    ((1, 4), ((1, 2), (2, 3), (3, 4), (4, 1)))
    """
    record = table.record()
    cut = _Cut(table.n, n)
    changes: dict[str, Any] = dict.fromkeys(table.counts if every_filling else ())
    try:
        if record.get("frozen"):
            changes["frozen"] = [cut.moved(site) for site in record["frozen"] if cut.keeps(site)]
        for key in ("terms", "raising"):
            changes[key] = [cut.term(term) for term in record.get(key, ())]
            changes[key] = [term for term in changes[key] if term.get("sites") != []]
        return table.resized(n, **changes)
    except InputError:
        return None


@dataclass(frozen=True)
class _Cut:
    """The sites from the middle of the new chain onwards are those at the end of the old one."""

    old: int
    new: int

    def keeps(self, site: int) -> bool:
        return site <= min(self.new, self.old) // 2 or self._is_right(site)

    def moved(self, site: int) -> int:
        return site + self.new - self.old if self._is_right(site) else site

    def _is_right(self, site: int) -> bool:
        return site > min(self.new, self.old) // 2 + max(self.old - self.new, 0)

    def term(self, term: dict[str, Any]) -> dict[str, Any]:
        values = term["coupling"]["values"]
        if self.new == self.old or (term.get("sites") is None and values is None):
            return term
        if self.new > self.old:
            raise InputError("A term that lists its sites or couplings says nothing of a longer chain.")
        places = range(1, len(values) + 1) if term.get("sites") is None else term["sites"]
        kept = [number for number, place in enumerate(places) if self.keeps(self._start(place))]
        sites = None if term.get("sites") is None else [self._placed(places[number]) for number in kept]
        coupling = term["coupling"] | {"values": values and [values[number] for number in kept]}
        return term | {"sites": sites, "coupling": coupling}

    def _start(self, place: int | list[int]) -> int:
        """The site from which the others lie nearest to the right, round a ring if need be."""
        if isinstance(place, int):
            return place
        return min(place, key=lambda start: max((site - start) % self.old for site in place))

    def _placed(self, place: int | list[int]) -> int | list[int]:
        if isinstance(place, int):
            return self.moved(place)
        start = self._start(place)
        return [(self.moved(start) - 1 + (site - start) % self.old) % self.new + 1 for site in place]
