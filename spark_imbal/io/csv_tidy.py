"""Tallies the cells of a tidy file from its lines, which Arrow splits in a fraction of the time that Spark takes.

A line is tidy if it is one whole row of the table, quoted as RFC 4180 says. Every reader splits such a line alike.
"""

import re
from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv
from pyspark.sql import DataFrame

from spark_imbal.io.csv_cells import PADDING, TOTAL, CellTally, tally_cells
from spark_imbal.io.csv_columns import Survey, survey
from spark_imbal.io.csv_layout import SEPARATORS, Layout

_UNTIDY = -1
"""The position of the tally which says that some line is not tidy."""
_MAY_BE_TOTAL = rf"^\W*{TOTAL}\b"


def survey_if_tidy(lines: DataFrame, first_lines: list[str], layout: Layout) -> Survey | None:
    """The tallies of the cells in these lines of UTF-8, or None if any line is not tidy."""

    def tally_lines(chunk: pa.Table) -> Iterator[pa.RecordBatch]:
        rows = split_lines(chunk.column(0).chunk(0), layout)
        if rows is None:
            yield pa.RecordBatch.from_pylist([{"position": _UNTIDY, **CellTally("", "", 0, "", "")._asdict()}])
        else:
            yield from tally_cells(rows)

    is_usual = layout.separator in SEPARATORS and layout.quote == layout.escape == '"'
    if not is_usual or layout.pads or layout.titles:
        return None
    if split_lines(pa.array([line.encode() for line in first_lines]), layout) is None:
        return None
    found = survey(lines.selectExpr("binary(line) as line"), tally_lines)
    return None if _UNTIDY in found else found


def split_lines(lines: pa.Array, layout: Layout) -> pa.Table | None:
    """The cells below the header, or None if a line is not tidy, may be a total, or has NA in quotes."""
    separator = re.escape(layout.separator)
    cell = rf'(?:[^"{separator}]*|"(?:[^"\x00]|"")*")'  # Spark drops some zero bytes within quotes.
    quoted = lines.filter(pc.match_substring_regex(lines, '"'))
    is_tidy = pc.match_substring_regex(quoted, f"^{cell}(?:{separator}{cell})*$")
    # Not with true_count, which crashes on some arrays in Arrow 14.
    faults = [pc.invert(is_tidy), pc.match_substring(quoted, '"NA"'), pc.match_substring_regex(lines, _MAY_BE_TOTAL)]
    if any(pc.any(each).as_py() for each in faults):
        return None

    names = [str(at) for at in range(layout.width)]
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), pa.scalar(b"\n", lines.type))[0].as_buffer()
    try:
        rows = csv.read_csv(
            pa.BufferReader(text),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
            csv.ParseOptions(delimiter=layout.separator),
            csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:  # a row of another width, or bytes that are not UTF-8
        return None
    return _drop_headers(rows, layout.header) if layout.header else rows


def _drop_headers(rows: pa.Table, header: list[str]) -> pa.Table | None:
    """None if some row only begins as the header does."""
    is_header = pc.equal(pc.utf8_trim(rows.column(0), PADDING), header[0])
    if not pc.any(is_header).as_py():
        return rows
    for cells, name in zip(rows.filter(is_header).columns, header):
        if pc.unique(pc.utf8_trim(cells, PADDING)).to_pylist() != [name]:
            return None
    return rows.filter(pc.invert(is_header))
