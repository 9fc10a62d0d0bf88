"""What an audit says of one column: that it is a leak, an id, a code or a constant. It gives counts, never values."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from spark_imbal.kernels.metrics.codes import count_lone_values
from spark_imbal.kernels.metrics.leaks import Leak, find_leak
from spark_imbal.kernels.metrics.summaries import Summary, numbers_of

FindingKind = Literal["leak", "id", "code", "constant"]

_FEWEST_IDS = 20
_THINGS = "account|acct|card|client|customer|device|invoice|loan|member|merchant|order|patient|phone|policy|product"
_THINGS += "|serial|shop|store|terminal|transaction|user|vendor|agent|atm|branch|buyer|cardholder|cc|cust|employee"
_THINGS += "|machine|payee|payer|seller|sensor|subscriber|supplier"
_ROLES = "billing|dest|destination|dst|from|home|origin|receiver|receiving|sender|sending|source|src|target|to"
_NAMING = re.compile(
    r"(.* )?(id|key|no|uuid|guid|code|zip ?\d?|(zip|post|postal|bar)code|mcc|sku|ssn|fips|naics)"
    r"|id [a-z].*"
    rf"|(({_ROLES}) )?({_THINGS})(id|no|num)?"
    rf"|(.* )?({_THINGS}) (number|num|nbr|nr|ref)"
)
"""Names, as words in lower case, of columns whose numbers name things. "payments per card" is not one of them."""
_QUANTITY = re.compile(
    r"\b(age|amount|amt|balance|cents|cost|count|day|distance|duration|hour|income|minute|price|quantity|qty|score"
    r"|second|size|step|sum|time|total|value|week|weight|year)s?\b"
)
"""Words for what is measured or counted. Round amounts can each have a rate of their own, and still are amounts."""
_TIMES = [
    *((6e8 * unit, 3e9 * unit) for unit in (1, 1e3, 1e6, 1e9)),
    *((19e6 * unit, 21e6 * unit) for unit in (1, 1e2, 1e4, 1e6)),
]
"""Where whole numbers lie that count (parts of) seconds from 1970, or that spell a date, as 20240131 does."""


class Finding(NamedTuple):
    column: str
    kind: FindingKind
    message: str


def list_findings(name: str, summary: Summary, classes: Sequence[object]) -> Iterator[Finding]:
    """Whatever is suspect in the named column. It can be a leak as well as an id or a code."""
    if constant := find_constant(name, summary):
        yield constant
        return

    known = int(summary.bins.counts.sum())
    if leak := find_leak(summary):
        yield Finding(name, "leak", _describe_leak(leak, classes))
    if known >= _FEWEST_IDS and _is_id(name, summary, known):
        what = "text" if summary.kind == "text" else "whole number"
        yield Finding(name, "id", f"It has a different {what} in all, or nearly all, of {known:,} rows.")
    elif evidence := _find_evidence_of_code(name, summary):
        distinct = min(round(summary.distinct), known)
        yield Finding(name, "code", f"It has about {distinct:,} whole numbers, and {evidence}.")


def find_constant(name: str, summary: Summary) -> Finding | None:
    if not summary.bins.counts.sum():
        return Finding(name, "constant", "It is missing in every row.")
    if not summary.missing.any() and summary.distinct == 1:
        return Finding(name, "constant", "It has the same value in every row.")
    return None


def _describe_leak(leak: Leak, classes: Sequence[object]) -> str:
    outside = f"{leak.outside:,}" if leak.outside else "none"
    return (
        f"It {leak.condition} in {leak.inside:,} of the {leak.rows:,} rows of class {classes[leak.label]!r}, and in"
        f" {outside} of the {leak.others:,} other rows."
    )


def names_things(name: str) -> bool:
    """Whether a column's name, such as ``accountId`` or ``billing_zip``, says that its values are no quantities."""
    return bool(_NAMING.fullmatch(_spell_as_words(name)))


def _spell_as_words(name: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _find_evidence_of_code(name: str, summary: Summary) -> str | None:
    """Why the column's numbers seem to name things, in words. None if they do not."""
    # Two values are a flag, which reads the same as a number and as a category.
    if summary.kind != "number" or not summary.is_whole or summary.distinct <= 2:
        return None
    if names_things(name):
        return "by its name they are no amounts"
    if _QUANTITY.search(_spell_as_words(name)):
        return None
    if lone := count_lone_values(summary):
        return f"a class gathers in {lone:,} of them but not in the numbers next to those, so they are no amounts"
    return None


def _is_id(name: str, summary: Summary, known: int) -> bool:
    sampled = int(summary.sample.rows.sum())
    repeats = sampled - len(summary.sample.rows)
    # The second test notices a single common value, which the sample can miss.
    if repeats > 0.05 * sampled or summary.distinct < 0.8 * known:
        return False
    if summary.kind == "text":
        return not summary.spells_dates
    if summary.kind != "number" or not summary.is_whole:
        return False
    if names_things(name):
        return True

    least = float(numbers_of(summary.bins.low[:1])[0])
    most = float(numbers_of(summary.bins.high[-1:])[0])
    density = known / (most - least + 1)
    is_consecutive = 0.99 <= density <= 1.05
    if not is_consecutive and any(start <= least and most <= end for start, end in _TIMES):
        return False
    is_hash = 2**60 <= most - least <= 2**64
    # A count or an amount this closely packed would repeat by chance.
    expected_repeats = sampled * min(density, 1) / 2
    return is_hash or (expected_repeats >= 10 and repeats <= expected_repeats / 10)
