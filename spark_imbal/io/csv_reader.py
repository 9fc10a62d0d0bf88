"""Reads CSV as people and spreadsheets save it: as text first, then checked, then typed."""

import warnings
from collections.abc import Callable
from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spark_imbal.core.errors import ImbalError, hint, listed, log
from spark_imbal.core.schema import column
from spark_imbal.io.csv_cells import TOTAL, CellTally
from spark_imbal.io.csv_columns import Survey, apply_options, blank_out, convert, survey, trim
from spark_imbal.io.csv_layout import Layout
from spark_imbal.io.csv_rows import CELL, RAGGED, call_on_cells, read_text_rows
from spark_imbal.io.csv_types import Choice, ColumnCells, Doubt, pick, word_for
from spark_imbal.io.csv_writer import unguard, unguard_name
from spark_imbal.io.options import Reading

CELLS = "_imbal_cells"
_MARKS_OF_GAPS = {"NA", "N/A", "n/a", "#N/A", "NULL", "null", "NaN", "nan", "\\N"}
"""What programs write for a missing value, in words as in numbers."""


def read_csv(
    spark: SparkSession,
    path: str,
    job: Reading,
    schema: StructType,
    expected: dict[str, str],
    carry_as: Callable[[str], str | None],
) -> tuple[DataFrame, dict[str, Doubt]]:
    """The table, and the doubts about its columns. A model's ``expected`` types yield to --type and --schema.

    ``carry_as`` gives the format in which a column is to be written unchanged, if it is. The struct ``CELLS`` then has
    the column for that format.
    """
    options = job.lower_case_options()
    rows, layout, quotes_na, tidy = read_text_rows(spark, path, options)
    names = _name_columns(layout, job, schema, expected)
    rows, tallies = _check_rows(rows, layout, names, job, tidy)
    found = _describe_columns(names, tallies, layout, job, schema, expected)
    choices = [each.choose_type() for each in found]
    gaps = _find_gaps(found, choices, layout, quotes_na, options)
    if whole := [each.name for each in found if each.has_only_point_zero() and not each.wanted]:
        log.info("Read %s as doubles, being written like 12.0; --schema 'NAME long' makes whole numbers", listed(whole))

    exact_types = {field.name: field.dataType.simpleString() for field in schema}
    values = {}
    carried = {}
    doubts = {}
    for at, (each, choice) in enumerate(zip(found, choices)):
        name = each.name
        if not names[at] and each.has_only({"integer"}):
            if choice.type != "string":
                warnings.warn("Left out a column of row numbers, which has no name in the header.", stacklevel=1)
            continue
        written = F.col(CELL.format(at))
        cell = apply_options(written, options)
        if choice.type == "string":
            cell = unguard(blank_out(trim(written), {"", *gaps}))
        values[name] = convert(cell, each, choice, exact_types.get(name))
        if name in exact_types:
            _require_fit(rows, cell, values[name], each, choice, exact_types[name])
        elif choice.doubt:
            doubts[name] = choice.doubt

        if carry_as(name) == "csv":
            carried[name] = unguard(written, exactly=True)
        elif carry_as(name) and _stays_text(each, choice):
            carried[name] = unguard(blank_out(written, gaps))
    if carried:
        values[CELLS] = F.struct(*(cell.alias(name) for name, cell in carried.items()))
    partitions = map(column, rows.columns[layout.width + 1 :])
    return rows.select(*(value.alias(name) for name, value in values.items()), *partitions), doubts


def _describe_columns(
    names: list[str],
    tallies: list[list[CellTally]],
    layout: Layout,
    job: Reading,
    schema: StructType,
    expected: dict[str, str],
) -> list[ColumnCells]:
    """Each column's cells, with what the flags, the model and the rest of the file say of its type."""
    options = job.lower_case_options()
    wanted = expected | job.type | {field.name: word_for(field.dataType) or "text" for field in schema}
    if options.get("inferschema", "").lower() == "false":
        wanted = dict.fromkeys(names, "text") | wanted
    may_group = layout.separator == ";" or any(pick(each, {"comma amount"}) for each in tallies)
    return [
        ColumnCells(name or f"_c{at}", tallies[at], wanted.get(name), job.decimal, may_group, options.get("timezone"))
        for at, name in enumerate(names)
    ]


def _find_gaps(
    found: list[ColumnCells], choices: list[Choice], layout: Layout, quotes_na: bool, options: dict[str, str]
) -> set[str]:
    """The words that mark a gap among words. NA is North America, unless the file shows otherwise."""
    if "nullvalue" in options:
        return {options["nullvalue"]}
    marks = [_MARKS_OF_GAPS.intersection(each.list_gaps()) for each in found]
    gaps: set[str] = set()
    for own, choice in zip(marks, choices):
        if choice.type != "string":
            gaps |= own
    if quotes_na:
        gaps.discard("NA")
    elif layout.quotes_words:
        gaps.add("NA")
    for each, own, choice in zip(found, marks, choices):
        if choice.type == "string" and own & gaps:
            log.info("Read %s in %r as missing; --option nullValue= keeps it", listed(sorted(own & gaps)), each.name)
    return gaps


def _stays_text(found: ColumnCells, choice: Choice) -> bool:
    """Whether a column that a job only carries is text in a format that has types."""
    if changed := found.list_changed_numbers(choice):
        log.info("Kept %r as text, as a number would change %r; --type says otherwise", found.name, changed[0].example)
    return bool(changed) or choice.type == "string"


def _name_columns(layout: Layout, job: Reading, schema: StructType, expected: dict[str, str]) -> list[str]:
    """The header's names, spelled as the job or its model spells them."""
    header = layout.header or schema.names
    if len(header) != layout.width:
        header = [f"_c{at}" for at in range(layout.width)]
    names = job.respell([unguard_name(name) for name in header], [*schema.names, *expected])
    if unknown := [name for name in [*job.type, *schema.names] if name not in names]:
        raise ImbalError(
            f"--type or --schema names {listed(unknown)}, which the header lacks.{hint(unknown[0], names)}"
        )
    return names


def _check_rows(
    rows: DataFrame, layout: Layout, names: list[str], job: Reading, tidy: Survey | None
) -> tuple[DataFrame, list[list[CellTally]]]:
    """The rows that belong to the table, and the tallies of each column. Faulty rows are tallied in the same pass."""
    options = job.lower_case_options()
    mode = options.get("mode", "").upper()
    if mode == "DROPMALFORMED":
        rows = rows.where(F.isnull(RAGGED))
    label: Any = getattr(job, "label", None)
    has_label = label in names
    # A total has a gap: in the label, if there is one.
    gap = F.col(CELL.format(names.index(label))) if has_label else call_on_cells("concat", layout)
    is_total = call_on_cells("coalesce", layout).rlike(rf"^\s*{TOTAL}\W*$") & gap.isNull()
    total = F.when(is_total, F.array_join(call_on_cells("array", layout), layout.separator, null_replacement=""))
    cells = [apply_options(F.col(CELL.format(at)), options).alias(CELL.format(at)) for at in range(layout.width)]
    found = tidy or survey(rows.select(*cells, RAGGED, total.alias("total")))
    totals = _describe_rows(found[layout.width + 1])
    if totals and has_label:
        rows = rows.where(total.isNull())
        found = survey(rows.select(*cells, RAGGED))
    tallies = [found[at] for at in range(layout.width)]

    for name, each in zip(names, tallies):
        _check_text(name, each, options.get("encoding"))
    if mode != "PERMISSIVE" and (wrong_width := _describe_rows(found[layout.width])):
        raise ImbalError(
            f"{wrong_width}, do not have the header's {layout.width} fields separated by {layout.separator!r}. Correct "
            "them, name another separator or quote with --option sep=';' or quote=\"'\", leave them out with "
            "--option mode=DROPMALFORMED, or pad and cut them with --option mode=PERMISSIVE."
        )
    if totals and has_label:
        warnings.warn(f"Left out {totals}: a total with no label is not a row of the table.", stacklevel=1)
    elif totals:
        warnings.warn(f"Kept {totals}. If that is a total, leave it out with --where.", stacklevel=1)
    return rows, tallies


def _check_text(name: str, tallies: list[CellTally], encoding: str | None) -> None:
    if joined := pick(tallies, {"unclosed"}):
        raise ImbalError(f"A stray quote joins rows, in {joined[0].example!r}. Correct it, or pass --option quote=.")
    bad = [name] if "\ufffd" in name else [tally.example for tally in pick(tallies, {"undecodable"})]
    if not bad:
        return
    cause = f"Column {name!r} has bytes that are not {encoding or 'UTF-8'} text, as in {bad[0]!r}."
    if not encoding:  # a file may hold U+FFFD itself, so with a named encoding it only earns a warning
        raise ImbalError(f"{cause} Name the encoding with --encoding: often cp1252 for Excel's CSV, or utf-16.")
    warnings.warn(f"{cause} Check --encoding.", stacklevel=1)


def _describe_rows(tallies: list[CellTally]) -> str:
    faulty = [tally for tally in tallies if tally.example]
    return f"{sum(tally.cells for tally in faulty):,} row(s), such as {faulty[0].example!r}" if faulty else ""


def _require_fit(rows: DataFrame, cell: Column, value: Column, found: ColumnCells, choice: Choice, type_: str) -> None:
    """Stops unless the type that --schema gives holds every cell."""
    if choice.doubt and choice.doubt.stops:
        raise ImbalError(choice.doubt.message)
    if choice.type == "string":
        return
    present = blank_out(trim(cell), found.list_gaps())
    if lost := rows.select(F.when(value.isNull(), present).alias("lost")).dropna().first():
        raise ImbalError(f"Column {found.name!r} has {lost[0]!r}, which --schema's {type_} cannot hold.")
