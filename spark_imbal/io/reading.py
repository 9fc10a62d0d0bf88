"""Opens a job's input."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession

from spark_imbal.core.errors import ImbalError, hint, listed, log
from spark_imbal.core.label_columns import class_counts
from spark_imbal.core.labels import Label, spelled_nearly_alike
from spark_imbal.core.schema import is_feature_type, require_columns
from spark_imbal.engine.frames import cached
from spark_imbal.io.csv_reader import read_csv
from spark_imbal.io.formats import TABLE_PREFIX, WRITER_PREFIX, format_in_name, format_on_disk, require_delta
from spark_imbal.io.options import Featured, Labelled, Reading, spark_options
from spark_imbal.io.places import Place


@dataclass
class Input:
    df: DataFrame
    format: str
    doubts: dict[str, str] = field(default_factory=dict)

    def require(self, role: str, *names: str | None) -> None:
        """Stops unless the columns exist and their values were read beyond doubt."""
        given = [name for name in names if name]
        require_columns(self.df, given, role)
        if doubtful := [name for name in dict.fromkeys(given) if name in self.doubts]:
            others = f" Other columns in doubt: {listed(doubtful[1:])}." if doubtful[1:] else ""
            raise ImbalError(self.doubts[doubtful[0]] + others)

    def classes(self, job: Labelled, **leniency: Any) -> dict[Label, int]:
        """The rows of each class. In typed text, two spellings of one class would pass for two classes."""
        is_typed = self.format == "csv" and job.label not in job.type
        counts = class_counts(self.df, job.label, **leniency)
        if is_typed and (alike := spelled_nearly_alike(counts)):
            raise ImbalError(
                f"Label column {job.label!r} has {listed(alike)}, which look like one class. Spell them alike, "
                f"or pass --type {job.label}=text if they do differ."
            )
        return counts

    def features(self, job: Featured, *other_roles: str | None) -> list[str]:
        """The columns given with --features, or else all that have no other role. Says which."""
        require_columns(self.df, job.exclude, "--exclude")
        taken = {job.label, job.id, *job.exclude}
        names = [name for name in job.features if name not in job.exclude]
        if not job.features:
            rest = [field for field in self.df.schema if field.name not in {*taken, *other_roles}]
            names = [field.name for field in rest if is_feature_type(field.dataType)]
            if nested := [field.name for field in rest if field.name not in names]:
                log.info("Not features, because of their types: %s", listed(nested))
        if not names:
            raise ImbalError(f"No column is left as a feature. The table has {listed(self.df.columns, 30)}.")
        self.require("--features", *names)
        log.info("Features (%d): %s", len(names), listed(names, 100))
        return names


@contextmanager
def open_input(spark: SparkSession, job: Reading, expected: dict[str, str] | None = None) -> Iterator[Input]:
    """`expected` holds the types that a model saw in training, which a small CSV file may not show."""
    source = _read(spark, job, expected or {})
    if job.where:
        source.df = _filter(source, job.where)
    # A job scans its input several times, and parsing text is slow.
    with cached(source.df) if source.format in ("csv", "json") else nullcontext():
        yield source


def _read(spark: SparkSession, job: Reading, expected: dict[str, str]) -> Input:
    options = spark_options({name: value for name, value in job.option.items() if not name.startswith(WRITER_PREFIX)})
    format_ = _find_format(spark, job)
    if format_ != "csv" and (job.encoding or job.decimal or job.type):
        raise ImbalError(f"--encoding, --decimal and --type are for CSV, and the input's format is {format_}.")
    log.info("Reading %s (%s)", job.input, format_)
    if format_ == "table":
        return Input(spark.read.options(**options).table(job.input.removeprefix(TABLE_PREFIX)), format_)
    place = Place(spark, job.input)
    path = place.as_glob() if place.exists() else str(place)
    if format_ == "csv":
        df, doubts = read_csv(spark, path, job, options, expected)
        return Input(df, format_, doubts)
    if format_ == "delta":
        require_delta(spark)
        path = str(place)
    strict = {"mode": "FAILFAST"} if format_ == "json" else {}  # by default a broken line becomes a row of nulls
    return Input(spark.read.options(**strict | options).load(path, format_), format_)


def _find_format(spark: SparkSession, job: Reading) -> str:
    if job.input.startswith(TABLE_PREFIX):
        return "table"
    place = Place(spark, job.input)
    if not (matches := place.matches()):
        if job.format == "table" and not format_in_name(job.input):
            return "table"
        raise ImbalError(f"The input {job.input} does not exist.{hint(place.name, (place / '..').names())}")
    if format_ := format_on_disk(matches[0]) or job.format:
        return format_
    if place.name.lower().endswith(".txt"):
        return "csv"
    raise ImbalError(
        f"Cannot tell the format of {job.input} from its name. Pass --format parquet, orc, json, csv or delta; "
        "save a spreadsheet as CSV first."
    )


def _filter(source: Input, condition: str) -> DataFrame:
    try:
        kept = source.df.where(condition)
    except AnalysisException as error:
        raise ImbalError(f"Cannot use --where {condition!r}: {str(error).strip().splitlines()[0]}") from None
    source.require("--where", *(name for name in source.doubts if re.search(rf"(?i)\b{re.escape(name)}\b", condition)))
    return kept
