"""The type of a column of text, decided from the kinds of all its cells.

Readers that infer types turn 007 into 7, and guess at 01/02/2024. Here a column that has two readings stays text, with
a doubt that names the flag which settles it.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from pyspark.sql import types as T

from spark_imbal.io.csv_cells import AMOUNTS, TIMES, CellTally

_WHOLE = {"integer", "long integer", "whole amount"}
_EITHER_MARK = _WHOLE | {"code or number", "power", "one point", "one comma"}
_KINDS_WITH_MARK = {
    ".": _EITHER_MARK | {"decimal", "zeros", "long decimal", "point amount", "commas"},
    ",": _EITHER_MARK | {"comma amount", "points"},
}
_THOUSANDS = {".": {"one comma", "commas"}, ",": {"one point", "points"}}
_KINDS_OF = {"number": _KINDS_WITH_MARK["."] | AMOUNTS, "boolean": {"boolean"}, "date": {"date"}, "timestamp": TIMES}
_SERIAL_DATE = re.compile(r"[34]\d{4}(?:[.,]\d+)?")
"""A spreadsheet counts days from 1900, and these are the years from 1982 to 2036."""


class Doubt(NamedTuple):
    message: str
    stops: bool = True
    """Whether a job that uses the column stops, or only warns."""


class Choice(NamedTuple):
    """How to read one column."""

    type: str = "string"
    decimal: str = "."
    day_first: bool = False
    doubt: Doubt | None = None


def word_for(type_: T.DataType) -> str | None:
    """The word by which --type names one of Spark's types."""
    if isinstance(type_, T.NumericType):
        return "number"
    words = {"string": "text", "boolean": "boolean", "date": "date", "timestamp": "timestamp"}
    return words.get(type_.typeName().removesuffix("_ntz"))


def pick(tallies: list[CellTally], kinds: Collection[str]) -> list[CellTally]:
    return [tally for tally in tallies if tally.kind in kinds]


def _are_serial_dates(values: list[CellTally]) -> bool:
    ends = [end for tally in values for end in (tally.example, tally.last)]
    return bool(ends) and all(map(_SERIAL_DATE.fullmatch, ends))


class ColumnCells(NamedTuple):
    """What is known of one column: its cells, and what the user and the rest of the file say."""

    name: str
    tallies: list[CellTally]
    wanted: str | None = None
    """The word for the type that the user or a model asks for."""
    decimal: str | None = None
    may_group_by_point: bool = False
    """Whether 1.234 could be more than a thousand, as it often is beside semicolons or decimal commas."""
    zone: str | None = None

    def list_gaps(self) -> list[str]:
        """The spellings that the column has of what could be a missing value."""
        return [tally.detail for tally in pick(self.tallies, {"gap"})]

    def has_only(self, kinds: set[str]) -> bool:
        """Whether every cell that is no gap is of one of these kinds."""
        return {tally.kind for tally in self.tallies} <= {"gap", *kinds}

    def choose_type(self) -> Choice:
        values = [tally for tally in self.tallies if tally.kind != "gap"]
        kinds = {tally.kind for tally in values}
        if self.wanted == "text" or not (values or self.wanted):
            return Choice()
        if self.wanted == "number":
            kinds.discard("code")
        if self.wanted in ("date", "timestamp") and _are_serial_dates(values):
            return self._doubt(values, "a spreadsheet's serial numbers for dates", "Format them as dates in it")
        for word, allowed in _KINDS_OF.items():
            if self.wanted not in (None, word) or not kinds <= allowed:
                continue
            if word == "boolean":
                return Choice(word)
            return self._choose_number(values, kinds) if word == "number" else self._choose_time(values, word)
        return self._choose_text(values, kinds)

    def _choose_text(self, values: list[CellTally], kinds: set[str]) -> Choice:
        """For cells that no other type holds. There is a doubt if they look like something else than words."""
        if kinds == {"measure"} and not self.wanted:
            return self._doubt(values, "numbers with a unit, so it is read as text", "Remove the unit", stops=False)
        nearly = [self.wanted] if self.wanted else ["number", "timestamp"]
        for word in nearly:
            odd = [tally for tally in values if tally.kind not in _KINDS_OF[word] | {"code"}]
            misfits = sum(tally.cells for tally in odd)
            fitting = sum(tally.cells for tally in pick(values, _KINDS_OF[word]))
            what = f"{fitting:,} cells that hold a {word}, but {misfits or 'some'} do not"
            fix = "Correct them, name a gap with --option nullValue=WORD"
            if self.wanted or 0 < 4 * misfits <= fitting:  # up to a fifth are slips in a column of that type
                return self._doubt(odd or values, what, fix)
            if 0 < misfits <= 20 * fitting:  # fewer that fit are chance in a column of text
                return self._doubt(odd, f"{what}, so it is read as text", fix, stops=False)
        if lookalikes := pick(values, {"no-break space", "typographic"}):
            what = "no-break spaces, curly quotes or long dashes, which make another word than the plain ones do"
            return self._doubt(lookalikes, what, "Replace them", stops=False)
        return Choice()

    def _choose_number(self, values: list[CellTally], kinds: set[str]) -> Choice:
        marks = [mark for mark in self.decimal or ".," if kinds <= _KINDS_WITH_MARK[mark]]
        ambiguous = {"one comma", "one point"} if self.may_group_by_point else {"one comma"}
        unclear = pick(values, ambiguous)
        if not marks:
            unclear = [tally for tally in values if tally.kind not in _KINDS_WITH_MARK[self.decimal or "."]]
        if unclear and len(marks) != 1:
            fix = "Write them alike, name it with --decimal ',' (1.234,5) or --decimal '.' (1,234.5)"
            return self._doubt(unclear, "numbers whose decimal mark is unclear", fix)
        units = {tally.detail: tally for tally in pick(values, AMOUNTS) if tally.detail}
        if not self.wanted and ("%" in units or len(units) > 1):
            fix = f"Pass --type {self.name}=number to drop the signs"
            return self._doubt(list(units.values()), "percentages or several currencies", fix)
        type_ = "long" if pick(values, _WHOLE | _THOUSANDS[marks[0]]) == values else "double"
        if type_ == "double" and kinds & {"long integer", "long decimal"}:
            warning = "has more digits than a double holds. --schema can make it a decimal."
        elif not self.wanted and _are_serial_dates(values):
            warning = (
                f"is read as numbers, but they could be a spreadsheet's serial dates, such as {values[0].example!r}. "
                f"Format them as dates in it, or pass --type {self.name}=number."
            )
        else:
            return Choice(type_, marks[0])
        return Choice(type_, marks[0], doubt=Doubt(f"Column {self.name!r} {warning}", stops=False))

    def _choose_time(self, values: list[CellTally], word: str) -> Choice:
        orders = {tally.detail: tally for tally in values}
        day_first = "day first" in orders
        unclear = orders.get("unread")
        if day_first == ("month first" in orders):  # the column shows both orders, or neither
            unclear = unclear or orders.get("month first") or orders.get("either order")
        if unclear:
            fix = "Name it with --option dateFormat=dd/MM/yyyy or timestampFormat='MM/dd/yy h:mm a'"
            return self._doubt([unclear], "dates whose form is unclear", fix)
        local = pick(values, {"date", "time"})
        if word == "date" or self.zone or not local:
            return Choice(word, day_first=day_first)
        if local != values:
            fix = "Name their zone with --option timeZone=America/Chicago"
            return self._doubt(local, "times with no zone beside times with one", fix)
        return Choice("timestamp_ntz", day_first=day_first)  # the same reading of a clock wherever the job runs

    def _doubt(self, cells: list[CellTally], what: str, fix: str, stops: bool = True) -> Choice:
        found = f"Column {self.name!r} has {what}, such as {cells[0].example!r}."
        return Choice(doubt=Doubt(f"{found} {fix}, or pass --type {self.name}=text if it holds categories.", stops))

    def has_only_point_zero(self) -> bool:
        """Whether every number is written like 12.0, which pandas does for doubles and for whole numbers with gaps."""
        return {(tally.kind, tally.detail) for tally in self.tallies if tally.kind != "gap"} == {("decimal", "0")}

    def list_changed_numbers(self, choice: Choice) -> list[CellTally]:
        """Cells that would lose something as numbers, or could become equal. Prices with two places do neither."""
        if choice.type not in ("long", "double"):
            return []
        kinds = {"code or number", "whole amount", "long decimal"}
        if choice.type == "double":
            kinds.add("long integer")
        if len({tally.detail or "3" for tally in pick(self.tallies, {"decimal", "zeros", "one point"})}) > 1:
            kinds.add("zeros")
        return pick(self.tallies, kinds) + [tally for tally in pick(self.tallies, AMOUNTS) if tally.detail]
