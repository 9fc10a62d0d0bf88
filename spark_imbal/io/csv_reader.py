"""Reads CSV as people and spreadsheets save it: as text first, then checked, then typed."""

import codecs
import warnings
from collections import defaultdict
from functools import partial

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, hint, listed, log
from spark_imbal.core.schema import column
from spark_imbal.io.csv_layout import PADDING, Layout, encoding_error, find_layout, read_sample
from spark_imbal.io.csv_types import MISSING, Cells, Spelling
from spark_imbal.io.options import Reading

_RAGGED = "_ragged_row"
_HANDLED_HERE = {"header", "inferschema", "nullvalue", "delimiter", "encoding", "charset", "mode"}


def read_csv(
    spark: SparkSession, path: str, job: Reading, options: dict[str, str], expected: dict[str, str]
) -> tuple[DataFrame, dict[str, str]]:
    """The typed table, and the doubts about its columns. `expected` types yield to the user's --type."""
    options = {name.lower(): value for name, value in options.items()}
    encoding = job.encoding or options.get("encoding") or options.get("charset")
    charset = _java_charset(encoding or "utf-8")
    lines = spark.read.options(**options).text(path)
    files = sorted(lines.inputFiles())
    layout = find_layout(read_sample(spark, files, encoding), options)
    if unknown := [name for name in job.type if name not in layout.names]:
        raise ImbalError(f"--type names {listed(unknown)}, which the header lacks.{hint(unknown[0], layout.names)}")

    fields = _read_fields(spark, path, layout, options, charset, lines)
    cells = [F.btrim(F.col(f"_{at}"), F.lit(PADDING)) for at in range(len(layout.names))]
    if layout.header and len(files) > 1:
        _check_headers(fields, _is_row(cells, [layout.header]))
    rows = fields.where(~_is_row(cells, [[], *layout.titles, layout.header or []]))
    if layout.titles:
        log.info("Skipped %d row(s) above the header, starting %r", len(layout.titles), layout.titles[0][0])
    mode = options.get("mode", "FAILFAST").upper()
    if mode == "DROPMALFORMED":
        rows = rows.where(F.col(_RAGGED).isNull())

    missing = [options["nullvalue"]] if "nullvalue" in options else MISSING
    spelling = Spelling(
        layout.delimiter, job.decimal, missing, options.get("dateformat"), options.get("timestampformat")
    )
    *kinds, ragged = _count_kinds(rows, [*cells, F.col(_RAGGED)], spelling)
    ragged.pop("empty", None)
    if ragged and mode != "PERMISSIVE":
        raise _ragged_error(layout, list(ragged.values()))

    typed, doubts = [], {}
    for name, cell, column_kinds in zip(layout.names, cells, kinds):
        if "undecodable" in column_kinds or "\ufffd" in name:
            _report_undecodable(name, column_kinds, encoding)
        if not name:
            if column_kinds.keys() - {"empty"}:
                warnings.warn("Left out a column that has no name in the header, such as row numbers.", stacklevel=1)
            continue
        type_, doubt = spelling.decide(name, column_kinds, job.type.get(name) or expected.get(name))
        if doubt:
            doubts[name] = doubt
        elif type_ == "text" and "missing" in column_kinds and "nullvalue" not in options:
            log.info("Read NA, NULL and the like in %r as missing; --option nullValue= keeps them", name)
        typed.append(spelling.convert(cell, type_, column_kinds).alias(name))
    partitions = [column(name) for name in fields.columns[len(cells) + 1 :]]
    return rows.select(*typed, *partitions), doubts


def _java_charset(encoding: str) -> str:
    try:
        name = codecs.lookup(encoding).name
    except LookupError:
        raise ImbalError(f"--encoding {encoding!r} is unknown. Common ones are utf-8, cp1252 and utf-16.") from None
    return name.removesuffix("-sig").replace("-le", "le").replace("-be", "be").replace("mac-", "mac")


def _read_fields(
    spark: SparkSession, path: str, layout: Layout, options: dict[str, str], charset: str, lines: DataFrame
) -> DataFrame:
    """Every row as text fields _0, _1..., then the row itself if its width is wrong, then any partition columns."""
    if charset != "utf-8":
        spark.conf.set("spark.sql.legacy.javaCharsets", "true")  # Spark 4 otherwise refuses cp1252 and GBK
    # multiLine gives a whole file to one task, so it is used only where a quote stays open at the end of a line.
    quotes = F.length("value") - F.length(F.translate("value", layout.quote, ""))
    multi_line = charset != "utf-8" or layout.escape != layout.quote or not lines.where(quotes % 2 == 1).isEmpty()
    reader = spark.read.options(multiLine=multi_line, ignoreLeadingWhiteSpace=True, ignoreTrailingWhiteSpace=True)
    reader = reader.options(**{name: value for name, value in options.items() if name not in _HANDLED_HERE})
    reader = reader.options(sep=layout.delimiter, quote=layout.quote, escape=layout.escape, encoding=charset)
    schema = ", ".join(f"{name} string" for name in [*(f"_{at}" for at in range(len(layout.names))), _RAGGED])
    return reader.csv(path, schema=schema, columnNameOfCorruptRecord=_RAGGED)


def _is_row(cells: list[Column], rows: list[list[str]]) -> Column:
    """Titles, headers and blank rows are known by their content, since a distributed read has no line numbers."""
    padded = [(row + [""] * len(cells))[: len(cells)] for row in rows]
    joined = F.array_join(F.array(*cells), "\x1f", null_replacement="")
    return joined.isin(["\x1f".join(row) for row in padded])


def _check_headers(fields: DataFrame, is_header: Column) -> None:
    files = fields.select(F.input_file_name().alias("file"), is_header.alias("has_header"))
    if odd := files.groupBy("file").agg(F.max("has_header").alias("has_header")).where("not has_header").first():
        raise ImbalError(
            f"The header of {odd.file} differs from the first file's. Give the files the same columns in the same "
            "order, or pass --option header=false if they have no header."
        )


def _count_kinds(rows: DataFrame, cells: list[Column], spelling: Spelling) -> list[dict[str, Cells]]:
    """For each column, how many cells there are of each kind. The plan is the same size however wide the table is."""
    flat = rows.select(F.posexplode(F.array(*cells)).alias("at", "cell"))
    counted = flat.groupBy("at", spelling.kind(F.col("cell")).alias("kind"))

    def example(cell: Column, kind: str) -> str:
        return rows.where(spelling.kind(cell) == kind).select(F.substring(cell, 1, 120)).take(1)[0][0]

    kinds: dict[int, dict[str, Cells]] = defaultdict(dict)
    for at, kind, count in sorted(counted.count().collect()):
        kinds[at][kind] = Cells(count, partial(example, cells[at], kind))
    return [kinds[at] for at in range(len(cells))]


def _ragged_error(layout: Layout, ragged: list[Cells]) -> ImbalError:
    return ImbalError(
        f"{sum(cells.rows for cells in ragged):,} row(s) do not have the header's {len(layout.names)} fields "
        f"separated by {layout.delimiter!r}, such as {ragged[0].example()!r}. Correct them, name another delimiter "
        "with --option sep=';', leave them out with --option mode=DROPMALFORMED, or pad and cut them with "
        "--option mode=PERMISSIVE."
    )


def _report_undecodable(name: str, kinds: dict[str, Cells], encoding: str | None) -> None:
    """Java decodes a bad byte as U+FFFD. A file may hold that character too, so a named encoding only warns."""
    cells = kinds.get("undecodable", Cells(1, lambda: name))
    cause = f"column {name!r} has {cells.rows:,} value(s) such as {cells.example()!r}"
    if not encoding:
        raise encoding_error(encoding, cause)
    warnings.warn(f"Some characters are not valid {encoding}: {cause}. Check --encoding.", stacklevel=1)
