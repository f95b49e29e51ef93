"""To Arrow and back by buffers. Arrow's own conversions import pandas, which takes longer than a filter."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa


def from_numbers(numbers: np.ndarray) -> pa.Array:
    data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(pa.from_numpy_dtype(numbers.dtype), len(numbers), [None, data])


def from_texts(texts: Sequence[str]) -> pa.Array:
    """None may have a NUL, as no cell does."""
    data = "\0".join(["", *texts, ""]).encode(errors="backslashreplace")
    marks = np.flatnonzero(np.frombuffer(data, np.uint8) == 0).astype(np.int64)
    buffers = map(pa.py_buffer, (marks - np.arange(len(marks)), data.translate(None, b"\0")))
    return pa.Array.from_buffers(pa.large_string(), len(texts), [None, *buffers])


def as_numpy(array: pa.Array) -> np.ndarray:
    """Of numbers or booleans, with no nulls."""
    if array.type != pa.bool_():
        return np.from_dlpack(array)
    bits = np.unpackbits(np.frombuffer(array.buffers()[1] or b"", np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def as_bytes(texts: pa.Array) -> np.ndarray:
    """Of texts of one length, (texts, bytes)."""
    _, offsets, data = texts.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
    return np.frombuffer(data, np.uint8)[start:stop].reshape(len(texts), -1)


def translated(texts: pa.Array, table: bytes) -> pa.Array:
    """As `bytes.translate` makes each."""
    _, offsets, data = texts.buffers()
    buffers = [None, offsets, pa.py_buffer(data.to_pybytes().translate(table))]
    return pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)
