"""Times as columns of a DataFrame: whatever their type, as numbers in the same order."""

import numpy as np
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.held import Held
from spark_imbal.core.schema import TEXT, TIMES, column, require_columns, sql_for_column

_DIGITS_IN_LONG = 18


def time_value(df: DataFrame, name: str) -> Column:
    """A double for fractional numbers, and else a long: dates and times are microseconds. Null where unreadable."""
    require_columns(df, [name], "timeCol")
    kind = df.schema[name].dataType
    value = sql_for_column(name)
    is_whole_decimal = isinstance(kind, T.DecimalType) and not kind.scale and kind.precision <= _DIGITS_IN_LONG
    if isinstance(kind, T.IntegralType) or is_whole_decimal:
        return column(name).cast("long")
    if isinstance(kind, T.NumericType):
        return F.nanvl(column(name).cast("double"), F.lit(None).cast("double"))
    if isinstance(kind, T.TimestampNTZType):
        # Not by way of the session's zone, which would reorder the times of an hour that its clocks skip.
        return F.expr(f"bigint(cast({value} - timestamp_ntz'1970-01-01' as decimal(20, 6)) * 1000000)")
    if not isinstance(kind, (*TIMES, *TEXT)):
        raise ImbalError(
            f"Column {name!r} for timeCol must be a date, a time or a number, but is {kind.simpleString()}."
        )
    return F.expr(f"unix_micros(try_cast({value} as timestamp))")


def read_time_values(held: Held, name: str) -> np.ndarray:
    """``time_value`` of held rows. Rows that have none are refused."""
    require_columns(held, [name], "timeCol")
    times = held.read(name)
    if not isinstance(held.schema[name].dataType, (T.IntegralType, T.DoubleType, T.TimestampType)):
        times = held.compute(name, "time value", lambda rows: time_value(rows, name))
    require_times(name, len(times), len(times) - times.is_null(nan_is_null=True).true_count)
    return times.to_numpy()


def require_times(name: str, rows: int, known: int) -> None:
    """``known`` of the table's ``rows`` have a ``time_value``."""
    if not rows:
        raise ImbalError("The table is empty. Check the input and its filters.")
    if known < rows:
        raise ImbalError(
            f"Column {name!r} is null, or not a date or time, in {rows - known:,} of {rows:,} rows. Filter those rows"
            " out, or convert the column to a timestamp; text must look like 2024-01-31 or 2024-01-31 12:00:00."
        )
