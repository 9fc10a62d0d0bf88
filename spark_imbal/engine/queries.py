"""Small steps that take either kind of table. Where a DataFrame takes or gives a Column, a held table has an array."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.held import Held
from spark_imbal.core.schema import TEXT, column, fields_of, is_plain_type, is_vector_type, sql_for_column, vector_parts
from spark_imbal.engine.delivery import split_vectors

VALUE_BYTES = 8


def read_column(frame: DataFrame, name: str) -> Any:
    """A column of numbers or flags, to compare and combine. A null number meets no ``==``, ``<`` or ``>``."""
    if isinstance(frame, Held):
        return frame.read(name).to_numpy(zero_copy_only=False)
    return column(name)


def put_column(frame: DataFrame, name: str, value: Any) -> DataFrame:
    """Add a column, or replace one. ``value`` may be one number or flag for all the rows."""
    if isinstance(frame, Held):
        return frame.with_column(name, np.full(frame.count(), value))
    return frame.withColumn(name, F.lit(value))


def put_struct(frame: DataFrame, name: str, parts: Mapping[str, str], is_null: bool = False) -> DataFrame:
    """Add a struct. ``parts`` has the plain name of each of its fields, with the column that fills it."""
    if isinstance(frame, Held):
        fields = zip(parts, fields_of(frame, parts.values()))
        kind = T.StructType([T.StructField(part, field.dataType) for part, field in fields])
        nulls = pa.array(np.full(frame.count(), is_null))
        values = pa.StructArray.from_arrays(list(map(frame.read, parts.values())), list(parts), mask=nulls)
        return frame.with_column(T.StructField(name, kind), values)
    listed = ", ".join(f"{sql_for_column(source)} as {part}" for part, source in parts.items())
    return frame.withColumn(name, F.when(F.lit(not is_null), F.expr(f"struct({listed})")))


def take_pairs(frame: DataFrame, name: str) -> DataFrame:
    """The rows that share their value in one of the engine's columns with exactly one other row."""
    if isinstance(frame, Held):
        _, places, counts = np.unique(read_column(frame, name), return_inverse=True, return_counts=True)
        return frame.where(counts[places] == 2)
    counted = frame.selectExpr("*", f"count(*) over (partition by {name}) as count")
    return counted.where("count = 2").drop("count")


def list_sizes(frame: DataFrame, names: Iterable[str]) -> list[Any]:
    """Terms that add up to the bytes of a row's text, vectors and nested values, in these columns."""
    fields = fields_of(frame, names)
    texts = [field.name for field in fields if isinstance(field.dataType, (*TEXT, T.BinaryType))]
    vectors = [field for field in fields if is_vector_type(field.dataType)]
    if isinstance(frame, Held):
        lists = [part for field in vectors for part in split_vectors(frame.read(field.name))[1:]]
        sizes = [pc.list_value_length(part).fill_null(0).to_numpy() * VALUE_BYTES for part in lists]
        return sizes + [pc.binary_length(frame.read(name)).fill_null(0).to_numpy() for name in texts]

    lists = [part for field in vectors for part in vector_parts(column(field.name), field.dataType)[1:]]
    sizes = [F.coalesce(F.array_size(part), F.lit(0)) * VALUE_BYTES for part in lists]
    # Any other value is taken to be as large as its text.
    others = [field.name for field in fields if not is_flat_type(field.dataType)]
    values = [*map(sql_for_column, texts), *(f"string({sql_for_column(name)})" for name in others)]
    if values:
        lengths = ", ".join(f"octet_length({value})" for value in values)
        sizes.append(F.expr(f"aggregate(array({lengths}), 0L, (total, size) -> total + coalesce(size, 0))"))
    return sizes


def is_flat_type(kind: T.DataType) -> bool:
    """Whether a value is a single one, or a vector of numbers."""
    return is_plain_type(kind) or is_vector_type(kind) or isinstance(kind, (T.BinaryType, T.NullType))
