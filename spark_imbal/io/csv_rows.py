"""A CSV file's rows as text. Spark decodes and splits them."""

import codecs

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed, log
from spark_imbal.io.csv_layout import LONGEST_LINE, PADDING, Layout, find_layout

RAGGED = "_ragged_row"
_SAMPLE_LINES = 200
_OURS = {"header", "inferschema", "nullvalue", "nanvalue", "mode", "dateformat", "timestampformat", "timezone"}
_SPARKS = """sep delimiter quote escape encoding charset comment multiline linesep maxcolumns maxcharspercolumn
    ignoreleadingwhitespace ignoretrailingwhitespace unescapedquotehandling chartoescapequoteescaping pathglobfilter
    recursivefilelookup modifiedbefore modifiedafter ignorecorruptfiles ignoremissingfiles basepath"""
_JAVA_CHARSETS = {"cp932": "ms932", "cp949": "ms949", "cp950": "ms950", "cp874": "ms874", "utf-8-sig": "utf-8"}
"""Java gives these code pages' names to IBM's charsets."""


def text_rows(spark: SparkSession, path: str, options: dict[str, str]) -> tuple[DataFrame, Layout]:
    """The fields _0, _1..., then the row itself if its width is wrong, then any partition columns."""
    if unused := [name for name in options if name not in {*_OURS, *_SPARKS.split()} and "." not in name]:
        raise ImbalError(
            f"--option {listed(unused)} has no effect on CSV input here. Use --type or --schema for types."
        )
    charset = _java_charset(options.get("encoding", "utf-8"))
    if charset != "utf-8":
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")  # Spark 4 otherwise refuses cp1252 and GBK

    def read(schema: str, given: dict[str, str], **further: str | bool) -> DataFrame:
        # UTF-16 cannot be cut into lines before it is decoded.
        reader = spark.read.options(multiLine=charset.startswith(("utf-16", "utf-32")))
        reader = reader.options(**further).options(**{name: given[name] for name in given.keys() - _OURS})
        return reader.options(encoding=charset).csv(path, schema=schema)

    lines = read("line string", options | {"sep": "\x1f", "quote": ""})
    sample = [row[0] or "" for row in lines.select(F.substring("line", 1, LONGEST_LINE)).take(_SAMPLE_LINES)]
    if sample and sample[0].count("\0") > len(sample[0]) / 4:
        raise ImbalError(
            "The file starts with zero bytes, as UTF-16 text or a binary file does. Try --encoding utf-16."
        )
    layout = find_layout(sample, options)
    # multiLine gives a whole file to one task, so it is used only where a quote stays open at the end of a line.
    quotes = F.length("line") - F.length(F.replace(F.col("line"), F.lit(layout.dialect["quote"])))
    is_escaped = layout.dialect["escape"] != layout.dialect["quote"]
    spans = {"multiLine": True} if is_escaped or not lines.where(quotes % 2 == 1).isEmpty() else {}
    schema = ", ".join(f"{name} string" for name in [*(f"_{at}" for at in range(layout.width)), RAGGED])
    fields = read(schema, layout.dialect, columnNameOfCorruptRecord=RAGGED, **spans)
    if layout.header and len(fields.inputFiles()) > 1:
        files = fields.select(F.input_file_name().alias("file"), _is_one_of([layout.header], layout).alias("is_header"))
        if odd := files.groupBy("file").agg(F.max("is_header").alias("has_header")).where("not has_header").first():
            raise ImbalError(
                f"The header of {odd.file} differs from another file's. Give the files the same columns in the same "
                "order, or pass --option header=false if they have no header."
            )
    if layout.titles:
        log.info("Skipped %d row(s) above the header, starting %r", len(layout.titles), layout.titles[0][0])
    return fields.where(~_is_one_of([[], *layout.titles, layout.header or []], layout)), layout


def cell(at: int) -> Column:
    return F.btrim(F.col(f"_{at}"), F.lit(PADDING))


def _is_one_of(rows: list[list[str]], layout: Layout) -> Column:
    """Titles, headers and blank rows are known by their content, since a distributed read has no line numbers."""
    padded = [(row + [""] * layout.width)[: layout.width] for row in rows]
    joined = F.array_join(F.array(*map(cell, range(layout.width))), "\x1f", null_replacement="")
    return F.coalesce(cell(0), F.lit("")).isin([row[0] for row in padded]) & joined.isin(list(map("\x1f".join, padded)))


def _java_charset(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        return encoding.lower()
    return _JAVA_CHARSETS.get(name, name).replace("-le", "le").replace("-be", "be").replace("mac-", "mac")
