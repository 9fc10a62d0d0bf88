"""A job's output: a folder of results, or a table at a path or in a catalog."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from spark_imbal.core.errors import ImbalError, listed, log
from spark_imbal.core.platform import read_setting
from spark_imbal.core.schema import column, require_columns
from spark_imbal.io import csv_writer
from spark_imbal.io.catalog import CatalogTable
from spark_imbal.io.columns import fit_columns, require_partitioning
from spark_imbal.io.file_tables import FileTable, NewFileTable
from spark_imbal.io.formats import (
    DELTA_LOG,
    TABLE_PREFIX,
    format_in_name,
    format_on_disk,
    partitions_on_disk,
    require_delta,
    select_replaced,
    shows_format,
)
from spark_imbal.io.guards import list_replaceable, make_foreign_error, refuse_existing, refuse_logged, refuse_overlap
from spark_imbal.io.options import Job, WritingTable
from spark_imbal.io.places import Place
from spark_imbal.io.record import RECORD, Describe, Record, add_earlier_samplers, read_samplers
from spark_imbal.io.staging import STAGING, SUCCESS, Staging
from spark_imbal.io.versioned import CommittedTable, overwrite_delta_path
from spark_imbal.io.writer_options import read_writer_options

_FILE_FORMATS = ("parquet", "orc", "json", "csv", "avro", "text", "xml")
# Spark's defaults cut timestamps to milliseconds.
_TIMESTAMPS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}


class FolderOutput:
    """A folder of named results, of which the record is one. Other files in it are left alone."""

    def __init__(self, spark: SparkSession, job: Job, names: Sequence[str], sources: Sequence[str] = ()) -> None:
        if job.output.startswith(TABLE_PREFIX) or Place(spark, job.output).is_file():
            raise ImbalError(f"The output {job.output} must be a folder: this job writes several files.")
        self._job = job
        self._names = names
        self._place = Place(spark, job.output)
        refuse_overlap(spark, job, [self._place / name for name in names], sources)
        refuse_logged(job, self._place)
        if (self._place / SUCCESS).exists():
            raise ImbalError(f"The output {job.output} is a table, which results would make unreadable. Use another.")
        self._staging = Staging(self._place)
        self._staging.tidy()
        refuse_existing(job, bool(set(self._place.names()) - {STAGING}))
        self._list_replaceable()

    @contextmanager
    def stage(self) -> Iterator[Place]:
        """A temporary folder, whose content moves into the output if the block succeeds."""
        with self._staging.work() as work:
            yield work.new
            self._staging.take_turn(work)
            work.move_in(work.new.names(), self._list_replaceable(), seal=RECORD)
            work.commit()

    def _list_replaceable(self) -> list[str]:
        present = [name for name in self._place.names() if name in self._names]
        refuse_existing(self._job, bool(present))
        for name in present:
            if RECORD not in present and (self._place / name).is_file():
                raise make_foreign_error(self._place, name)
            list_replaceable(self._place / name, may_be_model=True)
        return present


class PathOutput:
    """A table in files or in Delta. One that replaces another keeps its format and partitioning, unless told."""

    def __init__(self, spark: SparkSession, job: WritingTable, sources: Sequence[str]) -> None:
        self._spark = spark
        self._job = job
        self._place = Place(spark, job.output).real()
        refuse_overlap(spark, job, [self._place], sources)
        if not self._place.name:
            raise ImbalError(f"{self._place} is the top of its file system or bucket. Use a folder in it.")
        if format_in_name(self._place.name):  # it may have been a single file, whose successor waits beside it
            Staging(self._place.parent).tidy()
        Staging(self._place).tidy()
        self._old_format = format_on_disk(self._place)
        self._is_delta = DELTA_LOG in self._place.names()
        self.format = format_in_name(job.output) or job.format or self._old_format or "parquet"
        if self._is_delta:
            self.format = "delta"
            refuse_logged(job, self._place.parent)  # Its own log is no obstacle.
        else:
            refuse_logged(job, self._place)
        self._list_replaceable()
        if self.format == "delta":
            require_delta(spark)
        if self.format == "iceberg":
            raise ImbalError(f"An Iceberg table is written through a catalog: pass --output {TABLE_PREFIX}NAME.")
        self._options = read_writer_options(spark, job, self.format)

    def write(self, df: DataFrame, describe: Describe) -> Record:
        """Writes the table with its record, which `describe` makes from the finished rows. Gives the record."""
        require_columns(df, self._job.partition_by, "--partition-by")
        log.info("Writing %s (%s)", self._job.output, self.format)
        if self._is_delta:
            return overwrite_delta_path(df, self._place, self._job, self._options, describe)
        partitions = self._job.partition_by or self._keep_partitioning(df)
        if self.format == "delta":
            return self._create_delta(df, partitions, describe)
        return self._write_files(df, partitions, describe)

    def _keep_partitioning(self, df: DataFrame) -> list[str]:
        """The partition columns of the old files, as the new rows spell them."""
        old = partitions_on_disk(self._place)
        names = {name.lower(): name for name in df.columns}
        if lacking := [name for name in old if name.lower() not in names]:
            raise ImbalError(
                f"The output is partitioned by {listed(lacking)}, which the new rows lack. Name other columns with "
                "--partition-by, or choose another output."
            )
        return [names[name.lower()] for name in old]

    def _create_delta(self, df: DataFrame, partitions: list[str], describe: Describe) -> Record:
        record = describe(df)  # in a pass of its own, because it is part of the commit
        writer = df.write.options(userMetadata=json.dumps(record)).options(**self._options.passed)
        if not self._list_replaceable():
            writer.save(str(self._place), "delta", partitionBy=partitions or None)
            return record
        if self._keeps_some(partitions) or self._options.get("replaceWhere"):
            raise self._make_format_error()
        with self._stage(is_partial=False) as new:  # a Delta log beside the old files would hide them for ever
            writer.save(str(new), "delta", partitionBy=partitions or None)
        return record

    def _write_files(self, df: DataFrame, partitions: list[str], describe: Describe) -> Record:
        options = dict(_TIMESTAMPS) if self.format in ("csv", "json") else {}
        if self.format == "csv":
            df = csv_writer.as_cells(df)
            partitions = list(map(csv_writer.guard_name, partitions))
            options |= csv_writer.OPTIONS
            options["sep"] = "\t" if ".tsv" in self._place.name.lower() else ","
        if self._place.name.endswith(".gz"):
            options["compression"] = "gzip"
        options |= self._options.passed
        is_partial = self._keeps_some(partitions)
        if is_partial:
            df = self._fit_to_old_files(df, partitions, options)
        with self._stage(is_partial) as new:
            df.write.options(**options).save(str(new), self.format, partitionBy=partitions or None)
            # Reading one column back is cheaper than keeping the rows.
            reader = self._spark.read.options(**options).option("multiLine", self.format == "csv")
            written = reader.load(new.as_glob(), self.format, df.schema)
            if self.format == "csv":
                written = csv_writer.unguard_table(written)
            record = describe(written)
            if is_partial:
                record = add_earlier_samplers(record, read_samplers(self._spark, self._job.output))
            (new / RECORD).write_json(record)
        return record

    def _keeps_some(self, partitions: list[str]) -> bool:
        return self._options.is_dynamic and bool(partitions)

    def _fit_to_old_files(self, df: DataFrame, partitions: list[str], options: dict[str, str]) -> DataFrame:
        """The new files must read as one table with those that stay."""
        if not any(not path.startswith(("_", ".")) or "=" in path for path in self._list_replaceable()):
            return df
        if self._old_format != self.format:
            raise self._make_format_error()
        old_partitions = partitions_on_disk(self._place)
        require_partitioning(self._job, old_partitions)
        if partitions != old_partitions:
            raise ImbalError(f"The output spells its partitions {listed(old_partitions)}. Rename those columns so.")
        if self.format == "json":  # each row names its own columns
            return df
        old = self._spark.read.options(**options).load(self._place.as_glob(), self.format).schema
        # Neither a folder's name nor a CSV file has types.
        untyped = df.columns if self.format == "csv" else partitions
        retyped = {name: df.schema[name] for name in untyped if name in old.names}
        table = StructType([retyped.get(field.name, field) for field in old])
        return fit_columns(df, table, fix="Replace every partition").select(*map(column, table.names))

    def _make_format_error(self) -> ImbalError:
        return ImbalError(
            f"Some of the {self._old_format} files in {self._job.output} would stay beside new ones in {self.format}. "
            "Write the same format, or choose another output."
        )

    @contextmanager
    def _stage(self, is_partial: bool) -> Iterator[Place]:
        """A temporary folder, whose files move into the output if the block succeeds."""
        is_single_file = self._place.is_file()
        folder = self._place.parent if is_single_file else self._place
        staging = Staging(folder)
        with staging.work() as work:
            new = work.new / self._place.name if is_single_file else work.new
            yield new
            staging.take_turn(work)
            stale = self._list_replaceable()
            if is_single_file:
                work.move_in([], [], seal=self._place.name)
            else:
                arriving = list(work.new.files())
                replaced = select_replaced(stale, arriving) if is_partial else stale
                work.move_in(arriving, replaced)
            work.commit()

    def _list_replaceable(self) -> list[str]:
        refuse_existing(self._job, self._place.is_file() or bool(set(self._place.names()) - {STAGING}))
        if self._place.is_file():
            if not format_in_name(self._place.name):
                raise make_foreign_error(self._place.parent, self._place.name)
            return [self._place.name]
        return [] if self._is_delta else list_replaceable(self._place)


def table_output(
    spark: SparkSession, job: WritingTable, sources: Sequence[str]
) -> PathOutput | CommittedTable | FileTable | NewFileTable:
    """What writes the job's table. It refuses at once an output that it could not write later."""
    if (format_in_name(job.output) or job.format) != "table":
        return PathOutput(spark, job, sources)
    name = job.output.removeprefix(TABLE_PREFIX)
    asked = None if job.format == "table" else job.format
    table = CatalogTable.find(spark, name)
    if table is None:
        table = CatalogTable.name_new(spark, name)
        provider = asked or read_setting(spark, "spark.sql.sources.default", "parquet")
        if table.is_in_metastore and provider in _FILE_FORMATS:
            return NewFileTable(table, job, provider)
        return CommittedTable(table, job, provider, is_new=True)
    if table.is_view:
        raise ImbalError(f"The output {job.output} is a view. Write to a table.")
    refuse_overlap(spark, job, table.find_places(), sources, table)
    refuse_existing(job, True)
    require_partitioning(job, table.partitioning)
    # A --format that the input needs is not a wish to convert the table.
    stored_as = f"{table.provider} {table.details.get('Serde Library', '')}".lower()
    if asked and asked not in stored_as and shows_format(spark, job):
        raise ImbalError(f"{job.output} is stored as {table.provider}, and an overwrite keeps that. Drop --format.")
    if table.provider in ("delta", "iceberg"):
        return CommittedTable(table, job, table.provider, is_new=False)
    if table.is_in_metastore and table.provider in (*_FILE_FORMATS, "hive"):
        return FileTable(table, job)
    raise ImbalError(
        f"A job that failed as it replaced the rows of {job.output} ({table.provider}) could lose them. Write to a "
        "new table."
    )
