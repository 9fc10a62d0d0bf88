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


def parse(cell: Column, type_: str, day_first: bool, options: dict[str, str]) -> Column:
    """A date or timestamp, or null. `options` are the user's, in lower case."""
    patterns = [options[name] for name in ("timestampformat", "dateformat") if name in options]
    ways = [(cell, {"timestampFormat": each, "timestampNTZFormat": each}) for each in patterns]
    zone = {"timeZone": options["timezone"]} if "timezone" in options and type_ != "date" else {}
    schema = f"at {type_.replace('date', 'timestamp')}"
    ways.append((_iso(cell, day_first), {}))
    return F.coalesce(*(F.from_csv(text, schema, {"sep": "\x1f", **zone, **given})["at"] for text, given in ways)).cast(
        type_
    )


def _iso(cell: Column, day_first: bool) -> Column:
    words = F.regexp_replace(cell, "[-, ]+", " ")
    named = F.coalesce(*(F.try_to_timestamp(words, F.lit(pattern)) for pattern in _NAMED_FORMATS))
    iso = F.regexp_replace(cell, _YEAR_FIRST, "$1-$2-$3")
    iso = F.regexp_replace(iso, _YEAR_LAST, "$3-$2-$1" if day_first else "$3-$1-$2")
    return F.when(cell.rlike(r"^[^:]*[a-zA-Z]{3}"), named.cast("string")).otherwise(iso)


def kind(cell: Column) -> Column:
    """One of KINDS for a cell that looks like a date, and whether it has a time."""
    day_first, month_first = (F.try_to_timestamp(_iso(cell, order)) for order in (True, False))
    order = (
        F.when(day_first == month_first, "date")
        .when(day_first != month_first, "either order")
        .when(day_first.isNotNull(), "day first")
        .when(month_first.isNotNull(), "month first")
        .otherwise("unread date")
    )
    return F.concat(order, F.when(cell.contains(":"), WITH_TIME).otherwise(""))
