"""A CSV file's rows as text. Spark's reader decodes and splits them."""

import codecs
import re
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed, log
from spark_imbal.core.limits import LIMITS
from spark_imbal.core.schema import column
from spark_imbal.io.csv_cells import PADDING
from spark_imbal.io.csv_columns import Survey, trim
from spark_imbal.io.csv_layout import NO_SEPARATOR, Layout, find_layout
from spark_imbal.io.csv_tidy import survey_if_tidy
from spark_imbal.io.input_limits import is_plain_text, read_lines, require_few_columns, take_first_lines

CELL = "_imbal_cell_{}"
RAGGED = "_imbal_ragged_row"
_CHANGING_CELLS = {"nullvalue", "nanvalue", "dateformat", "timestampformat"}
_OUR_OPTIONS = {"header", "inferschema", "mode", "timezone", *_CHANGING_CELLS}
_SPARKS_OPTIONS = """sep delimiter quote escape encoding charset comment multiline linesep maxcolumns maxcharspercolumn
    ignoreleadingwhitespace ignoretrailingwhitespace unescapedquotehandling chartoescapequoteescaping pathglobfilter
    recursivefilelookup modifiedbefore modifiedafter ignorecorruptfiles ignoremissingfiles basepath"""
_JAVA_CHARSETS = {"cp932": "ms932", "cp949": "ms949", "cp950": "ms950", "cp874": "ms874", "utf-8-sig": "utf-8"}
"""Java gives these code pages' names to IBM's charsets."""


class TextRows(NamedTuple):
    rows: DataFrame
    """Those below the header that are not blank: the cells, the row's text if its width is wrong, any partitions."""
    layout: Layout
    quotes_na: bool
    """Whether NA stands in quotes, as a word does."""
    tidy: Survey | None
    """The tallies of a tidy file, which need no pass over ``rows``."""


def read_text_rows(spark: SparkSession, path: str, options: dict[str, str]) -> TextRows:
    given = _choose_options(spark, options)
    sample = take_first_lines(spark, path, given, LIMITS.csv_line_characters)
    if sample and sample[0].count("\0") > len(sample[0]) / 4:
        raise ImbalError("The file starts with zero bytes, as UTF-16 or a binary file does. Try --encoding utf-16.")
    layout = find_layout(sample, options)
    require_few_columns(layout.width)
    lines = read_lines(spark, path, given)
    is_plain = is_plain_text(given) and not options.keys() & _CHANGING_CELLS
    tidy = survey_if_tidy(lines, sample, layout) if is_plain else None
    spans_lines, quotes_na = _scan_quotes(lines, layout) if layout.quote and not tidy else (False, False)

    dialect = dict.fromkeys(["ignoreleadingwhitespace", "ignoretrailingwhitespace"], str(layout.pads)) | given
    dialect.update(sep=layout.separator, quote=layout.quote, escape=layout.escape, columnNameOfCorruptRecord=RAGGED)
    schema = "".join(f"{CELL.format(at)} string, " for at in range(layout.width)) + f"{RAGGED} string"
    if spans_lines:  # this gives a whole file to one task
        rows = spark.read.options(**dialect).options(multiLine=True).csv(path, schema)
    elif quotes_na and layout.quotes_words and "nullvalue" not in options:
        # R's bare NA is a gap. Once a line is split, it looks like the word.
        pattern = "({0}[^{0}]*{0})|(?<=^|{1})NA(?={1}|$)".format(re.escape(layout.quote), re.escape(layout.separator))
        row = F.from_csv(F.regexp_replace("line", pattern, "$1"), schema, dialect)
        rows = lines.select(F.inline(F.array(row)), *map(column, lines.columns[1:]))
    else:
        rows = spark.read.options(**dialect).csv(path, schema)

    if layout.header and len(lines.inputFiles()) > 1:
        files = rows.select(F.input_file_name().alias("file"), _is_one_of([layout.header], layout).alias("is_header"))
        if odd := files.groupBy("file").agg(F.max("is_header").alias("has_header")).where("not has_header").first():
            raise ImbalError(
                f"The header of {odd.file} differs from another file's. Give the files the same columns in the same "
                "order, or pass --option header=false if they have no header."
            )
    if layout.titles:
        log.info("Skipped %d row(s) above the header, starting %r", len(layout.titles), layout.titles[0][0])
    return TextRows(rows.where(~_is_one_of([[], *layout.titles, layout.header], layout)), layout, quotes_na, tidy)


def call_on_cells(function: str, layout: Layout) -> Column:
    """One of Spark's functions of all a row's cells, in one call to the JVM however wide the file is."""
    return F.expr(f"{function}({', '.join(map(CELL.format, range(layout.width)))})")


def _choose_options(spark: SparkSession, options: dict[str, str]) -> dict[str, str]:
    """The user's options that are for Spark's reader."""
    known = {*_OUR_OPTIONS, *_SPARKS_OPTIONS.split()}
    if unused := [name for name in options if name not in known and "." not in name]:
        raise ImbalError(f"--option {listed(unused)} has no effect on CSV input. Use --type or --schema for types.")
    try:
        name = codecs.lookup(options.get("encoding", "utf-8")).name
    except LookupError:
        raise ImbalError(f"There is no encoding {options['encoding']!r}. Try --encoding cp1252.") from None
    charset = _JAVA_CHARSETS.get(name, name).replace("-le", "le").replace("-be", "be").replace("mac-", "mac")
    if charset != "utf-8":
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")  # Spark 4 otherwise refuses cp1252 and GBK
    given = {name: value for name, value in options.items() if name not in _OUR_OPTIONS}
    if charset.startswith(("utf-16", "utf-32")):
        given["multiline"] = "true"  # these cannot be cut into lines before they are decoded
    return given | {"encoding": charset}


def _scan_quotes(lines: DataFrame, layout: Layout) -> tuple[bool, bool]:
    """Whether a quoted cell goes on past the end of a line, and whether NA stands in quotes."""
    quote = re.escape(layout.quote)
    line = F.col("line")
    if layout.escape not in ("", layout.quote):
        line = F.regexp_replace(line, f"{re.escape(layout.escape)}.", "_")
    opening = f"(?:^|{re.escape(layout.separator)}) *{quote}"
    # A quote inside a cell, such as an inch mark, opens nothing.
    is_open = line.rlike(f"{opening}(?:[^{quote}]++|{quote}{quote})*+$")
    is_odd = (F.length(line) - F.length(F.replace(line, F.lit(layout.quote)))) % 2 == 1
    found = [F.min(F.when(is_odd & is_open, line)), F.count_if(is_odd), F.max(line.rlike(f"{opening}NA{quote}"))]
    example, odd_lines, quotes_na = lines.where(F.col("line").contains(layout.quote)).agg(*found).collect()[0]
    if example and odd_lines % 2:
        raise ImbalError(
            f"A quote is never closed, perhaps in the line {example[:120]!r}. Correct it, or pass --option quote= if "
            "the file quotes nothing."
        )
    return bool(example), bool(quotes_na)


def _is_one_of(known: list[list[str]], layout: Layout) -> Column:
    """Titles, headers and blank rows are known by their content, since a distributed read has no line numbers."""
    rows = [(row + [""] * layout.width)[: layout.width] for row in known]
    joined = F.array_join(F.transform(call_on_cells("array", layout), trim), NO_SEPARATOR, null_replacement="")
    # Trimming is slow, so a pattern for the first cell spares most rows the second test.
    starts = "|".join(re.escape(row[0]) for row in rows)
    may_be = F.coalesce(CELL.format(0), F.lit("")).rlike(f"^[{PADDING}]*(?:{starts})[{PADDING}]*$")
    return may_be & joined.isin([NO_SEPARATOR.join(row) for row in rows])
