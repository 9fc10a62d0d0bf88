"""The shape of a CSV file (separator, title rows, header), found in its first lines with Python's csv module."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from spark_imbal.core.errors import ImbalError, listed
from spark_imbal.io.csv_cells import PADDING

NO_SEPARATOR = "\x1f"
"""A character that text does not hold. With it as the separator, a line is one cell."""
SEPARATORS = ",;\t|"


class Layout(NamedTuple):
    separator: str
    quote: str
    escape: str
    width: int
    header: list[str]
    """Empty if the file has none."""
    titles: list[list[str]]
    pads: bool = False
    """Whether spaces after a separator belong to it, and not to the cell."""
    quotes_words: bool = False
    """Whether all text is in quotes, as R writes it."""


def find_layout(lines: list[str], options: dict[str, str]) -> Layout:
    """``options`` are Spark's, in lower case. Those that the user gave win over what is found."""
    lines = [line.replace("\0", "").lstrip("\ufeff") + "\n" for line in lines]
    text = "".join(lines)
    given = options.get("sep", options.get("delimiter", "")).replace("\\t", "\t")
    quote = options.get("quote", '"')
    # A backslash and a quote at the end of a cell may be the end of a Windows path.
    has_backslashes = quote and re.search(rf"\\{re.escape(quote)}[^{re.escape(quote + SEPARATORS + given)}\n]", text)
    found_escape = "\\" if has_backslashes else quote
    escape = options.get("escape", found_escape)
    if max(map(len, (given, quote, escape))) > 1:
        raise ImbalError("The sep, quote and escape of --option must be one character each.")
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    splits = {separator: _split(lines, separator, quote, escape) for separator in given or SEPARATORS}
    separator = max(splits, key=lambda each: _measure_evenness(splits[each]))
    rows = splits[separator]
    if not rows:
        raise ImbalError("The input is empty: it has no header and no rows.")
    if options.get("header", "true").lower() == "false":
        return Layout(separator, quote, escape, len(rows[0]), header=[], titles=[])

    at = _find_header(rows)
    header = rows[at]
    spellings = Counter(name.lower() for name in header if name)
    if repeated := [name for name in header if spellings[name.lower()] > 1]:
        raise ImbalError(
            f"The header repeats {listed(dict.fromkeys(repeated))}. Give each column its own name, or pass "
            "--option header=false if the file has no header."
        )
    spaced_quote = quote and re.search(f"{re.escape(f'{separator} {quote}')}[^{re.escape(separator + quote)}]", text)
    pads = bool(spaced_quote) or (len(header) > 1 and f"{separator} ".join(header) in text)
    below_quoted_header = text.partition(separator.join(quote + name + quote for name in header))[2]
    quotes_words = bool(quote) and quote in below_quoted_header
    if rows[at + 1 :] and all(row[len(header) :] == [""] for row in rows[at + 1 :]):
        header = [*header, ""]  # every row but the header ends with a separator
    return Layout(separator, quote, escape, len(header), header, rows[:at], pads, quotes_words)


def _split(lines: list[str], separator: str, quote: str, escape: str) -> list[list[str]]:
    """The rows that are not blank."""
    escapechar = None if escape in ("", quote) else escape
    reader = csv.reader(
        lines, delimiter=separator, quotechar=quote or None, escapechar=escapechar, skipinitialspace=separator != " "
    )
    rows = [[cell.strip(PADDING) for cell in row] for row in reader]
    return [row for row in rows if any(row)]


def _measure_evenness(rows: list[list[str]]) -> tuple[int, int]:
    """How many rows share one width of two cells or more, and that width. csv.Sniffer fails below a title."""
    widths = Counter(map(len, rows))
    # A mark that splits under a quarter of the rows is only a stray one, in a file of one column.
    return max([(0, 0)] + [(count, width) for width, count in widths.items() if width > 1 and 3 * count >= widths[1]])


def _find_header(rows: list[list[str]]) -> int:
    """The first row that is not a title. A title fills two cells, or half the table's, and never all."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    # pandas and R leave the first cell of the header empty, above the row numbers.
    indexed = [len(row) > 2 and not row[0] and all(row[1:]) for row in rows]
    return next(at for at, count in enumerate(filled) if count > max(2, usual / 2) or count >= usual or indexed[at])
