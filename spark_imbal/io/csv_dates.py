"""Dates as people write them. The order of day and month is taken only from cells that show it."""

from pyspark.sql import Column
from pyspark.sql import functions as F

_TIME = r"(?:[T ]\d\d?:\d\d.*)?"
_YEAR_FIRST = r"^(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
_NAMED_FORMATS = ["d MMM yyyy", "d MMMM yyyy", "MMM d yyyy", "MMMM d yyyy"]

LOOKS_LIKE_DATE = (
    rf"^(?:{_YEAR_FIRST}|{_YEAR_LAST}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}}){_TIME}$"
)
KINDS = {"date", "day first", "month first", "either order", "unread date"}
WITH_TIME = " with time"


def parse(cell: Column, day_first: bool) -> Column:
    """A timestamp, or null."""
    iso = F.regexp_replace(cell, _YEAR_FIRST, "$1-$2-$3")
    iso = F.regexp_replace(iso, _YEAR_LAST, "$3-$2-$1" if day_first else "$3-$1-$2")
    words = F.regexp_replace(cell, "[-, ]+", " ")
    named = [F.try_to_timestamp(words, F.lit(pattern)) for pattern in _NAMED_FORMATS]
    return F.coalesce(F.try_to_timestamp(iso), *named)


def kind(cell: Column) -> Column:
    """One of KINDS for a cell that looks like a date, and whether it has a time."""
    day_first, month_first = parse(cell, True), parse(cell, False)
    order = (
        F.when(day_first == month_first, "date")
        .when(day_first != month_first, "either order")
        .when(day_first.isNotNull(), "day first")
        .when(month_first.isNotNull(), "month first")
        .otherwise("unread date")
    )
    return F.concat(order, F.when(cell.contains(":"), WITH_TIME).otherwise(""))
