"""Gathering a small table once, so that the work on it is done in this process."""

from collections.abc import Hashable, Iterator
from functools import partial

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema

from spark_imbal.core.clocks import choose_clock, read_times
from spark_imbal.core.collations import collation_of
from spark_imbal.core.held import Build, Held, Readings
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import count_up_to, estimate_bytes, is_task_failure, read_session_zone
from spark_imbal.core.schema import TEXT, TIMES, column, is_vector_type
from spark_imbal.engine.delivery import split_vectors, to_seconds
from spark_imbal.engine.frames import collect, local_frame
from spark_imbal.engine.made_rows import flag_made_rows, is_sampled, mark_as_sampled
from spark_imbal.engine.naming import PREFIX
from spark_imbal.engine.packing import pack
from spark_imbal.engine.queries import VALUE_BYTES, is_flat_type, list_sizes
from spark_imbal.engine.scoring import free_name
from spark_imbal.kernels.arrays import whole

_STORED_ROW_BYTES = 40
"""About what a row of twenty features takes in Parquet."""
_MOST_ROW_BYTES = 2**17
"""A vector is hashed a slot at a time, which is slow for a few very long ones."""


def hold(df: DataFrame, rows: int) -> Held | None:
    """The table, which was counted to have so many ``rows``, gathered in one job. None if it must stay in Spark."""
    if is_sampled(df):  # Its marks lie in the plan, and would be lost.
        return None
    return gather(df, rows)


def hold_if_small(df: DataFrame) -> DataFrame:
    """An uncounted table: held in two jobs if its plan shows it to be small, and otherwise as it is, and unread."""
    if isinstance(df, Held) or df.isStreaming:
        return df
    if estimate_bytes(df) >= LIMITS.held_rows * _STORED_ROW_BYTES or is_sampled(df):
        return df
    # An estimate is no promise, since a query can make many rows of one.
    return gather(df, count_up_to(df, LIMITS.held_rows + 1)) or df


def hold_arrow(spark: SparkSession, table: pa.Table) -> Held:
    """Rows that are in this process already, in the types that Spark would give them back in."""
    schema = from_arrow_schema(table.schema)
    values = table.cast(to_arrow_schema(schema)).combine_chunks()
    return Held(values, schema, spark, Readings(partial(_evaluate, spark)))


def gather(df: DataFrame, rows: int) -> Held | None:
    """``hold``, for a caller that has taken what it needs of a sampler's marks."""
    if not 0 < rows <= LIMITS.held_rows or not _can_hold(df):
        return None
    readings = list(_list_readings(df))
    room = min(LIMITS.held_bytes // rows, _MOST_ROW_BYTES) - VALUE_BYTES * (len(df.columns) + len(readings))
    if room < 0:
        return None
    sent = _keep_rows_within(df, room)
    if readings:
        prefix = free_name(df, f"{PREFIX}reading")
        sent = sent.select("*", *[value.alias(f"{prefix}{place}") for place, (_, _, value) in enumerate(readings)])
    sent, unpack = pack(sent)
    try:
        gathered = collect(sent)
    except Exception as error:
        if is_task_failure(error):
            return None  # Perhaps no stage reads the value at fault. If one does, Spark raises the error again.
        raise
    if len(gathered) != rows:  # Some row is too long, or the table has changed since it was counted.
        return None

    columns = [whole(each) for each in unpack(gathered).columns]
    values = pa.table(columns[: len(df.columns)], names=df.columns)
    held = Held(values, df.schema, df.sparkSession, Readings(partial(_evaluate, df.sparkSession)))
    if not has_room_for(_count_dense_slots(held)):
        return None
    for (field, what, _), results in zip(readings, columns[len(df.columns) :], strict=True):
        held.readings.note(what, field.dataType, held.read(field.name), results)
    return held


def to_frame(held: Held) -> DataFrame:
    """The rows as a DataFrame again, for a stage that needs one."""
    flagged = flag_made_rows(held, "A stage")
    frame = local_frame(held.sparkSession, flagged.values, flagged.schema)
    if is_sampled(held):
        return mark_as_sampled(frame)
    return frame


def make_room(df: DataFrame, growth: float) -> DataFrame:
    """A sampler's input, which goes back to Spark if it is held and would be too large at this multiple of its size."""
    if isinstance(df, Held) and df.values.nbytes * growth > LIMITS.held_sample_bytes:
        return to_frame(df.alias(""))  # Which rows were made is in a column by now.
    return df


def has_room_for(numbers: int) -> bool:
    """Whether so many numbers may be made of a held table at once, such as a score for each row and class."""
    return numbers * VALUE_BYTES <= LIMITS.held_bytes


def _count_dense_slots(held: Held) -> int:
    """Of the vectors that stages read as dense ones, however sparsely they are stored."""
    slots = 0
    for field in held.schema:
        if is_vector_type(field.dataType):
            widths = split_vectors(held.read(field.name))[0].drop_null().to_numpy()
            slots += int(widths[widths <= LIMITS.widest_dense].sum())
    return slots


def _can_hold(df: DataFrame) -> bool:
    """Whether each column has a name of its own, and values that this process hashes and compares as Spark does."""
    fields = df.schema.fields
    if len({field.name.lower() for field in fields}) < len(fields):
        return False
    if any(isinstance(field.dataType, TEXT) and collation_of(df, field.name) for field in fields):
        return False
    return all(is_flat_type(field.dataType) for field in fields)


def _keep_rows_within(df: DataFrame, room: int) -> DataFrame:
    """The rows whose text and vectors take no more than so many bytes, which no pass has measured."""
    sizes = list_sizes(df, df.columns)
    if not sizes:
        return df
    # Spark moves no filter that asks for the partition, and so does not work a column out once more for it.
    return df.where((sum(sizes) <= room) | (F.spark_partition_id() < 0))


def _list_readings(df: DataFrame) -> Iterator[tuple[T.StructField, Hashable, Column]]:
    """What stages usually ask of ``Held.compute``, which then needs no job of its own."""
    zone = read_session_zone(df.sparkSession)
    for field in df.schema:
        if isinstance(field.dataType, T.DecimalType):
            yield field, "double", column(field.name).cast("double")
        if isinstance(field.dataType, TIMES):
            clock = choose_clock(df, field.name)
            yield field, ("seconds", zone), to_seconds(field, zone)
            yield field, ("times", clock, zone), read_times(df, field.name, clock, zone)


def _evaluate(spark: SparkSession, field: T.StructField, values: pa.Array, build: Build) -> pa.Array:
    schema = T.StructType([T.StructField(field.name, field.dataType)])
    frame = local_frame(spark, pa.table({field.name: values}), schema)
    return whole(collect(frame.select(build(frame).alias("result")))[0])
