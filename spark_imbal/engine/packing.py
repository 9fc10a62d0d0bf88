"""Rows on their way into Python.

Spark's Arrow writer measures every column after every row, so thirty numbers cross twice as fast in one array.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.held import Held
from spark_imbal.core.schema import sql_for_column
from spark_imbal.engine.frames import CHUNK_BYTES, join_batches
from spark_imbal.engine.naming import PREFIX, pick_columns
from spark_imbal.kernels.arrays import whole

Reader = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.Table]]

_NUMBERS = (T.DoubleType, T.FloatType, T.LongType, T.IntegerType)
_FEWEST_PACKED = 4


def pack_for_chunks(frame: DataFrame, chunk_bytes: int = CHUNK_BYTES) -> tuple[DataFrame, Reader]:
    """A frame to send in this one's place, and a function from its batches to chunks of this one's columns."""
    sent, unpack = pack(frame)
    return sent, lambda batches: map(unpack, join_batches(batches, chunk_bytes))


def pack(frame: DataFrame, apart: Collection[str] = ("key",)) -> tuple[DataFrame, Callable[[pa.Table], pa.Table]]:
    """A frame to send in this one's place, and a function from any table of its rows to this one's columns.

    Those that are named in ``apart`` stay columns, as the key must if Spark is to sort the sent rows by it.
    """
    fields = frame.schema.fields
    order = [field.name for field in fields]
    # A table that is gathered whole keeps its own names, any of which a pack's could be.
    suffix = "_" * max((len(name) for name in order if name.lower().startswith(PREFIX)), default=0)
    alike = defaultdict(list)
    for field in fields:
        if isinstance(field.dataType, _NUMBERS) and field.name not in apart:
            alike[f"{PREFIX}{field.dataType.typeName()}s{suffix}"].append(field.name)
    packs = {name: names for name, names in alike.items() if len(names) >= _FEWEST_PACKED}
    if not packs or isinstance(frame, Held):  # Held rows are in Python already.
        return frame, lambda chunk: chunk.select(range(len(order)))
    hidden = {name for names in packs.values() for name in names}
    loose = [name for name in order if name not in hidden]

    def unpack(chunk: pa.Table) -> pa.Table:
        columns = {name: chunk[name] for name in loose}
        for name, names in packs.items():
            columns |= zip(names, _separate(whole(chunk[name]).flatten(), len(names)))
        return pa.table({name: columns[name] for name in order})

    arrays = [f"array({', '.join(map(sql_for_column, names))}) as {name}" for name, names in packs.items()]
    return pick_columns(frame, loose, *arrays), unpack


def _separate(values: pa.Array, count: int) -> Iterator[pa.Array]:
    """The ``count`` columns whose values are interleaved here."""
    if not values.null_count:
        return map(pa.array, transpose(values.to_numpy().reshape(-1, count)))
    starts = np.arange(0, len(values), count)
    return (values.slice(index).take(starts) for index in range(count))


def transpose(rows: np.ndarray) -> np.ndarray:
    """A transposed copy, made a few rows at a time, which stay in the processor's cache."""
    columns = np.empty(rows.shape[::-1], rows.dtype)
    step = max(2**14 // rows.shape[1], 16)
    for start in range(0, len(rows), step):
        columns[:, start : start + step] = rows[start : start + step].T
    return columns
