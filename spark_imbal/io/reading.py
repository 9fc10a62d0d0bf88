"""Opens a job's input."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spark_imbal.core.errors import ImbalError, hint, listed, log
from spark_imbal.core.label_columns import class_counts
from spark_imbal.core.labels import Label, spelled_nearly_alike
from spark_imbal.core.schema import column, is_feature_type, require_columns
from spark_imbal.engine.frames import keep_cached
from spark_imbal.io.csv_reader import CELLS, read_csv
from spark_imbal.io.csv_types import Doubt
from spark_imbal.io.formats import TABLE_PREFIX, format_in_name, format_on_disk, require_delta
from spark_imbal.io.guards import require_whole_table
from spark_imbal.io.input_limits import require_small_schema
from spark_imbal.io.json_reader import read_json, type_text
from spark_imbal.io.options import Featured, Labelled, Reading
from spark_imbal.io.places import Place
from spark_imbal.io.staging import require_whole


@dataclass
class OpenedInput:
    """A job's table, and the doubts about columns of text that could be read in two ways."""

    df: DataFrame
    format: str
    doubts: dict[str, Doubt] = field(default_factory=dict)

    def require(self, role: str, *names: str | None) -> None:
        """Stops unless the columns exist and their values were read beyond doubt."""
        given = [name for name in names if name]
        require_columns(self.df, given, role)
        doubts = {name: self.doubts[name] for name in given if name in self.doubts}
        if doubtful := [name for name, doubt in doubts.items() if doubt.stops]:
            others = f" Other columns in doubt: {listed(doubtful[1:])}." if doubtful[1:] else ""
            raise ImbalError(doubts[doubtful[0]].message + others)
        for name in doubts:
            log.warning("%s", self.doubts.pop(name).message)

    def restore_cells(self, df: DataFrame) -> DataFrame:
        """A table made from this one, with the cells of a CSV input as they were written, where the output is CSV."""
        return _swap_in_cells(df, lambda _: True)

    def classes(self, job: Labelled, **leniency: Any) -> dict[Label, int]:
        """The rows of each class."""
        return self.check_spelling(job, class_counts(self.df, job.label, **leniency))

    def check_spelling(self, job: Labelled, counts: dict[Label, int]) -> dict[Label, int]:
        """In typed text, two spellings of one class would pass for two classes."""
        is_typed = self.format == "csv" and job.label not in job.type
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
def open_input(
    spark: SparkSession,
    job: Reading,
    expected: dict[str, str] | None = None,
    uses: Callable[[str], bool] = lambda _: True,
    output_format: str | None = None,
    *,
    changes_values: bool = False,
) -> Iterator[OpenedInput]:
    """``expected`` holds the types that a model saw in training, which a small file of text may not show.

    A column that the job does not use is carried to its output, and keeps the meaning of every cell. From CSV to CSV,
    ``OpenedInput.restore_cells`` brings back the others' cells too, unless the job changes their values.
    """
    format_ = find_format(spark, job)
    _require_flags_fit(job, format_)
    log.info("Reading %s (%s)", job.input, format_)
    if format_ not in ("csv", "json"):
        yield _filter(OpenedInput(_read_typed(spark, job, format_), format_), job)
        return

    place = Place(spark, job.input)
    path = place.as_glob() if place.exists() else str(place)
    schema = _parse_schema(spark, job.schema) if job.schema else StructType()

    def is_carried(name: str) -> bool:
        return not (uses(name) or name in job.type or name in schema.names)

    def carry_as(name: str) -> str | None:
        if not is_carried(name):
            return "csv" if output_format == "csv" and not changes_values else None
        # A key has its type in every output, so that a seed draws the same rows for each.
        return "parquet" if name == getattr(job, "id", None) else output_format

    if format_ == "csv":
        df, doubts = read_csv(spark, path, job, schema, expected or {}, carry_as)
    else:
        df = read_json(spark, path, job, schema, expected or {})
        names = [name for name in df.columns if carry_as(name) not in ("csv", "json") or not is_carried(name)]
        df, doubts = type_text(df, [name for name in names if name not in schema.names], job, expected or {})
    source = _filter(OpenedInput(df, format_, doubts), job)
    source.df = _swap_in_cells(source.df, is_carried)
    source.doubts = {name: doubt for name, doubt in source.doubts.items() if not is_carried(name)}
    # A job scans its input several times, and parsing text is slow.
    with keep_cached(source.df):
        yield source


def _swap_in_cells(df: DataFrame, is_due: Callable[[str], bool]) -> DataFrame:
    """Gives the columns that are due their cells from the struct ``CELLS``, which keeps the rest."""
    if CELLS not in df.columns:
        return df
    kept = {name: F.col(CELLS)[name] for name in df.schema[CELLS].dataType.names}  # type: ignore[attr-defined]
    due = {name: cell.alias(name) for name, cell in kept.items() if is_due(name)}
    rest = [cell.alias(name) for name, cell in kept.items() if not is_due(name)]
    columns = [due.get(name, column(name)) for name in df.columns if name != CELLS]
    if rest:
        columns.append(F.struct(*rest).alias(CELLS))
    return df.select(*columns)


def _require_flags_fit(job: Reading, format_: str) -> None:
    if format_ != "csv" and (job.encoding or job.decimal):
        raise ImbalError(f"--encoding and --decimal are for CSV, and the input's format is {format_}.")
    if format_ not in ("csv", "json") and (job.schema or job.type):
        raise ImbalError(
            f"--schema and --type are for CSV and JSON, and the input's format is {format_}, which has its own types."
        )


def _read_typed(spark: SparkSession, job: Reading, format_: str) -> DataFrame:
    """A table in a format that has types of its own."""
    reader = spark.read.options(**job.reader_options())
    if format_ == "iceberg":
        raise ImbalError(f"An Iceberg table is read through a catalog: pass --input {TABLE_PREFIX}NAME.")
    if format_ == "delta":
        require_delta(spark)
    if format_ == "table":
        require_whole_table(spark, job.input)
        df = reader.table(job.input.removeprefix(TABLE_PREFIX))
    else:
        place = Place(spark, job.input)
        path = place.as_glob() if place.exists() and format_ != "delta" else str(place)
        df = reader.load(path, format_)
    require_small_schema(df)
    return df


def _parse_schema(spark: SparkSession, text: str) -> StructType:
    try:
        return spark.range(0).select(F.from_json(F.lit("{}"), text).alias("row")).select("row.*").schema
    except AnalysisException as error:
        cause = str(error).strip().splitlines()[0]
        raise ImbalError(f"Cannot use --schema {text!r}. Write it as 'id string, amount double'. {cause}") from None


def find_format(spark: SparkSession, job: Reading) -> str:
    if job.input.startswith(TABLE_PREFIX):
        return "table"
    place = Place(spark, job.input)
    require_whole(place)
    if not (matches := place.matches()):
        if job.format == "table" and not format_in_name(job.input):
            return "table"
        raise ImbalError(f"The input {job.input} does not exist.{hint(place.name, place.parent.names())}")
    if format_ := format_on_disk(matches[0]) or job.format:
        return format_
    if place.name.lower().endswith(".txt"):
        return "csv"
    raise ImbalError(
        f"Cannot tell the format of {job.input} from its name. Pass --format parquet, orc, json, csv or delta; "
        "save a spreadsheet as CSV first."
    )


def _filter(source: OpenedInput, job: Reading) -> OpenedInput:
    if not (condition := job.where):
        return source
    try:
        kept = source.df.where(condition)
    except AnalysisException as error:
        raise ImbalError(f"Cannot use --where {condition!r}: {str(error).strip().splitlines()[0]}") from None
    source.require("--where", *filter(job.filters_by, list(source.doubts)))
    return OpenedInput(kept, source.format, source.doubts)
