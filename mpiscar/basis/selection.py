"""The blocks that a job asks for by their labels, or why there are none."""

from collections.abc import Mapping, Sequence

from mpiscar.basis.model import Model
from mpiscar.basis.operator import Operator, terms_at_fault
from mpiscar.basis.search import all_blocks, named_elements
from mpiscar.basis.sector import Sector
from mpiscar.basis.symmetry import MOMENTA, Symmetry
from mpiscar.errors import InputError, suggestion

_WORDS = {"k": "translation", "flip": "spin-flip", "reflection_flip": "combined reflection and spin-flip"}


def find_symmetries(model: Model, sector: Sector, wanted: Sequence[Mapping[str, int]] = ()) -> list[Symmetry]:
    """Every block of the sector, or those that match one of the (possibly partial) labels in `wanted`."""
    blocks = all_blocks(model, sector)
    if not wanted:
        return blocks.symmetries
    # A job that names a symmetry, and nothing that it moves, means that symmetry of the whole sector.
    names = {name for name, _ in named_elements(model.lattice)}
    moving = frozenset(key for labels in wanted if labels.keys() <= names for key in labels if key in blocks.moving)
    if moving and all(labels.keys() <= names for labels in wanted):
        whole = all_blocks(model, sector, moving)
        if moving <= _values(whole.symmetries).keys():
            blocks = whole

    values = _values(blocks.symmetries)
    chosen: set[Symmetry] = set()
    for labels in wanted:
        checked = {key: _checked(model, sector, values, key, value) for key, value in labels.items()}
        matches = [symmetry for symmetry in blocks.symmetries if _matches(symmetry, checked)]
        if not matches:
            raise InputError(
                f"spectrum.blocks asks for {dict(labels)}, but no block of sector {sector.label} has these labels "
                "together. Leave spectrum.blocks out, and `mpiscar plan` lists the blocks."
            )
        chosen.update(matches)
    return [symmetry for symmetry in blocks.symmetries if symmetry in chosen]


def _matches(symmetry: Symmetry, wanted: Mapping[str, int]) -> bool:
    labels = symmetry.labels if wanted.keys() <= symmetry.labels.keys() else dict(symmetry.alias)
    return wanted.items() <= labels.items()


def _values(symmetries: Sequence[Symmetry]) -> dict[str, list[int]]:
    pairs = sorted({pair for symmetry in symmetries for pair in (*symmetry.quantum_numbers, *symmetry.alias)})
    return {key: [value for other, value in pairs if other == key] for key, _ in pairs}


def _checked(model: Model, sector: Sector, values: dict[str, list[int]], key: str, value: int) -> int:
    if key not in values:
        raise InputError(
            f"spectrum.blocks asks for {key}, but the model has no {_WORDS.get(key, key)} label in sector "
            f"{sector.label}: {_obstacle(model, sector, key)}. Remove {key} from spectrum.blocks."
            + (f" {suggestion(key, list(values))}" if values else "")
        )
    if key in MOMENTA and -len(values[key]) < value < 0:
        return value % len(values[key])
    if value not in values[key]:
        raise InputError(f"spectrum.blocks asks for {key} = {value}. Choose from {values[key]}.")
    return value


def _obstacle(model: Model, sector: Sector, key: str) -> str:
    lattice = model.lattice
    element = next((element for name, element in named_elements(lattice) if name == key), None)
    if key in MOMENTA and not lattice.ring:
        return f"the {'chain' if lattice.is_chain else 'lattice'} is open"
    if element is None and lattice.frozen and key.endswith("flip"):
        return "flipping every spin leaves the sector"
    if element is None:
        return "the frozen sites break it" if key in dict(lattice.geometry.permutations) else "it was not found"
    if (sector.diagram.index(element.images(sector.diagram.witnesses)) < 0).any():
        return "that symmetry leaves the sector"

    def defect(operator: Operator) -> Operator:
        return (element.transformed(operator) - operator).within(sector.excluded)

    names = terms_at_fault(model.terms, lattice, defect)
    if not names:
        return "the other labels decide it"
    return f"{' and '.join(names)} {'breaks' if len(names) == 1 else 'break'} it"
