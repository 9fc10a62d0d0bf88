"""Small tables between the driver and Spark, and caching that always ends."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark import StorageLevel, cloudpickle
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_schema

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import is_connect, is_spark_3, read_setting, warn_if_unsupported
from spark_imbal.engine.naming import inner_names, rename_columns
from spark_imbal.engine.workers import lighten_worker
from spark_imbal.kernels.arrays import whole
from spark_imbal.kernels.blocks import Block
from spark_imbal.kernels.random.quotas import spread

CHUNK_BYTES = 2**24
BLOB = "blob binary"
_PIECE_BYTES = 2**15
"""Spark 3.5 puts 10,000 rows in an Arrow batch whatever their size, and fails past 1 GiB (SPARK-51316)."""
_RUNS_IN_TASK = 25
_TASKS_FOR_RUNS = (32, 2000)
"""The fewest and the most."""
_INCOMPLETE = "A result arrived incomplete at the driver, which probably ran out of memory. Raise spark.driver.memory."

Batches = Iterable[pa.RecordBatch]


def join_batches(batches: Iterable[pa.RecordBatch], size: int = CHUNK_BYTES) -> Iterator[pa.Table]:
    """Spark's small batches, joined into tables of about ``size`` bytes."""
    held: list[pa.RecordBatch] = []
    total = 0
    for batch in batches:
        held.append(batch)
        total += batch.get_total_buffer_size()
        if total >= size:
            yield pa.Table.from_batches(held).combine_chunks()
            held = []
            total = 0
    if any(len(batch) for batch in held):
        yield pa.Table.from_batches(held).combine_chunks()


def map_batches(frame: DataFrame, work: Callable[[Batches], Batches], schema: T.StructType | str) -> DataFrame:
    """``mapInArrow``, in a worker that has been lightened. ``work`` may return any iterable."""
    if isinstance(frame, Held):
        return frame.with_rows(work(frame.values.to_batches()), schema)
    warn_if_unsupported(frame.sparkSession)

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        lighten_worker()
        return iter(work(batches))

    return frame.mapInArrow(run, schema)


def to_blob(value: Any) -> pa.RecordBatch:
    """A Python value as full pieces and then a shorter one. It travels only between the processes of one job."""
    data = cloudpickle.dumps(value, protocol=5)  # A user's learner may hold a lambda.
    ends = np.append(np.arange(0, len(data) + 1, _PIECE_BYTES), len(data)).astype(np.int32)
    pieces = pa.Array.from_buffers(pa.binary(), len(ends) - 1, [None, pa.py_buffer(ends), pa.py_buffer(data)])
    return pa.record_batch([pieces], names=["blob"])


def read_blobs(batches: Batches) -> Iterator[Any]:
    """The values that ``to_blob`` made these batches of."""
    return _join_pieces(piece.as_buffer() for batch in batches for piece in batch.column("blob"))


def _join_pieces(pieces: Iterable[Any]) -> Iterator[Any]:
    held = []
    for piece in pieces:
        held.append(piece)
        if len(piece) < _PIECE_BYTES:
            value = pickle.loads(b"".join(held))
            held = []
            yield value


def collect_blobs(frame: DataFrame) -> list[Any]:
    """Bring the values of a frame of blobs to the driver."""
    if isinstance(frame, Held):
        return list(read_blobs(frame.values.to_batches()))
    # A driver that runs out of memory can end collect() early without an error, so a null follows the last row.
    end = frame.sparkSession.range(0, 1, numPartitions=1).selectExpr("binary(null) as blob")
    pieces = [row[0] for row in frame.union(end).collect()]
    if not pieces or pieces.pop() is not None:
        raise ImbalError(_INCOMPLETE)
    return list(_join_pieces(pieces))


def stream_blobs(frame: DataFrame) -> Iterator[Any]:
    """The values of a frame of blobs, of which the driver holds one partition at a time."""
    # As in collect_blobs, a null shows that nothing was lost at the end.
    end = frame.sparkSession.range(0, 1, numPartitions=1).selectExpr("binary(null) as blob")

    def list_pieces() -> Iterator[Any]:
        # The iterator runs one task at a time, so the whole cluster works the blobs out first.
        with keep_cached(frame):
            frame.count()
            for (piece,) in frame.union(end).toLocalIterator():
                if piece is None:
                    return
                yield piece
        raise ImbalError(_INCOMPLETE)

    return _join_pieces(list_pieces())


def as_block(table: pa.Table) -> Block:
    return {name: whole(table[name]).to_numpy(zero_copy_only=False) for name in table.column_names}


def collect(frame: DataFrame) -> pa.Table:
    """Bring rows to the driver. Every caller has bounded their number."""
    if isinstance(frame, Held):
        return frame.values
    if not is_spark_3():
        with suppress(pa.ArrowInvalid):  # PySpark's own conversion fails on a null Vector.
            return frame.toArrow()
    # mapInArrow looks each column up by its name, which fails on a dot or a backtick.
    plain = rename_columns(frame, inner_names(frame.columns))
    parts = collect_blobs(map_batches(plain, lambda batches: map(to_blob, join_batches(batches)), BLOB))
    if not parts:
        return to_arrow_schema(frame.schema).empty_table()
    return pa.concat_tables(parts).rename_columns(frame.columns)


def local_frame(spark: SparkSession, table: pa.Table, schema: T.StructType | str) -> DataFrame:
    """A small table of the driver's as a DataFrame: in the plan, or else inside the function of one task."""
    # createDataFrame takes no Vector from Arrow.
    has_vectors = not isinstance(schema, str) and any(isinstance(each.dataType, T.UserDefinedType) for each in schema)
    if not is_spark_3() and 0 < len(table) <= LIMITS.rows_in_plan and not has_vectors:
        with suppress(pa.ArrowInvalid):  # As in collect.
            return spark.createDataFrame(table, schema)
    one_row = spark.range(0, 1, numPartitions=1)
    return map_batches(one_row, lambda batches: (part for _ in batches for part in table.to_batches(10_000)), schema)


def is_cached(frame: DataFrame) -> bool:
    if isinstance(frame, Held):
        return True
    with _unless_refused(frame):
        level = frame.storageLevel
        return level.useMemory or level.useDisk
    return False


def persist(frame: DataFrame) -> DataFrame:
    with _unless_refused(frame):
        frame.persist(StorageLevel.MEMORY_AND_DISK)
    return frame


def unpersist(frame: DataFrame) -> None:
    with _unless_refused(frame):
        frame.unpersist()


def _unless_refused(frame: DataFrame) -> AbstractContextManager[None]:
    """Serverless platforms refuse caches. They only save time, and any other fault shows again in the next query."""
    if is_connect(frame.sparkSession):
        return suppress(PySparkException)
    return nullcontext()


@contextmanager
def keep_cached(frame: DataFrame) -> Iterator[DataFrame]:
    """Cache for the length of a block, unless the caller already has."""
    if is_cached(frame):
        yield frame
        return
    persist(frame)
    try:
        yield frame
    finally:
        unpersist(frame)


@contextmanager
def with_setting(spark: SparkSession, name: str, value: str) -> Iterator[None]:
    """Change one of Spark's settings for the length of a block."""
    before = read_setting(spark, name)
    spark.conf.set(name, value)
    try:
        yield
    finally:
        if before:
            spark.conf.set(name, before)
        else:
            spark.conf.unset(name)


def sql_for_longs(value: Any) -> str:
    """Longs, or nested lists of them, as SQL: one call to the JVM however many there are."""
    if not isinstance(value, (list, tuple)):
        return f"{int(value)}L"
    if not value:
        return "cast(array() as array<bigint>)"
    return f"array({', '.join(map(sql_for_longs, value))})"


def sql_by_cohort(values: Sequence[Any]) -> str:
    """SQL for the value of each row's cohort; null for a row without one."""
    return f"{sql_for_longs(list(values))}[cohort]"


def is_among(name: str, values: Iterable[int]) -> Column:
    """Whether one of the engine's own columns has one of these values. It is false, not null, for a null."""
    listed = ", ".join(map(sql_for_longs, values))
    if not listed:
        return F.lit(False)
    return F.expr(f"coalesce({name} in ({listed}), false)")


def replicate(frame: DataFrame, times: str, most: int) -> DataFrame:
    """Each row ``times`` times (from 1 to ``most``), with its number in ``copy``."""
    if isinstance(frame, Held):
        places, copies = spread(frame.read(times).to_numpy())
        return frame.take(places).with_column("copy", copies)
    if most <= LIMITS.copies_at_once:
        return frame.selectExpr("*", f"explode(sequence(0L, {times} - 1)) as copy")
    runs = cut_into_runs(frame, times, most)
    return runs.selectExpr("*", f"explode(sequence(run, least(run + {LIMITS.copies_at_once}, {times}) - 1)) as copy")


def cut_into_runs(frame: DataFrame, times: str, most: int) -> DataFrame:
    """Each row once for every ``LIMITS.copies_at_once`` of its copies, with the number of their first in ``run``."""
    size = LIMITS.copies_at_once
    if isinstance(frame, Held):
        places, numbers = spread(np.ceil(frame.read(times).to_numpy() / size).astype(np.int64))
        return frame.take(places).with_column("run", numbers * size)
    runs = frame.selectExpr("*", f"explode(sequence(0L, {times} - 1, {size}L)) as run")
    if most <= size:
        return runs
    # A shuffle spreads one row's runs over tasks.
    tasks = int(np.clip(most // (_RUNS_IN_TASK * size), *_TASKS_FOR_RUNS))
    # A count given to repartition stops Spark from judging the runs by their small size and joining them again.
    return runs.repartition(tasks, "key", "run")
