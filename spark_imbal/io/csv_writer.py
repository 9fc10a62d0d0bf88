"""Cells for a CSV file, of which a spreadsheet runs none."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructType, UserDefinedType

from spark_imbal.core.schema import column

# Spark's defaults escape quotes with a backslash, and trim text.
OPTIONS = {"header": "true", "escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
_AMOUNT = r"[$€£¥]?[\d.,]+(?:[eE][-+]?\d+)?%?|(?i:inf|infinity)"
_PHONE = r"\d[\d(-]*\)? [\d(][\d ()./-]*"  # with a space between its digits, it is no formula
_FORMULA = rf"'*\s*(?:=|(?![-+]+$|[-+](?:{_AMOUNT}|{_PHONE})$)[-+@])"
"""Text that a spreadsheet would run, or such text behind apostrophes."""
_BEFORE_FORMULA, _GUARD = f"^(?={_FORMULA})", f"^'(?={_FORMULA})"


def as_cells(df: DataFrame) -> DataFrame:
    """Nested values become text, and text that a spreadsheet would run gets an apostrophe."""
    return df.select(*(_cell(column(each.name), each.dataType).alias(guarded_name(each.name)) for each in df.schema))


def _cell(value: Column, type_: DataType) -> Column:
    if isinstance(type_, UserDefinedType):
        return value.cast("string")
    if isinstance(type_, ArrayType | MapType | StructType):
        return F.to_json(value)
    return F.regexp_replace(value, _BEFORE_FORMULA, "'") if isinstance(type_, StringType) else value


def guarded_name(name: str) -> str:
    return re.sub(_BEFORE_FORMULA, "'", name)


def unguarded_name(name: str) -> str:
    return re.sub(_GUARD, "", name)


def unguarded(cell: Column) -> Column:
    return F.when(cell.startswith("'"), F.regexp_replace(cell, _GUARD, "")).otherwise(cell)


def unguarded_table(df: DataFrame) -> DataFrame:
    cells = (unguarded(column(name)) if type_ == "string" else column(name) for name, type_ in df.dtypes)
    return df.select(*cells).toDF(*map(unguarded_name, df.columns))
