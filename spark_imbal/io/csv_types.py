"""The types of a CSV file's columns, decided from every cell.

Spark's own inference turns 007 into 7, and a column of numbers into text because of one NA or a decimal comma. Here
each cell is given a kind, the kinds are counted in one pass, and the counts decide. A column that could be read in two
ways stays text and carries a doubt, which stops a job that uses the column.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import Column
from pyspark.sql import functions as F

from spark_imbal.io import csv_dates

MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N"]
# Text that a spreadsheet would run, or such text behind apostrophes. Phone numbers and @names are not.
FORMULA = r"'*\s*(?:=|[-+@].*[A-Za-z].*[(|!])"
# These are real values in a column of text, and gaps in any other.
_PLACEHOLDERS = ["na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "-", "--", "\u2013", "\u2014", "?", "."]
_PLACEHOLDERS += ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]  # a spreadsheet's failed formulas
_SPACES = " '\u00a0\u202f\u2019"
_UNIT = r"[\p{Sc}%]"
_PLAIN_NUMBERS = {"integer", "decimal", "thousands"}
_NUMBERS = _PLAIN_NUMBERS | {"number"}


@dataclass
class Cells:
    """The cells of one kind in one column. An example costs a scan, so it is fetched only for a message."""

    rows: int
    example: Callable[[], str]


@dataclass
class Spelling:
    """How a file writes its values."""

    delimiter: str
    decimal: str | None
    missing: list[str]
    date_format: str | None
    timestamp_format: str | None

    def kind(self, cell: Column) -> Column:
        point, thousands = (",", r"\.") if self.decimal == "," else (r"\.", ",")
        grouped = rf"[1-9]\d{{0,2}}([{_SPACES}{thousands if self.decimal else ''}]\d{{3}})+"
        number = rf"[-+\u2212]?(({grouped}|\d+)({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
        patterns = {
            "integer": r"[-+]?(0|[1-9]\d{0,17}|[1-8]\d{18})",
            "thousands": rf"[-+]?[1-9]\d{{0,2}}{point}\d{{3}}",
            "decimal": rf"[-+]?\d+{point}\d+([eE][-+]?\d+)?",
            "code": r"\d+",  # leading zeros, or too long for a 64-bit integer
            "number": rf"{number}|[-+]?(?i:inf|infinity)",
            "unit": rf"[-+]?{_UNIT}\h?{number}|{number}\h?{_UNIT}|\({_UNIT}?{number}\)",
            "separators": rf"[-+(]?{_UNIT}?\h?(\d{{1,3}}([.,{_SPACES}]\d{{2,3}})*[.,{_SPACES}]\d{{3}}|\d+)"
            rf"([.,]\d+)?([eE][-+]?\d+)?\h?{_UNIT}?\)?",
            "boolean": "(?i:true|false)",
        }
        if self.delimiter != ";" or self.decimal:  # only beside semicolons is 1.234 often a thousand and more
            del patterns["thousands"]
        kind = F.when(cell.isNull() | (cell == ""), "empty").when(cell.isin(self.missing), "missing")
        for name, pattern in (("date", self.date_format), ("date" + csv_dates.WITH_TIME, self.timestamp_format)):
            if pattern:
                kind = kind.when(F.try_to_timestamp(cell, F.lit(pattern)).isNotNull(), name)
        for name, pattern in patterns.items():
            kind = kind.when(cell.rlike(f"^(?:{pattern})$"), name)
        kind = kind.when(cell.rlike(csv_dates.LOOKS_LIKE_DATE), csv_dates.kind(cell))
        kind = kind.when(F.lower(cell).isin(_PLACEHOLDERS), "placeholder")
        return kind.when(cell.contains("\ufffd"), "undecodable").otherwise("text")

    def convert(self, cell: Column, type_: str, kinds: dict[str, Cells]) -> Column:
        """The column in its type. Only the clean-up that its kinds call for is paid for."""
        cell = F.when(~cell.isin(["", *self.missing]), cell)
        if type_ == "text":
            return F.regexp_replace(cell, f"^'(?={FORMULA})", "")  # as this program writes it
        if "placeholder" in kinds:
            cell = F.when(~F.lower(cell).isin(_PLACEHOLDERS), cell)
        if type_ == "boolean":
            return cell.cast("boolean")
        if type_ in ("date", "timestamp"):
            patterns = [F.lit(pattern) for pattern in (self.timestamp_format, self.date_format) if pattern]
            usual = csv_dates.parse(cell, day_first="day first" in _date_orders(kinds))
            return F.coalesce(*(F.try_to_timestamp(cell, pattern) for pattern in patterns), usual).cast(type_)
        if _values(kinds).keys() <= {"integer"}:
            return cell.cast("long")
        if _values(kinds).keys() <= _PLAIN_NUMBERS and self.decimal != ",":
            return cell.cast("double")
        if "unit" in kinds:
            cell = F.regexp_replace(cell, _UNIT, "")
        # translate() deletes the characters that have no counterpart.
        point, thousands = (",", ".") if self.decimal == "," else (".", ",")
        return F.translate(cell, f"{point}\u2212(){thousands}{_SPACES}", ".--").cast("double")

    def decide(self, name: str, kinds: dict[str, Cells], wanted: str | None) -> tuple[str, str | None]:
        """A column's type, and the doubt about it if there is one."""
        present = _values(kinds)
        fits = {
            "number": _NUMBERS | ({"code", "unit"} if wanted else set()),
            "boolean": {"boolean"},
            "date": csv_dates.KINDS,
            "timestamp": csv_dates.KINDS | {kind + csv_dates.WITH_TIME for kind in csv_dates.KINDS},
        }
        if wanted == "text" or not (present or wanted):
            return "text", None
        as_text = f"pass --type {name}=text if it holds categories"
        unsure = "thousands" in present and not present.keys() & {"decimal", "number"}
        if (unsure or "separators" in present) and present.keys() <= _NUMBERS | {"separators", "unit", "code"}:
            cells = present.get("separators") or present["thousands"]
            return "text", (
                f"Column {name!r} has numbers such as {cells.example()!r}. Name the decimal mark with --decimal ',' "
                f"(1.234,5) or --decimal '.' (1,234.5), the same in every row, or {as_text}."
            )
        orders = _date_orders(present)
        unclear = orders.get("unread date") or ("day first" in orders and orders.get("month first"))
        unclear = unclear or (not orders.keys() & {"day first", "month first"} and orders.get("either order"))
        if unclear and present.keys() <= fits["timestamp"]:
            return "text", (
                f"Column {name!r} has dates such as {unclear.example()!r}, whose form is unclear. Name it with "
                f"--option dateFormat=dd/MM/yyyy or timestampFormat='MM/dd/yy h:mm a', or {as_text}."
            )
        for type_, allowed in fits.items():
            if wanted in (None, type_) and present.keys() <= allowed:
                return type_, None
        if not wanted and "unit" in present and present.keys() <= _NUMBERS | {"unit"}:
            return "text", (
                f"Column {name!r} has numbers with a unit or brackets, such as {present['unit'].example()!r}. Pass "
                f"--type {name}=number to drop currency and percent signs and read (5) as -5, or {as_text}."
            )
        for type_ in [wanted] if wanted else ["number", "timestamp"]:
            fitting = sum(cells.rows for kind, cells in present.items() if kind in fits[type_])
            odd = [cells for kind, cells in present.items() if kind not in fits[type_] | {"code"}]
            count = sum(cells.rows for cells in odd)
            if wanted or 0 < 4 * count <= fitting:
                cells = (odd or list(present.values()))[0]
                return "text", (
                    f"Column {name!r} should hold a {type_} in each row, but {count or cells.rows:,} do not, such "
                    f"as {cells.example()!r}. Correct them, name a marker of missing values with "
                    f"--option nullValue=MARKER, or {as_text}."
                )
        return "text", None


def _values(kinds: dict[str, Cells]) -> dict[str, Cells]:
    return {kind: cells for kind, cells in kinds.items() if kind not in ("empty", "missing", "placeholder")}


def _date_orders(kinds: dict[str, Cells]) -> dict[str, Cells]:
    return {kind.removesuffix(csv_dates.WITH_TIME): cells for kind, cells in kinds.items()}
