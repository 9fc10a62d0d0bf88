"""Arrow columns to NumPy matrices and back."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_imbal.kernels.random.quotas import spread

Matrix = Any
"""A NumPy array of rows, or a SciPy CSR matrix."""

MISSING = 0
"""The code of a null category."""


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece."""
    if isinstance(column, pa.ChunkedArray):
        return column.combine_chunks()
    return column


def flags(column: pa.Array) -> np.ndarray:
    """Booleans without nulls, as NumPy's."""
    return whole(column).to_numpy(zero_copy_only=False)


def integer_type(kind: pa.DataType) -> pa.DataType:
    """The integers in which a date or a time is stored."""
    if kind.bit_width == 32:
        return pa.int32()
    return pa.int64()


def numbers(column: pa.Array | pa.ChunkedArray | np.ndarray) -> np.ndarray:
    """Doubles, with NaN for null. Dates and times count in their own unit."""
    if isinstance(column, np.ndarray):
        return column.astype(np.float64, copy=False)
    column = whole(column)
    if isinstance(column, pa.DoubleArray):
        return column.to_numpy(zero_copy_only=False)
    if pa.types.is_temporal(column.type):
        column = column.view(integer_type(column.type))
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def codes(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """A hash for each category, the same in every process, so that no list of categories is needed."""
    from pandas.util import hash_array

    encoded = whole(column).dictionary_encode()
    names = encoded.dictionary
    if not pa.types.is_string(names.type):
        names = names.cast(pa.string())
    hashes = hash_array(names.to_numpy(zero_copy_only=False), categorize=False).view(np.int64)
    hashes |= 1  # Odd, and so never MISSING.
    if pa.types.is_floating(column.type):
        hashes[np.isnan(numbers(encoded.dictionary))] = MISSING
    if not encoded.null_count:
        return hashes[encoded.indices.to_numpy()]
    return np.append(hashes, MISSING)[encoded.indices.fill_null(len(hashes)).to_numpy()]


def _lengths(lists: pa.Array) -> np.ndarray:
    return pc.list_value_length(lists).fill_null(0).to_numpy()


def is_sparse(vectors: pa.Array) -> np.ndarray:
    """Which of Spark's vectors are stored sparsely, which it marks with the type 0."""
    return flags(pc.equal(pc.struct_field(vectors, "type"), 0).fill_null(False))


def matrix(column: pa.Array | pa.ChunkedArray, width: int, sparse: bool) -> Matrix:
    """Vectors or arrays as a dense or CSR matrix. A null row is NaN when dense and empty when sparse."""
    column = whole(column)
    if pa.types.is_struct(column.type):
        lists = pc.struct_field(column, "values")
        has_indices = is_sparse(column)
    else:
        lists = column
        has_indices = np.zeros(len(column), dtype=bool)
    values = numbers(lists.flatten())
    lengths = _lengths(lists)
    if not sparse and not has_indices.any() and (lengths == width).all():
        return values.reshape(len(column), width)
    rows, slots = spread(lengths)
    if has_indices.any():
        indices = pc.struct_field(column, "indices").filter(pa.array(has_indices))
        slots[has_indices[rows]] = indices.flatten().to_numpy()
    if sparse:
        from scipy.sparse import csr_matrix

        return csr_matrix((values, slots, np.append(0, np.cumsum(lengths))), shape=(len(column), width), copy=True)
    dense = np.zeros((len(column), width))
    dense[rows, slots] = values
    dense[flags(column.is_null())] = np.nan
    return dense


def vectors_of_parts(indices: pa.Array, values: pa.Array) -> pa.Array:
    """What ``matrix`` reads, from each vector's indices, which are null when it is dense, and its values."""
    indices = whole(indices).cast(pa.list_(pa.int32()), safe=False)
    values = whole(values).cast(pa.list_(pa.float64()), safe=False)
    parts = [indices.is_null().cast(pa.int8()), indices, values]
    return pa.StructArray.from_arrays(parts, ["type", "indices", "values"], mask=values.is_null())


def lists_of(values: pa.Array, lengths: np.ndarray, kind: pa.DataType, null: np.ndarray | None = None) -> pa.Array:
    """Lists of the type ``kind`` that take these many of the values in turn."""
    offsets = np.append(0, np.cumsum(lengths))
    values = values.cast(kind.value_type)
    mask = None
    if null is not None and null.any():
        mask = pa.array(null)
    if pa.types.is_large_list(kind):
        return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), values, type=kind, mask=mask)
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), values, type=kind, mask=mask)


def vectors(rows: Matrix, as_sparse: np.ndarray, null: np.ndarray, kind: pa.DataType) -> pa.Array:
    """A matrix as Spark vectors of the struct type ``kind``."""
    if not isinstance(rows, np.ndarray):
        as_sparse = np.ones(len(null), dtype=bool)
        values = rows.data
        slots = rows.indices
        lengths = np.diff(rows.indptr)
    else:
        stored = (rows != 0) | ~as_sparse[:, None]
        values = rows[stored]
        _, slots = np.nonzero(stored[as_sparse])
        lengths = stored.sum(axis=1)
    fields = [
        pa.array(~as_sparse).cast(pa.int8()),
        pa.array(np.full(len(null), rows.shape[1], dtype=np.int32), mask=~as_sparse),
        lists_of(pa.array(slots), np.where(as_sparse, lengths, 0), kind.field("indices").type, ~as_sparse),
        lists_of(pa.array(values), lengths, kind.field("values").type),
    ]
    return pa.StructArray.from_arrays(fields, fields=list(kind), mask=pa.array(null))
