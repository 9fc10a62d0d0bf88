"""The types of a CSV file's columns, decided from every cell.

Spark's own inference turns 007 into 7, and a column of numbers into text because of one NA or a decimal comma. Here
each cell is given a kind, and the counts of the kinds decide. A column that could be read in two ways stays text.
"""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from pyspark.sql import Column
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spark_imbal.core.errors import log
from spark_imbal.io import csv_dates
from spark_imbal.io.csv_writer import unguarded

_MISSING = ["NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N"]
# These are real values in a column of text, and gaps in any other.
_PLACEHOLDERS = ["na", "n/a", "n.a.", "nan", "nat", "<na>", "null", "none", "-", "--", "\u2013", "\u2014", "?", "."]
_PLACEHOLDERS += ["#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"]  # a spreadsheet's failed formulas
_SPACES, _UNIT = " '\u00a0\u202f\u2019", r"[\p{Sc}%]"
_PLAIN = {"integer", "long integer", "decimal", "zeros", "thousands", "long decimal", "code or number"}
_NUMBERS = _PLAIN | {"number"}
_WORDS = {"number": T.NumericType, "text": T.StringType, "boolean": T.BooleanType, "date": T.DateType}

Use = Enum("Use", "USED CARRIED COPIED")
"""A job computes with a column, carries it into a format with types, or copies it into another CSV file."""


class Doubt(NamedTuple):
    message: str
    stops: bool = True
    """Whether a job that uses the column stops, or only warns."""


class Cells(NamedTuple):
    """The cells of one kind in one column. An example costs a scan, so it is fetched only for a message."""

    rows: int
    example: Callable[[], str]
    places: int
    """Bit n is set if a cell has n characters after its decimal mark."""


def word_for(type_: T.DataType) -> str | None:
    words = _WORDS | {"timestamp": (T.TimestampType, T.TimestampNTZType)}
    return next((word for word, kind in words.items() if isinstance(type_, kind)), None)


@dataclass
class Spelling:
    """How a file writes its values."""

    separator: str
    decimal: str | None
    options: dict[str, str]

    @property
    def _missing(self) -> list[str]:
        named = [self.options[name] for name in ("nullvalue", "nanvalue") if name in self.options]
        return named if "nullvalue" in self.options else named + _MISSING

    def present(self, cell: Column) -> Column:
        return F.when(~cell.isin(["", *self._missing]) & ~F.lower(cell).isin(_PLACEHOLDERS), cell)

    def places(self, cell: Column) -> Column:
        after = F.length(cell) - F.instr(cell, self.decimal or ".")
        return F.call_function("shiftleft", F.lit(1), F.least(after, F.lit(30)))

    def kind(self, cell: Column) -> Column:
        point, thousands = (",", r"\.") if self.decimal == "," else (r"\.", ",")
        grouped = rf"[1-9]\d{{0,2}}([{_SPACES}{thousands if self.decimal else ''}]\d{{3}})+"
        number = rf"[-+\u2212]?(({grouped}|\d+)({point}\d*)?|{point}\d+)([eE][-+]?\d+)?"
        fits_double = rf"[-+]?(?=.{{0,16}}$|(?!\d{{11}})[0{point}]*.{{0,18}}$)"
        patterns = {
            "integer": r"-?(0|[1-9]\d{0,14})",
            "thousands": rf"[-+]?[1-9]\d{{0,2}}{point}\d{{3}}",
            "decimal": rf"{fits_double}\d+{point}(\d*[1-9]|0)|[-+]?\d({point}\d+[eE][-+]?|[eE][-+])\d+",
            "zeros": rf"{fits_double}\d+{point}\d+",
            "long integer": r"-?([1-9]\d{15,17}|[1-8]\d{18})",
            "long decimal": rf"[-+]?\d+{point}\d+",
            "code": r"\d+|\+\d{8,}",  # leading zeros, too long for 64 bits, or a phone number
            "code or number": r"\+\d+|\d+[eE]\d+",
            "number": rf"{number}|[-+]?(?i:inf|infinity)",
            "unit": rf"[-+]?{_UNIT}\h?{number}|{number}\h?{_UNIT}|\({_UNIT}?{number}\)",
            "separators": rf"[-+(]?{_UNIT}?\h?(\d{{1,3}}([.,{_SPACES}]\d{{2,3}})*[.,{_SPACES}]\d{{3}}|\d+)"
            rf"([.,]\d+)?([eE][-+]?\d+)?\h?{_UNIT}?\)?",
            "boolean": "(?i:true|false)",
        }
        if self.separator != ";" or self.decimal:  # only beside semicolons is 1.234 often a thousand and more
            del patterns["thousands"]
        kind = F.when(cell.isNull() | (cell == ""), "empty").when(cell.isin(self._missing), "missing")
        for name, option in (("date", "dateformat"), ("date" + csv_dates.WITH_TIME, "timestampformat")):
            if option in self.options:
                kind = kind.when(F.try_to_timestamp(cell, F.lit(self.options[option])).isNotNull(), name)
        for name, pattern in patterns.items():
            kind = kind.when(cell.rlike(f"^(?:{pattern})$"), name)
        kind = kind.when(cell.rlike(csv_dates.LOOKS_LIKE_DATE), csv_dates.kind(cell))
        return kind.when(F.lower(cell).isin(_PLACEHOLDERS), "placeholder").otherwise("text")

    def convert(self, cell: Column, word: str, kinds: dict[str, Cells], exact: T.DataType | None) -> Column:
        """The column in its type. Only the clean-up that its kinds call for is paid for."""
        if word == "text":
            return unguarded(F.when(~cell.isin(["", *self._missing]), cell))
        values = _values(kinds).keys()
        cell = cell if values == kinds.keys() else self.present(cell)
        type_ = (
            "long" if word == "number" and values <= {"integer", "long integer"} else word.replace("number", "double")
        )
        type_ = exact.simpleString() if exact else type_
        if word in ("date", "timestamp"):
            return csv_dates.parse(cell, type_, "day first" in _date_orders(kinds), self.options)
        if word == "number" and (self.decimal == "," or not values <= _PLAIN):
            point, thousands = (",", ".") if self.decimal == "," else (".", ",")
            # translate() deletes the characters that have no counterpart.
            cell = F.translate(F.regexp_replace(cell, _UNIT, ""), f"{point}\u2212(){thousands}{_SPACES}", ".--")
        if not exact:
            return cell.cast(type_)
        cell = F.regexp_replace(cell, r"\.0*$", "")
        return F.from_csv(cell, f"value {type_}", {"sep": "\x1f"})["value"]  # null where it does not fit

    def decide(self, name: str, kinds: dict[str, Cells], wanted: str | None, use: Use) -> tuple[str, Doubt | None]:
        """A column's type, and the doubt about it if there is one."""
        present, as_text = _values(kinds), f"pass --type {name}=text if it holds categories"
        fits = {
            "number": _NUMBERS | ({"code", "unit"} if wanted else set()),
            "boolean": {"boolean"},
            "date": csv_dates.KINDS,
            "timestamp": csv_dates.KINDS | {kind + csv_dates.WITH_TIME for kind in csv_dates.KINDS},
        }

        def doubted(cells: Cells, what: str, fix: str, stops: bool = True) -> tuple[str, Doubt]:
            return "text", Doubt(
                f"Column {name!r} has {what}, such as {cells.example()!r}. {fix}, or {as_text}.", stops
            )

        if wanted == "text" or not (present or wanted):
            return "text", None
        unsure = not present.keys() & {"decimal", "zeros", "number"} and present.get("thousands")
        if (cells := present.get("separators") or unsure) and present.keys() <= _NUMBERS | {
            "separators",
            "unit",
            "code",
        }:
            fix = "Name it with --decimal ',' (1.234,5) or --decimal '.' (1,234.5)"
            return doubted(cells, "numbers whose decimal mark is unclear", fix)
        orders = _date_orders(present)
        unclear = orders.get("unread date") or ("day first" in orders and orders.get("month first"))
        unclear = unclear or (not orders.keys() & {"day first", "month first"} and orders.get("either order"))
        if unclear and present.keys() <= fits["timestamp"]:
            fix = "Name it with --option dateFormat=dd/MM/yyyy or timestampFormat='MM/dd/yy h:mm a'"
            return doubted(unclear, "dates whose form is unclear", fix)
        if use is Use.CARRIED and present.keys() <= _NUMBERS and (cells := _changed_as_number(present)):
            log.info(
                "Kept %r as text, as a number would change %r; --type or --schema says otherwise", name, cells.example()
            )
            return "text", None
        for word, allowed in fits.items():
            if wanted in (None, word) and present.keys() <= allowed:
                rounding = (
                    f"Column {name!r} has more digits than a double holds. --schema can make it a decimal or text."
                )
                return word, Doubt(rounding, stops=False) if _rounded(present) else None
        if not wanted and "unit" in present and present.keys() <= _NUMBERS | {"unit"}:
            fix = f"Pass --type {name}=number to drop currency and percent signs and read (5) as -5"
            return doubted(present["unit"], "numbers with a unit or brackets", fix)
        for word in [wanted] if wanted else ["number", "timestamp"]:
            fitting = sum(cells.rows for kind, cells in present.items() if kind in fits[word])
            odd = [cells for kind, cells in present.items() if kind not in fits[word] | {"code"}]
            count, fix = sum(cells.rows for cells in odd), "Correct them, name a gap with --option nullValue=WORD"
            if wanted or 0 < count <= 20 * fitting:
                what = (
                    f"{fitting:,} cells that hold a {word}, but {count or 'some':,} do not" if count else f"no {word}"
                )
                stops = bool(wanted) or 4 * count <= fitting
                return doubted(
                    (odd or [*present.values()])[0], what + ("" if stops else ", so it is read as text"), fix, stops
                )
        if "missing" in kinds and "nullvalue" not in self.options and use is Use.USED:
            log.info("Read NA, NULL and the like in %r as missing; --option nullValue= keeps them", name)
        return "text", None


def _changed_as_number(kinds: dict[str, Cells]) -> Cells | None:
    """Cells that would lose digits, or could become equal to others. Prices that all have two places do neither."""
    places = 0
    for kind in kinds.keys() & {"decimal", "zeros", "thousands"}:
        places |= kinds[kind].places
    return _rounded(kinds) or kinds.get("code or number") or (kinds.get("zeros") if places.bit_count() > 1 else None)


def _rounded(kinds: dict[str, Cells]) -> Cells | None:
    is_double = kinds.keys() - {"integer", "long integer"}
    return kinds.get("long decimal") or (kinds.get("long integer") if is_double else None)


def _values(kinds: dict[str, Cells]) -> dict[str, Cells]:
    return {kind: cells for kind, cells in kinds.items() if kind not in ("empty", "missing", "placeholder")}


def _date_orders(kinds: dict[str, Cells]) -> dict[str, Cells]:
    return {kind.removesuffix(csv_dates.WITH_TIME): cells for kind, cells in kinds.items()}
