"""Rows on their way into Python.

Spark's Arrow writer measures every column after every row, so thirty numbers cross twice as fast in one array.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import types as T

from spark_imbal.core.schema import quoted
from spark_imbal.engine.frames import chunks
from spark_imbal.engine.naming import PREFIX, picked
from spark_imbal.kernels.arrays import whole

Reader = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.Table]]

_NUMBERS = (T.DoubleType, T.FloatType, T.LongType, T.IntegerType)
_FEWEST_PACKED = 4


def packed(frame: DataFrame) -> tuple[DataFrame, Reader]:
    """A frame to send in this one's place, and a function from its batches to chunks of this one's columns."""
    fields, alike = frame.schema.fields, defaultdict(list)
    for field in fields:
        if isinstance(field.dataType, _NUMBERS):
            alike[f"{PREFIX}{field.dataType.typeName()}s"].append(field.name)
    packs = {pack: names for pack, names in alike.items() if len(names) >= _FEWEST_PACKED}
    if not packs:
        return frame, chunks
    order, hidden = [field.name for field in fields], {name for names in packs.values() for name in names}
    loose = [name for name in order if name not in hidden]

    def unpacked(chunk: pa.Table) -> pa.Table:
        columns = {name: chunk[name] for name in loose}
        for pack, names in packs.items():
            columns |= zip(names, _strands(whole(chunk[pack]).flatten(), len(names)))
        return pa.table({name: columns[name] for name in order})

    arrays = [f"array({', '.join(map(quoted, names))}) as {pack}" for pack, names in packs.items()]
    return picked(frame, loose, *arrays), lambda batches: map(unpacked, chunks(batches))


def _strands(values: pa.Array, count: int) -> Iterator[pa.Array]:
    starts = np.arange(0, len(values), count)
    return (values.slice(index).take(starts) for index in range(count))
