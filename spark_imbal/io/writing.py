"""Writes a job's output so that a failure leaves the old one whole.

Everything is written under a temporary name and renamed into place when it is complete.
"""

import json
import re
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructType, UserDefinedType

from spark_imbal.core.errors import ImbalError, log
from spark_imbal.core.schema import column, require_columns
from spark_imbal.io.catalog import CatalogTable
from spark_imbal.io.csv_types import FORMULA
from spark_imbal.io.formats import DELTA_LOG, TABLE_PREFIX, WRITER_PREFIX, format_in_name, require_delta
from spark_imbal.io.options import Job, WritingTable, spark_options
from spark_imbal.io.places import Place
from spark_imbal.io.record import RECORD

TABLE_PROPERTY = "spark_imbal.job"
# Spark's defaults escape quotes with a backslash, trim text and cut timestamps to milliseconds.
_TIMESTAMPS = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}
_CSV = {"header": "true", "escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
_JOB_FILE = re.compile(
    r"part-\d{5,}(-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}.*|-tid-\d+-.*)?"
    r"|_SUCCESS|_(common_)?metadata|_(started|committed)_\w+|_(job|columns)\.json|\..+\.crc|\.DS_Store"
)
"""The names that Spark, a job of ours or the file system gives to files."""


class FolderOutput:
    """A folder of named results. Other files in it are left alone."""

    def __init__(self, spark: SparkSession, job: Job, names: Sequence[str], sources: Sequence[str] = ()) -> None:
        self._place = Place(spark, job.output)
        if job.output.startswith(TABLE_PREFIX) or (self._place.exists() and not self._place.is_folder()):
            raise ImbalError(f"The output {job.output} must be a folder: this job writes several files.")
        _refuse_existing(job, bool(self._place.names()))
        for name in names:
            result = self._place / name
            _refuse_overlap(spark, job, [result], sources)
            _refuse_foreign(result, is_model="metadata" in result.names())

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
            if existing := CatalogTable.find(spark, self._table):
                _refuse_table(spark, job, existing, sources)
            return
        self._place = Place(spark, job.output).real()
        _refuse_overlap(spark, job, [self._place], sources)
        names = self._place.names()
        _refuse_existing(job, bool(names) if self._place.is_folder() else self._place.exists())
        if DELTA_LOG in names:
            self.format = "delta"
        else:
            _refuse_foreign(self._place)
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
        existing = CatalogTable.find(self._spark, self._table)
        old_provider = (existing.detail("Provider") or "").lower() if existing else None
        provider: str | None = self._job.format if self._job.format != "table" else None
        provider = provider or old_provider

        def writer(name: str) -> Any:
            table = df.writeTo(name).options(**self._options).tableProperty(TABLE_PROPERTY, record)
            table = table.using(provider or self._spark.conf.get("spark.sql.sources.default") or "parquet")
            return table.partitionedBy(*map(column, self._job.partition_by)) if self._job.partition_by else table

        if not existing:
            writer(self._table).create()
        elif provider in ("delta", "iceberg") and provider == old_provider:  # these replace in one commit
            writer(self._table).replace()
        else:
            _replace_by_renaming(existing, writer)


def _replace_by_renaming(table: CatalogTable, writer: Callable[[str], Any]) -> None:
    # Spark's own overwrite drops the old table before it computes the new one.
    new, old = (replace(table, name=f"spark_imbal_{age}_{uuid.uuid4().hex[:8]}") for age in ("new", "old"))
    with ExitStack() as undo:
        undo.callback(new.drop)
        writer(str(new)).create()
        table.rename_to(old)
        undo.callback(old.rename_to, table)
        new.rename_to(table)
        undo.pop_all()
    old.drop()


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


def _source_table(spark: SparkSession, job: Job, source: str) -> CatalogTable | None:
    is_named = getattr(job, "format", None) == "table" and not format_in_name(source) and "/" not in source
    if source.startswith(TABLE_PREFIX) or is_named and not Place(spark, source).matches():
        return CatalogTable.find(spark, source.removeprefix(TABLE_PREFIX))
    return None


def _refuse_table(spark: SparkSession, job: Job, table: CatalogTable, sources: Sequence[str]) -> None:
    if any((read := _source_table(spark, job, source)) and read.is_same(table) for source in sources):
        raise ImbalError(f"The output {job.output} is the input. Write to another table.")
    if table.is_view:
        raise ImbalError(f"The output {job.output} is a view. Write to a table.")
    _refuse_overlap(spark, job, table.places(), sources)
    _refuse_existing(job, True)


def _refuse_overlap(spark: SparkSession, job: Job, targets: list[Place], sources: Sequence[str]) -> None:
    for source in sources:
        if table := _source_table(spark, job, source):
            read = table.places()
        else:
            read = [] if source.startswith(TABLE_PREFIX) else Place(spark, source).matches()
        if any(target.contains(place) or place.contains(target) for place in read for target in targets):
            raise ImbalError(f"The output {job.output} overlaps {source}, which this job reads. Write somewhere else.")


def _refuse_foreign(folder: Place, is_model: bool = False) -> None:
    """Refuse to replace a folder unless every file in it is part of one table or one saved model."""
    for path in folder.files():
        *folders, name = path.split("/")
        in_place = is_model or all("=" in each for each in folders)
        if not (in_place and _JOB_FILE.fullmatch(name) or folders[:1] == ["_temporary"]):
            raise ImbalError(
                f"{folder} holds files that are not a table written by Spark or a saved model, such as {path!r}. "
                "--overwrite would delete them: choose another output."
            )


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
