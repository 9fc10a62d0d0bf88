"""The shape of a CSV file (delimiter, title rows, header), found from its first lines."""

import codecs
import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from urllib.parse import unquote

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.io.csv_types import FORMULA
from spark_imbal.io.places import literal_glob

SAMPLE_LINES = 200
SAMPLE_BYTES = 1 << 20
PADDING = " \t\u00a0\ufeff"
_DELIMITERS = [",", ";", "\t", "|"]


@dataclass
class Layout:
    delimiter: str
    quote: str
    escape: str
    names: list[str]  # one for each field of a row; empty where the header is
    header: list[str] | None
    titles: list[list[str]]  # the rows above the header


def encoding_error(encoding: str | None, cause: str) -> ImbalError:
    return ImbalError(
        f"The file is not valid {encoding or 'UTF-8'}: {cause}. Name its encoding with --encoding: often cp1252 "
        "for Excel's CSV, and utf-16 for its Unicode text."
    )


def read_sample(spark: SparkSession, files: list[str], encoding: str | None) -> str:
    """The first lines of the first file that has any. Spark reads them, so any file system or compression works."""
    for file in files:
        lines = spark.read.text(literal_glob(unquote(file)), lineSep="\n").limit(SAMPLE_LINES)
        rows = lines.select(F.col("value").cast("binary").substr(1, SAMPLE_BYTES)).collect()
        data = b"\n".join(row[0] for row in rows)[:SAMPLE_BYTES]
        try:
            text = codecs.getincrementaldecoder(encoding or "utf-8")().decode(data)
        except UnicodeError as error:
            raise encoding_error(encoding, str(error)) from None
        if "\0" in text:
            raise encoding_error(encoding, "it holds zero bytes")
        if text.strip(PADDING + "\r\n"):
            return text.lstrip("\ufeff")
    raise ImbalError("The input is empty: it has no header and no rows.")


def find_layout(sample: str, options: dict[str, str]) -> Layout:
    """`options` are Spark's, in lower case; those that the user gave win over what is found."""
    import clevercsv

    dialect = clevercsv.Detector().detect(sample[:20_000], delimiters=_DELIMITERS)
    detected = dialect or clevercsv.dialect.SimpleDialect(",", '"', "")
    delimiter = (options.get("sep") or options.get("delimiter") or detected.delimiter or ",").replace("\\t", "\t")
    quote = options.get("quote") or detected.quotechar or '"'
    escape = options.get("escape") or ("\\" if detected.escapechar == "\\" else quote)
    if any(len(mark) != 1 for mark in (delimiter, quote, escape)):
        raise ImbalError("The sep, quote and escape of --option must be one character each.")

    lines = (line for line in io.StringIO(sample, newline="") if not line.startswith(options.get("comment", "\0")))
    parsed = csv.reader(
        lines, delimiter=delimiter, quotechar=quote, escapechar=None if escape == quote else escape,
        skipinitialspace=True,
    )  # fmt: skip
    csv.field_size_limit(SAMPLE_BYTES)
    rows = [cells for row in parsed if any(cells := [cell.strip(PADDING) for cell in row])]
    if not rows:
        raise ImbalError("The input is empty: it has no header and no rows.")
    if options.get("header", "true").lower() == "false":
        return Layout(delimiter, quote, escape, [f"_c{at}" for at in range(len(rows[0]))], None, [])

    at = _header_position(rows)
    header = rows[at]
    spellings = Counter(name.lower() for name in header if name)
    if repeated := [name for name in header if spellings[name.lower()] > 1]:
        raise ImbalError(
            f"The header repeats {listed(dict.fromkeys(repeated))}. Give each column its own name, or pass "
            "--option header=false if the file has no header."
        )
    names = [re.sub(f"^'(?={FORMULA})", "", name) for name in header]
    return Layout(delimiter, quote, escape, names, header, rows[:at])


def _header_position(rows: list[list[str]]) -> int:
    """The first row that is not a title. A title fills two cells, or half the table's, and never all."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    return next(
        at for at, count in enumerate(filled) if count > max(2, usual / 2) or count >= usual or _has_index(rows[at])
    )


def _has_index(row: list[str]) -> bool:
    """pandas and R leave the first cell of the header empty, above the row numbers."""
    return len(row) > 2 and not row[0] and all(row[1:])
