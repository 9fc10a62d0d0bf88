"""A column of times as numbers."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.schema import column, is_plain_type, quoted, require_columns


def time_value(df: DataFrame, name: str) -> Column:
    require_columns(df, [name], "timeCol")
    kind = df.schema[name].dataType
    if isinstance(kind, T.NumericType):
        return F.nanvl(column(name).cast("double"), F.lit(None))
    if not is_plain_type(kind) or isinstance(kind, T.BooleanType):
        raise ImbalError(
            f"Column {name!r} for timeCol must be a date, a time or a number, but is {kind.simpleString()}."
        )
    return F.expr(f"double(unix_micros(try_cast({quoted(name)} as timestamp)))")
