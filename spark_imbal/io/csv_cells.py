"""Sorts cells of text into kinds, in Arrow. The kinds that a column has decide its type."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PADDING = " \t\r\0\u00a0\ufeff"
GROUP_MARKS = " '\u00a0\u202f\u2019"
"""What may stand between thousands, besides a point or a comma."""
TOTAL = "(?i:(?:grand |sub-?)?totals?|sum|summe|gesamt)"
"""The words with which a row of totals begins."""
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
DAY = (
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d(?:\d\d)?|{_MONTH} \d\d?,? \d{{4}})"
)
"""It takes in years of two digits, which are not read, so that the user is asked about them."""
_CLOCK = r"(?:T|,? +)(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?"


def _match_amount(digits: str) -> str:
    """A pattern for these digits with a sign, a currency or a percent sign, or in an accountant's brackets."""
    unit = r"(?:\pZ?[\p{Sc}%]\pZ?)?"
    number = f"{unit}(?:{digits}){unit}"
    return rf"{unit}[-+\x{{2212}}]?{number}|{unit}\({number}\)|{number}-"


_GROUPED = r"[1-9]\d{{0,2}}(?:[{0}]\d{{2,3}}){{0,3}}[{0}]\d{{3}}"  # India has groups of two
# A cell is of the first kind that it matches.
_KINDS = {
    "integer": r"-?(?:0|[1-9]\d{0,14})",  # a double holds 15 digits
    "long integer": r"-?(?:[1-9]\d{15,17}|[1-8]\d{18})",
    "code": r"\d+|\+\d{8,}",  # leading zeros, too long for 64 bits, or a phone number
    "code or number": r"\+\d+|\d+[eE]\d+",
    "one point": _match_amount(r"[1-9]\d{0,2}\.\d{3}"),
    "long decimal": r"[-+]?(?:0*\.?0*[1-9]\d{17,}(?:\.\d+)?|\d{14,}\.\d\d+|\d{11,}\.\d{7,}|[1-9]\d*\.\d{17,})",
    "zeros": r"[-+]?\d+\.\d+0",
    "decimal": r"[-+]?(?:\d+\.\d*|\.\d+)(?:[eE][-+]?\d+)?",
    "gap": r"(?i:|n/?a|n\.a\.|na[nt]|<na>|null|none|--?|[–—?.]|\\N|#n/a|#name\?|#(?:div/0|value|ref|num|null)!)",
    "boolean": "(?i:true|false)",
    "date": DAY,
    "time": rf"{DAY}(?:{_CLOCK}|,? +(?:0?[1-9]|1[0-2])(?::[0-5]\d){{1,2}} ?[aApP][mM])",
    "zoned time": rf"{DAY}{_CLOCK} ?(?:Z|UTC|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)",
    "power": r"[-+]?(?:\d+[eE][-+]?\d+|(?i:inf|infinity))",
    "one comma": _match_amount(r"[1-9]\d{0,2},\d{3}"),
    "points": _match_amount(r"[1-9]\d{0,2}(?:\.\d{3}){2,5}"),
    "commas": _match_amount(_GROUPED.format(",")),
    "whole amount": _match_amount(rf"\d{{1,15}}|[1-9]\d{{0,2}}(?:[{GROUP_MARKS}]\d{{3}}){{1,5}}"),
    "point amount": _match_amount(rf"(?:{_GROUPED.format(',' + GROUP_MARKS)}|\d*)\.\d+(?:[eE][-+]?\d+)?"),
    "comma amount": _match_amount(rf"(?:{_GROUPED.format('.' + GROUP_MARKS)}|\d+),\d+(?:[eE][-+]?\d+)?"),
    "measure": r"-?\d+(?:[.,]\d+)? [\pL°]{1,3}",
    "undecodable": r".*\x{fffd}.*",  # Java decodes a bad byte as U+FFFD
    "unclosed": r'"[^"]*\n[^"]*[,;\t|\n]"\S.*',  # Spark's reading of all that lies between two stray quotes
    "no-break space": r".*[\x{a0}\x{202f}].*",
    "accents": r".*[\pM\x{1161}-\x{11c2}].*",  # apart from their letters, or parts of a Korean syllable
    "typographic": r".*[\x{2013}\x{2014}\x{2018}\x{2019}\x{201c}\x{201d}].*",  # curly quotes and long dashes
    "text": ".*",
}
AMOUNTS = {"one point", "one comma", "points", "commas", "whole amount", "point amount", "comma amount"}
TIMES = {"date", "time", "zoned time"}
_TO_ONES = bytes.maketrans(b"23456789", b"11111111")
_NEEDS_DIGITS = rf"{DAY}|\d{{19}}"
"""The only cells whose kind or detail depends on more than which of their digits are 0."""


class CellTally(NamedTuple):
    """How many cells of one column have one kind and detail."""

    kind: str
    detail: str
    """A gap's spelling, an amount's unit, a decimal's places (0 for 12.0), or a date's order of day and month."""
    cells: int
    example: str
    last: str
    """These two are the first and the last of the cells, in the order of the alphabet."""


def tally_cells(rows: pa.Table) -> Iterator[pa.RecordBatch]:
    """Tallies for each column's position. All columns are tested as one array, so that width costs nothing."""
    if not len(rows):
        return
    rest = _merge_alike(rows)
    for kind, pattern in _KINDS.items():
        matches = pc.match_substring_regex(rest["cell"], f"(?s)^(?:{pattern})$")
        if found := rest.filter(matches):
            rest = rest.filter(pc.invert(matches))
            found = found.append_column("detail", _find_details(kind, found["cell"].combine_chunks()))
            groups = found.group_by(["position", "detail"])
            totals = groups.aggregate([("cells", "sum"), ("cell", "min"), ("last", "max")])
            ends = [pc.utf8_slice_codeunits(totals[end], 0, 120).cast(pa.string()) for end in ("cell_min", "last_max")]
            fields = [totals["position"], pa.repeat(kind, len(totals)), totals["detail"], totals["cells_sum"], *ends]
            yield from pa.table(fields, names=["position", *CellTally._fields]).to_batches()


def _merge_alike(rows: pa.Table) -> pa.Table:
    """A row for each column's cells that have one shape, so that the patterns test only the first of them.

    A shape is a cell with 1 for every digit but 0, so a million amounts have a few hundred.
    """
    cells = pa.concat_arrays([chunk for column in rows.columns for chunk in column.chunks]).fill_null("")
    *offsets, text = cells.buffers()
    shapes = pa.Array.from_buffers(cells.type, len(cells), [*offsets, pa.py_buffer(bytes(text).translate(_TO_ONES))])
    encoded = shapes.dictionary_encode()
    needs_digits = pc.match_substring_regex(encoded.dictionary, _NEEDS_DIGITS).take(encoded.indices)
    # Negative keys, which no shape has.
    own_keys = pc.bit_wise_not(cells.filter(needs_digits).dictionary_encode().indices)
    keys = pc.replace_with_mask(encoded.indices, needs_digits, own_keys)
    table = pa.table({"position": np.repeat(np.arange(rows.num_columns), len(rows)), "key": keys, "cell": cells})
    groups = table.group_by(["position", "key"], use_threads=False)
    totals = groups.aggregate([("cell", "count"), ("cell", "min"), ("cell", "max")])
    first, last = (pc.utf8_trim(totals[end], PADDING) for end in ("cell_min", "cell_max"))
    return pa.table({"position": totals["position"], "cells": totals["cell_count"], "cell": first, "last": last})


def _find_details(kind: str, cells: pa.Array) -> pa.Array:
    if kind == "gap":
        return cells.cast(pa.string())
    if kind in AMOUNTS:
        return pc.replace_substring_regex(cells, r"[^\p{Sc}%]+", "").cast(pa.string())
    if kind in ("decimal", "zeros"):
        places = pc.subtract(pc.binary_length(cells), pc.add(pc.find_substring(cells, "."), 1))
        return pc.if_else(pc.ends_with(cells, ".0"), "0", places.cast(pa.string()))
    if kind in TIMES:
        days = pc.replace_substring_regex(cells, r"(?:T|,? +)\d+:.*", "").dictionary_encode()
        return pa.array(map(_find_order, days.dictionary.to_pylist())).take(days.indices)
    return pa.repeat("", len(cells))


def _find_order(day: str) -> str:
    """What one date shows about the order of day and month."""
    day_first = read_day(day, day_first=True)
    month_first = read_day(day, day_first=False)
    if day_first == month_first:
        return {day: "iso", None: "unread"}.get(day_first, "any order")
    if day_first and month_first:
        return "either order"
    return "day first" if day_first else "month first"


@lru_cache(maxsize=2**16)
def read_day(day: str, day_first: bool) -> str | None:
    """The date in ISO form, or None if the calendar has no such day in that order of day and month."""
    words = re.sub("[-/., ]+", " ", day)
    in_digits = "%d %m %Y" if day_first else "%m %d %Y"
    for pattern in ["%Y %m %d", in_digits, "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y"]:
        with suppress(ValueError):
            return datetime.strptime(words, pattern).date().isoformat()
    return None
