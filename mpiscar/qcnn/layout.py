"""The enhanced QCNN of Feng et al. (npj Quantum Inf. 11, 42): preprocessing, convolution and pooling."""

from collections.abc import Sequence

from mpiscar.qcnn.network import Builder, Network


def enhanced_qcnn(
    sites: int, *, ancillas: int = 1, convolutions: int = 2, preprocessing: int = 0, shared: bool = True
) -> Network:
    """The untrained network.

    After `preprocessing` brick walls of unshared gates, each level has `convolutions` brick walls and then
    retires every second qubit, until two are left. With shared angles and no preprocessing, 12 sites and
    one ancilla take 12 + 3 (9 convolutions + 3) angles. The ancillas stand at the right and left ends of the
    line in turn, so a second one becomes the output.
    """
    builder = Builder()
    spare = range(sites, sites + ancillas)
    active = [*spare[1::2], *range(sites), *spare[::2]]
    for _ in range(preprocessing):
        builder.add("w", *_brick_wall(active))
    while len(active) > 2:
        for _ in range(convolutions):
            builder.add("w", *_brick_wall(active), shared=shared)
        builder.add("cu3", *((retired, kept) for kept, retired in _pairs(active)), shared=shared)
        active = active[::2]
    builder.add("w", tuple(active))
    builder.add("u3", (active[0],))
    return builder.network(sites=sites, ancillas=ancillas, output=active[0])


def _pairs(qubits: Sequence[int]) -> list[tuple[int, int]]:
    return list(zip(qubits[::2], qubits[1::2], strict=False))


def _brick_wall(qubits: Sequence[int]) -> list[tuple[int, int]]:
    return _pairs(qubits) + _pairs(qubits[1:])
