"""One description of a network: a list of gates that read their angles from one vector.

The sites' qubits come first, in order, and then the ancillas, which start in |0>. A state's score q is the
probability that the output qubit reads 1. Gates use the standard Pauli matrices, with R_P(a) = exp(-i a P / 2):

    u3(a, b, c) = Rz(c) Ry(b) Rz(a)
    cu3         = u3 on the second qubit where the first is 1
    w           = Rzz Ryy Rxx (u3 x u3)
"""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import TypeAdapter, ValidationError

from mpiscar.errors import InputError
from mpiscar.files import digest

if TYPE_CHECKING:
    from qiskit import QuantumCircuit

FORMAT = "mpiscar-network"
FORMAT_VERSION = 2  # version 1 had no `checksum`, `site_qubits` or `variants`
MAX_QUBITS = 62

# kind: (qubits, angles). Each is the QuantumCircuit method of that name.
ELEMENTARY = {
    **dict.fromkeys(("rx", "ry", "rz"), (1, 1)),
    **dict.fromkeys(("rxx", "ryy", "rzz", "cry", "crz"), (2, 1)),
    **dict.fromkeys(("cx", "cz"), (2, 0)),
}
_ZYZ = ("rz", "ry", "rz")
# kind: its elementary gates in order of time, one angle each, with the positions of their qubits.
COMPOSITE: dict[str, list[tuple[str, tuple[int, ...]]]] = {
    "u3": [(kind, (0,)) for kind in _ZYZ],
    "cu3": [(f"c{kind}", (0, 1)) for kind in _ZYZ],
    "w": [
        *((kind, (side,)) for side in (0, 1) for kind in _ZYZ),
        *((kind, (0, 1)) for kind in ("rxx", "ryy", "rzz")),
    ],
}
SHAPES = ELEMENTARY | {"u3": (1, 3), "cu3": (2, 3), "w": (2, 9)}


@dataclass(frozen=True)
class Gate:
    """`parameters` index the network's angles, so gates share an angle by naming the same index."""

    kind: str
    qubits: tuple[int, ...]
    parameters: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        if self.kind not in SHAPES:
            raise InputError(f"unknown gate {self.kind!r}; the kinds are {', '.join(SHAPES)}")
        qubits, angles = SHAPES[self.kind]
        if not len(self.qubits) == len(set(self.qubits)) == qubits or len(self.parameters) != angles:
            raise InputError(f"{self} needs {qubits} distinct qubits and {angles} parameters")

    def elementary(self) -> Iterator["Gate"]:
        if self.kind in ELEMENTARY:
            yield self
            return
        for (kind, sides), parameter in zip(COMPOSITE[self.kind], self.parameters, strict=True):
            yield Gate(kind, tuple(self.qubits[side] for side in sides), (parameter,))


@dataclass(frozen=True, kw_only=True)
class Variant:
    """Other angles for the same gates: from another `restart`, or from a `test` that was denied some of the scars."""

    role: Literal["restart", "test"]
    threshold: float
    angles: tuple[float, ...]


@dataclass(frozen=True, kw_only=True, repr=False)
class Network:
    """A circuit on `sites` sites of `site_qubits` qubits each, and `ancillas` more qubits.

    A state is marked if q > `threshold`. A `sliding` network is placed on every window of `sites` neighbours, and q is
    the mean over the windows. `training` records how it was made and how well it did.
    """

    sites: int
    site_qubits: int = 1
    ancillas: int = 0
    output: int
    sliding: bool = False
    threshold: float = 0.5
    training: dict[str, Any] = field(default_factory=dict, compare=False)
    gates: tuple[Gate, ...]
    angles: tuple[float, ...]
    variants: tuple[Variant, ...] = field(default=(), compare=False)

    def __post_init__(self) -> None:
        if self.sites < 1 or self.site_qubits < 1 or self.ancillas < 0 or not 2 <= self.qubits <= MAX_QUBITS:
            raise InputError(f"a network needs a site, and 2 to {MAX_QUBITS} qubits in all")
        if not 0 <= self.output < self.qubits:
            raise InputError(f"the output qubit {self.output} is not one of the {self.qubits} qubits")
        if not 0 <= self.threshold <= 1 or not all(map(math.isfinite, self.angles)):
            raise InputError("a network needs finite angles and a threshold between 0 and 1")
        for gate in self.gates:
            if not all(0 <= qubit < self.qubits for qubit in gate.qubits):
                raise InputError(f"{gate} lies outside the {self.qubits} qubits")
            if not all(0 <= index < len(self.angles) for index in gate.parameters):
                raise InputError(f"{gate} reads past the {len(self.angles)} angles")
        for variant in self.variants:
            if len(variant.angles) != len(self.angles):
                raise InputError(f'a variant does not have {len(self.angles)} angles. Delete the "variants"')

    def __repr__(self) -> str:
        return f"<Network: {self.kind}, {self.sites} sites, {self.qubits} qubits, {len(self.angles)} angles>"

    @property
    def inputs(self) -> int:
        """The qubits that hold the state."""
        return self.sites * self.site_qubits

    @property
    def qubits(self) -> int:
        return self.inputs + self.ancillas

    @property
    def kind(self) -> str:
        """What the table's `classifier` column says."""
        return "sliding" if self.sliding else "whole-chain"

    def with_angles(self, angles: Iterable[float]) -> Self:
        return replace(self, angles=tuple(map(float, angles)), variants=())

    def with_role(self, role: str) -> list[Self]:
        """The variants of one role, each as a network."""
        chosen = [variant for variant in self.variants if variant.role == role]
        return [replace(self.with_angles(variant.angles), threshold=variant.threshold) for variant in chosen]

    def to_qiskit(self) -> "QuantumCircuit":
        """The circuit in standard gates, without measurements. `metadata["output_qubit"]` gives q."""
        from qiskit import QuantumCircuit

        circuit = QuantumCircuit(self.qubits, name="qcnn", metadata={"output_qubit": self.output})
        for gate in self.gates:
            for part in gate.elementary():
                getattr(circuit, part.kind)(*(self.angles[index] for index in part.parameters), *part.qubits)
        return circuit

    def to_qasm(self) -> str:
        """OpenQASM 3, ending with the measurement of the output qubit."""
        from qiskit import ClassicalRegister, qasm3

        circuit = self.to_qiskit()
        circuit.add_register(ClassicalRegister(1, "scar"))
        circuit.measure(self.output, 0)
        return qasm3.dumps(circuit)

    def to_json(self) -> str:
        """Readable text, a gate to a line, that `from_json` turns back into an equal network."""
        lists = {"gates": list(map(vars, self.gates)), "variants": list(map(vars, self.variants))}
        content = vars(self) | lists
        header = {"format": FORMAT, "format_version": FORMAT_VERSION, "checksum": digest(content)}
        texts = {name: json.dumps(value) for name, value in (header | content).items()}
        for name, items in lists.items():
            if items:
                texts[name] = "[\n" + ",\n".join(f"    {json.dumps(item)}" for item in items) + "\n  ]"
        return "{\n" + ",\n".join(f'  "{name}": {text}' for name, text in texts.items()) + "\n}\n"

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """A file that was written by hand needs no checksum. Where there is one, it must hold."""
        try:
            fields: Any = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"it is not JSON ({error})") from None
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise InputError(f'it lacks "format": "{FORMAT}"')
        if (version := fields.pop("format_version", None)) not in range(1, FORMAT_VERSION + 1):
            raise InputError(f"its format version is {version}, and this mpiscar reads 1 to {FORMAT_VERSION}")
        if "checksum" in fields and fields.pop("checksum") != digest(fields):
            raise InputError(
                'it has changed since it was written. If you edited it on purpose, delete its "checksum" line. '
                "If not, it is damaged: restore it, or train it again"
            )
        if unknown := sorted(fields.keys() - cls.__dataclass_fields__):
            raise InputError(f"it has the unknown key {unknown[0]!r}")
        try:
            return TypeAdapter(cls).validate_python(fields)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise InputError(f"{place}: {first['msg']}" if place else first["msg"]) from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        try:
            return cls.from_json(Path(path).read_bytes())
        except (OSError, InputError) as error:
            raise InputError(f"cannot read the network {path}: {error}") from None


class Builder:
    """Collects gates, and numbers their angles."""

    def __init__(self) -> None:
        self._gates: list[Gate] = []
        self._angles = 0

    def add(self, kind: str, *places: tuple[int, ...], shared: bool = False) -> None:
        """A gate on each tuple of qubits: all with the same new angles if `shared`, else each its own."""
        count = SHAPES[kind][1]
        for index, qubits in enumerate(places):
            if index == 0 or not shared:
                self._angles += count
            self._gates.append(Gate(kind, qubits, tuple(range(self._angles - count, self._angles))))

    def network(self, *, sites: int, ancillas: int = 0, output: int) -> Network:
        """The untrained network, with every angle 0."""
        angles = (0.0,) * self._angles
        return Network(sites=sites, ancillas=ancillas, output=output, gates=tuple(self._gates), angles=angles)
