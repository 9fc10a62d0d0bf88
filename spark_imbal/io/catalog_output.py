"""Writes a catalog table. One that is replaced keeps everything but its rows and columns."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from pyspark.ml.functions import vector_to_array
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, SparkSession

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.schema import column, require_columns
from spark_imbal.io.catalog import NO_PROVIDER, CatalogTable
from spark_imbal.io.definition import Definition, using
from spark_imbal.io.formats import TABLE_PREFIX, kept_partitioning, shows_format
from spark_imbal.io.guards import refuse_existing, refuse_foreign, refuse_table
from spark_imbal.io.options import WritingTable
from spark_imbal.io.places import Place
from spark_imbal.io.record import Describe
from spark_imbal.io.staging import SUCCESS, Staging
from spark_imbal.io.versioned import delta_layout, replace_iceberg, write_delta

TABLE_PROPERTY = "spark_imbal.job"
_LONGEST_PROPERTY = 30_000
"""The metastore in Derby holds 32,672 characters."""
_VERSIONED = ("delta", "iceberg")
_WITHOUT_VECTORS = ("iceberg", "hive")
_refuse_foreign = partial(refuse_foreign, is_in_catalog=True)


class CatalogOutput:
    """Delta and Iceberg commit by themselves. Any other table is built as a draft, which then takes its name.

    Spark's own overwrite would drop the old table before it computes the new one.
    """

    format = "table"

    def __init__(self, spark: SparkSession, job: WritingTable, sources: Sequence[str]) -> None:
        self._spark, self._job = spark, job
        self._table = CatalogTable.named(spark, job.output.removeprefix(TABLE_PREFIX))
        if self._table.is_in_metastore:
            self._tidy()
        self._old_provider = None
        if existing := CatalogTable.find(spark, job.output.removeprefix(TABLE_PREFIX)):
            refuse_table(spark, job, existing, sources)
            self._table, self._old_provider = existing, existing.provider()
        # A --format that the input needs is not a wish to convert the table.
        is_asked = job.format not in (None, "table") and (not existing or shows_format(spark, job))
        default = spark.conf.get("spark.sql.sources.default") or "parquet"
        self._provider = (job.format if is_asked else self._old_provider) or default
        if self._provider == NO_PROVIDER:
            self._provider = default
        self._old = None
        if existing and existing.is_in_metastore and self._old_provider not in _VERSIONED:
            self._old = Definition.of(existing)
            if self._old.location:
                _refuse_foreign(self._old.location)

    def write(self, df: DataFrame, describe: Describe) -> dict:
        """Writes the table with its record, which `describe` makes from the finished rows. Gives the record."""
        require_columns(df, self._job.partition_by, "--partition-by")
        log.info("Writing %s (%s)", self._job.output, self._provider)
        if self._provider in _WITHOUT_VECTORS:
            vectors = [field.name for field in df.schema if isinstance(field.dataType, VectorUDT)]
            df = df.withColumns({name: vector_to_array(column(name)) for name in vectors})
        if self._old_provider:
            df = self._table.with_comments(df)
        if self._provider in _VERSIONED and self._old_provider in (None, self._provider):
            self._commit(df)
        elif self._table.is_in_metastore:
            return self._write_in_metastore(df, describe)
        else:
            self._write_elsewhere(df)
        return _with_record(self._table, _described(self._table, describe))

    def _tidy(self) -> None:
        """A job that died between two renames leaves the table under another name."""
        for table in self._table.namesakes("") + self._table.namesakes("_imbal_*_old"):
            if table.exists() and table.provider() not in (*_VERSIONED, NO_PROVIDER):
                self._staging(Definition.of(table)).tidy()
        self._staging(None).tidy()

    def _commit(self, df: DataFrame) -> None:
        partitions, options = self._job.partition_by, self._job.writer_options()
        if not self._old_provider:
            self._create(self._table, df, partitions)
        elif self._provider == "iceberg":
            replace_iceberg(df, self._table, partitions, options)
        else:
            place, old_partitions = delta_layout(self._spark, str(self._table))
            write_delta(df, place, partitions or kept_partitioning(df, old_partitions), options, overwrite=True)

    def _create(self, table: CatalogTable, df: DataFrame, partitions: list[str]) -> None:
        writer = df.writeTo(str(table)).using(self._provider).options(**self._job.writer_options())
        (writer.partitionedBy(*map(column, partitions)) if partitions else writer).create()

    def _write_elsewhere(self, df: DataFrame) -> None:
        """In a catalog that another plug-in keeps."""
        if not self._old_provider:
            return self._create(self._table, df, self._job.partition_by)
        id_, is_written = uuid.uuid4().hex[:8], False
        try:
            self._create(self._draft(id_), df, self._job.partition_by)
            is_written = True
        finally:
            self._finish(id_, is_written)

    def _write_in_metastore(self, df: DataFrame, describe: Describe) -> dict:
        wanted = self._old or Definition("")
        if self._provider != self._old_provider:
            wanted = replace(wanted, storage=using(self._provider, self._job.writer_options()))
        wanted = replace(wanted, partitions=self._job.partition_by or kept_partitioning(df, wanted.partitions))
        staging, location = self._staging(wanted), wanted.location
        with staging.work() as work:
            draft = self._draft(work.id)
            if self._provider in _VERSIONED:
                self._create(draft, df, wanted.partitions)
                location = None
            elif location:
                wanted.create(draft, df, work.new / location.name)
                draft.insert(df, self._job.writer_options())
            elif self._create_by_renaming(wanted, df, work.id):
                draft.insert(df, self._job.writer_options())
            else:
                return self._write_without_renaming(df, describe)
            record = _with_record(draft, _described(draft, describe))
            staging.take_turn(work)
            refuse_existing(self._job, self._table.exists())
            if location:
                draft.drop()  # its partitions are registered in the work folder
                wanted.create(draft, df, work.folder / "empty")
                draft.move_to(location)
                _with_record(draft, record)
                _refuse_foreign(location)
                work.swap(f"{location.name}/{SUCCESS}")
            work.commit()
        return record

    def _create_by_renaming(self, wanted: Definition, df: DataFrame, id_: str) -> bool:
        """Makes an empty draft, and says whether a table's files follow it to a new name.

        They do not where Spark and the metastore disagree on the database's folder.
        """
        trial, draft = self._draft(f"{id_}_trial"), self._draft(id_)
        wanted.create(trial, df, None)
        first = trial.places()
        trial.rename_to(draft)
        follows = any(place.exists() for place in draft.places())
        for place in () if follows else first:
            place.delete()
        return follows

    def _write_without_renaming(self, df: DataFrame, describe: Describe) -> dict:
        if self._old_provider:
            raise ImbalError(
                f"{self._job.output} cannot be replaced safely, because the metastore does not move a renamed table's "
                "files. Set spark.sql.warehouse.dir to the database's own location, or write to a new table."
            )
        self._create(self._table, df, self._job.partition_by)
        return _with_record(self._table, _described(self._table, describe))

    def _staging(self, definition: Definition | None) -> Staging:
        if definition and definition.location:
            return Staging(definition.location.parent, definition.location.name, _refuse_foreign, self._finish)
        database = self._spark.catalog.getDatabase(self._table.database).locationUri
        return Staging(Place(self._spark, database), self._table.name, finish=self._finish)

    def _draft(self, id_: str) -> CatalogTable:
        return replace(self._table, name=f"{self._table.name}_imbal_{id_}")

    def _finish(self, id_: str, stands: bool) -> None:
        """Gives a finished draft the table's name, and drops the rest. It can be cut off and repeated."""
        draft, old = self._draft(id_), self._draft(f"{id_}_old")
        if stands and draft.exists():
            draft.find_partitions()
            if self._table.exists() and not old.exists():
                self._table.rename_to(old)
            draft.rename_to(self._table)
            self._spark.catalog.refreshTable(str(self._table))
        draft.drop()
        self._draft(f"{id_}_trial").drop()
        if self._table.exists():
            old.drop()


def _described(table: CatalogTable, describe: Describe) -> dict:
    table.spark.catalog.refreshTable(str(table))
    return describe(table.spark.table(str(table)))


def _with_record(table: CatalogTable, record: dict) -> dict:
    table.set_properties(TABLE_PROPERTY, _as_properties(record))
    return record


def _as_properties(record: dict) -> dict[str, str]:
    text = json.dumps(record)
    if len(text) <= _LONGEST_PROPERTY:
        return {TABLE_PROPERTY: text}
    parts = [text[start : start + _LONGEST_PROPERTY] for start in range(0, len(text), _LONGEST_PROPERTY)]
    numbered = {f"{TABLE_PROPERTY}.{number}": part for number, part in enumerate(parts)}
    return {TABLE_PROPERTY: json.dumps({"parts": len(parts)})} | numbered
