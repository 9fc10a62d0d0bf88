"""Cells for a CSV file, of which a spreadsheet runs none."""

import re

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, MapType, StringType, StructType, UserDefinedType

from spark_imbal.core.schema import column

# Spark's defaults escape quotes with a backslash, and trim text.
OPTIONS = {"header": "true", "escape": '"', "ignoreLeadingWhiteSpace": "false", "ignoreTrailingWhiteSpace": "false"}
_PHONE = r"\+\d[\d(-]*\)? [\d(][\d ()./-]*$"  # with a space between its digits, it is no formula
_CALL = r"[\s\S]*[(|!]"  # of a function, of another program, or of another sheet
_OPERAND = r"\s*[-+]?\$?[A-Z]{0,3}\$?[\d.]+\s*"
_ARITHMETIC = rf"{_OPERAND}(?:-{_OPERAND}){{0,9}}[+*/^&]{_OPERAND}(?:$|[-+*/^&])"
_FORMULA = rf"'*\s*(?:=|(?!{_PHONE})[-+@](?:{_CALL}|{_ARITHMETIC}))"
"""Text that a spreadsheet would run, or such text behind apostrophes. A key such as -Kx0 or @anna runs nothing."""
_BEFORE_FORMULA = f"^(?={_FORMULA})"
_OUR_GUARD = f"^'(?={_FORMULA})"
_ANY_GUARD = r"^'(?='*\s*[-+@=])"
"""Other writers put an apostrophe before all text that starts with a sign."""


def as_cells(df: DataFrame) -> DataFrame:
    """Nested values become text, and text that a spreadsheet would run gets an apostrophe."""
    cells = [_write_cell(column(field.name), field.dataType).alias(guard_name(field.name)) for field in df.schema]
    return df.select(*cells)


def _write_cell(value: Column, type_: DataType) -> Column:
    if isinstance(type_, UserDefinedType):
        return value.cast("string")
    if isinstance(type_, ArrayType | MapType | StructType):
        return F.to_json(value)
    if isinstance(type_, StringType):
        return F.regexp_replace(value, _BEFORE_FORMULA, "'")
    return value


def guard_name(name: str) -> str:
    return re.sub(_BEFORE_FORMULA, "'", name)


def unguard_name(name: str) -> str:
    return re.sub(_OUR_GUARD, "", name)


def unguard(cell: Column, exactly: bool = False) -> Column:
    """The cell without the apostrophe that guards it. ``exactly`` takes off only one that writing puts back."""
    guard = _OUR_GUARD if exactly else _ANY_GUARD
    return F.when(cell.startswith("'"), F.regexp_replace(cell, guard, "")).otherwise(cell)


def unguard_table(df: DataFrame) -> DataFrame:
    """The table that was given to ``as_cells``, from the file that it was written to."""
    texts = {name: unguard(column(name), exactly=True) for name, type_ in df.dtypes if type_ == "string"}
    cells = [texts.get(name, column(name)) for name in df.columns]
    return df.select(*cells).toDF(*map(unguard_name, df.columns))
