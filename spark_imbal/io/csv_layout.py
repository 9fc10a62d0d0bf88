"""The shape of a CSV file (separator, title rows, header), found from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass

from spark_imbal.core.errors import ImbalError, listed

PADDING = " \t\0\u00a0\ufeff"
LONGEST_LINE = 1 << 20
_SEPARATORS = ",;\t|"


@dataclass
class Layout:
    dialect: dict[str, str]
    """Spark's options for it."""
    header: list[str] | None
    titles: list[list[str]]
    width: int


def find_layout(lines: list[str], options: dict[str, str]) -> Layout:
    """`options` are Spark's, in lower case. Those that the user gave win over what is found."""
    given, quote = options.get("sep", options.get("delimiter", "")).replace("\\t", "\t"), options.get("quote", '"')
    escapes = quote and re.search(
        rf"\\{re.escape(quote)}[^{re.escape(quote + _SEPARATORS + given)}\n]", "\n".join(lines)
    )
    escape = options.get("escape", "\\" if escapes else quote)
    if max(map(len, (given, quote, escape))) > 1:
        raise ImbalError("The sep, quote and escape of --option must be one character each.")
    text = [line.replace("\0", "").lstrip("\ufeff") + "\n" for line in lines]
    csv.field_size_limit(len(lines) * LONGEST_LINE + 1)

    def split(separator: str) -> list[list[str]]:
        rows = csv.reader(
            text, delimiter=separator, quotechar=quote or None,
            quoting=csv.QUOTE_MINIMAL if quote else csv.QUOTE_NONE, skipinitialspace=separator != " ",
            escapechar=escape if escape not in ("", quote) else None,
        )  # fmt: skip
        return [cells for row in rows if any(cells := [cell.strip(PADDING) for cell in row])]

    def evenness(separator: str) -> tuple[int, int]:
        """How many rows share one width of two fields or more, and that width. A stray mark in one column is none."""
        widths = Counter(map(len, split(separator)))
        shared = [(rows, width) for width, rows in widths.items() if width > 1 and 3 * rows >= widths[1]]
        return max(shared, default=(0, 0))

    separator = given or max(_SEPARATORS, key=evenness)
    if not (rows := split(separator)):
        raise ImbalError("The input is empty: it has no header and no rows.")
    # Spaces belong to the cells, unless they stand around quotes.
    trims = str(bool(quote) and any(f"{separator} {quote}" in line for line in lines))
    dialect = {"ignoreleadingwhitespace": trims, "ignoretrailingwhitespace": trims} | options
    dialect |= {"sep": separator, "quote": quote, "escape": escape}
    if options.get("header", "true").lower() == "false":
        return Layout(dialect, None, [], len(rows[0]))
    at = _header_position(rows)
    spellings = Counter(name.lower() for name in rows[at] if name)
    if repeated := [name for name in rows[at] if spellings[name.lower()] > 1]:
        raise ImbalError(
            f"The header repeats {listed(dict.fromkeys(repeated))}. Give each column its own name, or pass "
            "--option header=false if the file has no header."
        )
    return Layout(dialect, rows[at], rows[:at], len(rows[at]))


def _header_position(rows: list[list[str]]) -> int:
    """The first row that is not a title. A title fills two cells, or half the table's, and never all."""
    filled = [sum(map(bool, row)) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    # pandas and R leave the first cell of the header empty, above the row numbers.
    indexed = [len(row) > 2 and not row[0] and all(row[1:]) for row in rows]
    return next(at for at, count in enumerate(filled) if count > max(2, usual / 2) or count >= usual or indexed[at])
