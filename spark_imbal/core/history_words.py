"""The columns of a history in the user's terms, such as "14 rows of this card in the last hour"."""

import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from spark_imbal.core import durations
from spark_imbal.core.history_tags import HistoryTag
from spark_imbal.core.stages.history import ALL_TIME


class _Wording(NamedTuple):
    """Templates, in which {within} is the window of the rows, and {known} that of the known labels."""

    column: str
    value: str
    missing: str
    below_zero: str = ""
    """In place of ``value``, where that would not do for a number below 0."""


_NO_ROW = "no earlier row of {entity}{within}"
_NO_VALUE = "no earlier {value} of {entity}{within}"
_NO_POSITIVE = "no known positive of {entity}{known}"
_WORDINGS = {
    "count": _Wording("rows of {entity}{within}", "{number} row{s} of {entity}{within}", _NO_ROW),
    "sum": _Wording("total {value} of {entity}{within}", "total {value} of {number} for {entity}{within}", _NO_VALUE),
    "mean": _Wording("mean {value} of {entity}{within}", "mean {value} of {number} for {entity}{within}", _NO_VALUE),
    "ratio": _Wording(
        "{value} relative to the mean of {entity}{within}",
        "{value} is {number} times the mean of {entity}{within}",
        "no mean {value} of {entity}{within} to compare with",
    ),
    "ratio_to_negatives": _Wording(
        "{value} relative to the mean of the known negatives of {entity}{known}",
        "{value} is {number} times the mean of the known negatives of {entity}{known}",
        "no mean {value} of known negatives of {entity}{known} to compare with",
    ),
    "positives": _Wording(
        "known positives of {entity}{known}", "{number} known positive{s} of {entity}{known}", _NO_POSITIVE
    ),
    "rate": _Wording(
        "share of positives among the known labels of {entity}{known}",
        "{percent} positive among the known labels of {entity}{known}",
        "no known label of {entity}{known}",
    ),
    "since_last": _Wording(
        "time since the last row of {entity}{within}", "{length} since the last row of {entity}", _NO_ROW
    ),
    "since_first": _Wording(
        "time since the first row of {entity}{within}", "{length} since the first row of {entity}{within}", _NO_ROW
    ),
    "since_positive": _Wording(
        "time since the last known positive of {entity}{known}",
        "{length} since the last known positive of {entity}",
        _NO_POSITIVE,
    ),
    "since_first_positive": _Wording(
        "time since the first known positive of {entity}{known}",
        "{length} since the first known positive of {entity}{known}",
        _NO_POSITIVE,
    ),
    "since_negative": _Wording(
        "time since the last known negative of {entity}{known}",
        "{length} since the last known negative of {entity}",
        "no known negative of {entity}{known}",
    ),
    "positive_lead": _Wording(
        "time from the last known negative of {entity} to its last known positive{known}",
        "{length} of nothing but positives in the known labels of {entity}",
        _NO_POSITIVE,
        "the last known positive of {entity} came {length} before its last known negative",
    ),
}
_OTHER = _Wording(
    "{kind} of {entity}{within}", "{kind} of {entity}{within} is {number}", "no {kind} of {entity}{within}"
)
"""For a kind that has no words of its own."""


def describe_column(tag: HistoryTag) -> str:
    """What a column holds, such as "rows of this card in the last hour"."""
    return _WORDINGS.get(tag.kind, _OTHER).column.format(**_name_parts(tag))


def describe_value(tag: HistoryTag, number: float) -> str:
    """What one row has in a column, such as "14 rows of this card in the last hour". NaN is a null."""
    return describe_values(tag, [number])[0]


def describe_values(tag: HistoryTag, numbers: Iterable[float]) -> list[str]:
    wording = _WORDINGS.get(tag.kind, _OTHER)
    parts = _name_parts(tag)

    def describe(number: float) -> str:
        if math.isnan(number):
            return wording.missing.format(**parts)
        template = wording.value
        if number < 0 and wording.below_zero:
            template = wording.below_zero
        length = _write_length(abs(number), tag) if "{length}" in template else ""
        return template.format(
            **parts,
            number=_write_number(number),
            s=_write_plural(number),
            percent=f"{_write_number(100 * number)}%",
            length=length,
        )

    return [describe(number) for number in numbers]


def _name_parts(tag: HistoryTag) -> dict[str, str]:
    name = " and ".join(map(_drop_id, tag.entity))
    within = ""
    known = ""
    if tag.window != ALL_TIME:
        window = _write_window(tag)
        within = f" in the last {window}"
        # Labels arrive late, so their window ends before now.
        known = f" in the latest {window} of labels"
    kind = " ".join(filter(None, [tag.value, tag.kind.replace("_", " ")]))
    value = tag.value or ""
    return {"entity": f"this {name}", "value": value, "kind": kind, "within": within, "known": known}


def _drop_id(column: str) -> str:
    """The column ``card_id`` names a card."""
    return re.sub(r"(?<=\w)([_ ](?i:id)|(?<=[a-z])I[dD])$", "", column)


def _write_window(tag: HistoryTag) -> str:
    if isinstance(tag.window, str):
        return durations.describe(tag.window).removeprefix("1 ")
    return _write_length(tag.window, tag)


def _write_length(length: float, tag: HistoryTag) -> str:
    """``length`` is in seconds, or in the units of a time column of numbers."""
    if tag.clock != "number":
        return durations.describe_length(length * durations.SECOND)
    return f"{_write_number(length)} {tag.timeCol!r} unit{_write_plural(length)}"


def _write_plural(number: float) -> str:
    return "" if number == 1 else "s"


def _write_number(number: float) -> str:
    """With three digits, or all those of its whole part."""
    if 100 <= abs(number) < 1e15:
        return f"{number:,.0f}"
    return f"{number:.3g}"
