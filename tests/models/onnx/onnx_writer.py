"""Writes small ONNX files, by the field numbers of onnx.proto."""

from pathlib import Path

import numpy as np


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, value):
    if isinstance(value, list):
        return b"".join(field(number, each) for each in value)
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    content = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(content)) + content


def node(output, op, inputs, **attributes):
    """An attribute is an integer or a list of them."""
    listed = [
        field(1, name)
        + (
            field(8, value) + field(20, 7)
            if isinstance(value, list)
            else field(3, value) + field(20, 2)
        )
        for name, value in attributes.items()
    ]
    return field(1, field(1, inputs) + field(2, output) + field(4, op) + field(5, listed))


def weight(name, array):
    kind, dtype = (7, np.int64) if array.dtype.kind == "i" else (1, np.float32)
    content = array.astype(dtype).tobytes()
    return field(
        5, field(1, list(array.shape)) + field(2, kind) + field(8, name) + field(9, content)
    )


def save(path, shape, parts, output):
    """The model's one input is the floats "x"."""
    tensor = field(1, 1) + field(2, field(1, [field(1, size) for size in shape]))
    ports = field(11, field(1, "x") + field(2, field(1, tensor))) + field(12, field(1, output))
    Path(path).write_bytes(field(8, field(2, 17)) + field(7, b"".join(parts) + ports))
    return path


def save_cast(path, shape, dtype):
    """A model that gives its input "x", of any type, as the floats "y"."""
    kind = {"float32": 1, "uint8": 2, "int32": 6, "float16": 10}[np.dtype(dtype).name]
    tensor = field(1, kind) + field(2, field(1, [field(1, size) for size in shape]))
    ports = field(11, field(1, "x") + field(2, field(1, tensor))) + field(12, field(1, "y"))
    graph = node("y", "Cast", ["x"], to=1) + ports
    Path(path).write_bytes(field(8, field(2, 17)) + field(7, graph))
    return path
