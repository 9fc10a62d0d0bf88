"""Refusing a stream, in work that needs every row."""

from pyspark.sql import DataFrame

from spark_imbal.core.errors import ImbalError


def require_batch(df: DataFrame, work: str) -> None:
    if getattr(df, "isStreaming", False):
        raise ImbalError(
            f"{work} needs all the rows at once, so it cannot run on a stream. Run it on a table, or on each"
            " micro-batch inside writeStream.foreachBatch."
        )
