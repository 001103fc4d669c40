import json
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from qiskit.quantum_info import Operator, Statevector
from scipy.linalg import expm

from mpiscar.errors import InputError
from mpiscar.qcnn.engines.fusion import fuse, fused_circuit
from mpiscar.qcnn.layout import enhanced_qcnn
from mpiscar.qcnn.network import Builder, Gate, Network, Variant
from tests.qcnn.reference import random_network, random_states


@pytest.mark.parametrize("convolutions", [1, 2, 3])
def test_the_papers_angle_count(convolutions):
    assert len(enhanced_qcnn(12, convolutions=convolutions).angles) == 12 + 3 * (9 * convolutions + 3)


def test_a_preprocessing_layer_is_unshared():
    assert len(enhanced_qcnn(12, preprocessing=2).angles) == 75 + 2 * 9 * 12


def test_w_is_the_stated_product():
    builder = Builder()
    builder.add("w", (0, 1))
    a = np.random.default_rng(0).normal(size=9)
    x, y, z = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

    def rotation(pauli, angle):
        return expm(-0.5j * angle * pauli)

    def u3(a, b, c):
        return rotation(z, c) @ rotation(y, b) @ rotation(z, a)

    expected = np.kron(u3(*a[3:6]), u3(*a[:3]))
    for pauli, angle in zip((x, y, z), a[6:], strict=True):
        expected = rotation(np.kron(pauli, pauli), angle) @ expected
    assert np.allclose(Operator(builder.network(sites=2, output=0).with_angles(a).to_qiskit()).data, expected)


@pytest.mark.parametrize("seed", range(5))
def test_the_fused_circuit_gives_the_same_output(seed):
    rng = np.random.default_rng(seed)
    network, state = random_network(rng, 4), Statevector(random_states(rng, 16, 1, complex_=True)[:, 0])
    plain, fused = (state.evolve(circuit) for circuit in (network.to_qiskit(), fused_circuit(network)))
    assert np.allclose(plain.probabilities([network.output]), fused.probabilities([network.output]))


def test_gates_outside_the_light_cone_are_dropped():
    builder = Builder()
    builder.add("w", (2, 3), (0, 1), (1, 2), (2, 3), (4, 5))
    assert fuse(builder.network(sites=6, output=1)).pairs == [(2, 3), (0, 1), (1, 2)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_the_same_network_back(tmp_path, encoding):
    network = random_network(np.random.default_rng(1), 5, 1, sliding=True, threshold=0.7)
    (tmp_path / "net.json").write_text(network.to_json(), encoding=encoding, newline="\r\n")
    assert Network.load(tmp_path / "net.json") == network


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"format": "other"}, "lacks"),
        ({"format_version": 3}, "version is 3"),
        ({"treshold": 0.2}, "unknown key 'treshold'"),
        ({"output": 9}, "output qubit 9"),
        ({"angles": [0.1]}, "reads past"),
        ({"angles": [float("nan")] * 40}, "finite"),
        ({"sites": "many"}, "sites"),
        ({"gates": [{"kind": "toffoli", "qubits": [0]}]}, "unknown gate"),
        ({"gates": [{"kind": "cz", "qubits": [1, 1]}]}, "distinct"),
        ({"gates": [{"kind": "cz", "qubits": [-1, 1]}]}, "outside"),
    ],
)
def test_a_bad_file_is_refused_by_name(tmp_path, change, complaint):
    fields = json.loads(random_network(np.random.default_rng(0), 3).to_json()) | change
    del fields["checksum"]
    (tmp_path / "net.json").write_text(json.dumps(fields))
    with pytest.raises(InputError, match=rf"net\.json.*{complaint}"):
        Network.load(tmp_path / "net.json")


def test_no_flipped_bit_gives_another_network():
    plain = random_network(np.random.default_rng(2), 2, gates=2, training={"loss": 0.25})
    network = replace(plain, variants=(Variant(role="restart", threshold=0.5, angles=plain.angles),))
    text = network.to_json().encode()
    for place in np.random.default_rng(0).choice(8 * len(text), 600):
        flipped = bytearray(text)
        flipped[place // 8] ^= 1 << place % 8
        with suppress(InputError):
            assert Network.from_json(bytes(flipped)).to_json().encode() == text


def test_an_edited_file_names_the_remedy_which_works():
    edited = random_network(np.random.default_rng(0), 3).to_json().replace('"threshold": 0.5', '"threshold": 0.7')
    with pytest.raises(InputError, match='delete its "checksum" line'):
        Network.from_json(edited)
    without = "".join(line for line in edited.splitlines(keepends=True) if "checksum" not in line)
    assert Network.from_json(without).threshold == 0.7


def test_a_file_of_version_1_loads():
    gates = [{"kind": "ry", "qubits": [1], "parameters": [0]}]
    fields = {"format": "mpiscar-network", "format_version": 1, "sites": 2, "output": 1, "angles": [1], "gates": gates}
    assert Network.from_json(json.dumps(fields)) == Network(
        sites=2, output=1, gates=(Gate("ry", (1,), (0,)),), angles=(1,)
    )


def test_qasm_holds_the_gates_and_measures_the_output():
    gates = (Gate("ry", (1,), (0,)), Gate("cx", (1, 2)))
    text = Network(sites=3, output=2, gates=gates, angles=(0.25,)).to_qasm()
    assert text.startswith("OPENQASM 3")
    assert text.endswith("ry(0.25) q[1];\ncx q[1], q[2];\nscar[0] = measure q[2];\n")
