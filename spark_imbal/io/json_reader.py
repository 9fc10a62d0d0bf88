"""Reads JSON into the table that the same rows give as CSV or Parquet."""

import json
from contextlib import suppress

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StringType, StructType

from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column, require_columns
from spark_imbal.io.csv_cells import TIMES
from spark_imbal.io.csv_columns import apply_options, convert, survey
from spark_imbal.io.csv_rows import CELL
from spark_imbal.io.csv_types import Choice, ColumnCells, Doubt, word_for
from spark_imbal.io.input_limits import SAMPLED_CHARACTERS, make_depth_error, require_small_schema, take_first_lines
from spark_imbal.io.options import Reading

_SAMPLED_RECORDS = 1000


def read_json(spark: SparkSession, path: str, job: Reading, schema: StructType, expected: dict[str, str]) -> DataFrame:
    """The rows with Spark's types, or those of --schema, and with the columns in the file's order."""
    options = job.lower_case_options()
    given = {name: value for name, value in options.items() if name not in ("multiline", "mode")}
    lines = take_first_lines(spark, path, given, LIMITS.json_line_characters)
    text = "\n".join(lines).lstrip("\ufeff")
    # One array of all the rows, indented over many lines.
    spans_lines = text.startswith("[") and not lines[0].rstrip().endswith("]") and len(lines[0]) < SAMPLED_CHARACTERS
    # By default a broken line becomes a row of nulls.
    reader = spark.read.options(mode="FAILFAST", multiline=spans_lines).options(**options)
    # A schema that is hundreds of levels deep ends the JVM. The row, and an array of rows, are two levels more.
    reader = reader.option("maxNestingDepth", LIMITS.input_depth + 2)
    try:
        found = reader.json(path)
    except (Py4JJavaError, PySparkException) as error:
        if "nesting depth" not in str(error):
            raise
        raise make_depth_error() from None
    require_small_schema(found)
    require_columns(found, schema.names, "--schema")
    fields = {field.name: field for field in [*found.schema, *schema]}
    names = [name for name in dict.fromkeys([*_list_keys(text), *fields]) if name in fields]
    rows = reader.json(path, StructType(list(fields.values()))) if schema else found
    return rows.select(*map(column, names)).toDF(*job.respell(names, [*schema.names, *expected]))


def _list_keys(text: str) -> list[str]:
    """The keys of the first records, in their order. Spark sorts them, and a model depends on its features' order."""
    decoder = json.JSONDecoder()
    keys: list[str] = []
    end = 0
    with suppress(ValueError):  # the text ends inside a record, or has no more
        for _ in range(_SAMPLED_RECORDS):
            record, end = decoder.raw_decode(text, text.index("{", end))
            if record.keys() <= set(keys):
                continue
            # Writers leave out a null, so a key that is new goes after the one that came before it.
            place = 0
            for key in record:
                if key not in keys:
                    keys.insert(place, key)
                place = keys.index(key) + 1
    return keys


def type_text(
    df: DataFrame, names: list[str], job: Reading, expected: dict[str, str]
) -> tuple[DataFrame, dict[str, Doubt]]:
    """The table with times for those named columns that spell times, and the doubts about them.

    JSON has no type for a time. Other text stays text, unless --type or a model asks for another type.
    """
    require_columns(df, list(job.type), "--type")
    options = job.lower_case_options()
    wanted = expected | job.type
    retyped = [name for name, word in job.type.items() if word != word_for(df.schema[name].dataType)]
    df = df.withColumns({name: column(name).cast("string") for name in retyped})
    names = [name for name in names if isinstance(df.schema[name].dataType, StringType)]
    cells = [apply_options(column(name), options) for name in names]
    tallies = survey(df.select(*cells).toDF(*map(CELL.format, range(len(cells))))) if names else {}
    values = {}
    doubts = {}
    for at, name in enumerate(names):
        found = ColumnCells(name, tallies[at], wanted.get(name), zone=options.get("timezone"))
        choice = found.choose_type() if found.has_only(TIMES) or name in wanted else Choice()
        cell = column(name) if choice.type == "string" else cells[at]
        values[name] = convert(cell, found, choice)
        if choice.doubt:
            doubts[name] = choice.doubt
    return df.withColumns(values), doubts
