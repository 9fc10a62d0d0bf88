"""Spark's ``xxhash64`` of Arrow columns, by which a held row gets the key that it would have in Spark."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh64_intdigest

from spark_imbal.kernels import arrays
from spark_imbal.kernels.random.hashing import SPARK_SEED, absorb_int, absorb_long

_DIGITS_IN_LONG = 18


def hash_rows(columns: Iterable[pa.Array | np.ndarray], rows: int) -> np.ndarray:
    """Each value is hashed with the hash so far as its seed, and a null leaves that as it is."""
    states = np.full(rows, SPARK_SEED, dtype=np.uint64)
    for values in columns:
        states = _absorb(states, pa.array(values) if isinstance(values, np.ndarray) else arrays.whole(values))
    return states.view(np.int64)


def _absorb(states: np.ndarray, values: pa.Array) -> np.ndarray:
    kind = values.type
    if values.null_count == len(values):
        return states
    if values.null_count:
        present = arrays.flags(values.is_valid())
        states = states.copy()
        states[present] = _absorb(states[present], values.drop_null())
        return states
    if pa.types.is_struct(kind):
        for part in values.flatten():
            states = _absorb(states, part)
        return states
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return _absorb_lists(states, values)
    if pa.types.is_decimal(kind):
        return _absorb_decimals(states, values)
    if pa.types.is_primitive(kind):
        absorb = absorb_long if kind.bit_width == 64 else absorb_int
        return absorb(states, _read_bits(values))
    return _absorb_bytes(states, values.cast(pa.large_binary()).to_pylist())


def _read_bits(values: pa.Array) -> np.ndarray:
    """Values of a fixed width as whole numbers. Every NaN has the same bits, and so have both zeros."""
    if pa.types.is_temporal(values.type):
        values = values.view(arrays.integer_type(values.type))
    numbers = values.to_numpy(zero_copy_only=False)
    if not pa.types.is_floating(values.type):
        return numbers
    numbers = np.where(numbers == 0, 0, numbers).astype(numbers.dtype)
    numbers[np.isnan(numbers)] = np.nan
    return numbers.view(f"i{numbers.itemsize}")


def _absorb_lists(states: np.ndarray, lists: pa.Array) -> np.ndarray:
    lengths = pc.list_value_length(lists).to_numpy()
    starts = np.cumsum(lengths) - lengths
    values = lists.flatten()
    states = states.copy()
    rows = np.arange(len(lists))
    for slot in range(lengths.max()):
        rows = rows[lengths[rows] > slot]
        states[rows] = _absorb(states[rows], values.take(starts[rows] + slot))
    return states


def _absorb_decimals(states: np.ndarray, values: pa.Array) -> np.ndarray:
    """The digits without the point: as a long if they fit one, and else as Java's shortest bytes."""
    digits = values.view(pa.decimal128(values.type.precision, 0))
    if values.type.precision <= _DIGITS_IN_LONG:
        return absorb_long(states, digits.cast(pa.int64()).to_numpy())
    numbers = map(int, digits.to_pylist())
    shortest = [each.to_bytes(max(each, ~each).bit_length() // 8 + 1, "big", signed=True) for each in numbers]
    return _absorb_bytes(states, shortest)


def _absorb_bytes(states: np.ndarray, values: list[bytes]) -> np.ndarray:
    return np.fromiter(map(xxh64_intdigest, values, states.tolist()), np.uint64, len(values))
