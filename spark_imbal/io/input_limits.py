"""Refuses an input that would stall Spark's planner or use up its memory, before it does."""

from itertools import accumulate

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import ImbalError
from spark_imbal.core.limits import LIMITS
from spark_imbal.io.csv_layout import NO_SEPARATOR

SAMPLED_CHARACTERS = 2**20
_SAMPLED_LINES = 200
_COMPRESSED = r"\.(gz|bz2|deflate|lz4|snappy|zst)$"
_STREAMED_BYTES = 2**30
"""A larger file is checked by many tasks, each of which holds a line before it measures it."""


def is_plain_text(options: dict[str, str]) -> bool:
    """Whether a file with these options of Spark's is lines of UTF-8, with no comments or other rules."""
    return options.keys() <= {"encoding", "sep", "delimiter"} and options.get("encoding") == "utf-8"


def read_lines(spark: SparkSession, path: str, options: dict[str, str]) -> DataFrame:
    """The column ``line``, and then any partition columns."""
    if is_plain_text(options):
        return spark.read.schema("line string").text(path)
    return spark.read.options(**options).options(sep=NO_SEPARATOR, quote="").csv(path, "line string")


def take_first_lines(spark: SparkSession, path: str, options: dict[str, str], longest: int) -> list[str]:
    """The first lines of a text file, cut short if they are long, once no line is found to be over ``longest``."""
    _require_short_lines(spark, path, options, longest)
    lines = read_lines(spark, path, options).where("trim(line) != ''")
    first = [row[0] or "" for row in lines.select(F.substring("line", 1, SAMPLED_CHARACTERS)).take(_SAMPLED_LINES)]
    before = accumulate(map(len, first), initial=0)
    return [line for line, characters in zip(first, before) if characters < 4 * SAMPLED_CHARACTERS]


def _require_short_lines(spark: SparkSession, path: str, options: dict[str, str], limit: int) -> None:
    """Spark's readers hold a whole line several times over, so one long line ends the JVM."""
    files = spark.read.options(**options).load(path, "binaryFile")
    sizes = files.agg(F.max("length"), F.sum("length"), F.max(F.col("path").rlike(_COMPRESSED)))
    largest, total, is_compressed = sizes.collect()[0]
    if not is_compressed and (largest or 0) <= limit:
        return
    if not is_compressed and is_plain_text(options):
        # Hadoop can skip long lines without holding them, in many tasks. If few bytes are missing, it skipped none.
        lines = spark.read.option("mapreduce.input.linerecordreader.line.maxlength", limit).text(path)
        longest, seen = lines.selectExpr("max(octet_length(value))", "sum(octet_length(value) + 1)").collect()[0]
        if seen and longest < limit and total - seen < limit / 2:
            return
    # With multiLine, the parser streams a file and stops at the limit.
    reader = spark.read.options(**options).options(sep=NO_SEPARATOR, quote="", header=False, mode="FAILFAST")
    reader = reader.options(multiLine=largest <= _STREAMED_BYTES, maxCharsPerColumn=limit)
    try:
        reader.csv(path, "line string").agg(F.max(F.length("line"))).collect()
    except (Py4JJavaError, PySparkException) as error:
        if "TextParsingException" in str(error):
            raise ImbalError(
                f"The input has a line of more than {limit:,} characters, the limit. Give each row a line of its own."
            ) from None
        # Any other fault is for the file's own reader to name, or to pass over.


def require_few_columns(columns: int) -> None:
    if columns > LIMITS.input_columns:
        raise ImbalError(
            f"The input has {columns:,} columns, and the limit is {LIMITS.input_columns:,}. Check that each row has "
            "a line of its own. Save so many features as one Vector column in Parquet."
        )


def require_small_schema(df: DataFrame) -> None:
    """Counts the fields inside columns too, as Spark's planner does."""
    try:
        level: list[T.DataType] = [df.schema]
    except (RecursionError, ValueError):  # PySpark parses a schema by recursion, and may wrap the error
        raise make_depth_error() from None
    columns = 0
    for _ in range(LIMITS.input_depth + 1):
        level = [part for type_ in level for part in _list_parts(type_)]
        columns += sum(not _list_parts(part) for part in level)
    if level:
        raise make_depth_error()
    require_few_columns(columns)


def make_depth_error() -> ImbalError:
    return ImbalError(f"The input is nested more than {LIMITS.input_depth} levels deep, the limit. Flatten it first.")


def _list_parts(type_: T.DataType) -> list[T.DataType]:
    if isinstance(type_, T.StructType):
        return [field.dataType for field in type_]
    if isinstance(type_, T.ArrayType):
        return [type_.elementType]
    if isinstance(type_, T.MapType):
        return [type_.valueType]
    return []
