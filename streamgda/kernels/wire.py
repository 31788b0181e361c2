"""Reading a row that Python packed as a MessagePack array.

One call to msgspec hands over every value with its type, for less than Python takes to check the
types alone. The array holds the numeric features, then a code for each categorical one. A NumPy
vector comes as one binary value, of big-endian floats.
"""

from __future__ import annotations

import math

import numpy as np

from streamgda.data.values import LARGEST
from streamgda.kernels.compile import kernel
from streamgda.kernels.state import Sample

NIL, FLOAT64, UINT8, UINT64, INT8, INT64, ARRAY16 = 0xC0, 0xCB, 0xCC, 0xCF, 0xD0, 0xD3, 0xDC
BIN8, BIN32 = 0xC4, 0xC6
LAST_POSITIVE_FIXINT, FIRST_NEGATIVE_FIXINT = 0x7F, 0xE0


@kernel
def unpack(packed: bytes, sample: Sample) -> bool:
    """Fill the sample. False if a value is anything but None or a number within range."""
    values, codes, features = sample.values, sample.codes, sample.features
    head = packed[0]
    vector = BIN8 <= head <= BIN32
    if vector:
        start = 1 + (1 << (head - BIN8))
        length = (len(packed) - start) // 8
    else:
        start, length = (3, packed[1] << 8 | packed[2]) if head == ARRAY16 else (1, head & 15)
    if length != features + sample.texts:  # another thread has just added a feature
        return False
    at, gaps = np.uint64(start), 0
    for j in range(features + sample.texts):
        tag = FLOAT64 if vector else packed[at]
        at += np.uint64(not vector)
        if tag == FLOAT64:
            value = float(np.uint64(_big_endian(packed, at, 8)).view(np.float64))
            at += np.uint64(8)
        elif tag <= LAST_POSITIVE_FIXINT:
            value = float(tag)
        elif tag >= FIRST_NEGATIVE_FIXINT:
            value = float(tag) - 256
        elif tag == NIL:
            value = math.nan
        elif UINT8 <= tag <= INT64:
            size = 1 << (tag & 3)
            bits = _big_endian(packed, at, size)
            spare = 64 - 8 * size
            value = float(bits) if tag <= UINT64 else float(np.int64(bits) << spare >> spare)
            at += np.uint64(size)
        else:
            return False
        if j >= features:
            codes[j - features] = int(value)
            continue
        values[j] = value
        if not abs(value) <= LARGEST:
            if value == value:
                return False
            gaps += 1
    sample.gaps[0] = gaps
    return True


@kernel
def _big_endian(packed: bytes, at: np.uint64, size: int) -> np.uint64:
    bits = np.uint64(0)
    for i in range(size):
        bits = bits << np.uint64(8) | np.uint64(packed[at + np.uint64(i)])
    return bits
