"""Small tables between the driver and Spark, and caching that always ends."""

import pickle
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from spark_imbal.core.limits import LIMITS
from spark_imbal.kernels.arrays import whole
from spark_imbal.kernels.blocks import Block

CHUNK_BYTES = 2**24
BLOB = "blob binary"


def chunks(batches: Iterable[pa.RecordBatch], size: int = CHUNK_BYTES) -> Iterator[pa.Table]:
    """Spark's small batches, joined into tables of about ``size`` bytes."""
    held, total = [], 0
    for batch in batches:
        held.append(batch)
        total += batch.get_total_buffer_size()
        if total >= size:
            yield pa.Table.from_batches(held).combine_chunks()
            held, total = [], 0
    if any(len(batch) for batch in held):
        yield pa.Table.from_batches(held).combine_chunks()


def blob(value: Any) -> pa.RecordBatch:
    """A Python value as one row. It travels only between the processes of one job."""
    return pa.record_batch([pa.array([pickle.dumps(value, protocol=5)], pa.binary())], names=["blob"])


def unblob(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    for batch in batches:
        for value in batch.column("blob"):
            yield pickle.loads(value.as_buffer())


def collect_blobs(frame: DataFrame) -> list[Any]:
    return [pickle.loads(row[0]) for row in frame.collect()]


def as_block(table: pa.Table) -> Block:
    return {name: whole(table[name]).to_numpy(zero_copy_only=False) for name in table.column_names}


def collect(frame: DataFrame) -> pa.Table:
    """Bring rows to the driver. Every caller has bounded their number."""
    if hasattr(type(frame), "toArrow"):
        return frame.toArrow()
    parts = collect_blobs(frame.mapInArrow(lambda batches: map(blob, chunks(batches)), BLOB))
    return pa.concat_tables(parts) if parts else to_arrow_schema(frame.schema).empty_table()


def local_frame(spark: SparkSession, table: pa.Table, schema: str) -> DataFrame:
    nothing = spark.range(0, 1, numPartitions=1)
    if hasattr(type(nothing), "toArrow") and 0 < len(table) <= LIMITS.rows_in_plan:
        return spark.createDataFrame(table, schema)
    return nothing.mapInArrow(lambda batches: (part for _ in batches for part in table.to_batches(10_000)), schema)


@contextmanager
def cached(frame: DataFrame) -> Iterator[DataFrame]:
    """Cache for the length of a block, unless the caller already has."""
    level = frame.storageLevel
    if level.useMemory or level.useDisk:
        yield frame
        return
    frame.persist(StorageLevel.MEMORY_AND_DISK)
    try:
        yield frame
    finally:
        frame.unpersist()


def literal(value: Any) -> str:
    """Longs, or nested lists of them, as SQL: one call to the JVM however many there are."""
    if isinstance(value, (list, tuple)):
        return f"array({', '.join(map(literal, value))})" if value else "cast(array() as array<bigint>)"
    return f"{int(value)}L"


def by_cohort(values: Sequence[Any]) -> str:
    """SQL for the value of each row's cohort; null for a row without one."""
    return f"{literal(list(values))}[cohort]"


def among(name: str, values: Iterable[int]) -> Column:
    listed = ", ".join(map(literal, values))
    return F.expr(f"coalesce({name} in ({listed}), false)") if listed else F.lit(False)


def replicate(frame: DataFrame, times: str, most: int) -> DataFrame:
    """Each row ``times`` times (from 1 to ``most``), with its number in ``copy``."""
    if most <= LIMITS.copies_at_once:
        return frame.selectExpr("*", f"explode(sequence(0L, {times} - 1)) as copy")
    runs = frame.selectExpr("*", f"explode(sequence(0L, {times} - 1, {LIMITS.copies_at_once}L)) as run")
    # A count given to repartition stops Spark from judging the runs by their small size and joining them again.
    runs = runs.repartition(min(max(most // (25 * LIMITS.copies_at_once), 32), 2000), "key", "run")
    return runs.selectExpr("*", f"explode(sequence(run, least(run + {LIMITS.copies_at_once}, {times}) - 1)) as copy")
