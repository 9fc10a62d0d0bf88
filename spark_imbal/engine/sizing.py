"""Holding a table that nobody has counted yet, at no cost to a large one."""

from pyspark.sql import DataFrame

from spark_imbal.core.held import Held
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.platform import count_up_to, estimate_bytes
from spark_imbal.engine.holding import hold
from spark_imbal.engine.made_rows import is_sampled

_STORED_ROW_BYTES = 40
"""About what a row of twenty features takes in Parquet."""


def hold_if_small(df: DataFrame) -> DataFrame:
    """The table, held in two jobs if its plan shows it to be small. Otherwise it is returned as it is, and unread."""
    if isinstance(df, Held) or df.isStreaming:
        return df
    if estimate_bytes(df) >= LIMITS.held_rows * _STORED_ROW_BYTES or is_sampled(df):
        return df
    # An estimate is no promise, since a query can make many rows of one.
    return hold(df, count_up_to(df, LIMITS.held_rows + 1)) or df
