"""The layout of the `hardware` preset: few two-qubit gates, all between neighbours on a line."""

from mpiscar.qcnn.network import Builder, Network


def shallow_network(sites: int, *, layers: int = 1) -> Network:
    """An untrained network that pools both ends of the line towards its middle qubit, the output.

    A general one-qubit layer comes first. Each pooling step applies `layers` unshared Ryy Rxx gates to the
    outermost qubit and its neighbour, and retires the outer one. Without Rzz such a gate takes two CZs, so
    the network has 2 (sites - 1) layers of them and needs no swap and no ancilla.
    """
    builder = Builder()
    middle = sites // 2
    builder.add("u3", *((qubit,) for qubit in range(sites)))
    from_left = [(outer, outer + 1) for outer in range(middle)]
    from_right = [(outer, outer - 1) for outer in range(sites - 1, middle, -1)]
    for outer, inner in from_right + from_left:
        for layer in range(layers):
            if layer:
                builder.add("u3", (outer,))
            builder.add("rxx", (outer, inner))
            builder.add("ryy", (outer, inner))
            builder.add("u3", (inner,))
    return builder.network(sites=sites, output=middle)
