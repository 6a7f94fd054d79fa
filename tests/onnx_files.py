"""Tiny ONNX files, written field by field because the package onnx is not installed for tests."""


def _field(number, value):
    if isinstance(value, int):
        return bytes([number << 3]) + _varint(value)
    data = value.encode() if isinstance(value, str) else value
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _tensor(name, shape):
    sides = b"".join(_field(1, _field(1 if isinstance(side, int) else 2, side)) for side in shape)
    return _field(1, name) + _field(2, _field(1, _field(1, 1) + _field(2, sides)))


def write_network(path, operations, shape=(1, 1, "rows", "columns"), weights_file=None):
    """A chain of operations. "Add" doubles its input, and "Mul" takes one weight from a file."""
    graph = _field(2, "test")
    if weights_file:
        place = _field(13, _field(1, "location") + _field(2, weights_file)) + _field(14, 1)
        graph += _field(5, _field(1, 1) + _field(2, 1) + _field(8, "weight") + place)
    for at, operation in enumerate(operations):
        inputs = _field(1, f"v{at}") * (2 if operation == "Add" else 1)
        inputs += _field(1, "weight") if operation == "Mul" else b""
        graph += _field(1, inputs + _field(2, f"v{at + 1}") + _field(4, operation))
    graph += _field(11, _tensor("v0", shape)) + _field(12, _tensor(f"v{len(operations)}", shape))
    path.write_bytes(_field(1, 8) + _field(7, graph) + _field(8, _field(2, 17)))
    return path
