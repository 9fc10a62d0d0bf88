"""Delta and Iceberg, which commit their own overwrite."""

import json
from collections.abc import Collection

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.platform import read_setting
from spark_imbal.core.schema import column, quote_name, require_columns
from spark_imbal.io.catalog import CatalogTable, run_sql
from spark_imbal.io.columns import fit_columns, require_partitioning
from spark_imbal.io.options import WritingTable
from spark_imbal.io.places import Place
from spark_imbal.io.record import RECORD_PROPERTY, Describe, Record, add_earlier_samplers, read_samplers, store_record
from spark_imbal.io.writer_options import WriterOptions, read_writer_options

_EVERY_ROW = {"partitionOverwriteMode": "static", "replaceWhere": "true"}
"""Without the mode, Delta would follow the session's. Without a condition, it would drop the table's clustering."""
_DELTA_FIX = "Pass --option write.mergeSchema=true to have Delta add columns"


def vectors_to_arrays(df: DataFrame, kept: Collection[str] = ()) -> DataFrame:
    """For the formats that have no type for a Vector. The ``kept`` columns stay as they are."""
    vectors = [field.name for field in df.schema if isinstance(field.dataType, VectorUDT)]
    return df.withColumns({name: vector_to_array(column(name)) for name in vectors if name not in kept})


def _fit_to_delta(df: DataFrame, old: DataFrame, options: WriterOptions) -> DataFrame:
    """Delta fills a column that the rows lack: with its generated value, its default, or null if it allows that."""
    merges = options.get("mergeSchema") or read_setting(
        df.sparkSession, "spark.databricks.delta.schema.autoMerge.enabled"
    )
    return fit_columns(df, old.schema, may_add=merges.lower() == "true", may_lack=True, fix=_DELTA_FIX)


def overwrite_delta_path(
    df: DataFrame, place: Place, job: WritingTable, options: WriterOptions, describe: Describe
) -> Record:
    spark = df.sparkSession
    (detail,) = run_sql(spark, f"DESCRIBE DETAIL delta.{quote_name(str(place))}")
    partitions = list(detail.partitionColumns or [])
    record = describe(df)  # in a pass of its own, because it is part of the commit
    if options.is_dynamic or options.get("replaceWhere"):
        record = add_earlier_samplers(record, read_samplers(spark, job.output))
    scope = _EVERY_ROW
    if options.is_dynamic and partitions:
        scope = {"partitionOverwriteMode": "dynamic"}
    elif options.is_on("overwriteSchema"):
        scope = {"partitionOverwriteMode": "static"}
    if options.is_on("overwriteSchema"):
        partitions = job.partition_by or partitions
    else:
        require_partitioning(job, partitions)
        df = _fit_to_delta(df, spark.read.load(str(place), "delta"), options)
    writer = df.write.options(userMetadata=json.dumps(record), **scope).options(**options.passed)
    writer.save(str(place), "delta", "overwrite", partitions or None)
    return record


class CommittedTable:
    """A Delta or Iceberg table in a catalog, or a new table of any format that commits by itself.

    It is only ever written by its name, because a catalog that manages a table may forbid access by path.
    """

    format = "table"

    def __init__(self, table: CatalogTable, job: WritingTable, provider: str, is_new: bool) -> None:
        self._table = table
        self._job = job
        self._provider = provider
        self._is_new = is_new
        self._options = read_writer_options(table.spark, job, provider)
        if is_new and self._options.get("branch"):
            raise ImbalError(f"{job.output} does not exist, so it has no branch. Create the table and the branch.")
        if not is_new and self._options.is_on("overwriteSchema"):
            raise ImbalError(f"write.overwriteSchema would rebuild {job.output}. {_DELTA_FIX}, or alter the table.")

    def write(self, df: DataFrame, describe: Describe) -> Record:
        require_columns(df, self._job.partition_by, "--partition-by")
        log.info("Writing %s (%s)", self._job.output, self._provider)
        if self._provider in ("iceberg", "hive"):
            df = vectors_to_arrays(df)
        if self._is_new:
            self._create(df)
            return self._describe_all(describe)
        return self._overwrite(df, describe)

    def _create(self, df: DataFrame) -> None:
        writer = df.writeTo(str(self._table)).using(self._provider).options(**self._options.passed)
        if self._job.partition_by:
            writer = writer.partitionedBy(*map(column, self._job.partition_by))
        writer.create()

    def _overwrite(self, df: DataFrame, describe: Describe) -> Record:
        spark = df.sparkSession
        fitted = self._fit(df)
        # With one of these, Iceberg keeps the rows off the main branch, which the table's properties describe.
        is_aside = self._options.get("branch") or any(read_setting(spark, f"spark.wap.{x}") for x in ("branch", "id"))
        if is_aside and self._provider == "iceberg":
            record = describe(df)
            self._commit(fitted, {f"snapshot-property.{RECORD_PROPERTY}": json.dumps(record)})
        elif self._is_dynamic() or self._options.get("replaceWhere"):
            record = add_earlier_samplers(describe(df), read_samplers(spark, f"table:{self._table}"))
            self._commit(fitted, {})
            store_record(self._table, record)
        else:
            self._commit(fitted, {})
            record = self._describe_all(describe)
        return record

    def _fit(self, df: DataFrame) -> DataFrame:
        old = df.sparkSession.table(str(self._table))
        if self._provider == "delta":
            return _fit_to_delta(df, old, self._options)
        return fit_columns(df, old.schema, may_add=self._options.is_on("mergeSchema"))

    def _is_dynamic(self) -> bool:
        return self._options.is_dynamic and bool(self._table.partitioning)

    def _commit(self, df: DataFrame, own_options: dict[str, str]) -> None:
        name = str(self._table)
        if branch := self._options.get("branch"):  # Iceberg's writer may ignore the option, but never this name
            name += "." + quote_name(f"branch_{branch}")
        writer = df.writeTo(name).options(**own_options)
        if self._is_dynamic():
            writer.options(**self._options.passed).overwritePartitions()
        else:
            writer.options(**_EVERY_ROW).options(**self._options.passed).overwrite(F.lit(True))

    def _describe_all(self, describe: Describe) -> Record:
        spark = self._table.spark
        spark.catalog.refreshTable(str(self._table))
        record = describe(spark.table(str(self._table)))
        store_record(self._table, record)
        return record
