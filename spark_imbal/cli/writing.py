"""Writes a job's output so that a failure leaves the old one whole.

Everything is written under a temporary name and renamed into place when it is complete.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructType, UserDefinedType

from spark_imbal.cli.csv_types import FORMULA
from spark_imbal.cli.formats import DELTA_LOG, TABLE_PREFIX, WRITER_PREFIX, format_in_name, require_delta
from spark_imbal.cli.places import Place
from spark_imbal.cli.record import RECORD
from spark_imbal.cli.settings import Job, WritingTable, spark_options
from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.schema import column, require_columns

TABLE_PROPERTY = "spark_imbal.job"
# Spark's defaults escape quotes with a backslash, trim text and cut timestamps to milliseconds.
_TIMESTAMPS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_CSV = {"header": "true", "escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}


class FolderOutput:
    """A folder of named results. Other files in it are left alone."""

    def __init__(self, spark: SparkSession, job: Job, names: Sequence[str], sources: Sequence[str] = ()) -> None:
        self._place = Place(spark, job.output)
        if job.output.startswith(TABLE_PREFIX) or (self._place.exists() and not self._place.is_folder()):
            raise ImbalError(f"The output {job.output} must be a folder: this job writes several files.")
        _refuse_existing(job, bool(self._place.names()))
        for name in names:
            _refuse_overlap(spark, job, self._place / name, sources)

    @contextmanager
    def staged(self) -> Iterator[Place]:
        """A temporary folder, whose content moves into the output if the block succeeds."""
        with _staging(self._place) as work:
            yield work / "new"
            _swap([(work / "new" / name, self._place / name) for name in (work / "new").names()], work)


class TableOutput:
    """A table in files, in Delta or in the catalog."""

    def __init__(self, spark: SparkSession, job: WritingTable, sources: Sequence[str]) -> None:
        self._spark, self._job = spark, job
        self.format = format_in_name(job.output) or job.format or "parquet"
        self._options = spark_options(
            {key.removeprefix(WRITER_PREFIX): job.option[key] for key in job.option if key.startswith(WRITER_PREFIX)}
        )
        if self.format == "table":
            self._table = job.output.removeprefix(TABLE_PREFIX)
            if self._table.lower() in [source.removeprefix(TABLE_PREFIX).lower() for source in sources]:
                raise ImbalError(f"The output {job.output} is the input. Write to another table.")
            _refuse_existing(job, spark.catalog.tableExists(self._table))
            return
        self._place = Place(spark, job.output).real()
        _refuse_overlap(spark, job, self._place, sources)
        names = self._place.names()
        _refuse_existing(job, bool(names) if self._place.is_folder() else self._place.exists())
        if DELTA_LOG in names:
            self.format = "delta"
        elif names and not any(name == "_SUCCESS" or name.startswith("part-") for name in names):
            raise ImbalError(
                f"The output {job.output} holds files that are not a table written by Spark, such as {names[0]!r}. "
                "--overwrite would delete them: choose another folder."
            )
        if self.format == "delta":
            require_delta(spark)

    def write(self, df: DataFrame, describe: Callable[[DataFrame], dict[str, Any]]) -> dict[str, Any]:
        """Writes the table with its record, which `describe` makes from the finished rows. Gives the record."""
        require_columns(df, self._job.partition_by, "--partition-by")
        log.info("Writing %s (%s)", self._job.output, self.format)
        if self.format in ("parquet", "orc") and not self._job.partition_by:
            # These give back just what was written, and counting that is cheaper than keeping the rows.
            return self._write_files(df, lambda new: describe(self._spark.read.load(new.as_glob(), self.format)))
        df = df.persist()
        try:
            record = describe(df)
            if self.format == "table":
                self._write_table(df, json.dumps(record))
            elif self.format == "delta":
                self._write_delta(df, json.dumps(record))
            else:
                self._write_files(df, lambda _: record)
        finally:
            df.unpersist()
        return record

    def _write_files(self, df: DataFrame, describe: Callable[[Place], dict[str, Any]]) -> dict[str, Any]:
        options = dict(_TIMESTAMPS) if self.format in ("csv", "json") else {}
        if self.format == "csv":
            df = df.select(*(_flat(field.name, field.dataType) for field in df.schema))
            options |= _CSV | {"sep": "\t" if ".tsv" in self._place.name.lower() else ","}
        if self._place.name.endswith(".gz"):
            options["compression"] = "gzip"
        options |= self._options
        with _staging(self._place / "..") as work:
            new = work / "new"
            df.write.options(**options).save(str(new), self.format, partitionBy=self._job.partition_by or None)
            record = describe(new)
            (new / RECORD).write_json(record)
            _swap([(new, self._place)], work)
        return record

    def _write_delta(self, df: DataFrame, record: str) -> None:
        writer = df.write.options(overwriteSchema="true", userMetadata=record).options(**self._options)
        mode = "overwrite" if self._job.overwrite else "errorifexists"
        writer.save(str(self._place), "delta", mode, self._job.partition_by or None)

    def _write_table(self, df: DataFrame, record: str) -> None:
        exists = self._spark.catalog.tableExists(self._table)
        provider: str | None = self._job.format if self._job.format != "table" else None
        provider = provider or (self._provider() if exists else None)

        def writer(name: str) -> Any:
            table = df.writeTo(name).options(**self._options).tableProperty(TABLE_PROPERTY, record)
            table = table.using(provider or self._spark.conf.get("spark.sql.sources.default") or "parquet")
            return table.partitionedBy(*map(column, self._job.partition_by)) if self._job.partition_by else table

        if not exists:
            writer(self._table).create()
        elif provider in ("delta", "iceberg") and provider == self._provider():  # these replace in one commit
            writer(self._table).replace()
        else:
            self._replace_by_renaming(writer)

    def _provider(self) -> str | None:
        rows = self._spark.sql("DESCRIBE EXTENDED IDENTIFIER(:name)", {"name": self._table}).collect()
        details = {row[0]: row[1] for row in rows}
        if details.get("Type") == "VIEW":
            raise ImbalError(f"The output {self._job.output} is a view. Write to a table.")
        return details.get("Provider", "").lower() or None

    def _replace_by_renaming(self, writer: Callable[[str], Any]) -> None:
        # Spark's own overwrite drops the old table before it computes the new one.
        table = self._spark.catalog.getTable(self._table)
        folder = "".join("`{}`.".format(part.replace("`", "``")) for part in table.namespace or [])
        new, old = (f"{folder}spark_imbal_{age}_{uuid.uuid4().hex[:8]}" for age in ("new", "old"))

        def rename(source: str, target: str) -> None:
            self._spark.sql("ALTER TABLE IDENTIFIER(:a) RENAME TO IDENTIFIER(:b)", {"a": source, "b": target})

        def drop(name: str) -> None:
            self._spark.sql("DROP TABLE IF EXISTS IDENTIFIER(:name)", {"name": name})

        with ExitStack() as undo:
            undo.callback(drop, new)
            writer(new).create()
            rename(self._table, old)
            undo.callback(rename, old, self._table)
            rename(new, self._table)
            undo.pop_all()
        drop(old)


def _flat(name: str, type_: DataType) -> Any:
    """A column for CSV: nested values become text, and text that a spreadsheet would run gets an apostrophe."""
    value = column(name)
    if isinstance(type_, UserDefinedType):
        value = value.cast("string")
    elif isinstance(type_, ArrayType | MapType | StructType):
        value = F.to_json(value)
    elif isinstance(type_, StringType):
        value = F.regexp_replace(value, f"^(?={FORMULA})", "'")
    return value.alias(re.sub(f"^(?={FORMULA})", "'", name))


def _refuse_existing(job: Job, exists: bool) -> None:
    if exists and not job.overwrite:
        raise ImbalError(f"The output {job.output} already exists. Pass --overwrite to replace it.")


def _refuse_overlap(spark: SparkSession, job: Job, target: Place, sources: Sequence[str]) -> None:
    for source in sources:
        matches = [] if source.startswith(TABLE_PREFIX) else Place(spark, source).matches()
        if any(target.contains(match) or match.contains(target) for match in matches):
            raise ImbalError(f"The output {job.output} overlaps {source}, which this job reads. Write somewhere else.")


@contextmanager
def _staging(parent: Place) -> Iterator[Place]:
    """A work folder on the output's file system. Its underscore hides it from Spark's readers."""
    work, is_new = parent / f"_spark-imbal-{uuid.uuid4().hex[:8]}", not parent.exists()
    work.make_folder()
    try:
        yield work
    finally:
        if not (work / "old").names():  # an old output that could not be put back must not be lost
            work.delete()
        if is_new and not parent.names():
            parent.delete()


def _swap(moves: list[tuple[Place, Place]], work: Place) -> None:
    """Moves each new result into place, and puts all the old ones back if any move fails."""
    old = work / "old"
    old.make_folder()
    steps = [(target, old / target.name) for _, target in moves if target.exists()] + moves
    with ExitStack() as undo:
        for source, target in steps:
            undo.callback(_move_back, source, target)
            source.move_to(target)
        undo.pop_all()
    old.delete()


def _move_back(source: Place, target: Place) -> None:
    if not source.exists():
        target.move_to(source)
