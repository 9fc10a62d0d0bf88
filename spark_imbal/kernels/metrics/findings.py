"""What an audit says of one column: that it is a leak, an id or a constant."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from spark_imbal.kernels.metrics.leaks import find_leak, shown
from spark_imbal.kernels.metrics.summaries import Summary, numbers_of

_FEWEST_IDS = 20
_ID_NAME = re.compile(r"(?:(?:^|[\W_])(?i:id|key|no|uuid)|[a-z](?:Id|ID|Key))$|^(?i:id)[\W_]")
_DATE = re.compile(rb"\d{4}-\d\d-\d\d(?:$|[ T])|\d\d?[/.]\d\d?[/.]\d{4}(?:$| )")
_TIMES = [
    *((6e8 * unit, 3e9 * unit) for unit in (1, 1e3, 1e6, 1e9)),
    *((19e6 * unit, 21e6 * unit) for unit in (1, 1e2, 1e4, 1e6)),
]
"""Where whole numbers lie that count (parts of) seconds from 1970, or that spell a date, as 20240131 does."""


class Finding(NamedTuple):
    column: str
    kind: Literal["leak", "id", "constant"]
    message: str


def findings_of(name: str, summary: Summary, classes: Sequence[object]) -> Iterator[Finding]:
    known, missing = int(summary.bins.counts.sum()), int(summary.missing.sum())
    if not known:
        yield Finding(name, "constant", "It is missing in every row.")
    elif not missing and summary.distinct == 1:
        yield Finding(name, "constant", f"It is {shown(summary, 0)} in every row.")
    elif leak := find_leak(summary):
        yield Finding(
            name,
            "leak",
            f"It {leak.condition} in {leak.inside:,} of the {leak.rows:,} rows of class {classes[leak.label]!r}, and in"
            f" {f'{leak.outside:,}' if leak.outside else 'none'} of the {leak.others:,} other rows.",
        )
    if known >= _FEWEST_IDS and _is_id(name, summary, known):
        what = "text" if summary.kind == "text" else "whole number"
        yield Finding(name, "id", f"It has a different {what} in all, or nearly all, of {known:,} rows.")


def _is_id(name: str, summary: Summary, known: int) -> bool:
    sampled = int(summary.sample.rows.sum())
    repeats = sampled - len(summary.sample.rows)
    # The second test notices a single common value, which the sample can miss.
    if repeats > 0.05 * sampled or summary.distinct < 0.8 * known:
        return False
    if summary.kind == "text":
        return not all(map(_DATE.match, summary.bins.words))
    if summary.kind != "number" or not summary.is_whole:
        return False
    if _ID_NAME.search(name):
        return True
    least, most = float(numbers_of(summary.bins.low[:1])[0]), float(numbers_of(summary.bins.high[-1:])[0])
    density = known / (most - least + 1)
    if any(start <= least and most <= end for start, end in _TIMES) and not 0.99 <= density <= 1.05:
        return False
    # A count or an amount this closely packed would repeat by chance. One spread over 64 bits is a hash.
    expected = sampled * min(density, 1) / 2
    return (expected >= 10 and repeats <= expected / 10) or 2**60 <= most - least <= 2**64
