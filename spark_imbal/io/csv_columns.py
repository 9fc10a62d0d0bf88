"""Columns of text in Spark: surveying their cells, and casting them to the type that was chosen."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import partial

import pandas as pd
import pyarrow as pa
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spark_imbal.engine.frames import Batches, join_batches, map_batches
from spark_imbal.io.csv_cells import AMOUNTS, DAY, GROUP_MARKS, PADDING, TIMES, CellTally, read_day, tally_cells
from spark_imbal.io.csv_layout import NO_SEPARATOR
from spark_imbal.io.csv_types import Choice, ColumnCells, pick

Survey = dict[int, list[CellTally]]
"""The tallies for the position of each column."""


def survey(cells: DataFrame, tally_chunk: Callable[[pa.Table], Batches] = tally_cells) -> Survey:
    """Of a table of text. It takes one pass over the rows."""

    def tally(batches: Batches) -> Iterator[pa.RecordBatch]:
        for chunk in join_batches(batches):
            yield from tally_chunk(chunk)

    schema = "position long, kind string, detail string, cells long, example string, last string"
    parts = map_batches(cells, tally, schema)
    totals = parts.groupBy("position", "kind", "detail").agg(F.sum("cells"), F.min("example"), F.max("last"))
    tallies = defaultdict(list)
    for position, *fields in sorted(totals.collect()):
        tallies[position].append(CellTally(*fields))
    return tallies


def apply_options(cell: Column, options: dict[str, str]) -> Column:
    """The cell with the user's words for a gap as null, and with dates in the user's format as ISO text."""
    if gaps := [options[name] for name in ("nullvalue", "nanvalue") if name in options]:
        cell = blank_out(trim(cell), gaps)
    readings = []
    pattern = options.get("timestampformat", "")
    if re.search("[XxZzVO]", re.sub("'.*?'", "", pattern)):  # these letters stand for a zone, outside quotes
        instant = parse(trim(cell), "timestamp", timestampFormat=pattern)
        readings.append(F.date_format(instant, "yyyy-MM-dd HH:mm:ss.SSSSSSXXX"))
    elif pattern:
        readings.append(parse(trim(cell), "timestamp_ntz", timestampNTZFormat=pattern).cast("string"))
    if "dateformat" in options:
        readings.append(parse(trim(cell), "date", dateFormat=options["dateformat"]).cast("string"))
    return F.coalesce(*readings, cell) if readings else cell


def convert(cell: Column, found: ColumnCells, choice: Choice, exact_type: str | None = None) -> Column:
    """The column in its type, or in the exact type of a schema. Only the repairs that its cells need are made."""
    if choice.type == "string":
        may_have_accents = pick(found.tallies, {"accents", "no-break space"})
        return _rewrite(cell, partial(unicodedata.normalize, "NFC")) if may_have_accents else cell
    cell = blank_out(trim(cell), found.list_gaps())
    if times := pick(found.tallies, TIMES):
        cell = _spell_as_iso(cell, times, choice.day_first)
    if pick(found.tallies, AMOUNTS):
        cell = F.regexp_replace(F.regexp_replace(cell, r"[\p{Sc}%\p{Z}]", ""), "^(.*)-$", "-$1")
        thousands = "." if choice.decimal == "," else ","
        # translate() deletes the characters that have no counterpart.
        cell = F.translate(cell, f"{choice.decimal}\u2212(){thousands}{GROUP_MARKS}", ".--")
    if found.zone and choice.type == "timestamp":
        return parse(cell, exact_type or choice.type, timeZone=found.zone)
    if exact_type:
        return parse(F.regexp_replace(cell, r"\.0*$", ""), exact_type)  # 12.0 is a whole number too
    return cell.cast(choice.type)


def _spell_as_iso(cell: Column, times: list[CellTally], day_first: bool) -> Column:
    day = F.regexp_extract(cell, f"^{DAY}", 0)
    if any(tally.detail != "iso" for tally in times):
        day = _rewrite(day, partial(read_day, day_first=day_first))
    # Spark reads a zone only after seconds.
    clock = F.regexp_replace(F.regexp_extract(cell, r"\d\d?:.*", 0), r"^(\d+:\d\d)(?!:)", "$1:00")
    moment = F.rtrim(F.concat(day, F.lit(" "), clock))
    of_half_day = parse(moment, "timestamp_ntz", timestampNTZFormat="yyyy-MM-dd h:mm:ss[ ]a").cast("string")
    return F.when(cell.rlike("[mM]$"), of_half_day).otherwise(moment)


def parse(cell: Column, type_: str, **options: str) -> Column:
    """The cell as Spark's CSV reader would read it with these options, or null where it does not fit."""
    return F.from_csv(cell, f"value {type_}", {"sep": NO_SEPARATOR, **options})["value"]


def trim(cell: Column) -> Column:
    return F.btrim(cell, F.lit(PADDING))


def blank_out(cell: Column, gaps: Collection[str]) -> Column:
    return F.when(~cell.isin(sorted(gaps)), cell) if gaps else cell


def _rewrite(cell: Column, rewrite_one: Callable[[str], str | None]) -> Column:
    """Calls a Python function once for each distinct value in a batch."""

    def imbal_rewrite(cells: pd.Series) -> pd.Series:
        return cells.map({value: rewrite_one(value) for value in cells.dropna().unique()}).astype(object)

    return F.pandas_udf(imbal_rewrite, "string")(cell)  # type: ignore[call-overload]
